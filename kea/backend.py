"""Kea and HAProxy behind the back-end contract."""

import contextlib
import itertools
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from oslo_config import cfg

from ..backend.contract import Backend, Checked, Report
from ..backend.errors import BackendError, BackendRefused, BackendUnreachable, RetryLater
from ..db.database import Database, DatabaseError
from ..db.server_records import ServerRecords
from ..haproxy.identities import Fleet, Identities
from ..haproxy.proxy import Proxy, Tenancy
from ..haproxy.records import IdentityRecords
from ..haproxy.runtime_api import Mark, RuntimeApi
from ..haproxy.settings import HaproxySettings
from ..haproxy.transport import AdminSocket
from ..haproxy.transport import Transport as ProxyTransport
from ..haproxy.watcher import ProxyWatcher
from ..model.cloud_id import CloudId
from . import settings
from .addresses.claims import Claims
from .addresses.former_records import FormerRecords
from .addresses.formers import Formers
from .addresses.prefix_records import PrefixRecords
from .addresses.relays import Relays
from .api import review, transport
from .api.catalogue import Catalogue
from .api.hearing import Hearing
from .api.server import Server
from .api.transport import Transport
from .desired.subnets import link_name
from .network.lsn import KeaLsn
from .network.shared import Shared
from .options import list_opts
from .roster import Roster
from .settings import KeaSettings
from .upkeep import saving
from .upkeep.parts import Upkeep
from .upkeep.saving import Saver
from .upkeep.silence import Silence
from .upkeep.sweeper import Sweeper
from .watcher import Watcher

LOG = logging.getLogger(__name__)

_STORING_SECONDS = 2


class KeaBackend(Backend):
    name = "kea"

    def __init__(
        self,
        options: KeaSettings,
        database: Database,
        connect: Callable[[str, KeaSettings], Transport] = transport.connect,
        connect_proxy: Callable[[str, HaproxySettings], ProxyTransport] = AdminSocket,
    ) -> None:
        self.capabilities = options.capabilities
        self._settings = options
        self._servers = [
            Server(url, version, connect(url, options), options, self._require_write_access)
            for version, urls in options.urls.items()
            for url in urls
        ]
        self._catalogues = [Catalogue(server, options, self._cloud_id) for server in self._servers]
        savers = saving.savers(self._servers, options)
        self._claims = Claims(PrefixRecords(database, options.server_set), self._audit)
        self._stopping = threading.Event()
        self._watchers: list[Watcher] = []
        self._proxies = [
            Proxy(
                RuntimeApi(name, connect_proxy(name, options.haproxy)),
                options.haproxy.identity_ttl,
                Mark.of_a_new_writer(options.deployment_id, options.physical_networks),
                self._require_write_access,
                Tenancy(self._cloud_id, lambda network_id: self.agent.is_confirmed(network_id)),
            )
            for name in options.haproxy.sockets
        ]
        ledger = IdentityRecords(database, options.server_set)
        self._fleet = Fleet(self._proxies, self, self.capabilities, self._claims.has, ledger)
        self.shared = Shared(
            options,
            {each.server: self._upkeep(each, savers[each.server]) for each in self._catalogues},
            self._claims,
            Roster(ServerRecords(database), options, self._claims, self._fleet),
            Formers(FormerRecords(database, options.server_set), savers, self._audit),
            Relays(self._claims, options.allowed_prefixes, self._audit),
        )
        self.proxy_watchers = [ProxyWatcher(proxy, self._fleet) for proxy in self._proxies]
        #: By server, the id of its process and the warnings about that one's configuration.
        self._reviews: dict[Server, tuple[object, list[str]]] = {}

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

    def watchers(self) -> list[Watcher]:
        return [Watcher(each, self.shared, self.agent) for each in self.shared.servers.values()]

    def start(self) -> None:
        self._watchers = self.watchers()
        threading.Thread(
            target=self._store_formers, name="former reservations", daemon=True
        ).start()
        for watcher in self._watchers:
            watcher.start()
        for proxy_watcher in self.proxy_watchers:
            proxy_watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        for proxy_watcher in self.proxy_watchers:
            proxy_watcher.stop()
        for watcher in self._watchers:
            watcher.stop()

    def take_over(self) -> None:
        self.shared.formers.invalidate()

    def check(self) -> Checked:
        if not self._watchers:  # They know already, and a server that hangs would delay us.
            for server in self._servers:
                server.probe()
            for proxy in self._proxies:
                proxy.probe()
            for upkeep in self.shared.servers.values():
                with contextlib.suppress(BackendError):  # It is named below.
                    upkeep.silence.look()
        warnings = [each for s in self._servers if s.is_up() for each in self._review(s)]
        warnings += filter(None, (proxy.warning for proxy in self._proxies))
        self._require_a_server()
        problems = [str(server.failure) for server in self._servers if server.failure]
        problems += [problem for s in self._servers if not s.failure and (problem := s.why_idle())]
        for upkeep in self.shared.servers.values():
            problems += filter(None, (upkeep.saver.problem, upkeep.silence.problem))
        problems += [f"the metadata proxy {p.failure}" for p in self._proxies if p.failure]
        problems += [
            f"the metadata proxy {p.nova_failure}" for p in self._proxies if p.nova_failure
        ]
        problems += [
            f"{one.name} and {other.name} are the same proxy; list each in [haproxy] sockets once"
            for one, other in itertools.combinations(self._proxies, 2)
            if one.is_also(other)
        ]
        found = [f"{s.url} is kea-dhcp{s.version} {s.release}" for s in self._servers if s.is_up()]
        found += [f"{p.name} is HAProxy {p.api.release}" for p in self._proxies if not p.failure]
        if not self.capabilities.dhcpv6:
            found.append("DHCPv6 is not served without dhcp6_urls")
        if not self._proxies:
            found.append("metadata is not served without [haproxy] sockets")
        return Checked("; ".join(found), warnings, "; ".join(problems) or None)

    def lsn(self, network_id: str) -> KeaLsn:
        return KeaLsn(network_id, self.shared, Identities(network_id, self._fleet))

    def network_ids(self) -> set[str]:
        found: set[str] = set()
        for catalogue in self._catalogues:
            try:
                catalogue.server.require_up()
                found.update(catalogue.survey())
            except BackendError as error:
                LOG.warning("One server is not compared: %s", error)
        self._require_a_server()
        return found

    def remnant_network_ids(self) -> set[str]:
        found: set[str] = set()
        for proxy in self._proxies:
            try:
                held = proxy.read()
            except BackendError as error:
                LOG.warning("One metadata proxy is not compared: %s", error)
                continue
            if self.cloud_id.owns(proxy.stamp):  # Until a pass has adopted it, it may be another's.
                found.update(held.by_network)
        return found

    def unstamped_network_ids(self) -> set[str]:
        return set().union(*(catalogue.unstamped for catalogue in self._catalogues))

    def recorded_network_ids(self) -> set[str]:
        return self._fleet.records.network_ids() if self._proxies else set()

    def report(self, network_id: str) -> Report:
        is_held = self._claims.has(network_id)
        return Report(link_name(self._settings.deployment_id, network_id) if is_held else None)

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        counts = [server.counts for server in self._servers] + [p.api.counts for p in self._proxies]
        return sum((each.copy() for each in counts), Counter())

    def _upkeep(self, catalogue: Catalogue, saver: Saver) -> Upkeep:
        silence = Silence(catalogue, saver)
        sweeper = Sweeper(catalogue, self._settings.subnet_ids, self._claims.is_claimed)
        return Upkeep(catalogue, saver, silence, Hearing(catalogue.server), sweeper)

    def _store_formers(self) -> None:
        """In a thread of its own, since no watcher may wait for the database."""
        while not self._stopping.wait(_STORING_SECONDS):
            with contextlib.suppress(DatabaseError, RetryLater):  # The next round tries again.
                self._require_write_access()
                self.shared.formers.store()

    def _audit(self, network_id: str) -> None:
        self.agent.audit(network_id)

    def _cloud_id(self) -> CloudId:
        return self.cloud_id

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
        pid = server.status.get("pid")
        if server not in self._reviews or self._reviews[server][0] != pid:
            try:
                configuration = server.configuration()
            except BackendError as error:
                return [str(error)]
            found = review.warnings(configuration, server.version, self._settings.persist)
            self._reviews[server] = pid, list(found)
        return [f"{server.url} {each}" for each in self._reviews[server][1]]
