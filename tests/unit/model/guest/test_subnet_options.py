"""What every guest of a subnet is told, as values and as bytes."""

import pytest

from neutron_lsn.model.dhcp_options import FOR_EVER, DhcpSettings
from neutron_lsn.model.guest import subnet_options
from neutron_lsn.model.resources import HostRoute, Network, Subnet
from neutron_lsn.model.snapshot import Snapshot

DEFAULT = HostRoute("0.0.0.0/0", "10.0.0.1")
TO_METADATA = HostRoute("169.254.169.254/32", "10.0.0.2")


def options(*others, via=None, seconds=600, extra=(), **fields):
    subnet = Subnet("s", "n", **{"cidr": "10.0.0.0/24", "gateway_ip": "10.0.0.1"} | fields)
    snapshot = Snapshot(Network("n", mtu=1450), {each.id: each for each in (subnet, *others)})
    settings = DhcpSettings("a.org", seconds, extra)
    return subnet_options.of(snapshot, subnet, settings, metadata_via=via)


def test_an_ipv4_subnet_is_packed_without_its_empty_options():
    assert options().packed() == {
        3: bytes([10, 0, 0, 1]),
        15: b"a.org",
        26: (1450).to_bytes(2),
        28: bytes([10, 0, 0, 255]),
    }


@pytest.mark.parametrize(
    ("mode", "more"), [("dhcpv6-stateful", {}), ("dhcpv6-stateless", {32: (600).to_bytes(4)})]
)
def test_an_ipv6_subnet_gets_only_its_own_name_servers(mode, more):
    servers = ("::", "10.0.0.53", "::53")
    told = options(
        cidr="2001:db8::/64", ipv6_address_mode=mode, dns_nameservers=servers, extra=("10.9.9.9",)
    )
    assert told.packed() == {23: (0x53).to_bytes(16), 24: b"\1a\3org\0", **more}


@pytest.mark.parametrize(
    ("own", "told"),
    [
        (("10.0.0.53", "::53", "10.9.9.9"), ("10.0.0.53", "10.9.9.9")),
        ((), ("10.9.9.9",)),
        (("0.0.0.0",), ()),
    ],
)
def test_the_operators_name_servers_follow_the_subnets(own, told):
    assert options(dns_nameservers=own, extra=("10.9.9.9",)).name_servers == told


def test_routes_go_from_the_link_to_the_default():
    near, far = Subnet("a", "n", "10.1.0.0/24"), Subnet("b", "n", "10.2.0.0/24", segment_id="b")
    own = HostRoute("10.9.0.0/16", "10.0.0.9")
    told = options(near, far, via="10.0.0.2", gateway_ip=None, host_routes=(DEFAULT, own))
    assert told.routes == (HostRoute(near.cidr, "0.0.0.0"), own, TO_METADATA, DEFAULT)
    assert told.router == DEFAULT.nexthop


def test_a_host_route_to_metadata_is_not_repeated():
    assert options(via="10.0.0.2", host_routes=(TO_METADATA,)).routes == (TO_METADATA, DEFAULT)


def test_the_routes_to_metadata_and_the_gateway_are_the_last_to_be_left_out():
    routes = tuple(HostRoute(f"10.9.{n}.0/24", "10.0.0.9") for n in range(3))
    told = options(via="10.0.0.2", host_routes=routes)
    kept = bytes([32, 169, 254, 169, 254, 10, 0, 0, 2, 0, 10, 0, 0, 1])
    assert told.packed_routes(len(kept)) == (kept, 3)
    assert told.packed(len(kept))[121] == told.packed(len(kept))[249] == kept


def test_only_a_finite_lease_is_renewed():
    assert (options().timers, options(seconds=FOR_EVER).timers) == ((300, 525), None)
