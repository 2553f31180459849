"""The programs that are measured, each started afresh in front of a stand-in server."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tests.support.deployment import AgentProcess, Simulator
from tests.support.dhcp_agents import STOCK_HOST, StockDhcpAgent
from tests.support.processes import Process, SlowToStop
from tests.support.servers import virtual_host

from .stand_in import StandIn

#: Marks every process of a contender, also those that leave their parent.
_MARK = "NEUTRON_LSN_BENCHMARK"


class Run:
    def __init__(self, directory: Path, transport_url: str, server: StandIn) -> None:
        self.directory, self.transport_url, self.server = directory, transport_url, server
        self.stack = contextlib.ExitStack()
        self.environment = {_MARK: str(directory)}
        #: For each start, the seconds until all ports were ready.
        self.starts: list[float] = []
        self.nsx: Simulator | None = None

    def start(self, launch: Callable[[], Process]) -> None:
        with self.server.timing_start(self.starts):
            self.process = self.stack.enter_context(launch())

    def nsx_requests(self) -> int:
        return sum(self.nsx.state()["requests"].values()) if self.nsx else 0

    def megabytes(self) -> float:
        """The proportional set size of all its processes."""
        mark, total = f"{_MARK}={self.directory}".encode(), 0.0
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (process / "environ").read_bytes().split(b"\0"):
                    total += _megabytes(process / "smaps_rollup", "Pss")
        return total

    def peak_megabytes(self) -> float:
        """The highest resident size of its first process."""
        return _megabytes(Path(f"/proc/{self.process.pid}/status"), "VmHWM")


Contender = Callable[[Run], None]


def ours(run: Run) -> None:
    run.nsx = run.nsx or run.stack.enter_context(Simulator(run.directory, "--no-data-plane"))
    place = run.directory, run.transport_url, run.nsx.url
    defaults = f"host = {STOCK_HOST}\ndebug = false\n[agent]\nreport_interval = 30"
    run.start(lambda: AgentProcess(*place, defaults, **run.environment))


def stock(run: Run, more: str = "") -> None:
    place = run.directory, run.transport_url, run.directory / "no-bridges"
    run.start(lambda: StockDhcpAgent(*place, more, **run.environment))


def tuned(run: Run) -> None:
    stock(run, "bulk_reload_interval = 1")


def floor(run: Run) -> None:
    command = [sys.executable, "-P", Path(__file__).with_name("floor.py")]
    run.start(lambda: SlowToStop([*command, run.transport_url, STOCK_HOST], run.directory / "log"))


@contextlib.contextmanager
def running(
    contender: Contender, sizes: Sequence[int], *, plugin: bool = False, apart: bool = False
) -> Iterator[Run]:
    """Yields once every port of networks of these sizes is ready."""
    with tempfile.TemporaryDirectory() as directory, virtual_host() as transport_url:
        run = Run(
            Path(directory),
            transport_url,
            StandIn(sizes, STOCK_HOST, has_plugin=plugin, apart=apart),
        )
        with run.server.serving(transport_url), run.stack:
            contender(run)
            yield run
            # One that fails and retries would be measured unfairly.
            if complaint := re.search(r".*(ERROR|Traceback).*", run.process.log):
                raise RuntimeError(f"{contender.__name__} complains: {complaint[0]}")


def _megabytes(file: Path, field: str) -> float:
    [kibibytes] = re.findall(rf"^{field}:\s+(\d+) kB", file.read_text(), re.M) or [0]
    return int(kibibytes) * 1024 / 1e6
