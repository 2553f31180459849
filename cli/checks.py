"""What `check` tries."""

import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from oslo_config import cfg

from ..agent import settings
from ..agent.lease import lease_seconds
from ..agent.service import Service
from ..conf.loading import ConfigError
from ..db import schema
from ..rpc.errors import NeutronUnreachable
from ..rpc.neutron import LSN_PLUGIN_TOPIC, NeutronClient, PluginSettings

_SCHEDULER = "neutron_lsn.plugin.scheduler.LsnScheduler"
_PATIENCE_SECONDS = 10
_MADE_BY_SYSTEMD = ("/var/lib/neutron-lsn", "/var/log/neutron-lsn")


class Failed(Exception):
    """The message ends with the remedy."""


class Skipped(Exception):
    pass


class Checks:
    """Each returns what it found. One that needs an earlier one is skipped if that failed."""

    def __init__(self, load_conf: Callable[[], cfg.ConfigOpts]) -> None:
        self._load_conf = load_conf
        self._loaded: Service | None = None
        self._has_broker = self._has_tables = False

    def in_order(self) -> dict[str, Callable[[], str]]:
        return {
            "configuration": self._configuration,
            "broker": self._broker,
            "neutron-server": self._server,
            "schema": self._schema,
            "nsx": self._nsx,
            "ipam": self._ipam,
        }

    def close(self) -> None:
        if self._loaded:
            self._loaded.database.close()

    @property
    def _service(self) -> Service:
        if self._loaded is None:
            raise Skipped("it needs the configuration")
        return self._loaded

    def _configuration(self) -> str:
        conf = self._load_conf()
        conf.set_override("rpc_response_timeout", _PATIENCE_SECONDS)
        conf.set_override("retries", 0)
        service = Service(conf)
        service.bus.check_options()
        if conf.log_file or conf.log_dir:
            _require_directory(
                "log_dir or log_file", Path(conf.log_dir or "", conf.log_file or "log")
            )
        if file := service.database.file:
            _require_directory("[database] connection", file)
        self._loaded = service
        doubts = settings.doubtful_options(conf) if service.lsns else ()
        return "; but ".join([f"host {conf.host}, in {conf.nsx.agent_mode} mode", *doubts])

    def _broker(self) -> str:
        found = self._service.bus.compare_settings()
        self._has_broker = True
        return found

    def _server(self) -> str:
        bus, conf = self._service.bus, self._load_conf()
        if not self._has_broker:
            raise Skipped("it needs the broker")
        neutron = NeutronClient(bus, conf.host)
        neutron.networks(str(uuid.uuid4()))
        try:
            plugin = neutron.plugin_settings()
        except NeutronUnreachable:
            raise Failed(
                "It answers, and our plugin does not. Read its log; if you have removed the "
                f"plugin, delete the queue {LSN_PLUGIN_TOPIC}."
            ) from None
        if plugin is None and conf.nsx.agent_mode == "combined":
            raise Failed("combined mode needs our plugin. Add lsn to its service_plugins.")
        if plugin is None:
            return (
                f"it answers, without our plugin, which {conf.nsx.agent_mode} mode can do without"
            )
        if disagreements := list(_disagreements(plugin, conf)):
            raise Failed(" ".join(disagreements))
        return f"it answers, with our plugin and scheduler, in {plugin.agent_mode} mode"

    def _schema(self) -> str:
        database = self._service.database
        if database.is_absent_file or not schema.is_current(database):
            if database.is_sqlite:
                return f"{database.name} will be set up when the agent starts"
            raise Failed(f"{database.name} is not up to date. Run neutron-nsx-manage db-sync.")
        self._has_tables = True
        return f"{database.name} is up to date"

    def _nsx(self) -> str:
        lsns = self._service.lsns
        if lsns is None:
            raise Skipped("agent mode does not use it")
        lsns.check()
        version = ".".join(map(str, lsns.client.version))
        cluster_id = self._load_conf().default_service_cluster_uuid
        return f"logged in; version {version}; it has cluster {cluster_id}"

    def _ipam(self) -> str:
        driver = self._service.agent.ipam.driver
        if driver.needs_schema and not self._has_tables:
            raise Skipped("its tables are not set up yet")
        return driver.check()


def _require_directory(option: str, file: Path) -> None:
    if str(file.parent) not in _MADE_BY_SYSTEMD and not os.access(file.parent, os.W_OK):
        raise ConfigError(f"{option}: {file.parent} does not exist, or cannot be written to")


def _disagreements(plugin: PluginSettings, conf: cfg.ConfigOpts) -> Iterator[str]:
    mode, interval = conf.nsx.agent_mode, conf.agent.report_interval
    if plugin.agent_mode != mode:
        yield f"Its [nsx] agent_mode is {plugin.agent_mode}, and ours is {mode}. Make them equal."
    if plugin.scheduler != _SCHEDULER:
        yield f"Its network_scheduler_driver is {plugin.scheduler}. Set it to {_SCHEDULER}."
    if plugin.ipam_driver not in ("internal", conf.ipam_driver):
        theirs = plugin.ipam_driver
        yield f"Its ipam_driver is {theirs}, and ours is {conf.ipam_driver}. Make them equal."
    # Neutron gives an agent's networks away after twice agent_down_time.
    if mode != "agent" and lease_seconds(interval) > 2 * plugin.agent_down_time:
        yield (
            f"Its agent_down_time, {plugin.agent_down_time} s, is too short for heartbeats every "
            f"{interval:g} s. Raise it, or lower [agent] report_interval."
        )
