"""What `check` tries."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from oslo_config import cfg

from ..agent import admission, settings, startup
from ..agent.ownership.fence import fence_seconds
from ..agent.sync import upper_case
from ..backend.contract import Backend
from ..backend.loader import open_backend
from ..backend.optional import Recording, call
from ..conf import lsn_options, our_lines, sources
from ..conf.loading import ConfigError
from ..conf.logging_setup import check_logging, require_directory
from ..db import schema
from ..db.cloud_records import CloudRecords
from ..db.database import DatabaseError, EngineDatabase
from ..ipam_drivers.contract import IPAMDriver
from ..ipam_drivers.errors import UnknownDriver
from ..ipam_drivers.loader import load_driver_class
from ..model.cloud_id import CloudId
from ..model.rules.eligibility import NO_LSN_UNDER_OVN
from ..model.sides import AgentMode
from ..rpc.bus import Bus
from ..rpc.errors import NeutronUnreachable
from ..rpc.neutron import LSN_PLUGIN_TOPIC, NeutronClient
from ..rpc.plugin_api import CloudFacts
from . import stock_server

_SCHEDULER = "neutron_lsn.plugin.scheduler.LsnScheduler"
_PATIENCE_SECONDS = 10
#: How many networks are read from a stock server, to see whether it runs OVN.
_SAMPLED_NETWORKS = 3


class Failed(Exception):
    """The message ends with the remedy."""


class Skipped(Exception):
    pass


@dataclass(frozen=True)
class _Configured:
    conf: cfg.ConfigOpts
    bus: Bus
    database: EngineDatabase
    driver: IPAMDriver
    #: None in agent mode, and for neutron-server's files.
    backend: Backend | None


class Checks:
    """Each check returns what it found. It is skipped if one that it needs has failed."""

    def __init__(self, load_conf: Callable[[], cfg.ConfigOpts]) -> None:
        try:  # Before the first check, since the files name the back end.
            self._conf: cfg.ConfigOpts | ConfigError = load_conf()
        except ConfigError as error:
            self._conf = error
        self._loaded: _Configured | None = None
        self._has_broker = self._has_tables = False
        self._cloud_id = CloudId()

    def in_order(self) -> dict[str, Callable[[], str]]:
        conf = self._conf
        backend = lsn_options.DEFAULT_BACKEND if isinstance(conf, ConfigError) else conf.lsn.backend
        return {
            "configuration": self._configuration,
            "broker": self._broker,
            "neutron-server": self._server,
            "schema": self._schema,
            backend: self._backend,
            "ipam": self._ipam,
        }

    def close(self) -> None:
        if self._loaded:
            self._loaded.database.close()

    @property
    def _parts(self) -> _Configured:
        if self._loaded is None:
            raise Skipped("it needs the configuration")
        return self._loaded

    def _configuration(self) -> str:
        if isinstance(conf := self._conf, ConfigError):
            raise conf
        files, mode = sources.describe_files(conf), lsn_options.agent_mode(conf)
        if not sources.files_read(conf):
            raise Failed(f"Nothing is configured: {files}. Name a file with --config-file.")
        conf.set_override("rpc_response_timeout", _PATIENCE_SECONDS)
        conf.set_override("retries", 0)
        settings.require_host(conf)
        settings.service_settings(conf)
        check_logging(conf)
        try:
            warnings = lsn_options.pilot_warnings(conf)
        except ValueError as error:
            raise ConfigError(f"[lsn] new_networks: {error}") from None
        bus, database = Bus(conf, conf.host), startup.open_database(conf)
        bus.check_options()
        if database.file:
            require_directory("[database] connection", database.file)
        backend = None
        if mode is not AgentMode.AGENT and not _is_only_the_servers(conf):
            backend = open_backend(conf, database)
            admission.require_no_ovn(conf, backend.capabilities)
            warnings += settings.config_warnings(conf, backend.capabilities)
        self._loaded = _Configured(conf, bus, database, startup.open_ipam(conf, database), backend)
        return _with_warnings(f"{files}; host {conf.host}, in {mode} mode", warnings)

    def _broker(self) -> str:
        found = self._parts.bus.compare_settings()
        self._has_broker = True
        return found

    def _server(self) -> str:
        conf = self._parts.conf
        if not self._has_broker:
            raise Skipped("it needs the broker")
        neutron, mode = NeutronClient(self._parts.bus, conf.host), lsn_options.agent_mode(conf)
        neutron.ping()
        try:
            plugin = neutron.cloud_facts()
        except NeutronUnreachable:
            raise Failed(
                "It answers, and our plugin does not. Read its log; if you have removed the "
                f"plugin, delete the queue {LSN_PLUGIN_TOPIC}."
            ) from None
        if plugin is None and mode is AgentMode.COMBINED:
            raise Failed("combined mode needs our plugin. Add lsn to its service_plugins.")
        if plugin and (disagreements := list(_disagreements(plugin, conf))):
            raise Failed(" ".join(disagreements))
        backend = self._parts.backend
        warnings = self._admit(neutron, backend, has_plugin=bool(plugin)) if backend else []
        if plugin and backend and neutron.is_disabled():
            raise Failed(
                f"The agent on {conf.host} is disabled, so it serves no new port. Enable it with "
                "openstack network agent set --enable."
            )
        if plugin:
            self._cloud_id = plugin.cloud_id
            found = f"it answers, with our plugin and scheduler, in {plugin.agent_mode} mode"
            return _with_warnings(f"{found}; the cloud's id is {plugin.cloud_id.value}", warnings)
        if backend and (faults := list(stock_server.faults(conf, self._parts.bus))):
            raise Failed(" ".join(faults))
        if stock_server.turns_notifications_off(conf):
            warnings.append(
                "these files turn notifications off, so an agent learns of some changes only at "
                "a resync ([oslo_messaging_notifications] driver)"
            )
        found = f"it answers, without our plugin, which {mode} mode can do without"
        if backend:
            found += " (only the plugin could show whether the agent is disabled)"
        return _with_warnings(found, warnings)

    def _admit(self, neutron: NeutronClient, backend: Backend, *, has_plugin: bool) -> list[str]:
        """Check as the agent does before it registers. Returns what guests would notice."""
        conf = self._parts.conf
        try:
            facts = admission.admit(conf, self._parts.bus, neutron, backend, self._database_id())
        except ConfigError as refusal:
            raise Failed(f"{sources.with_source(conf, str(refusal))}.") from None
        if not has_plugin and _shows_ovn(neutron):
            raise Failed(f"Its networks are OVN's. {NO_LSN_UNDER_OVN}. Use agent mode.")
        return settings.differences_from_server(conf, facts)

    def _database_id(self) -> str:
        """Empty if the agent will draw one at its start. `_schema` names any other cause."""
        database = self._parts.database
        with contextlib.suppress(DatabaseError):
            if not database.is_absent_file and schema.is_current(database):
                return (CloudRecords(database).read() or CloudId()).value
        return ""

    def _schema(self) -> str:
        database = self._parts.database
        if database.is_absent_file or not schema.is_current(database):
            if database.is_sqlite:
                return f"{database.name} will be set up when the agent starts"
            raise Failed(f"{database.name} is not up to date. Run neutron-nsx-manage db-sync.")
        self._has_tables = True
        return f"{database.name} is up to date"

    def _backend(self) -> str:
        if lsn_options.agent_mode(self._parts.conf) is AgentMode.AGENT:
            raise Skipped("agent mode does not use it")
        if (backend := self._parts.backend) is None:
            raise Skipped("without its options, these files suit neutron-server but no agent")
        backend.cloud_id = self._cloud_id
        checked = backend.check()
        if checked.degraded:
            raise Failed(f"It is degraded: {checked.degraded}.")
        if faults := list(backend.config_faults(self._parts.conf)):
            raise Failed(f"{'. '.join(faults)}.")
        if self._has_tables:  # The tables show it too, and listing the servers could take long.
            recorded = call(backend, Recording.recorded_network_ids)
            _require_lower_case(upper_case.in_backend(backend, recorded))
        return _with_warnings(checked.summary, checked.warnings)

    def _ipam(self) -> str:
        driver = self._parts.driver
        if driver.needs_schema and not self._has_tables:
            raise Skipped("its tables are not set up yet")
        found = driver.check()
        _require_lower_case(upper_case.in_ipam(driver, driver.list_subnets()))
        return found


def _require_lower_case(misspelt: list[upper_case.Misspelt]) -> None:
    if network_ids := sorted({each.network_id for each in misspelt}):
        raise Failed(
            f"It holds {len(network_ids)} networks under ids in upper case, such as "
            f"{network_ids[0]}. Run neutron-nsx-manage net-sync."
        )


def _with_warnings(found: str, warnings: Iterable[str]) -> str:
    return "; but ".join([found, *warnings])


def _is_only_the_servers(conf: cfg.ConfigOpts) -> bool:
    return bool(sources.find(conf, None, "core_plugin")) and not our_lines.configure_an_agent(conf)


def _shows_ovn(neutron: NeutronClient) -> bool:
    sample = list(neutron.networks().values())[:_SAMPLED_NETWORKS]
    snapshots = (neutron.read_network(network.id, network) for network in sample)
    return bool(sample) and all(snapshot and snapshot.is_on_ovn for snapshot in snapshots)


def _disagreements(plugin: CloudFacts, conf: cfg.ConfigOpts) -> Iterator[str]:
    mode, interval = lsn_options.agent_mode(conf), conf.agent.report_interval
    if plugin.agent_mode != mode:
        yield f"Its agent_mode is {plugin.agent_mode}, and ours is {mode}. Make them equal."
    if plugin.scheduler != _SCHEDULER:
        yield f"Its network_scheduler_driver is {plugin.scheduler}. Set it to {_SCHEDULER}."
    if plugin.ipam_driver != conf.ipam_driver and _is_an_outside_store(plugin.ipam_driver):
        yield (
            f"Its ipam_driver is {plugin.ipam_driver}, and ours is {conf.ipam_driver}, so owners "
            f"in {plugin.ipam_driver} go stale. Make them equal."
        )
    # Neutron gives an agent's networks away after twice agent_down_time.
    if mode is not AgentMode.AGENT and fence_seconds(interval) > 2 * plugin.agent_down_time:
        yield (
            f"Its agent_down_time, {plugin.agent_down_time} s, is too short for heartbeats every "
            f"{interval:g} s. Raise it, or lower [agent] report_interval."
        )


def _is_an_outside_store(driver_name: str) -> bool:
    """The agent may follow any other allocator in a store of its own choice."""
    with contextlib.suppress(UnknownDriver):
        return not load_driver_class(driver_name).transactional
    return False
