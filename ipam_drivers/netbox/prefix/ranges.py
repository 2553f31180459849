"""Allocation pools as IP ranges, from which NetBox then picks addresses under its own lock."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import netaddr

from ...subnet_requests import SpecificSubnetRequest
from .. import marks, notes
from ..api.client import Kind, Record, plain
from ..api.races import LostRace
from ..marks import Cloud

LOG = logging.getLogger(__name__)

#: NetBox stores a range's size in a 32-bit column. A larger pool uses only its lowest addresses.
LARGEST = 2**31 - 1
_FIELDS = "start_address,end_address,vrf,status,mark_populated,mark_utilized,tags,custom_fields"
_DESCRIPTION = "Neutron allocation pool"

Span = tuple[int, int]


@dataclass(frozen=True)
class Range:
    id: int
    span: Span
    #: Whether we made it for this subnet.
    is_ours: bool = False
    #: Whether addresses may be allocated from the range.
    is_open: bool = True


@dataclass(frozen=True)
class Layout:
    #: The ranges to allocate from, lowest first.
    range_ids: tuple[int, ...]
    #: Whether other people's ranges take addresses away from the pools.
    has_gaps: bool


@dataclass(frozen=True)
class Plan:
    use: list[Range]
    create: list[Span]
    delete: list[Range]
    #: Ranges that take addresses away from the pools: other people's, and ours if closed.
    avoid: list[Range]


def plan(pools: Iterable[Span], present: list[Range]) -> Plan:
    """Plan the ranges for the pools. NetBox does not let ranges overlap.

    Someone else's range is shared if it is open and equals a pool. Otherwise we avoid it.
    """
    wanted: list[Span] = []
    theirs, avoid = [r for r in present if not r.is_ours], []
    for pool in pools:
        whole = _capped(pool)
        if any(r.span == whole and r.is_open for r in theirs):
            wanted.append(whole)
            continue
        in_the_way = [r for r in theirs if r.span[0] <= pool[1] and pool[0] <= r.span[1]]
        wanted += map(_capped, _without(pool, sorted(r.span for r in in_the_way)))
        avoid += in_the_way
    oldest = {r.span: r for r in sorted(present, key=lambda r: -r.id)}
    use = [oldest[span] for span in wanted if span in oldest]
    create = [span for span in wanted if span not in oldest]
    avoid += [r for r in use if not r.is_open]  # A NetBox user has closed one of our ranges.
    return Plan(use, create, [r for r in present if r.is_ours and r not in use], avoid)


def fit(cloud: Cloud, prefix: Record, details: SpecificSubnetRequest) -> Layout:
    """Make the ranges match the pools."""
    vrf_id = marks.vrf_id_of(prefix)
    for _ in range(3):  # Pass 2 reads the new ids; pass 3 is needed if a race left duplicates.
        todo = plan(details.pool_ranges, _read(cloud, vrf_id, details))
        if not (todo.create or todo.delete):
            for other in todo.avoid:
                first, last = map(details.address, other.span)
                LOG.warning(
                    "Subnet %s hands out nothing of %s-%s: NetBox has that range for another use",
                    *(details.subnet_id, first, last),
                )
            return Layout(tuple(r.id for r in todo.use if r.is_open), bool(todo.avoid))
        if todo.delete:
            remove(cloud, details.subnet_id, prefix["id"], {r.id for r in todo.delete})
        _create(cloud, vrf_id, details, todo.create)
    raise LostRace(f"the ranges of {details.cidr}")


def remove(
    cloud: Cloud, subnet_id: str, prefix_id: int | None, only_ids: Collection[int] | None = None
) -> None:
    """Delete the subnet's ranges. Without its prefix, those that people have written on stay."""

    def own_fields(record: Record) -> list[str]:
        made = {"status": "active", "description": _DESCRIPTION}
        return [name for name, value in made.items() if plain(record[name]) == value]

    found = cloud.find_own(Kind.RANGE, marks.SUBNET, subnet_id, notes.fields_of(Kind.RANGE))
    doomed = [record for record in found if only_ids is None or record["id"] in only_ids]
    notes.save_and_delete(cloud, Kind.RANGE, doomed, own_fields, prefix_id)


def lay_out(cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest) -> Layout:
    """Like `fit`, but assume that the VRF has no ranges. Raises Rejected if one overlaps."""
    return Layout(_create(cloud, vrf_id, details, plan(details.pool_ranges, []).create), False)


def avoided(cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest) -> list[Span]:
    return [other.span for other in plan(details.pool_ranges, _read(cloud, vrf_id, details)).avoid]


def covering(
    cloud: Cloud, vrf_id: int | None, addresses: Sequence[str], **state: object
) -> dict[str, Record]:
    """By address, the range with the given state that it lies in, if any."""
    if not addresses:
        return {}
    version = netaddr.IPAddress(addresses[0]).version
    numbers = {address: int(netaddr.IPAddress(address)) for address in addresses}
    return {
        address: record
        for record in cloud.client.find(Kind.RANGE, _FIELDS, vrf_id=vrf_id, family=version, **state)
        if marks.vrf_id_of(record) == vrf_id
        and all(plain(record[name]) == value for name, value in state.items())
        and (span := _span(record, version))
        for address, number in numbers.items()
        if span[0] <= number <= span[1]
    }


def name_of(record: Record) -> str:
    span = f"{record['start_address']} to {record['end_address']}"
    state = "marked populated" if record["mark_populated"] else plain(record["status"])
    return f"NetBox's IP range #{record['id']} ({span}, {state})"


def _create(
    cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest, spans: list[Span]
) -> tuple[int, ...]:
    bodies = [body_of(cloud, vrf_id, details, span) for span in spans]
    return tuple(r["id"] for r in cloud.client.create(Kind.RANGE, bodies)) if spans else ()


def _read(cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest) -> list[Range]:
    # Read the whole VRF: no filter finds a range that reaches into the subnet from outside.
    version = details.network.version
    return [
        Range(
            record["id"],
            span,
            is_ours=cloud.owns(record)
            and marks.value_of(record, marks.SUBNET) == details.subnet_id,
            is_open=plain(record["status"]) == "active"
            and not (record["mark_populated"] or record["mark_utilized"]),
        )
        for record in cloud.client.find(Kind.RANGE, _FIELDS, vrf_id=vrf_id, family=version)
        if marks.vrf_id_of(record) == vrf_id and (span := _span(record, version))
    ]


def _span(record: Record, version: int) -> Span | None:
    first, last = (netaddr.IPNetwork(record[end]).ip for end in ("start_address", "end_address"))
    return (int(first), int(last)) if first.version == version else None


def body_of(cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest, span: Span) -> Record:
    first, last = (f"{details.address(end)}/{details.network.prefixlen}" for end in span)
    return cloud.marked(
        {marks.SUBNET: details.subnet_id},
        vrf=vrf_id,
        start_address=first,
        end_address=last,
        description=_DESCRIPTION,
    )


def _capped(span: Span) -> Span:
    return span[0], min(span[1], span[0] + LARGEST - 1)


def _without(span: Span, holes: Iterable[Span]) -> list[Span]:
    """The parts of `span` that lie outside `holes`, which must be sorted."""
    pieces, first = [], span[0]
    for start, end in holes:
        pieces.append((first, start - 1))
        first = max(first, end + 1)
    return [(a, b) for a, b in [*pieces, (first, span[1])] if a <= b]
