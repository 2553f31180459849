"""Kea behind the back-end contract."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from oslo_config import cfg

from ..backend.contract import Backend, Checked, Report
from ..backend.errors import BackendError, BackendRefused, BackendUnreachable
from ..conf.kea_options import KEA
from ..db.database import Database
from ..db.prefix_records import PrefixRecords
from ..model.capabilities import Capabilities
from . import review, settings
from .catalogue import Catalogue
from .claims import Claims
from .lsn import KeaLsn
from .server import Server
from .settings import KeaSettings
from .subnets import link_name
from .transport import HttpTransport, Transport
from .watcher import Watcher

LOG = logging.getLogger(__name__)


class KeaBackend(Backend):
    name = "kea"

    def __init__(
        self,
        options: KeaSettings,
        database: Database,
        connect: Callable[[str, KeaSettings], Transport] = HttpTransport,
    ) -> None:
        self.capabilities = Capabilities(
            several_subnets=True,
            dhcpv6=bool(options.urls.get(6)),
            dhcpv6_is_optional=True,
            port_options=True,
            host_names=True,
            external_networks=True,
            routed_networks=True,
            metadata=False,
            needs_dhcp_port=False,
            writer_group=options.server_set,
            physical_networks=options.physical_networks,
            overlapping_subnets=False,
            allowed_prefixes=options.allowed_prefixes,
        )
        self._settings = options
        self._servers = [
            Server(url, version, connect(url, options), options, self._require_write_access)
            for version, urls in options.urls.items()
            for url in urls
        ]
        self._catalogues = [Catalogue(server, options) for server in self._servers]
        records = PrefixRecords(database, options.server_set)
        self._claims = Claims(records, lambda network_id: self.agent.audit(network_id))
        self._watchers: list[Watcher] = []
        #: By server, the warnings about its configuration.
        self._reviews: dict[Server, list[str]] = {}

    @classmethod
    def list_opts(cls) -> Sequence[tuple[str | None, Sequence[Any]]]:
        return [("kea", KEA)]

    @classmethod
    def from_config(cls, conf: cfg.ConfigOpts, database: Database) -> Self:
        return cls(settings.from_config(conf), database)

    @classmethod
    def config_warnings(cls, conf: cfg.ConfigOpts) -> Iterator[str]:
        return settings.config_warnings(conf)

    def start(self) -> None:
        persist = self._settings.persist
        self._watchers = [Watcher(each, self.agent, persist=persist) for each in self._catalogues]
        for watcher in self._watchers:
            watcher.start()

    def stop(self) -> None:
        for watcher in self._watchers:
            watcher.stop()

    def check(self) -> Checked:
        for server in self._servers:
            if not self._watchers:  # They know already, and a server that hangs would delay us.
                server.probe()
        warnings = [each for s in self._servers if s.is_up() for each in self._review(s)]
        self._require_a_server()
        problems = [str(server.failure) for server in self._servers if server.failure]
        problems += [problem for s in self._servers if not s.failure and (problem := _idle(s))]
        problems += [watcher.problem for watcher in self._watchers if watcher.problem]
        found = [f"{s.url} is kea-dhcp{s.version} {s.release}" for s in self._servers if s.is_up()]
        if not self.capabilities.dhcpv6:
            found.append("DHCPv6 is not served without dhcp6_urls")
        return Checked("; ".join(found), warnings, "; ".join(problems) or None)

    def lsn(self, network_id: str) -> KeaLsn:
        return KeaLsn(network_id, self._catalogues, self._claims, self._settings)

    def network_ids(self) -> set[str]:
        found: set[str] = set()
        for catalogue in self._catalogues:
            try:
                catalogue.server.require_up()
                listing = catalogue.listing(fresh=True)
            except BackendError as error:
                LOG.warning("One server is not compared: %s", error)
                continue
            found.update(listing.subnets, listing.links)
        self._require_a_server()
        return found

    def report(self, network_id: str) -> Report:
        is_held = self._claims.has(network_id)
        return Report(link_name(self._settings.deployment_id, network_id) if is_held else None)

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        return sum((server.counts.copy() for server in self._servers), Counter())

    def _require_write_access(self) -> None:
        self.agent.require_write_access()

    def _require_a_server(self) -> None:
        failures = [server.failure for server in self._servers if server.version == 4]
        if not all(failures):
            return
        message = "; ".join(str(server.failure) for server in self._servers if server.failure)
        if any(isinstance(failure, BackendUnreachable) for failure in failures):
            raise BackendUnreachable(message)
        error = BackendRefused(message)
        error.option = "[kea] dhcp4_urls"
        raise error

    def _review(self, server: Server) -> list[str]:
        """Reading the configuration holds Kea up, so it is not done for every health probe."""
        if server not in self._reviews:
            try:
                self._reviews[server] = [*review.warnings(server.configuration(), server.version)]
            except BackendError as error:
                return [str(error)]
        return [f"{server.url} {each}" for each in self._reviews[server]]


def _idle(server: Server) -> str | None:
    """Why a server that answers us does not answer guests."""
    if server.status.get("dhcp-state", {}).get("globally-disabled"):
        return f"{server.url} has DHCP disabled; send it dhcp-enable"
    if errors := server.status.get("sockets", {}).get("errors"):
        return f"{server.url} cannot listen for guests: {errors[0]}"
    return None
