"""NSX behind the back-end contract."""

from collections.abc import Iterator, Mapping
from typing import Self

from oslo_config import cfg

from ..backend.contract import AgentLink, Backend, Checked, Report
from ..conf.spellings import Groups
from ..db.database import Database
from . import from_config, options
from .lsn import NsxLsn
from .manager import LsnManager
from .network.identities import WRITE_CHECK, Identities
from .network.writer import LsnWriter
from .persistent import PersistentLsnManager


class NsxBackend(Backend):
    name = "nsx"

    def __init__(self, manager: LsnManager) -> None:
        self.manager = manager
        self._records = manager.records if isinstance(manager, PersistentLsnManager) else None
        self._nsx = manager.without_tables()
        manager.stamps.cloud_id = lambda: self.cloud_id

    @classmethod
    def list_opts(cls) -> Groups:
        return options.list_opts()

    @classmethod
    def from_config(cls, conf: cfg.ConfigOpts, database: Database) -> Self:
        return cls(from_config.open_lsns(conf, database))

    @classmethod
    def config_warnings(cls, conf: cfg.ConfigOpts) -> Iterator[str]:
        return from_config.config_warnings(conf)

    @classmethod
    def config_faults(cls, conf: cfg.ConfigOpts) -> Iterator[str]:
        return from_config.config_faults(conf)

    def attach(self, agent: AgentLink) -> None:
        def before_write() -> None:
            agent.require_write_access()
            WRITE_CHECK.get()()

        super().attach(agent)
        self.manager.client.before_write = before_write

    def check(self) -> Checked:
        self.manager.check()
        major, minor = self.manager.client.version
        summary = f"logged in; version {major}.{minor}; it has cluster {self.manager.cluster_id}"
        warning = f"NSX is version {major}.{minor}; LSNs are best known on 4.1"
        return Checked(summary, [warning] if (major, minor) > (4, 1) else [])

    def lsn(self, network_id: str) -> NsxLsn:
        identities = Identities(network_id, self._nsx, self)
        writer = LsnWriter(network_id, self.manager, identities)
        return NsxLsn(network_id, writer, identities, self._nsx, self._records)

    def network_ids(self) -> set[str]:
        return self.manager.networks_with_lsn()

    def remnant_network_ids(self) -> set[str]:
        return self.manager.networks_with_switch()

    def unstamped_network_ids(self) -> set[str]:
        return self.manager.unstamped_networks()

    def recorded_network_ids(self) -> set[str]:
        return self._records.network_ids() if self._records else set()

    def report(self, network_id: str) -> Report:
        if self._records is None or (lsn_id := self._records.lsn_id(network_id)) is None:
            return Report()
        ports = self._records.ports(lsn_id)
        return Report(lsn_id, [p.id for p in ports], {p.spec.mac_address for p in ports})

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        return self.manager.client.counts

    def register_agent(self) -> None:
        if isinstance(self.manager, PersistentLsnManager):
            self.manager.register_host()

    def agent_hosts(self) -> set[str]:
        return self._records.agent_hosts() if self._records else set()
