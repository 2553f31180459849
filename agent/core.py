"""The agent's parts and threads, put together. It knows no broker and no configuration file."""

import logging
from collections.abc import Callable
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
from .custody import Custodian
from .dhcp_ports import DhcpPorts
from .heartbeat import Heartbeat
from .identities import Identities
from .ipam_follower import IpamFollower
from .lease import Lease, lease_seconds
from .lsn_server import LsnServer
from .lsn_writer import LsnWriter
from .metered_ipam import IpamMeter
from .pictures import Pictures
from .readiness import Readiness
from .reconciler import Reconciler
from .repairs import Repairs
from .resync import Resync
from .status import StatusBoard
from .sweep import Sweep
from .task import Task, Throttle
from .tracker import Tracker
from .work_queue import Backoff, WorkQueue
from .workers import Pass, Withdrawal, Workers

LOG = logging.getLogger(__name__)

#: The least time between two resyncs that a malformed or refused message has caused.
_FORCED_RESYNC_SECONDS = 60


@dataclass(frozen=True)
class AgentSettings:
    services: ServiceSettings = field(default_factory=ServiceSettings)
    workers: int = 10
    resync_interval: float | None = 300
    resync_rate: float | None = None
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
        admit: Callable[[], None] = lambda: None,
    ) -> None:
        """`forward` reaches DHCP agents. Without it there are none, as in agentless mode.

        `admit` runs before the agent registers with Neutron, and may raise to put that off.
        """
        self._settings = settings
        self._mode = {None: "combined", Side.LSN: "agentless"}.get(neutron.side, "agent")
        waiters = Waiters()
        self.status = StatusBoard()
        self._withdrawals = WorkQueue(settings.workers, settings.backoff)
        self.pictures = Pictures(on_news=self._withdrawals.add) if lsns else Pictures()
        self.repairs = Repairs()
        self.ipam = IpamMeter(driver)
        self.lsns = lsns
        self.queue = WorkQueue(max(1, settings.workers // 2), settings.backoff)
        self.readiness = Readiness(
            neutron, self.pictures.is_current, lambda delay: self._ready_task.trigger(delay)
        )
        self.sweep = Sweep(neutron, self.pictures, self.queue, self.ipam.driver, lsns, self.repairs)
        self.resyncs = Resync(neutron, self.pictures, self.queue, self.status, settings.resync_rate)
        self.lease = Lease(lease_seconds(settings.report_interval))
        self.control = AgentControl(
            self.pictures, self.queue, waiters, self.status, lsns, self.resyncs.list_hosted
        )

        backoff = settings.backoff
        self._listing_task = Task("listing", self.resyncs.list_hosted, backoff, rests=True)
        self._resync_task = Task("resync", self._resync_all, backoff, settings.resync_interval)
        self._sweep_task = Task("search for orphans", self._sweep, backoff)
        self._ready_task: Task = Task("report of ready ports", self.readiness.report, backoff)
        self._tasks = [self._listing_task, self._resync_task, self._sweep_task, self._ready_task]
        self._forced_resync = Throttle(self._resync_task, _FORCED_RESYNC_SECONDS)
        tracker = Tracker(
            neutron,
            self.pictures,
            self.queue,
            self._listing_task.trigger,
            self.resync,
            self.resync_soon,
        )
        self.notifier: Notifier = (
            combined.DhcpAgentNotifyAPI(tracker, forward)
            if forward
            else nvp.DhcpAgentNotifyAPI(tracker)
        )
        self._workers: list[Workers] = []
        server = self._serve_lsns(neutron, lsns, tracker, admit) if lsns else None
        # A stock server lists no networks for an agent that it has not heard from.
        (self._tasks[0] if lsns else self._resync_task).trigger()

        reconciler = Reconciler(
            neutron,
            self.pictures,
            IpamFollower(self.ipam.driver, self.repairs),
            server,
            self.readiness,
            self.status,
            self.repairs,
            self._sweep_task.trigger,
            self.lease.require if lsns else lambda: None,
        )
        one_pass = Pass(self.queue, reconciler, self.lease, waiters)
        self._workers.insert(0, Workers("worker", settings.workers, self.queue, one_pass))

    def start(self) -> None:
        self.start_workers()
        for task in self._tasks:
            if task is not self._ready_task:
                task.start()

    def start_workers(self) -> None:
        """Alone, this gives an agent that does only what `control` asks of it."""
        for workers in self._workers:
            workers.start()
        self._ready_task.start()

    def stop(self) -> None:
        """Finish what events have asked for, and report its ports. Resyncs are dropped."""
        for task in self._tasks:
            task.stop()
        self.resyncs.stop()
        for workers in self._workers:
            workers.stop()
        self._ready_task.join()
        try:
            self.readiness.report()
        except NeutronError as error:
            LOG.warning("Some ports will be reported ready only after the next start: %s", error)

    def resync(self) -> None:
        self._resync_task.trigger()

    def resync_soon(self) -> None:
        """For when a message was unusable. A tenant may send many, so this is rate-limited."""
        self._forced_resync.trigger()

    def resync_at_once(self) -> None:
        """For when events are likely to have been lost."""
        self.resyncs.hurry()
        self.resync()

    def is_idle(self) -> bool:
        """Whether all that can be done now is done. Networks may still wait for a retry."""
        # Work flows from the earlier tasks, through the queue, to the report of ready ports.
        return (
            all(task.is_idle() for task in self._tasks)
            and self.queue.is_idle()
            and self._withdrawals.is_idle()
            and self._ready_task.is_idle()
        )

    def makes_progress(self, longest_pass_seconds: float) -> bool:
        """Waiting for a service that is down counts as progress: a restart would not help."""
        alive = all(w.are_alive() for w in self._workers) and all(t.is_alive() for t in self._tasks)
        return alive and self.queue.longest_run_seconds() < longest_pass_seconds

    def figures(self) -> dict[str, object]:
        """What `openstack network agent show` lists under configuration."""
        return {
            # The plugin judges by these four whether a network can migrate, and what changes.
            "agent_mode": self._mode,
            "enable_isolated_metadata": self._settings.services.isolated_metadata,
            "domain_name": self._settings.services.dhcp.domain_name,
            "default_lease_time": self._settings.services.dhcp.default_lease_time,
            "networks": self.pictures.hosted_count(),
            "subnets": len(self.pictures.subnets()),
            "ports": self.pictures.port_count(),
            "unreported_ports": self.readiness.backlog,
            "waiting_networks": len(self.status.waiting),
            "partly_unserved_networks": self.status.unserved_count(),
            "unserved_ports": sum(self.status.unserved_ports().values()),
            "malformed_events": sum(feed.malformed for feed in self.notifier.feeds.values()),
            "repairs": self.repairs.counts.total(),
            "unconfirmed_deletions": len(self.sweep.held_back),
        }

    def _serve_lsns(
        self,
        neutron: NeutronClient,
        lsns: PersistentLsnManager,
        tracker: Tracker,
        admit: Callable[[], None],
    ) -> LsnServer:
        """Add the parts that only a DHCP agent has."""
        settings = self._settings
        custodian = Custodian(neutron.host, lsns, self._listing_task.trigger)
        identities = Identities(lsns.without_tables(), self.pictures, custodian.is_ours)

        def doubt_everything() -> None:
            self.pictures.doubt_everything()
            identities.distrust_everything()

        def before_write() -> None:
            self.lease.require()
            identities.require_current()

        lsns.client.before_write = before_write
        heartbeat = Heartbeat(
            neutron,
            settings.availability_zone,
            self.figures,
            self.lease,
            doubt_everything,
            self.resync_at_once,
            admit,
        )
        beats = Task("heartbeat", heartbeat.beat, settings.backoff, settings.report_interval)
        self._tasks.insert(0, beats)
        withdrawal = Withdrawal(self._withdrawals, identities, self.lease)
        self._workers.append(Workers("identities", settings.workers, self._withdrawals, withdrawal))
        dhcp_ports = DhcpPorts(neutron, self.pictures, tracker, custodian)
        writer = LsnWriter(lsns, identities, self.repairs)
        return LsnServer(writer, custodian, dhcp_ports, settings.services)

    def _resync_all(self) -> None:
        """It needs no database, so that it can show stale identities while that hangs."""
        self.resyncs.read_all()
        self._sweep_task.trigger()

    def _sweep(self) -> None:
        if self.lsns:
            self.lsns.register_host()
        self.sweep.run()
