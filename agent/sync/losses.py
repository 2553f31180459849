"""What a network's guests would lose by a move to this agent's back end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ...backend.contract import Backend, Desired, Mode
from ...backend.errors import BackendRefused
from ...backend.optional import Reporting, call
from ...model.lsn import Unserved
from ...model.rules import losses
from ...model.rules.eligibility import Obstacle, Severity, why_unfit
from ...model.rules.unserved import suspect_ports
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ...rpc.errors import NeutronError
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..runtime.errors import EXPECTED_ERRORS


@dataclass(frozen=True)
class Losses:
    neutron: NeutronClient
    cache: NetworkCache
    backend: Backend
    settings: Callable[[], ServiceSettings]

    def of(self, network_ids: Sequence[str]) -> dict[str, list[Obstacle]]:
        """It reads Neutron, since the cache may have missed an event. It changes nothing.

        A network that is gone or malformed is left out.
        """
        try:
            listed = self.neutron.networks(*network_ids) if network_ids else {}
            known = {key: self.cache.known_ports(key) for key in listed}
            read = self.neutron.read_networks(listed, known)
            return {key: self._obstacles(snapshot) for key, snapshot in read if snapshot}
        except NeutronError as error:
            return {key: [Obstacle.unknown(error)] for key in network_ids}

    def _obstacles(self, snapshot: Snapshot) -> list[Obstacle]:
        if unfit := why_unfit(snapshot, self.backend.capabilities):
            return [unfit]
        try:
            return list(dict.fromkeys(map(Obstacle.of, self._losses(snapshot))))
        except BackendRefused as error:
            return [Obstacle(Severity.CONFLICT, str(error))]
        except EXPECTED_ERRORS as error:
            return [Obstacle.unknown(error)]

    def _losses(self, snapshot: Snapshot) -> Iterator[Unserved]:
        network_id, settings = snapshot.network.id, self.settings()
        yield from losses.by_capabilities(snapshot, settings, self.backend.capabilities)
        # A new object, since a pass may be using the one that the cache keeps.
        desired = Desired(snapshot, Mode.ACTIVE, settings)
        yield from call(self.backend.lsn(network_id), Reporting.losses, desired)
        yield from suspect_ports(snapshot)
        # Only a pass finds the ports that IPAM rejects, or whose entry a server has refused.
        if cached := self.cache.get(network_id):
            yield from (each for each in cached.state.unserved if each.fault)
