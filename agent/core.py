"""The agent's parts and threads, put together. It knows no broker and no configuration file."""

import logging
import threading
from dataclasses import dataclass, field

from ..ipam_drivers.contract import IPAMDriver
from ..model.serving import ServiceSettings
from ..model.sides import Side
from ..notifiers import combined, nvp
from ..notifiers.base import Notifier
from ..nsx.persistent import PersistentLsnManager
from ..rpc.errors import NeutronError
from ..rpc.neutron import NeutronClient
from .control import AgentControl, Waiters
from .dhcp_ports import DhcpPorts
from .heartbeat import Heartbeat
from .ipam_follower import IpamFollower
from .lsn_server import LsnServer
from .lsn_writer import LsnWriter
from .pictures import Pictures
from .readiness import Readiness
from .reconciler import Reconciler
from .resync import Resync
from .status import EXPECTED_ERRORS, StatusBoard
from .task import Task
from .tracker import Tracker
from .work_queue import Backoff, WorkQueue

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class AgentSettings:
    services: ServiceSettings = field(default_factory=ServiceSettings)
    workers: int = 10
    resync_interval: float | None = 300
    report_interval: float = 30
    availability_zone: str = "nova"
    backoff: Backoff = field(default_factory=Backoff)


class Agent:
    """Without an LSN manager it is no DHCP agent, and only keeps IPAM in step."""

    def __init__(
        self,
        settings: AgentSettings,
        neutron: NeutronClient,
        driver: IPAMDriver,
        lsns: PersistentLsnManager | None,
        forward: combined.Forward | None = None,
    ) -> None:
        """`forward` reaches DHCP agents. Without it there are none, as in agentless mode."""
        self._settings = settings
        self._mode = {None: "combined", Side.LSN: "agentless"}.get(neutron.side, "agent")
        self._waiters = Waiters()
        self.status = StatusBoard()
        self.pictures = Pictures()
        self._lsns = lsns
        self._ipam = IpamFollower(driver)
        self._queue = WorkQueue(max(1, settings.workers // 2), settings.backoff)
        self._readiness = Readiness(neutron, lambda: self._ready_task.trigger())
        self._resync = Resync(
            neutron, self.pictures, self._queue, self._stored_ids, hosts_networks=bool(lsns)
        )

        backoff = settings.backoff
        self._resync_task = Task("resync", self._resync_all, backoff, settings.resync_interval)
        self._leftovers_task = Task("search for leftovers", self._resync.find_leftovers, backoff)
        self._ready_task: Task = Task("report of ready ports", self._readiness.report, backoff)
        listing = Task("listing", self._resync.list_hosted, backoff)
        self._tasks = [listing, self._resync_task, self._leftovers_task, self._ready_task]
        tracker = Tracker(neutron, self.pictures, self._queue, listing.trigger, self.resync)

        self.notifier: Notifier = (
            combined.DhcpAgentNotifyAPI(tracker, forward)
            if forward
            else nvp.DhcpAgentNotifyAPI(tracker)
        )
        self.control: AgentControl | None = None
        server = None
        if lsns:
            self.control = AgentControl(
                self.pictures, self._queue, self._waiters, self.status, lsns
            )
            dhcp_ports = DhcpPorts(neutron, self.pictures, tracker)
            server = LsnServer(
                LsnWriter(lsns), dhcp_ports, settings.services, all_scheduled=neutron.side is None
            )
            heartbeat = Heartbeat(neutron, settings.availability_zone, self.figures, self.resync)
            first = Task("heartbeat", heartbeat.beat, backoff, settings.report_interval)
            self._tasks.insert(0, first)
        else:
            first = self._resync_task
        first.trigger()

        self._reconciler = Reconciler(
            neutron, self.pictures, self._ipam, server, self._readiness, self.status
        )
        self._workers = [
            threading.Thread(target=self._work, name=f"worker-{number}", daemon=True)
            for number in range(settings.workers)
        ]

    def start(self) -> None:
        for worker in self._workers:
            worker.start()
        for task in self._tasks:
            task.start()

    def stop(self) -> None:
        """Finish what events have asked for, and report its ports. Resyncs are dropped."""
        for task in self._tasks:
            task.stop()
        self._queue.close()
        for worker in self._workers:
            worker.join()
        self._ready_task.join()
        try:
            self._readiness.report()
        except NeutronError as error:
            LOG.warning("Some ports will be reported ready only after the next start: %s", error)

    def resync(self) -> None:
        self._resync_task.trigger()

    def is_idle(self) -> bool:
        """Whether all that can be done now is done. Networks may still wait for a retry."""
        # Work flows from the earlier tasks, through the queue, to the report of ready ports.
        return (
            all(task.is_idle() for task in self._tasks)
            and self._queue.is_idle()
            and self._ready_task.is_idle()
        )

    def figures(self) -> dict[str, object]:
        """What `openstack network agent show` lists under configuration."""
        feeds = (self.notifier.casts, self.notifier.notifications, self.notifier.plugin_events)
        return {
            # The plugin judges by these two whether a network can migrate.
            "agent_mode": self._mode,
            "enable_isolated_metadata": self._settings.services.isolated_metadata,
            "networks": len(self.pictures.network_ids()),
            "ports": self.pictures.port_count(),
            "waiting_networks": len(self.status.waiting),
            "partly_unserved_networks": len(self.status.unserved),
            "malformed_events": sum(feed.malformed for feed in feeds),
        }

    def _resync_all(self) -> None:
        self._resync.read_all()
        self._leftovers_task.trigger()

    def _stored_ids(self) -> set[str]:
        return self._ipam.network_ids() | (self._lsns.network_ids() if self._lsns else set())

    def _work(self) -> None:
        while network_id := self._queue.get():
            verdicts, reason = self._waiters.take(network_id), None
            try:
                self._reconciler.reconcile(network_id)
            except Exception as error:
                if not isinstance(error, EXPECTED_ERRORS):
                    LOG.exception("Unexpected failure on network %s", network_id)
                reason = str(error) or repr(error)
                self.status.set_waiting(network_id, reason)
                self._queue.failed(network_id)
            else:
                self.status.set_waiting(network_id, None)
                if self.pictures.needs_read(network_id):  # Its own read was overtaken.
                    self._queue.add(network_id)
                self._queue.done(network_id)
            for verdict in verdicts:
                verdict.set_result(reason)
