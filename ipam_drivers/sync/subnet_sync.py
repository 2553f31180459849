"""Comparing a driver's records with Neutron while both change, and repairing them.

Neither side can be frozen, so a difference counts only if two comparisons in a row show it.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import netaddr

from ...model.resources import Network
from ...model.snapshot import Snapshot
from .. import errors
from ..address_requests import Allocation, Owner
from ..contract import IPAMDriver, IPAMSubnet
from ..labels import AddressLabels, labels_by_address
from ..subnet_requests import SpecificSubnetRequest
from .comparison import AddressDiff, apply_diff, diff_addresses
from .differences import Action, Difference, Subject, SyncResult
from .recording import Owners, address_requests, owners_by_subnet, subnet_request
from .survey import Survey

#: A repair can itself race a request, so the result is compared again, this many times at most.
_ROUNDS = 3


class Cloud(Protocol):
    def read_network(self, network_id: str) -> Snapshot | None:
        """None means that it is gone."""


@dataclass
class Audit:
    """One network, as a comparison has found it."""

    #: None if Neutron lacks it.
    network: Network | None = None
    #: The driver's subnets, each with the number of its addresses.
    subnets: list[tuple[IPAMSubnet, int]] = field(default_factory=list)
    #: What Neutron has, by subnet id.
    wanted: dict[str, SpecificSubnetRequest] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)


class Sync:
    def __init__(
        self,
        driver: IPAMDriver,
        cloud: Cloud,
        grace_seconds: float,
        clock: Callable[[], float] = time.time,
        *,
        adopt: bool = False,
        deletes_unstamped: bool = False,
    ) -> None:
        """A record younger than `grace_seconds` may belong to a request that is still running."""
        self._driver = driver
        self._cloud = cloud
        self._grace_seconds = grace_seconds
        self._clock = clock
        self._deletes_unstamped = deletes_unstamped
        self._survey = Survey(driver, adopt)
        #: The subnets and addresses that differed, but were too young to judge.
        self.too_young: set[Subject] = set()
        #: What we wrote ourselves gets no grace.
        self._written: set[tuple[str, str | None, str]] = set()

    def compare(self, network_id: str) -> list[Difference]:
        return _faults(self._confirmed(network_id))

    def audit(self, network_id: str) -> Audit:
        """A difference counts only if a second comparison shows it too."""
        first = self._compared(network_id)
        if not first.differences:
            return first
        earlier, second = set(first.differences), self._compared(network_id)
        return replace(second, differences=[d for d in second.differences if d in earlier])

    def plan(self, network_id: str, audit: Audit | None = None) -> SyncResult:
        """What `repair` would do, all of it under `left`."""
        found = _faults((audit or self.audit(network_id)).differences)
        restated = self._survey.of(found)
        return SyncResult([], [restated.get(d.subject, d) for d in found], _foreign(restated))

    def repair(self, network_id: str) -> SyncResult:
        self._written.clear()
        seen: dict[Difference, None] = {}
        reasons: dict[Subject, str] = {}
        found = self._confirmed(network_id)
        restated = self._survey.of(found)
        for _ in range(_ROUNDS):
            seen.update(dict.fromkeys(found))
            if not (due := [d for d in found if not restated.get(d.subject, d).is_blocked]):
                break
            reasons |= self._apply(due)
            found = self._confirmed(network_id)
        remaining = set(found)
        mended = dict.fromkeys(
            restated.get(d.subject, d) for d in _faults(seen) if d not in remaining
        )
        # A newer difference comes from a request that is running.
        left = [_as_left(d, restated, reasons) for d in _faults(found) if d in seen]
        return SyncResult(list(mended), left, _foreign(restated))

    def strays(self, *, are_stamped: bool = True) -> list[Difference]:
        """The addresses that the driver holds in subnets that it no longer has."""
        read = self._driver.list_strays if are_stamped else self._driver.list_unstamped_strays
        first = read()
        second = read() if first else {}
        return [
            Difference("stale", subnet_id, address, "its subnet is gone")
            for subnet_id, addresses in second.items()
            for address in addresses
            if subnet_id in first
        ]

    def _confirmed(self, network_id: str) -> list[Difference]:
        return self.audit(network_id).differences

    def _compared(self, network_id: str) -> Audit:
        # The driver is read first: whatever it holds was then requested before Neutron is read.
        stored = {}
        for subnet in self._driver.list_subnets(network_id):
            with contextlib.suppress(errors.SubnetNotFound):
                stored[subnet.details.subnet_id] = subnet, subnet.list_addresses()
        snapshot, wanted = self._cloud.read_network(network_id), {}
        if snapshot:
            for key, each in snapshot.subnets.items():
                held = stored[key][0] if key in stored else None
                wanted[key] = subnet_request(each, snapshot.network, held)
        return Audit(
            snapshot.network if snapshot else None,
            [(subnet, len(records)) for subnet, records in stored.values()],
            wanted,
            list(self._differences(stored, snapshot, wanted)),
        )

    def _differences(
        self,
        stored: Mapping[str, tuple[IPAMSubnet, list[Allocation]]],
        snapshot: Snapshot | None,
        requests: Mapping[str, SpecificSubnetRequest],
    ) -> Iterator[Difference]:
        wanted = owners_by_subnet(snapshot) if snapshot else {}
        in_use = snapshot.subnet_ids_in_use() if snapshot else set()
        for subnet_id, (subnet, _) in stored.items():
            if subnet_id not in in_use and self._is_settled(subnet.allocated_at, subnet_id):
                stale = Difference("stale", subnet_id, None, f"subnet {subnet.details.cidr}")
                is_ours = snapshot or subnet.is_stamped
                yield stale if is_ours or self._deletes_unstamped else as_unstamped(stale)
        if snapshot is None:
            return
        malformed = snapshot.malformed_port_ids
        for subnet_id, owners in wanted.items():
            subnet_held, records = stored.get(subnet_id, (None, []))
            request = requests[subnet_id]
            yield from _subnet_differences(subnet_held, request)
            diff = diff_addresses({r.ip_address: r.owner for r in records}, owners, malformed)
            yield from self._address_differences(request, diff, records)
            holders = snapshot.index.holders[subnet_id] if self._driver.keeps_labels else {}
            labels = labels_by_address(holders, diff.missing, snapshot.network)
            for address in sorted(diff.missing, key=netaddr.IPAddress):
                owner = diff.missing[address]
                facts = owner, request, labels.get(address)
                yield Difference("missing", subnet_id, address, str(owner), *facts)

    def _address_differences(
        self, subnet: SpecificSubnetRequest, diff: AddressDiff, records: Iterable[Allocation]
    ) -> Iterator[Difference]:
        subnet_id, wrong = subnet.subnet_id, {*diff.stale, *diff.changed}
        for record in (record for record in records if record.ip_address in wrong):
            address, held, owner = (
                record.ip_address,
                record.owner,
                diff.changed.get(record.ip_address),
            )
            if owner and held.port_id in (owner.port_id, ""):
                yield Difference("outdated", subnet_id, address, str(owner), owner)
            elif self._is_settled(record.allocated_at, subnet_id, address, held.port_id):
                yield _wrong_record(subnet, address, held, owner)

    def _is_settled(
        self, allocated_at: float, subnet_id: str, address: str | None = None, port_id: str = ""
    ) -> bool:
        is_old = self._clock() - allocated_at >= self._grace_seconds
        if is_old or (subnet_id, address, port_id) in self._written:
            return True
        self.too_young.add((subnet_id, address))
        return False

    def _apply(self, differences: Iterable[Difference]) -> dict[Subject, str]:
        """Returns why the driver rejected any of it."""
        by_subnet = defaultdict(list)
        for difference in differences:
            by_subnet[difference.subnet_id].append(difference)
        reasons: dict[Subject, str] = {}
        for subnet_id, of_subnet in by_subnet.items():
            # Someone else made or removed the subnet meanwhile: the next round will show it.
            with contextlib.suppress(errors.SubnetNotFound, errors.SubnetExists):
                try:
                    for difference in of_subnet:
                        if difference.ip_address is None:
                            self._repair_subnet(difference)
                except errors.SubnetClash as clash:
                    reasons[subnet_id, None] = str(clash)
                    continue
                rejected = self._repair_addresses(self._driver.get_subnet(subnet_id), of_subnet)
                reasons |= {(subnet_id, address): str(e) for address, e in rejected.items()}
        return reasons

    def _repair_subnet(self, difference: Difference) -> None:
        request = difference.wanted
        if not isinstance(request, SpecificSubnetRequest):
            self._driver.remove_subnet(difference.subnet_id)
            return
        try:
            stored = self._driver.get_subnet(request.subnet_id)
        except errors.SubnetNotFound:
            self._driver.allocate_subnet(request)
            self._written.add((request.subnet_id, None, ""))
        else:
            mark = stored.details.server_allocates  # The server may have set it since we compared.
            self._driver.update_subnet(replace(request, server_allocates=mark))

    def _repair_addresses(
        self, subnet: IPAMSubnet, differences: Iterable[Difference]
    ) -> dict[str, errors.AddressError]:
        stale: list[str] = []
        missing: Owners = {}
        changed: Owners = {}
        labels: dict[str, AddressLabels] = {}
        for difference in differences:
            address, owner = difference.ip_address, difference.wanted
            if address and isinstance(owner, Owner):
                self._written.add((difference.subnet_id, address, owner.port_id))
                (missing if difference.kind == "missing" else changed)[address] = owner
                labels |= {address: difference.labels} if difference.labels else {}
            elif address:
                stale.append(address)
        if self._survey.may_adopt:
            for address in subnet.adopt_addresses(address_requests(missing, labels)):
                del missing[address]
        return apply_diff(subnet, AddressDiff(stale, missing, changed), labels)


def as_unstamped(stale: Difference) -> Difference:
    detail = f"{stale.detail}; it lacks this cloud's id, and may be another cloud's"
    return replace(stale, detail=detail, instead=Action.LEAVE_UNLESS_CONFIRMED)


def _subnet_differences(
    stored: IPAMSubnet | None, request: SpecificSubnetRequest
) -> Iterator[Difference]:
    subnet_id = request.subnet_id
    if stored is None:
        yield Difference("missing", subnet_id, None, f"subnet {request.cidr}", request, request)
    elif _layout(stored.details) != _layout(request):
        detail = f"IPAM has {_layout(stored.details)}; Neutron has {_layout(request)}"
        yield Difference("conflicting", subnet_id, None, detail, request)
    elif stored.details != request:
        yield Difference("outdated", subnet_id, None, f"subnet {request.cidr}", request)


def _wrong_record(
    subnet: SpecificSubnetRequest, address: str, held: Owner, owner: Owner | None
) -> Difference:
    subnet_id = subnet.subnet_id
    if owner is None:
        return Difference("stale", subnet_id, address, str(held))
    detail = f"IPAM has port {held.port_id}; Neutron has port {owner.port_id}"
    return Difference("conflicting", subnet_id, address, detail, owner, subnet)


def _layout(details: SpecificSubnetRequest) -> str:
    pools = " ".join(map(str, details.pools)) or "none"
    return f"{details.cidr}, gateway {details.gateway_ip or 'none'}, pools {pools}"


def _as_left(
    difference: Difference, restated: Mapping[Subject, Difference], reasons: Mapping[Subject, str]
) -> Difference:
    if (surveyed := restated.get(difference.subject, difference)).is_blocked:
        return surveyed
    if reason := reasons.get(difference.subject):
        is_an_address = isinstance(difference.wanted, Owner)
        detail = f"{reason}; Neutron has {difference.wanted}" if is_an_address else reason
        difference = replace(difference, kind="conflicting", detail=detail)
    return replace(difference, instead=Action.LEAVE)


def _foreign(restated: Mapping[Subject, Difference]) -> list[Difference]:
    return [difference for difference in restated.values() if difference.kind == "foreign"]


def _faults(differences: Iterable[Difference]) -> list[Difference]:
    return [difference for difference in differences if difference.kind != "outdated"]
