"""The real `./run sandbox`, and the second terminal of its user."""

import contextlib
import fcntl
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tools import CLONE
from tools.lab.processes import Process
from tools.lab.servers import require

RC_FILE = CLONE / ".venv/sandbox/rc"
#: A shell that was set up for another cloud. Nothing may use these.
_ANOTHER_CLOUD = {
    "OS_CLOUD": "production",
    "OS_DATABASE__CONNECTION": "production://",
    "OS_DEFAULT__TRANSPORT_URL": "production://",
}


class Sandbox(Process):
    def __init__(self, log_file, temporary, *arguments, **environment):
        self._temporary = temporary
        environment |= _ANOTHER_CLOUD | {"TMPDIR": str(temporary)}
        super().__init__([CLONE / "run", "sandbox", *arguments], log_file, **environment)

    def wait_for_line(self, text):
        """The first run also installs Neutron."""
        try:
            self.wait_until(lambda: text in self.log, timeout=480)
        except AssertionError:
            require("`./run demo` needs none" not in self.log, f"more: {self.log}")
            raise

    def wait_until_ready(self):
        self.wait_for_line("Ctrl-C stops")

    def printed_commands(self):
        return re.findall(r"^    (openstack .*)", self.log, re.M)

    def type(self, command, status=0):
        [source] = re.findall(r"^    (source .*)", self.log, re.M)
        result = subprocess.run(
            ["bash", "-c", f"{source}\n{command}"],
            capture_output=True,
            text=True,
            timeout=120,
            env=os.environ | _ANOTHER_CLOUD,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def news_of(self, port):
        """The last thing that the sandbox has said of it."""
        return ["", *re.findall(rf"^Port {port}: (.*)", self.log, re.M)][-1]

    def processes(self):
        """Command lines by id. The sandbox adopts daemons, so they are among its descendants."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
                found[int(process.name)] = parent, (process / "cmdline").read_text(errors="replace")
        family = {self.pid}
        while born := {pid for pid, (parent, _) in found.items() if parent in family} - family:
            family |= born
        return {pid: found[pid][1] for pid in family}

    def leftovers(self, processes):
        alive = [command for pid, command in processes.items() if Path(f"/proc/{pid}/cwd").exists()]
        return [*alive, *self._temporary.iterdir(), *filter(Path.exists, [RC_FILE])]

    def end_with(self, signal_number, status=0):
        processes = self.processes()
        self.send(signal_number)
        assert self.wait() == status, self.log
        assert self.leftovers(processes) == []
        assert "Traceback" not in self.log


@contextlib.contextmanager
def sandbox(directory, *arguments, **environment):
    # A clone runs one at a time, so tests in other workers take turns. Any file does as a lock.
    # The temporary directory holds Unix sockets, for which pytest's own has too long a path.
    with Path(__file__).open() as turn, tempfile.TemporaryDirectory() as temporary:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with Sandbox(directory / "out.log", Path(temporary), *arguments, **environment) as running:
            yield running
