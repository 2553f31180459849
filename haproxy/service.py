"""The proxies as a service of a back end."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Mapping

from ..backend.contract import Checked, Desired
from ..backend.errors import BackendError
from ..backend.kit.identities import Coverage
from .fleet import Fleet
from .lsn import MetadataLsn
from .watcher import ProxyWatcher

LOG = logging.getLogger(__name__)


class MetadataService:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._proxies = fleet.proxies
        self.watchers = [ProxyWatcher(proxy, fleet) for proxy in fleet.proxies]
        self._is_watched = False

    def lsn(self, network_id: str, coverage: Callable[[Desired], Coverage]) -> MetadataLsn:
        return MetadataLsn(network_id, self._fleet, coverage)

    def check(self) -> Checked:
        proxies = self._proxies
        if not proxies:
            return Checked("metadata is not served without [haproxy] sockets")
        if not self._is_watched:  # Else the watchers know, and a proxy that hangs would delay us.
            for proxy in proxies:
                proxy.probe()
        failures = [*(p.failure for p in proxies), *(p.nova_failure for p in proxies)]
        problems = [f"the metadata proxy {failure}" for failure in failures if failure]
        problems += [
            f"{one.name} and {other.name} are the same proxy; list each in [haproxy] sockets once"
            for one, other in itertools.combinations(proxies, 2)
            if one.is_also(other)
        ]
        return Checked(
            "; ".join(f"{p.name} is HAProxy {p.api.release}" for p in proxies if p.is_up()),
            [proxy.warning for proxy in proxies if proxy.warning],
            "; ".join(problems) or None,
        )

    def network_ids(self) -> set[str]:
        """Identities alone make no LSN. They count as remnants."""
        return set()

    def remnant_network_ids(self) -> set[str]:
        found: set[str] = set()
        for proxy in self._proxies:
            try:
                held = proxy.read()
            except BackendError as error:
                LOG.warning("One metadata proxy is not compared: %s", error)
                continue
            # Until a pass has adopted the map, it may be another cloud's.
            if self._fleet.backend.cloud_id.owns(proxy.stamp):
                found.update(held.by_network)
        return found

    def recorded_network_ids(self) -> set[str]:
        return self._fleet.records.network_ids() if self._proxies else set()

    def start(self) -> None:
        self._is_watched = True
        for watcher in self.watchers:
            watcher.start()

    def stop(self) -> None:
        for watcher in self.watchers:
            watcher.stop()

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        return sum((proxy.api.counts.copy() for proxy in self._proxies), Counter())
