"""What a network's guests would lose by a move to this agent's back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...backend.contract import Backend, Desired, Mode
from ...model.eligibility import Severity, migration_obstacles
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache


@dataclass(frozen=True)
class Losses:
    neutron: NeutronClient
    cache: NetworkCache
    backend: Backend
    settings: Callable[[], ServiceSettings]

    def of(self, network_ids: Sequence[str]) -> dict[str, list[str]]:
        """It reads Neutron, since the cache may have missed an event. It writes nothing."""
        listed = self.neutron.networks(*network_ids)
        known = {key: self.cache.known_ports(key) for key in listed}
        read = self.neutron.read_networks(listed, known)
        return {key: self._of_one(snapshot) for key, snapshot in read if snapshot}

    def _of_one(self, snapshot: Snapshot) -> list[str]:
        settings = self.settings()
        obstacles = migration_obstacles(snapshot, settings, self.backend.capabilities)
        lacks = self.backend.lsn(snapshot.network.id).losses(
            Desired(snapshot, Mode.ACTIVE, settings)
        )
        return [*(o.reason for o in obstacles if o.severity is Severity.LOSS), *map(str, lacks)]
