"""Reading the whole cloud, which is the only cure for a lost event."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...model.messages.fields import MalformedPayload
from ...model.resources import Network
from ...model.sides import AgentMode, NetworkOwner
from ...model.snapshot import Snapshot
from ...rpc.errors import CallFailed, NeutronError, NeutronRefused, NeutronUnreachable
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..ownership.cloud import Cloud
from ..runtime.triggers import Triggers

LOG = logging.getLogger(__name__)


class _Listing(NamedTuple):
    networks: dict[str, Network]
    #: The networks that came with subnets and ports, as a stock server sends those that we host.
    complete: set[str]
    changed: set[str]


class Resync:
    """It has every network audited, and deletes nothing. It needs no database, which may hang."""

    def __init__(
        self,
        neutron: NeutronClient,
        cloud: Cloud,
        cache: NetworkCache,
        triggers: Triggers,
        rate: float | None,
    ) -> None:
        """`rate` is in networks a second. It does not apply to the first run, or a hurried one."""
        self._neutron = neutron
        self._cloud = cloud
        self._cache = cache
        self._triggers = triggers
        self._pause = 1 / rate if rate else 0
        self._is_paced = self._is_stopping = False
        self.completed = 0
        #: Whether an operator has disabled this agent. None if no plugin can tell.
        self.is_disabled: bool | None = None

    def stop(self) -> None:
        self._is_stopping = True
        self._triggers.hurry.set()

    def read_all(self) -> None:
        hurry = self._triggers.hurry
        self._is_paced &= not hurry.is_set()
        hurry.clear()
        self._cloud.refresh()
        self._ask_whether_disabled()
        began = self._cache.begin_read()
        networks, complete, changed = self._list(began)
        # Changed networks do not wait for their turn. One made between two listings would get none.
        for network_id in changed if self._is_paced else changed - networks.keys():
            self._cache.audit(network_id, background=True)
        self._cache.prune_released(networks, began)
        due = {key: network for key, network in networks.items() if not self._is_a_peers(network)}
        for network_id, is_new in self._read_in_pages(due, began):
            complete.add(network_id)
            if is_new:
                self._cache.audit(network_id, background=True)
                del due[network_id]
        if self._audit_in_turn(due.values(), complete, began):
            self.completed, self._is_paced = self.completed + 1, True
            LOG.info("Read %d networks; we host %d", len(networks), self._cache.scheduled_count())
        self._triggers.orphan_search.fire()

    def list_scheduled(self) -> None:
        """Only the listing, which makes the server schedule free networks to us."""
        if self._neutron.mode is not AgentMode.AGENT:
            self._cloud.id()  # This also shows whether our plugin is loaded.
            for network_id in self._list(self._cache.begin_read()).changed:
                self._triggers.passes.add(network_id)

    def _ask_whether_disabled(self) -> None:
        if self._neutron.has_plugin and self._neutron.mode is not AgentMode.AGENT:
            was_disabled, self.is_disabled = self.is_disabled, self._neutron.is_disabled()
            if self.is_disabled and not was_disabled:
                LOG.warning("This agent is disabled in Neutron, so it serves no new port")

    def _list(self, began: int) -> _Listing:
        if self._neutron.has_plugin:
            self._neutron.claim_networks()
        networks = self._neutron.networks()
        if self._neutron.mode is AgentMode.AGENT:
            return _Listing(networks, set(), set())
        if self._neutron.has_plugin:
            ours = {n.id for n in networks.values() if n.placement.owner is NetworkOwner.OURS}
            return _Listing(networks, set(), self._cache.merge_schedule(ours, began))
        hosted = self._neutron.hosted_networks(networks)
        changed = {key for key, snapshot in hosted.items() if self._merge(key, snapshot, began)}
        return _Listing(networks, set(hosted), changed | self._cache.merge_schedule(hosted, began))

    def _audit_in_turn(self, due: Iterable[Network], complete: set[str], began: int) -> bool:
        """Reads each network first, unless it is `complete`. Returns False if cut short."""
        for network in due:
            if network.id not in complete:
                self._read(network.id, network, began)
            elif self._cache.is_stale(network.id):  # Here, since the workers may be stuck.
                self._read(network.id, None, self._cache.begin_read())
            self._cache.audit(network.id, background=True)
            if self._is_stopping or (self._is_paced and self._triggers.hurry.wait(self._pause)):
                return False
        return True

    def _is_a_peers(self, network: Network) -> bool:
        return network.placement.owner is NetworkOwner.PEER and self._cache.is_released(network.id)

    def _is_unreadable(self, network_id: str) -> bool:
        """Such a network is left to its pass, which reports why it waits."""
        cached = self._cache.get(network_id)
        return bool(cached and cached.stale and cached.state.waiting)

    def _read_in_pages(self, due: Mapping[str, Network], began: int) -> Iterator[tuple[str, bool]]:
        """Yields each network that our plugin has sent, and whether that showed anything new."""
        known = {key: self._cache.known_ports(key) for key in due if not self._is_unreadable(key)}
        try:
            for network_id, snapshot in self._neutron.read_networks(due, known):
                yield network_id, self._merge(network_id, snapshot, began)
                if self._is_stopping:
                    return
        except (NeutronError, MalformedPayload) as error:  # One network may be to blame.
            LOG.warning("The rest of the networks are read one by one: %s", error)

    def _read(self, network_id: str, listed: Network | None, began: int) -> None:
        if self._is_unreadable(network_id):
            return
        try:
            snapshot = self._neutron.read_network(
                network_id, listed, self._cache.known_ports(network_id)
            )
        except (CallFailed, MalformedPayload, NeutronRefused):
            snapshot = None
        except NeutronUnreachable:
            self._neutron.networks(network_id)  # Raises if the fault is not this network's.
            snapshot = None
        self._merge(network_id, snapshot, began)

    def _merge(self, network_id: str, snapshot: Snapshot | None, began: int) -> bool:
        if snapshot is None:
            self._cache.mark_stale(network_id)
            return True
        return self._cache.merge(snapshot, began) or self._cache.is_stale(network_id)
