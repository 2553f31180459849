"""The Kea servers as a service of the back end."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Mapping

from ..backend.contract import Backend, Checked
from ..backend.errors import BackendError, BackendRefused, BackendUnreachable, RetryLater
from ..backend.kit.threads import Repeater
from ..db.database import Database, DatabaseError
from .addresses.claims import Claims
from .addresses.former_records import FormerRecords
from .addresses.formers import Formers
from .addresses.relays import Relays
from .api import review
from .api.catalogue import Catalogue
from .api.hearing import Hearing
from .api.server import Server
from .api.transport import Transport
from .network.lsn import DhcpLsn
from .network.shared import Shared, Upkeep
from .settings import KeaSettings
from .upkeep import saving
from .upkeep.silence import Silence
from .upkeep.sweeper import Sweeper
from .watcher import KeaWatcher

LOG = logging.getLogger(__name__)

_STORING_SECONDS = 2


class DhcpService:
    def __init__(
        self,
        backend: Backend,
        settings: KeaSettings,
        database: Database,
        connect: Callable[[str, KeaSettings], Transport],
        claims: Claims,
        register: Callable[[], None],
    ) -> None:
        def audit(network_id: str) -> None:
            backend.agent.audit(network_id)

        def require_write_access() -> None:
            backend.agent.require_write_access()

        self._backend = backend
        self._settings = settings
        self._servers = [
            Server(url, version, connect(url, settings), settings, require_write_access)
            for version, urls in settings.urls.items()
            for url in urls
        ]
        savers, upkeep = saving.savers(self._servers, settings), {}
        for server, saver in savers.items():
            catalogue = Catalogue(server, settings, lambda: backend.cloud_id)
            silence = Silence(catalogue, saver)
            sweeper = Sweeper(catalogue, settings.subnet_ids, claims.is_claimed)
            upkeep[server] = Upkeep(catalogue, saver, silence, Hearing(server), sweeper)
        formers = Formers(FormerRecords(database, settings.server_set), savers, audit)
        relays = Relays(claims, settings.allowed_prefixes, audit)
        self.shared = Shared(settings, upkeep, register, claims, formers, relays)
        self._threads: list[Repeater] = []
        #: By server, the id of its process and the warnings about that one's configuration.
        self._reviews: dict[Server, tuple[object, list[str]]] = {}

    def lsn(self, network_id: str) -> DhcpLsn:
        return DhcpLsn(network_id, self.shared)

    def check(self) -> Checked:
        servers, upkeep = self._servers, self.shared.servers.values()
        if not self._threads:  # Else the watchers know, and a server that hangs would delay us.
            for server in servers:
                server.probe()
            for each in upkeep:
                with contextlib.suppress(BackendError):  # It is named below.
                    each.silence.look()
        warnings = [each for s in servers if s.is_up() for each in self._review(s)]
        self._require_a_server()
        problems = [str(server.failure) for server in servers if server.failure]
        problems += [problem for s in servers if not s.failure and (problem := s.why_idle())]
        for each in upkeep:
            problems += filter(None, (each.saver.problem, each.silence.problem))
        found = [f"{s.url} is kea-dhcp{s.version} {s.release}" for s in servers if s.is_up()]
        if not self._settings.capabilities.dhcpv6:
            found.append("DHCPv6 is not served without dhcp6_urls")
        return Checked("; ".join(found), warnings, "; ".join(problems) or None)

    def network_ids(self) -> set[str]:
        found: set[str] = set()
        for server, upkeep in self.shared.servers.items():
            try:
                server.require_up()
                found.update(upkeep.catalogue.survey())
            except BackendError as error:
                LOG.warning("One server is not compared: %s", error)
        self._require_a_server()
        return found

    def unstamped_network_ids(self) -> set[str]:
        return set().union(*(each.catalogue.unstamped for each in self.shared.servers.values()))

    def watchers(self) -> list[KeaWatcher]:
        shared, agent = self.shared, self._backend.agent
        return [KeaWatcher(upkeep, shared, agent) for upkeep in shared.servers.values()]

    def start(self) -> None:
        # No watcher may wait for the database, so the storing has a thread of its own.
        storing = Repeater("storing of former reservations", _STORING_SECONDS, self.store_formers)
        self._threads = [storing, *self.watchers()]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()

    def take_over(self) -> None:
        self.shared.formers.invalidate()

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        return sum((server.counts.copy() for server in self._servers), Counter())

    def store_formers(self) -> None:
        with contextlib.suppress(DatabaseError, RetryLater):  # The next round tries again.
            self._backend.agent.require_write_access()
            self.shared.formers.mark_slow_writes()
            self.shared.formers.store()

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
