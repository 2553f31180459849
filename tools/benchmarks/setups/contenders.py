"""The programs that are measured, each started afresh in front of a stand-in server."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tools.lab import usage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.haproxy import SECRET, HaproxyDaemon
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.neutron.dhcp_agents import STOCK_HOST, StockDhcpAgent
from tools.lab.processes import Process, SlowToStop, free_port
from tools.lab.servers import virtual_host

from .stand_in import StandIn


class Run:
    def __init__(self, directory: Path, transport_url: str, server: StandIn) -> None:
        self.directory, self.transport_url, self.server = directory, transport_url, server
        self.stack = contextlib.ExitStack()
        self.environment = usage.marking(directory)
        #: For each start, the seconds until all ports were ready.
        self.starts: list[float] = []
        self.nsx: Simulator | None = None
        self.kea: list[KeaDaemon] = []

    def start(self, launch: Callable[[], Process]) -> None:
        with self.server.timing_start(self.starts):
            self.process = self.stack.enter_context(launch())

    def nsx_requests(self) -> int:
        return sum(self.nsx.state()["requests"].values()) if self.nsx else 0

    def megabytes(self) -> float:
        """Kea's counts as ours."""
        return usage.megabytes(*usage.marked(self.directory), *(k.process.pid for k in self.kea))

    def peak_megabytes(self) -> float:
        return usage.peak_megabytes(self.process.pid)


Contender = Callable[[Run], None]


def ours(run: Run) -> None:
    run.nsx = run.nsx or run.stack.enter_context(Simulator(run.directory, "--no-data-plane"))
    place = run.directory, run.transport_url, run.nsx.url
    defaults = f"host = {STOCK_HOST}\ndebug = false\n[agent]\nreport_interval = 30"
    run.start(lambda: AgentProcess(*place, defaults, **run.environment))


def kea(run: Run, more: str = "") -> None:
    """Ours, with a pair of Kea servers that save, as the supplied drop-in has it."""
    while len(run.kea) < 2:
        run.kea.append(run.stack.enter_context(KeaDaemon(4, prepared=True)).start())
    port = free_port()
    config = (
        f"host = {STOCK_HOST}\ndebug = false\nresync_interval = 0\n"
        f"[agent]\nreport_interval = 30\n[monitoring]\nenabled = true\nbind_port = {port}\n"
        "[lsn]\nbackend = kea\n[kea]\nphysical_networks = rack1\n"
        f"dhcp4_urls = {', '.join(server.url for server in run.kea)}\n{more}"
    )
    run.start(lambda: AgentProcess(run.directory, run.transport_url, "", config, **run.environment))
    run.process.monitoring_url = f"http://127.0.0.1:{port}"


def kea_and_haproxy(run: Run) -> None:
    run.proxy = run.stack.enter_context(HaproxyDaemon()).start()
    kea(
        run,
        f"[lsn_metadata]\nmetadata_shared_secret = {SECRET}\n"
        f"[haproxy]\nsockets = {run.proxy.name}\nphysical_networks = rack1",
    )


def stock(run: Run, more: str = "") -> None:
    place = run.directory, run.transport_url, run.directory / "no-bridges"
    run.start(lambda: StockDhcpAgent(*place, more, **run.environment))


def tuned(run: Run) -> None:
    stock(run, "bulk_reload_interval = 1")


def floor(run: Run) -> None:
    command = [sys.executable, "-P", Path(__file__).with_name("floor.py")]
    run.start(lambda: SlowToStop([*command, run.transport_url, STOCK_HOST], run.directory / "log"))


@contextlib.contextmanager
def running(contender: Contender, sizes: Sequence[int], *, plugin: bool = False) -> Iterator[Run]:
    """Yields once every port of networks of these sizes is ready. Kea always has the plugin."""
    server = StandIn(sizes, STOCK_HOST, has_plugin=plugin or contender in (kea, kea_and_haproxy))
    with tempfile.TemporaryDirectory() as directory, virtual_host() as transport_url:
        run = Run(Path(directory), transport_url, server)
        with run.server.serving(transport_url), run.stack:
            contender(run)
            yield run
            # One that fails and retries would be measured unfairly.
            if complaint := re.search(r".*(ERROR|Traceback).*", run.process.log):
                raise RuntimeError(f"{contender.__name__} complains: {complaint[0]}")
