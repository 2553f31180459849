"""The back end `kea`: its two services, put together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from oslo_config import cfg

from ..backend.contract import Report
from ..backend.kit.identities import Expiry
from ..backend.kit.services import ServiceBackend, ServiceLsn
from ..db.database import Database
from ..db.server_records import ServerRecords
from ..haproxy.api.runtime_api import Mark, RuntimeApi
from ..haproxy.api.transport import AdminSocket
from ..haproxy.api.transport import Transport as ProxyTransport
from ..haproxy.fleet import Fleet
from ..haproxy.proxy import Proxy
from ..haproxy.records import IdentityRecords
from ..haproxy.service import MetadataService
from ..haproxy.settings import HaproxySettings
from . import settings
from .addresses.claims import Claims
from .addresses.prefix_records import PrefixRecords
from .api import transport
from .api.transport import Transport
from .desired.subnets import link_name
from .options import list_opts
from .roster import Roster
from .service import DhcpService
from .settings import KeaSettings


class KeaBackend(ServiceBackend):
    name = "kea"

    def __init__(
        self,
        options: KeaSettings,
        database: Database,
        connect: Callable[[str, KeaSettings], Transport] = transport.connect,
        connect_proxy: Callable[[str, HaproxySettings], ProxyTransport] = AdminSocket,
    ) -> None:
        self.capabilities = options.capabilities
        self._deployment_id = options.deployment_id
        self._claims = claims = Claims(
            PrefixRecords(database, options.server_set), lambda key: self.agent.audit(key)
        )
        roster = Roster(ServerRecords(database), options, claims)
        proxies = [
            Proxy(
                RuntimeApi(name, connect_proxy(name, options.haproxy)),
                Expiry(options.haproxy.identity_ttl),
                Mark.of_a_new_writer(options.deployment_id, options.physical_networks),
                self,
            )
            for name in options.haproxy.sockets
        ]
        records = IdentityRecords(database, options.server_set)
        self.dhcp = DhcpService(self, options, database, connect, claims, roster.register)
        self.metadata = MetadataService(Fleet(self, proxies, records, claims.has, roster.lingering))
        self.services = self.dhcp, self.metadata

    @classmethod
    def list_opts(cls) -> Sequence[tuple[str | None, Sequence[Any]]]:
        return list_opts()

    @classmethod
    def from_config(cls, conf: cfg.ConfigOpts, database: Database) -> Self:
        return cls(settings.from_config(conf), database)

    @classmethod
    def config_warnings(cls, conf: cfg.ConfigOpts) -> Iterator[str]:
        return settings.config_warnings(conf)

    @classmethod
    def config_faults(cls, conf: cfg.ConfigOpts) -> Iterator[str]:
        return settings.config_faults(conf)

    def lsn(self, network_id: str) -> ServiceLsn:
        dhcp = self.dhcp.lsn(network_id)
        return ServiceLsn(dhcp, self.metadata.lsn(network_id, dhcp.coverage))

    def report(self, network_id: str) -> Report:
        is_held = self._claims.has(network_id)
        return Report(link_name(self._deployment_id, network_id) if is_held else None)
