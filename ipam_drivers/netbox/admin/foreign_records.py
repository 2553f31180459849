"""For `ipam-sync`: what others have recorded where a subnet and its addresses are to go."""

from collections.abc import Iterator, Mapping

import netaddr

from ...address_requests import Owner
from ...foreign import Bearing, ForeignRecord, PlannedSubnets
from ...subnet_requests import SpecificSubnetRequest
from .. import marks
from ..address import loans
from ..address.address_records import is_ours, is_unused_loan, key_of, name_of
from ..api.client import Record
from ..mapping import ExistingVrf, OwnVrf
from ..mapping import Mapping as SubnetMapping
from ..marks import Cloud
from ..prefix import claims, prefixes, ranges, vrfs
from ..prefix.claims import Claim
from ..prefix.vrfs import Vrf


def find(
    cloud: Cloud,
    mapping: SubnetMapping,
    subnet: SpecificSubnetRequest,
    wanted: Mapping[str, Owner],
    planned: PlannedSubnets,
) -> Iterator[ForeignRecord]:
    if held := claims.of_subnet(cloud, subnet.subnet_id):
        found = loans.records_at(cloud, held[0].vrf_id, wanted)
        yield from _at_addresses(cloud, held[0].vrf_id, subnet, wanted, found, planned)
        return
    for chosen in mapping.vrfs_of(subnet):
        records = list(_in_vrf(cloud, mapping, chosen, subnet, wanted, planned))
        if not any(r.ip_address is None and r.bearing is Bearing.BLOCKING for r in records):
            break
    yield from records


def _in_vrf(
    cloud: Cloud,
    mapping: SubnetMapping,
    chosen: ExistingVrf | OwnVrf,
    subnet: SpecificSubnetRequest,
    wanted: Mapping[str, Owner],
    planned: PlannedSubnets,
) -> Iterator[ForeignRecord]:
    for other in planned.added:
        overlaps = other.network in subnet.network or subnet.network in other.network
        if overlaps and mapping.sends(other) and mapping.vrf_of(other) == chosen:
            name = f"subnet {other.subnet_id} ({other.cidr}), which goes into the same VRF"
            yield ForeignRecord(None, name, Bearing.BLOCKING)
            return
    if vrf := vrfs.find(cloud, chosen):
        yield from _at_the_prefix(cloud, vrf, subnet, planned)
        for span in dict.fromkeys(ranges.avoided(cloud, vrf.id, subnet)):
            name = "an IP range in NetBox, whose addresses the allocation pools will lack"
            yield ForeignRecord("-".join(map(subnet.address, span)), name, Bearing.UNRELATED)
        found = loans.records_in(cloud, vrf.id, parent=subnet.cidr)
        inside = {a: found[a] for a in found if netaddr.IPAddress(a) in subnet.network}
        yield from _at_addresses(cloud, vrf.id, subnet, wanted, inside, planned)


def _at_the_prefix(
    cloud: Cloud, vrf: Vrf, subnet: SpecificSubnetRequest, planned: PlannedSubnets
) -> Iterator[ForeignRecord]:
    def stays(prefix: Record) -> bool:
        subnet_ids = {claim.details.subnet_id for claim in Claim.listed_on(cloud, prefix)}
        return not (subnet_ids and subnet_ids <= planned.removed_ids)

    rivals, equal = prefixes.Prefixes(cloud, vrf).find_overlapping(subnet)
    if rival := next(filter(stays, rivals), None):
        name = f"{prefixes.name_of(rival)}, which is another subnet's"
        yield ForeignRecord(None, name, Bearing.BLOCKING)
    elif equal and not claims.owns_prefix(cloud, equal[0], Claim(subnet, 0)):
        yield ForeignRecord(None, prefixes.name_of(equal[0]), Bearing.SHARED)


def _at_addresses(
    cloud: Cloud,
    vrf_id: int | None,
    subnet: SpecificSubnetRequest,
    wanted: Mapping[str, Owner],
    found: Mapping[str, list[Record]],
    planned: PlannedSubnets,
) -> Iterator[ForeignRecord]:
    def is_foreign(record: Record) -> bool:
        is_in_our_use = is_ours(cloud, record) and not is_unused_loan(record)
        subnet_id = marks.value_of(record, marks.SUBNET)
        return not (is_in_our_use and subnet_id in (subnet.subnet_id, *planned.removed_ids))

    for address, records in found.items():
        owner = wanted.get(address)
        if not is_foreign(records[0]):
            # The port that has borrowed it is gone, and it is a person's record again.
            if owner and key_of(records[0]) and not loans.may_pass_to(owner, records[0]):
                bearing = Bearing.BLOCKING if loans.is_reserved(records[0]) else Bearing.ADOPTABLE
                yield ForeignRecord(address, name_of(records[0]), bearing)
        else:
            bearing = loans.bearing_on(owner, records) if owner else Bearing.UNRELATED
            yield ForeignRecord(address, " and ".join(map(name_of, records)), bearing)
    unrecorded = [address for address in wanted if address not in found]
    closed = ranges.covering(cloud, vrf_id, unrecorded, status="reserved")
    closed |= ranges.covering(cloud, vrf_id, unrecorded, mark_populated=True)
    for address, record in closed.items():
        yield ForeignRecord(address, ranges.name_of(record), Bearing.BLOCKING)
