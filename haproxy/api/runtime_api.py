"""HAProxy's commands and replies, for the map and the table of etc/neutron-lsn-haproxy.cfg."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from ...backend.errors import BackendError, BackendRefused, BackendUnreachable
from .entries import Entry, Holdings
from .nova import why_nova_fails
from .transport import Transport

#: No guest has this address. The proxy answers 503 while its map lacks it.
_MARK_KEY = "0.0.0.0"
_TABLE = "lsn_deadlines"
#: An earlier release's file lacks this table, and all limits on guests with it.
_SOURCES = "lsn_sources"
#: A line must fit into HAProxy's buffer, which has 16 kB by default.
_LONGEST_LINE = 12_000
_LOOKUP = re.compile(r'type=ip, .*found=(?:no|yes.*, value="(.*)", type=.*)')
_USE_OURS = "start it with neutron-lsn-haproxy.cfg"


class Mark(NamedTuple):
    """The value of the map's one entry that is no identity. The default stands for none."""

    deployment_id: str = ""
    #: Drawn by the agent that finds the map without a mark, as after a restart or a reload.
    generation: str = ""
    #: Stands for the agent process that has last begun to write.
    writer: str = ""
    #: The writer's, encoded and with commas. Agents that have none in common have other servers.
    physical_networks: str = ""
    #: The cloud's generated id. Release 0.2.0 wrote marks without it.
    cloud_id: str = ""

    @classmethod
    def of_a_new_writer(cls, deployment_id: str, physical_networks: Iterable[str]) -> Self:
        names = ",".join(quote(name, safe="") for name in physical_networks)
        return cls(deployment_id, "", secrets.token_hex(8), names)

    def whose_if_foreign(self, ours: Self) -> str | None:
        """Their prefixes may overlap ours, and a proxy tells guests apart by address alone."""
        if self.deployment_id not in ("", ours.deployment_id):
            return f"the deployment {self.deployment_id!r}"
        both = self.physical_networks, ours.physical_networks
        if all(both) and set(both[0].split(",")).isdisjoint(both[1].split(",")):
            return f"other Kea servers' physical networks, {unquote(self.physical_networks)!r}"
        return None


class RuntimeApi:
    """Every reply ends with the mark, which also proves that no command was cut off."""

    def __init__(self, name: str, transport: Transport) -> None:
        self.name = name
        self._transport = transport
        self._map = ""
        self.release = ""
        self.has_limits = True
        self.counts: Counter[tuple[str, str]] = Counter()

    def vet(self) -> None:
        """Find the map. Raises BackendError if the proxy is not fit to hold identities."""
        if self._transport.is_open_to_anyone():
            raise BackendRefused(
                f"{self.name} answers clients that have no certificate, so it gets no identities; "
                "open it only through LSN_ADMIN_LISTEN of neutron-lsn-haproxy.cfg"
            )
        # No row passes these filters.
        tables = f"show table {_SOURCES} data.gpc0 lt 0;show table {_TABLE} data.gpt0 eq 1"
        reply = self._send(f"show version;show cli level;show env LSN_MAP;{tables}")
        if not reply:
            raise BackendUnreachable(f"{self.name} hangs up without an answer")
        if not re.match(r"\d+\.\d+", reply[0]):
            raise BackendRefused(f"{self.name} is no admin socket of HAProxy 2.6 or later")
        if "admin" not in reply:
            raise BackendRefused(f"{self.name} lacks the level admin; {_USE_OURS}")
        paths = [each.removeprefix("LSN_MAP=") for each in reply if each.startswith("LSN_MAP=")]
        if not paths:
            raise BackendRefused(f"{self.name} lacks the variable LSN_MAP; {_USE_OURS}")
        if not reply[-1].startswith(f"# table: {_TABLE},"):
            raise BackendRefused(f"{self.name} lacks the table {_TABLE}; {_USE_OURS}")
        self.release, self._map = reply[0], _argument(paths[0])
        self.has_limits = any(each.startswith(f"# table: {_SOURCES},") for each in reply)

    def why_nova_fails(self) -> str | None:
        only_servers = "4 -1"
        return why_nova_fails(self._ask([f"show stat lsn_nova {only_servers}"])[0])

    def mark(self) -> Mark:
        return self._ask([])[1]

    def read(self) -> tuple[Holdings, Mark]:
        lines, mark = self._ask([f"show map {self._map}"])
        rows = ((*line.split(" ", 2), "", "")[1:3] for line in lines)
        return Holdings.parse([(key, value) for key, value in rows if key != _MARK_KEY]), mark

    def look_up(self, address: str) -> Entry | None:
        lines, _ = self._ask([f"get map {self._map} {address}"])
        found = _LOOKUP.fullmatch("".join(lines))
        return Entry.parse(found[1]) if found and found[1] else None

    def deadline(self, network_id: str) -> int:
        """Until when the network's entries are served, in seconds since the epoch."""
        lines, _ = self._ask([f"show table {_TABLE} key {_argument(network_id)}"])
        found = re.search(r" gpt0=(\d+)", " ".join(lines))
        return int(found[1]) if found else 0

    def write(self, commands: Sequence[str]) -> Mark:
        lines, mark = self._ask(commands, is_write=True)
        for line in lines:
            if line not in ("Key not found.", "entry not found."):
                raise BackendRefused(f"{self.name} refuses a change: {line}")
        return mark

    def to_put_mark(self, mark: Mark, *, is_new: bool) -> list[str]:
        """Only a new mark may be missing for a moment."""
        put = f"map {self._map} {_MARK_KEY} {':'.join(mark)}"
        return [self.to_remove(_MARK_KEY), f"add {put}"] if is_new else [f"set {put}"]

    def to_remove(self, key: str) -> str:
        """Two agents may both have added the key, and HAProxy 3.4 removes one entry at a time.

        Older ones remove all. Before 3.0 a second command would search the whole map again.
        """
        command = f"del map {self._map} {_argument(key)}"
        return command if self.release.startswith("2.") else f"{command};{command}"

    def to_add(self, address: str, entry: Entry) -> str:
        """HAProxy takes a second entry for an address, and goes on serving the first."""
        return f"add map {self._map} {address} {entry.as_value()}"

    def to_vouch(self, network_id: str, deadline: int) -> str:
        return f"set table {_TABLE} key {_argument(network_id)} data.gpt0 {deadline}"

    def _ask(self, commands: Sequence[str], *, is_write: bool = False) -> tuple[list[str], Mark]:
        line = ";".join([*commands, f"get map {self._map} {_MARK_KEY}"])
        *lines, last = self._send(line, is_write=is_write) or [""]
        if found := _LOOKUP.fullmatch(last):
            parts = (found[1] or "").split(":")
            return lines, Mark(*parts) if len(Mark._fields) - len(parts) in (0, 1) else Mark()
        if last.startswith("Unknown map"):
            raise BackendRefused(f"{self.name} does not use the map {self._map}; {_USE_OURS}")
        raise BackendUnreachable(f"{self.name} hangs up without an answer")

    def _send(self, line: str, *, is_write: bool = False) -> list[str]:
        try:
            reply = self._transport.send(line, is_write=is_write)
        except BackendError:
            self.counts["haproxy", "unreachable"] += 1
            raise
        self.counts["haproxy", "ok"] += 1
        return [each for each in reply.split("\n") if each]


def in_lines(commands: Iterable[str]) -> Iterator[list[str]]:
    """As many commands at a time as `write` can send."""
    batch: list[str] = []
    length = 0
    for command in commands:
        if batch and length + len(command) > _LONGEST_LINE:
            yield batch
            batch, length = [], 0
        batch.append(command)
        length += len(command) + 1
    if batch:
        yield batch


def _argument(text: str) -> str:
    return re.sub(r"([\\; \t])", r"\\\1", text)
