"""As much of HAProxy, on the shipped configuration, as the agent and a guest can tell apart.

It passes the same suite as a real one.
"""

import contextlib
import re
import time
from urllib.parse import unquote

from neutron_lsn.backend.errors import BackendUnreachable

MAP = "/etc/haproxy/lsn.map"


class HaproxyModel:
    def __init__(self, name, clock=time.time):
        self.name, self.map, self._clock, self._is_cut_off = name, MAP, clock, False
        self._has_nova = True
        self.restart()

    def restart(self):
        #: Pairs of a key and a value. Of two with one key, the first is served.
        self.rows, self.deadlines = [], {}

    reload = restart

    @contextlib.contextmanager
    def cut_off(self):
        self._is_cut_off = True
        try:
            yield
        finally:
            self._is_cut_off = False

    @contextlib.contextmanager
    def without_nova(self):
        self._has_nova = False
        try:
            yield
        finally:
            self._has_nova = True

    def is_open_to_anyone(self):
        return False

    def send(self, line, is_write=False):
        if self._is_cut_off:
            raise BackendUnreachable(f"{self.name} cannot be reached")
        return self.admin(line)

    def admin(self, line):
        assert len(line) < 16_000
        commands = re.split(r"[;\n]", line)
        return "".join(f"{self._run(*command.split())}\n\n" for command in commands)

    def entry(self, source):
        """The instance, project, signature and network; or the status of a refusal."""
        if self._get("0.0.0.0") is None:
            return 503
        parts = (self._get(source) or ":::strangers").split(":")
        if int(self._clock()) > self.deadlines.get(parts[-1], 0):
            return 503
        return tuple(map(unquote, parts)) if parts[0] else 404

    def ask(self, source):
        entry = self.entry(source)
        if isinstance(entry, int):
            return entry
        return entry[:3] if self._has_nova else 503

    def _get(self, key):
        return next((value for other, value in self.rows if other == key), None)

    def _run(self, *words):
        match words:
            case "show", "version":
                return "3.0.11"
            case "show", "cli", "level":
                return "admin"
            case "show", "env", "LSN_MAP":
                return f"LSN_MAP={MAP}"
            case "show", "table", "lsn_deadlines", "data.gpt0", "eq", "1":
                return "# table: lsn_deadlines, type: string, size:102400, used:0"
            case "show", "table", "lsn_sources", "data.gpc0", "lt", "0":
                return "# table: lsn_sources, type: ip, size:204800, used:0"
            case "show", "stat", "lsn_nova", "4", "-1":
                check = "UP,L7OK,200," if self._has_nova else "DOWN,L4CON,,Connection refused"
                names = "# pxname,svname,addr,status,check_status,check_code,last_chk"
                return f"{names}\nlsn_nova,nova,192.0.2.10:8775,{check}"
            case "show", "table", "lsn_deadlines", "key", key:
                row = f"\n0x1: key={key} use=0 exp=0 gpt0={self.deadlines.get(key)}"
                return f"# table: lsn_deadlines, type: string{row * (key in self.deadlines)}"
            case "set", "table", "lsn_deadlines", "key", key, "data.gpt0", deadline:
                self.deadlines[key] = int(deadline)
                return ""
            case verb, "map", name, *rest if name == MAP:
                return self._on_map(verb, *rest)
        raise AssertionError(f"the model has no command {words}")

    def _on_map(self, verb, key=None, value=None):
        found = self._get(key)
        if verb == "show":
            return "\n".join(f"0x7f00 {key} {value}" for key, value in self.rows)
        if verb == "get":
            hit = f'yes, idx=tree, key="{key}", value="{found}", type="str"' if found else "no"
            return f"type=ip, case=sensitive, found={hit}"
        if verb == "add":
            self.rows.append((key, value))
        elif verb == "clear":
            self.rows = []
        elif verb == "set":
            self.rows = [(other, value if other == key else old) for other, old in self.rows]
            return "" if found else "entry not found."
        else:
            assert verb == "del"
            self.rows = [row for row in self.rows if row[0] != key]
            return "" if found else "Key not found."
        return ""
