"""The agent, wired to a broker, a database and a back end as the configuration says."""

import functools
import logging
import math
import time

from oslo_config import cfg

from ..backend.errors import RetryLater
from ..backend.loader import open_backend
from ..conf import lsn_options
from ..conf.loading import ConfigError
from ..db.cloud_records import CloudRecords
from ..model.sides import AgentMode
from ..rpc.broker.intake import Intake
from ..rpc.bus import Bus
from ..rpc.errors import BusMisconfigured, NeutronError
from ..rpc.neutron import NeutronClient
from . import admission, settings, startup
from .core import Agent, AgentSettings
from .monitoring.health import Health
from .monitoring.metrics import AgentMetrics
from .monitoring.probes import probes
from .monitoring.server import MonitoringServer

LOG = logging.getLogger(__name__)

#: A server that starts opens its own queue before our plugin's.
_PLUGIN_START_SECONDS = 10


class Service:
    """Building and starting raise ConfigError. Only starting touches the network."""

    def __init__(self, conf: cfg.ConfigOpts, bus_url: str | None = None) -> None:
        mode = lsn_options.agent_mode(conf)
        settings.require_host(conf)
        self._conf = conf
        #: Why the agent may not serve this cloud, if that shows only once the server answers.
        self.refusal: ConfigError | None = None
        self._plugin_due_at = -math.inf
        with startup.naming_the_option():
            self.database = startup.open_database(conf)
            self.backend = open_backend(conf, self.database)
            ipam = startup.open_ipam(conf, self.database, lambda: self.agent.cloud.id())
        if mode is not AgentMode.AGENT:
            admission.require_no_ovn(conf, self.backend.capabilities)
        self.bus = Bus(conf, conf.host, bus_url)
        agent_settings = AgentSettings(
            services=settings.service_settings(conf),
            workers=conf.lsn.concurrent_connections,
            resync_interval=conf.resync_interval or None,
            resync_rate=conf.resync_rate or None,
            report_interval=conf.agent.report_interval,
            availability_zone=conf.agent.availability_zone,
            services_under=functools.partial(settings.service_settings, conf),
        )
        self.neutron = NeutronClient(self.bus, conf.host, side=mode.side)
        # Otherwise an event before the first resync would be handled as if there were no plugin.
        self.neutron.has_plugin |= self.backend.capabilities.needs_plugin
        forward = None if mode is AgentMode.AGENTLESS else self.bus.cast_to_dhcp_agent
        records = CloudRecords(self.database)
        self.agent = Agent(
            agent_settings, self.neutron, ipam, self.backend, records, forward, self._admit
        )

    def start(self) -> None:
        triggers, has_lsns = self.agent.triggers, self.agent.mode is not AgentMode.AGENT
        intake = Intake(on_loss=triggers.resync_at_once, on_refusal=triggers.resync_soon)
        with startup.naming_the_option():
            intake.install(self.bus.bounded_queues)
            if self._conf.monitoring.enabled:  # Early, so that it shows what the start waits for.
                self._start_monitoring(intake)
            startup.wait_for("the database", lambda: startup.prepare_schema(self.database))
            startup.wait_for_backend(self.backend)
            self.bus.check_options()
            # oslo.messaging would wait too, but also for a certificate that it can never accept.
            startup.wait_for("the broker", self.bus.probe)
            if has_lsns:
                admission.require_own_host(self.bus, self._conf.host)
                # Without LSNs these queues are the DHCP agents', and we would take their casts.
                self.bus.consume_casts(self.agent.notifier)
            self.bus.consume_plugin_calls(self.agent.control)
            self.bus.consume_plugin_events(self.agent.notifier)
            self.bus.consume_notifications(self.agent.notifier)
        for fault in self.backend.config_faults(self._conf):
            LOG.error(fault)
        if has_lsns:
            for warning in settings.config_warnings(self._conf, self.backend.capabilities):
                LOG.warning(warning)
        # The consumers came first, so nothing falls between the first resync and the events.
        self.agent.start()

    def stop(self) -> None:
        self.bus.stop_consuming()
        self.agent.stop()

    def _admit(self) -> None:
        try:
            database_id = self.agent.cloud.own_id.value
            facts = admission.admit(self._conf, self.bus, self.neutron, self.backend, database_id)
        except (admission.PluginAbsent, BusMisconfigured) as error:  # Both may only be starting.
            raise RetryLater(str(error)) from None
        except ConfigError as error:
            self.refusal = error
            raise RetryLater(str(error)) from None
        except NeutronError:
            self._plugin_due_at = time.monotonic() + _PLUGIN_START_SECONDS
            raise
        if facts is None and time.monotonic() < self._plugin_due_at:
            raise RetryLater("neutron-server has only just started, and our plugin may follow")
        for difference in settings.differences_from_server(self._conf, facts):
            LOG.warning(difference)

    def _start_monitoring(self, intake: Intake) -> None:
        options = self._conf.monitoring
        health = Health(probes(self.agent, self.bus, self.database), options.probe_interval)
        metrics = AgentMetrics(self.agent, intake, health)
        try:
            MonitoringServer(options.bind_host, options.bind_port, metrics, health).start()
        except OSError as error:
            place = f"port {options.bind_port} of {options.bind_host}"
            problem = f"cannot listen on {place}: {error.strerror}"
            raise ConfigError(f"[monitoring] bind_host or bind_port: {problem}") from None
