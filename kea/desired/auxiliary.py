"""Kea subnets that stand for no subnet with DHCP. No I/O.

Kea finds a relayed guest's link by the subnet in which the relay's address lies. So each other
prefix of the link gets an empty subnet, a signpost. InfiniBand clients get a twin of their subnet.
Both are spelled with the prefix's last address, which tells them apart in a listing, and lets Kea
accept a second subnet with the prefix.
"""

import functools
from collections.abc import Iterator, Mapping
from ipaddress import ip_network
from typing import NamedTuple

from ...model.resources import Subnet
from ...model.rules.prefixes import UNDELEGATED, overlap
from ...model.snapshot import Snapshot
from ..encoding.infiniband import INFINIBAND, NOT_INFINIBAND, twin_of
from ..encoding.records import MARK, KeaSubnet, mark_of
from .reservations import Tables


class Signpost(NamedTuple):
    cidr: str
    #: The id of a served subnet on its link.
    to: str
    #: Where the relay most likely is.
    gateway: str | None
    #: Whether it is that subnet's own gateway, so that its guests probably depend on it.
    is_needed: bool
    is_members: bool

    @property
    def key(self) -> str:
        return f"relay/{self.cidr}"


#: For each signpost, why it does not stand, or None.
Verdicts = Mapping[Signpost, str | None]


@functools.lru_cache(maxsize=32768)  # Each new subnet is compared with all the others.
def is_auxiliary(cidr: str) -> bool:
    return cidr == _spelled(cidr)


def is_key(key: str) -> bool:
    """Whether it stands for an auxiliary subnet, where subnets go by Neutron's id."""
    return "/" in key


def signposts(snapshot: Snapshot, served: Mapping[str, Subnet]) -> Iterator[Signpost]:
    links: dict[tuple[str | None, bool], str] = {}
    for key, subnet in sorted(served.items()):
        links.setdefault((subnet.segment_id, subnet.is_ipv4), key)
    subnets, seen = [each for _, each in sorted(snapshot.subnets.items())], set()
    for subnet in subnets:
        if not (to := links.get((subnet.segment_id, subnet.is_ipv4))):
            continue
        if not subnet.needs_dhcp and subnet.cidr != UNDELEGATED:
            yield Signpost(subnet.cidr, to, subnet.gateway_ip, False, subnet.is_members)
        if subnet.id in served and (gateway := subnet.gateway_ip) and gateway not in seen:
            seen.add(gateway)
            if overlap(gateway, subnet.cidr) or any(overlap(gateway, s.cidr) for s in subnets):
                continue
            if not (prefix := ip_network(gateway)).is_link_local:  # Every link has those.
                yield Signpost(str(prefix), subnet.id, gateway, True, subnet.is_members)


def added_to(
    wanted: Mapping[str, KeaSubnet], relays: Verdicts, tables: Tables
) -> dict[str, KeaSubnet]:
    result = dict(wanted)
    for post in (post for post, why in relays.items() if not why):
        to = result[post.to]
        result[post.key] = _derived(wanted[post.to], post.key, post.cidr)
        # DHCPv6 judges a Confirm, and finds a port's options, by the relay's subnet alone.
        if to.version == 6 and post.gateway and overlap(post.gateway, post.cidr):
            addresses = sorted({post.gateway, *to.parameters["relay"]["ip-addresses"]})
            result[post.to] = _with(to, {"relay": {"ip-addresses": addresses}})
    for key, subnet in wanted.items():
        if (twin := twin_of(key)) in tables:
            by_id = {"client-classes": [INFINIBAND], "match-client-id": True}
            result[twin] = _with(_derived(subnet, twin, subnet.cidr), by_id)
            # The mark makes the subnet differ once it has no twin, and so loses the class.
            mark = {**mark_of(subnet.parameters), "twin": True}
            guard = {"client-classes": [NOT_INFINIBAND], "user-context": {MARK: mark}}
            result[key] = _with(subnet, guard)
    return result


def _derived(subnet: KeaSubnet, key: str, cidr: str) -> KeaSubnet:
    """It has the subnet's options, for a guest that asks for no address."""
    mark = {**mark_of(subnet.parameters), "subnet": key}
    return _with(subnet, {"user-context": {MARK: mark}})._replace(cidr=_spelled(cidr))


def _with(subnet: KeaSubnet, parameters: Mapping[str, object]) -> KeaSubnet:
    return subnet._replace(parameters={**subnet.parameters, **parameters})


def _spelled(cidr: str) -> str:
    prefix = ip_network(cidr, strict=False)
    return f"{prefix[-1]}/{prefix.prefixlen}"
