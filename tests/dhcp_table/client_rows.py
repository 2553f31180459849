"""Rows for clients, relays and histories."""

from tests.dhcp_table.guest import Guest
from tests.dhcp_table.row import Network, Port, Row

PLAIN = Network(
    "plain",
    {
        "v4": {"cidr": "10.1.0.0/22"},
        "v6": {"cidr": "2001:db8:1::/64", "ipv6_address_mode": "dhcpv6-stateful"},
    },
)
STATELESS = Network(
    "stateless", {"v6": {"cidr": "2001:db8:2::/64", "ipv6_address_mode": "dhcpv6-stateless"}}
)
ON_6 = (Port(on=("v6",)),)

ROWS = [
    Row("a plain guest", PLAIN, Guest.boot),
    Row("a plain guest, IPv6", PLAIN, Guest.boot_6, ON_6),
    Row("a stateless guest", STATELESS, Guest.inform_6, ON_6),
]
