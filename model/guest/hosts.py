"""Which of a port's addresses DHCP gives its guest, and under which host name."""

from collections.abc import Collection, Iterable, Mapping

from ..resources import Network, Port, Subnet
from ..serving import is_left_to_us


def addresses(
    network: Network, port: Port, served: Mapping[str, Subnet], version: int
) -> dict[str, list[str]]:
    """By subnet id, the port's addresses of one IP version for which we answer."""
    found: dict[str, list[str]] = {}
    for fixed in port.fixed_ips:
        subnet = served.get(fixed.subnet_id)
        if subnet and subnet.is_ipv4 == (version == 4) and is_left_to_us(network, port, subnet):
            found.setdefault(subnet.id, []).append(fixed.ip_address)
    return found


def one_of(addresses: Iterable[str], had: Collection[str] = ()) -> str:
    """The address for a guest that takes only one. It keeps one that it `had`.

    Otherwise it gets the last in alphabetical order, as from dnsmasq, so that a migration does not
    renumber it.
    """
    return max(addresses, key=lambda address: (address in had, address))


def host_name(port: Port, subnet: Subnet, addresses: Iterable[str], domain_name: str) -> str:
    """`addresses` are those that the guest gets on the subnet. A port's option 12 replaces this."""
    name = port.dns_name.partition(".")[0].lower() or f"host-{min(addresses)}"
    name = name.replace(".", "-").replace(":", "-")
    # DHCPv4 has an option for the domain. DHCPv6 has only the whole name.
    return f"{name}.{domain_name}" if domain_name and not subnet.is_ipv4 else name
