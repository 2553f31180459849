"""The agent, wired to a broker, a database and NSX as the configuration says."""

from oslo_config import cfg

from ..conf.loading import ConfigError
from ..db.database import EngineDatabase
from ..model.sides import Side
from ..rpc.bus import Bus
from ..rpc.neutron import NeutronClient
from . import settings, startup
from .core import Agent, AgentSettings

_SIDE_OF_ALL = {"agent": Side.LEGACY, "agentless": Side.LSN, "combined": None}


class Service:
    """Building and starting raise ConfigError. Only starting touches the network."""

    def __init__(self, conf: cfg.ConfigOpts, bus_url: str | None = None) -> None:
        mode = conf.nsx.agent_mode
        if not conf.host:
            raise ConfigError("host: it has no value")
        self._conf = conf
        with startup.naming_the_option():
            self.database = EngineDatabase(conf.database.connection)
            self.lsns = None if mode == "agent" else startup.open_lsns(conf, self.database)
            ipam = startup.open_ipam(conf, self.database)
        self.bus = Bus(conf, conf.host, bus_url)
        agent_settings = AgentSettings(
            services=settings.service_settings(conf),
            workers=conf.nsx.concurrent_connections,
            resync_interval=conf.resync_interval or None,
            resync_rate=conf.resync_rate or None,
            report_interval=conf.agent.report_interval,
            availability_zone=conf.agent.availability_zone,
        )
        neutron = NeutronClient(self.bus, conf.host, side=_SIDE_OF_ALL[mode])
        forward = None if mode == "agentless" else self.bus.cast_to_dhcp_agent
        self.agent = Agent(agent_settings, neutron, ipam, self.lsns, forward)

    def start(self) -> None:
        with startup.naming_the_option():
            startup.wait_for_database(self.database)
            if self.lsns:
                startup.wait_for_nsx(self.lsns)
                # Without LSNs these queues are the DHCP agents', and we would take their casts.
                self.bus.consume_casts(self.agent.notifier)
            self.bus.consume_plugin_calls(self.agent.control)
            self.bus.consume_plugin_events(self.agent.notifier)
            self.bus.consume_notifications(self.agent.notifier)
        if self.lsns:
            settings.warn_of_doubtful_options(self._conf)
        # The consumers came first, so nothing falls between the first resync and the events.
        self.agent.start()

    def stop(self) -> None:
        self.bus.stop_consuming()
        self.agent.stop()
