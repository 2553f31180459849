"""The operator's DHCP settings, and how they follow from Neutron's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import netaddr

#: RFC 2131's lease time of "infinity".
FOR_EVER = 2**32 - 1
#: dnsmasq gives no shorter lease.
_SHORTEST_LEASE = 120


@dataclass(frozen=True, slots=True)
class DhcpSettings:
    domain_name: str = "openstacklocal"
    default_lease_time: int = 43200
    extra_name_servers: tuple[str, ...] = ()


def domain_name_for(dns_domain: str) -> str:
    """What the stock agent gives guests for this value of Neutron's option."""
    return dns_domain.removesuffix(".")


def lease_time_for(dhcp_lease_duration: int) -> int:
    """What the stock agent gives guests for this value of Neutron's option."""
    if dhcp_lease_duration == -1:
        return FOR_EVER
    return min(max(dhcp_lease_duration, _SHORTEST_LEASE), FOR_EVER)


def differences_from_neutron(
    ours: DhcpSettings,
    dns_domain: str | None,
    dhcp_lease_duration: int | None,
    spell: Callable[[str], str] = "[lsn_dhcp] {}".format,
) -> Iterator[str]:
    """What a guest would notice between a DHCP agent and an LSN. None stands for "unknown".

    `spell` gives the name of one of our options with its section.
    """
    if dns_domain is not None:
        theirs = domain_name_for(dns_domain)
        if theirs.lower() != domain_name_for(ours.domain_name).lower():
            yield (
                f"Neutron's dns_domain gives guests the domain {theirs!r}, and LSNs give "
                f"{ours.domain_name!r} ({spell('domain_name')})"
            )
    if dhcp_lease_duration is not None:
        seconds = lease_time_for(dhcp_lease_duration)
        if seconds != ours.default_lease_time:
            yield (
                f"Neutron's dhcp_lease_duration gives guests leases of {seconds} s, and LSNs give "
                f"{ours.default_lease_time} s ({spell('default_lease_time')})"
            )


def is_ipv4_address(text: str) -> bool:
    return bool(text) and text.isprintable() and netaddr.valid_ipv4(text)
