"""The agent's parts and threads, put together. It knows no broker and no configuration file."""

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ..backend.contract import Backend
from ..backend.null import NullBackend
from ..backend.optional import Running, call
from ..db.cloud_records import CloudRecords
from ..ipam_drivers.contract import IPAMDriver
from ..model.cloud_id import CloudId
from ..model.serving import ServiceSettings
from ..model.sides import AgentMode
from ..notifiers import combined, nvp
from ..notifiers.base import Notifier
from ..rpc.errors import NeutronError
from ..rpc.neutron import NeutronClient
from ..rpc.plugin_api import CloudFacts
from .cache.handler import EventHandler
from .cache.store import NetworkCache
from .control import AgentControl
from .ownership.cloud import Cloud
from .ownership.fence import WriteFence, fence_seconds
from .ownership.heartbeat import Heartbeat
from .ownership.link import Link
from .ownership.resolvers import Resolver
from .ownership.writer import WriterLease
from .reconcile.actions import Actions
from .reconcile.dhcp_ports import DhcpPorts
from .reconcile.ipam_follower import IpamFollower
from .reconcile.labeller import Labeller
from .reconcile.metered_ipam import IpamMeter
from .reconcile.readiness import Readiness
from .reconcile.reconciler import Reconciler
from .reconcile.status import StatusBoard
from .runtime.task import Task
from .runtime.triggers import Triggers
from .runtime.work_queue import Backoff
from .runtime.workers import Workers
from .sync.drift import Inspector
from .sync.guard import DeletionGuard
from .sync.losses import Losses
from .sync.orphans import OrphanCollector
from .sync.polling import Poller
from .sync.port_inspection import PortInspection
from .sync.resync import Resync

LOG = logging.getLogger(__name__)

_MOST_PASSES_HERE = 5


@dataclass(frozen=True)
class AgentSettings:
    services: ServiceSettings = field(default_factory=ServiceSettings)
    workers: int = 10
    resync_interval: float | None = 300
    resync_rate: float | None = None
    report_interval: float = 30
    availability_zone: str = "nova"
    backoff: Backoff = field(default_factory=Backoff)
    #: Builds `services` anew from the server's own values, once our plugin has reported them.
    services_under: Callable[[CloudFacts], ServiceSettings] | None = None
    #: Seconds between two reads of a stock server that sends no notifications.
    poll_interval: float = 15


class Agent:
    def __init__(
        self,
        settings: AgentSettings,
        neutron: NeutronClient,
        driver: IPAMDriver,
        backend: Backend,
        cloud_records: CloudRecords,
        forward: combined.Forward | None = None,
        admit: Callable[[], None] = lambda: None,
    ) -> None:
        """With a `NullBackend`, the agent only keeps IPAM in step.

        `forward` reaches DHCP agents. Without it there are none, as in agentless mode.
        `admit` runs before the agent registers with Neutron, and may raise to put that off.
        """
        self._settings, self._admit = settings, admit
        self._knows_its_peers = False
        self.backend = backend
        self.mode = AgentMode.AGENT if isinstance(backend, NullBackend) else neutron.mode
        registers = self.mode is not AgentMode.AGENT
        needs_plugin = backend.capabilities.needs_plugin
        self.cloud = cloud = Cloud(neutron, cloud_records, self._take_cloud_id, needs_plugin)
        self._services: tuple[CloudFacts | None, ServiceSettings] = None, settings.services
        self.triggers = triggers = Triggers(
            settings.workers, settings.backoff, with_labels=driver.keeps_labels
        )
        self.cache = cache = NetworkCache(backend, triggers)
        self.fence = WriteFence(fence_seconds(settings.report_interval) if registers else math.inf)
        self.status = status = StatusBoard(cache, backend.name)
        self.ipam = IpamMeter(driver)
        self.readiness = Readiness(neutron, cache, settings.backoff)
        self._reports = reports = self.readiness.reports
        self.resyncs = Resync(neutron, cloud, cache, triggers, settings.resync_rate)
        group = backend.capabilities.writer_group
        self.writer = WriterLease(neutron, group, self.fence, self._take_over)
        resolver = Resolver(neutron.host, self.mode, backend, self.writer)
        self.orphans = OrphanCollector(
            neutron,
            cloud,
            cache,
            self.ipam.driver,
            backend,
            DeletionGuard(cache),
            self.resyncs,
            self.fence,
            triggers.orphan_search,
        )
        self._heartbeat = Heartbeat(neutron, self.fence, self.writer, cache, triggers)
        handler = EventHandler(neutron, cache, triggers)
        self.notifier: Notifier = (
            combined.DhcpAgentNotifyAPI(handler, forward)
            if forward
            else nvp.DhcpAgentNotifyAPI(handler)
        )
        poller = Poller(neutron, cloud, cache, self.notifier, self.resyncs)
        ports = PortInspection(neutron, cache, self.inspector)
        losses = Losses(neutron, cache, backend, self.services)
        self.control = AgentControl(cache, self.resyncs, status, backend, ports, losses, poller)
        backend.attach(Link(self.fence, self.writer, cache, resolver, triggers))

        dhcp_ports = DhcpPorts(neutron, cache, resolver, backend)
        actions = Actions(backend, self.mode, self.services, dhcp_ports, triggers, status)
        ipam = IpamFollower(self.ipam.driver, status)
        reconciler = Reconciler(
            neutron,
            cloud,
            cache,
            triggers,
            self.fence,
            resolver,
            ipam,
            actions,
            self.readiness,
            status,
        )
        self._run_pass = functools.partial(self.control.answering, reconciler.run_pass)
        count, withdraw = settings.workers, reconciler.withdraw_identities
        self._workers = [
            Workers("worker", count, triggers.passes, self._run_pass),
            Workers("identities", count if registers else 1, triggers.withdrawals, withdraw),
        ]
        if triggers.labels:
            label = Labeller(self.ipam.driver, cache).run
            self._workers.append(Workers("labels", max(2, count // 2), triggers.labels, label))
        task = functools.partial(Task, backoff=settings.backoff)
        self._retrier = task("retry of reports", reports.requeue_postponed, reports.postponed_due)
        self._tasks = [
            task("listing", self.resyncs.list_scheduled, triggers.listing, rests=True),
            task("resync", self.resyncs.read_all, triggers.resync, settings.resync_interval),
            task("search for orphans", self.orphans.run, triggers.orphan_search),
        ]
        if self.mode is AgentMode.AGENTLESS:
            self._tasks.append(task("polling", poller.run, None, settings.poll_interval))
        if registers:  # A stock server lists nothing for an unregistered agent, so resync later.
            self._tasks.insert(0, task("heartbeat", self._beat, None, settings.report_interval))
        (self._tasks[0].trigger if registers else triggers.resync).fire()

    def start(self) -> None:
        call(self.backend, Running.start)
        for workers in (*self._workers, *self._reports.workers):
            workers.start()
        for task in (self._retrier, *self._tasks):
            task.start()

    def stop(self) -> None:
        """Finish what events have asked for, and report its ports. Resyncs are dropped."""
        for task in (*self._tasks, self._retrier):
            task.stop()
        self.resyncs.stop()
        for workers in self._workers:
            workers.stop()
        call(self.backend, Running.stop)
        self._reports.stop()
        self._report_ready()

    def sync_here(self, network_id: str, *, scheduled: bool, may_delete: bool) -> str | None:
        """Like `control.sync`, but on the caller's thread, for an agent that is not started."""
        self.fence.renew(self.fence.clock())  # The pass begins by reading who owns the network.
        self.cache.mark_stale(network_id, scheduled)

        def run_passes() -> None:
            """A pass may queue another, as when it has made a DHCP port that IPAM must record."""
            passes, remaining = self.triggers.passes, _MOST_PASSES_HERE
            while remaining and (key := passes.poll()):
                if key == network_id:
                    remaining = 0 if self._run_pass(key).error else remaining - 1
                passes.done(key)

        problem = self.control.sync(network_id, may_delete=may_delete, run_here=run_passes)
        self._report_ready()
        return problem

    @property
    def is_disabled(self) -> bool:
        """Whether an operator has disabled it in Neutron. It then serves no new port."""
        told = self.resyncs.is_disabled
        return self.notifier.is_disabled if told is None else told

    def services(self) -> ServiceSettings:
        facts, under = self.cloud.facts, self._settings.services_under
        if facts and under and facts is not self._services[0]:
            self._services = facts, under(facts)
        return self._services[1]

    def inspector(self) -> Inspector:
        return Inspector(self.ipam.driver, self.backend, self.services())

    def is_idle(self) -> bool:
        """Whether all that can be done now is done. Networks may still wait for a retry."""
        # In the order in which work flows, so that none slips from a later part to an earlier one.
        return (
            all(task.is_idle() for task in self._tasks)
            and self.triggers.passes.is_idle()
            and self.triggers.withdrawals.is_idle()
            and (self.triggers.labels is None or self.triggers.labels.is_idle())
            and self._reports.is_idle()
        )

    def makes_progress(self, longest_pass_seconds: float) -> bool:
        """Waiting for a service that is down counts as progress: a restart would not help."""
        return (
            all(workers.are_alive() for workers in (*self._workers, *self._reports.workers))
            and all(task.is_alive() for task in (*self._tasks, self._retrier))
            and self.triggers.passes.longest_run_seconds() < longest_pass_seconds
        )

    def configurations(self) -> dict[str, object]:
        """What the heartbeat carries, and `openstack network agent show` lists."""
        services, networks = self.services(), self.cache.all().values()
        return {
            # The plugin judges by these five which networks we can serve, and what a move changes.
            "agent_mode": self.mode.value,
            "capabilities": self.backend.capabilities.as_dict(),
            "enable_isolated_metadata": services.isolated_metadata,
            "domain_name": services.dhcp.domain_name,
            "default_lease_time": services.dhcp.default_lease_time,
            "backend": self.backend.name,
            # Agents that share servers compare this one, in `admission`.
            "database": self.cloud.own_id.value,
            "networks": self.cache.scheduled_count(),
            "subnets": sum(len(cached.subnets) for cached in networks),
            "ports": self.cache.port_count(),
            "unreported_ports": self.readiness.backlog,
            "waiting_networks": len(self.status.waiting),
            "partly_unserved_networks": self.status.unserved_count(),
            "unserved_ports": sum(self.status.unserved_ports().values()),
            "malformed_events": sum(feed.malformed for feed in self.notifier.feeds.values()),
            "repairs": self.status.repairs.total(),
            "unconfirmed_deletions": len(self.orphans.held_back),
        }

    def _beat(self) -> None:
        if self._heartbeat.is_first:
            self._admit()
            self.cloud.id()
        self.control.registered_as = configurations = self.configurations()
        self._heartbeat.beat(self._settings.availability_zone, configurations)
        if not (self._knows_its_peers or self.writer.is_held):
            self._admit()  # The writer may have registered in the same instant as we did.
        self._knows_its_peers = True

    def _take_cloud_id(self, new: CloudId, old: CloudId | None) -> None:
        self.backend.cloud_id = new
        if old:  # What was read as ours may no longer be.
            self.cache.mark_all_stale()
            self.triggers.resync_at_once()

    def _take_over(self) -> None:
        """Another agent may have written meanwhile, and its networks are ours to claim."""
        call(self.backend, Running.take_over)
        if self.cache.has_been_listed:
            self.cache.mark_all_stale()
            self.fence.begin_term()
            self.triggers.resync_at_once()

    def _report_ready(self) -> None:
        try:
            self._reports.send_all_here()
        except NeutronError as error:
            LOG.warning("Some ports will be reported ready only after the next start: %s", error)
