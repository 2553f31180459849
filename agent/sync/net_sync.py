"""The work of `net-sync`: find the drift that lasts, have it repaired, and look again."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ...backend.contract import Drift
from ...backend.errors import BackendNotFound, BackendRefused
from ...model.messages.fields import MalformedPayload
from ...model.resources import Network
from ...model.rules import deletions
from ...model.rules.names import id_of
from ...rpc.errors import NeutronRefused
from ...rpc.lsn_api import AgentFailed, AgentSilent
from ...rpc.neutron import NeutronClient
from ..runtime.errors import EXPECTED_ERRORS
from . import upper_case
from .drift import Inspector
from .inventory import CONFIRM, UNSTAMPED, Inventory

#: Time for the agent to catch up with changes that the first look has caught on their way.
_SETTLE_SECONDS = 1
_UNREADABLE = MalformedPayload, NeutronRefused, BackendNotFound, BackendRefused


class Repair(Protocol):
    def __call__(self, network_id: str, host: str | None, *, may_delete: bool) -> None:
        """Have the agent on `host` audit the network. Raises AgentFailed."""


class Outcome(NamedTuple):
    network_id: str
    store: str
    detail: str
    is_repaired: bool


@dataclass
class DriftCheck:
    neutron: NeutronClient
    inspector: Inspector
    #: Called with the reason why a network is skipped or stays unrepaired.
    complain: Callable[[str], None]
    progress: Callable[[Collection[str]], Iterable[str]]
    #: Called before this process itself writes to the back end.
    before_write: Callable[[], None] = lambda: None
    #: The networks that could not be compared.
    skipped: set[str] = field(default_factory=set, init=False)
    _misspelt: list[upper_case.Misspelt] = field(default_factory=list, init=False)

    def run(
        self, id_or_name: str | None, repair: Repair | None, *, confirm_deletions: bool
    ) -> list[Outcome]:
        """Of one network or of all. Without `repair`, nothing is written."""
        driver, backend = self.inspector.driver, self.inspector.backend
        inventory = Inventory(driver, backend)
        if inventory.backend_error:
            raise inventory.backend_error
        self._misspelt = upper_case.in_ipam(driver, inventory.subnets)
        self._misspelt += upper_case.in_backend(backend, inventory.backend_ids)
        networks = self.neutron.networks()
        chosen = every = networks.keys() | inventory.network_ids
        if id_or_name is not None:
            chosen = {_network_id(id_or_name, networks, chosen)}
        gone = chosen - networks.keys()
        found = self._lasting_drift(chosen)
        spared = (
            set() if confirm_deletions else self._spared(inventory, networks, found, every - chosen)
        )
        outcomes = []
        for key, drifts in found.items():
            left = None
            if repair and not (key in gone and key in spared):
                left = self._repair(repair, key, may_delete=key not in spared)
            outcomes += [
                Outcome(key, drift.store, drift.detail, left is not None and drift not in left)
                for drift in drifts
            ]
        return outcomes

    def _spared(
        self,
        inventory: Inventory,
        networks: Collection[str],
        drifting: Collection[str],
        unchosen: Collection[str],
    ) -> set[str]:
        """The networks in which nothing may be deleted without `--confirm-deletions`."""
        unstamped = inventory.unstamped.intersection(drifting).difference(networks)
        if unstamped:
            self.complain(f"Not deleting {len(unstamped)} networks that Neutron lacks: {UNSTAMPED}")

        def doomed_in(network_id: str) -> Collection[str]:
            if snapshot := self.neutron.read_network(network_id):
                return self.inspector.doomed_guests(snapshot)
            return inventory.guests_of(network_id)

        doomed = sum(len(doomed_in(key)) for key in drifting if key not in unstamped)
        # Count the unchosen networks too, or runs on single networks would get past the limit.
        for key in set(unchosen) - inventory.unstamped if doomed else ():
            with contextlib.suppress(*_UNREADABLE):
                doomed += len(doomed_in(key))
        snapshots = map(self.neutron.read_network, set(networks) - self.skipped)
        remaining = (len(snapshot.guest_addresses()) for snapshot in snapshots if snapshot)
        if objection := deletions.objection(doomed, remaining):
            self.complain(f"Not deleting: {objection}. {CONFIRM}")
            return set(drifting)
        return unstamped

    def _lasting_drift(self, network_ids: Collection[str]) -> dict[str, list[Drift]]:
        first = {key: d for key in self.progress(sorted(network_ids)) if (d := self._inspect(key))}
        if first:
            time.sleep(_SETTLE_SECONDS)
        again = {key: [d for d in self._inspect(key) or () if d in first[key]] for key in first}
        return {key: drifts for key, drifts in again.items() if drifts}

    def _repair(self, repair: Repair, network_id: str, *, may_delete: bool) -> list[Drift] | None:
        """Returns what differs afterwards, or None if that cannot be told."""
        snapshot, problem = self.neutron.read_network(network_id), None
        host = self.inspector.host_of(snapshot) if snapshot else None
        # An agent that is told to delete does not first ask to be given the network.
        may_delete = may_delete and (not snapshot or bool(self.inspector.doomed_guests(snapshot)))
        try:
            self._respell(repair, network_id, host)
            repair(network_id, host, may_delete=may_delete)
        except AgentFailed as error:
            problem = str(error)
        if left := self._inspect(network_id):
            self.complain(f"Network {network_id}: {problem or self._why_left(network_id)}")
        return left

    def _respell(self, repair: Repair, network_id: str, host: str | None) -> None:
        if not (due := [each for each in self._misspelt if each.network_id == network_id]):
            return
        try:  # On MySQL the misspelt LSN may be the one that serves, so its agent must be there.
            repair(network_id, host, may_delete=False)
        except AgentFailed as error:
            if isinstance(error, AgentSilent):
                raise
        for each in due:
            self.before_write()
            try:
                each.correct()
            except EXPECTED_ERRORS as error:
                self.complain(f"Network {network_id}: {each.drift.detail}: {error}")
            else:
                self._misspelt.remove(each)

    def _why_left(self, network_id: str) -> str:
        subnets = self.inspector.driver.list_subnets(network_id)
        if any(subnet.details.server_allocates for subnet in subnets):
            return "neutron-server allocates its addresses, so only ipam-sync repairs IPAM"
        return "it still differs, though the agent has been over it"

    def _inspect(self, network_id: str) -> list[Drift] | None:
        try:
            found = self.inspector.inspect(network_id, self.neutron.read_network(network_id))
        except _UNREADABLE as error:
            self.complain(f"Skipped network {network_id}: {error}")
            self.skipped.add(network_id)
            return None
        return found + [each.drift for each in self._misspelt if each.network_id == network_id]


def _network_id(wanted: str, networks: Mapping[str, Network], known_ids: Collection[str]) -> str:
    names = {key: networks[key].name if key in networks else "" for key in known_ids}
    return id_of("network", wanted, names)
