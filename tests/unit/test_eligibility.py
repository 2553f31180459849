import pytest

from neutron_lsn.model.dhcp_options import DhcpSettings
from neutron_lsn.model.eligibility import migration_obstacles
from neutron_lsn.model.fields import Fields
from neutron_lsn.model.parsing import parse_network, parse_snapshot
from neutron_lsn.model.serving import ServiceSettings
from tests.support.payloads import network, port, router_port, subnet, subnet_v6

AGENT = port("D", "192.0.2.2", device_owner="network:dhcp")
STATIC = subnet("static", prefix="10.0.0", enable_dhcp=False)
ON_STATIC = [port("B", "10.0.0.5", subnet_id="static")]
TO_THE_AGENT = [{"destination": "169.254.169.254/32", "nexthop": "192.0.2.2"}]


def obstacles(subnets, ports, settings=None):
    info = Fields({"subnets": subnets, "ports": [port("A"), AGENT, *ports]}, "info")
    snapshot = parse_snapshot(info, parse_network(Fields(network(), "network")))
    found = migration_obstacles(snapshot, settings or ServiceSettings())
    return [f"{obstacle.severity.name} {obstacle.reason}" for obstacle in found]


@pytest.mark.parametrize(
    ("subnets", "ports", "words"),
    [
        ([subnet(), subnet("second", prefix="10.0.0")], [], "CONFLICT several subnets"),
        ([subnet("m", cidr="169.254.169.252/30")], [], "UNSUITABLE it is a metadata access"),
        ([subnet(segment_id="segment")], [], "UNSUITABLE it is a routed network"),
        ([subnet(), subnet_v6(mode="dhcpv6-stateless")], [], "LOSS subnet 2001:db8:1::/64"),
        ([subnet(), subnet_v6(mode=None)], [], "lose DHCPv6"),
        ([subnet(dns_nameservers=[])], [], "as their resolver"),
        ([subnet(dns_nameservers=["198.51.100.53", "192.0.2.2"])], [], "as their resolver"),
        ([subnet(host_routes=TO_THE_AGENT)], [], "lose metadata"),
        (
            [subnet(), STATIC],
            [*ON_STATIC, router_port("R", "10.0.0.1", subnet_id="static")],
            "no metadata",
        ),
        (
            [subnet()],
            [port("B", "192.0.2.11", extra_dhcp_opts=[{"opt_name": "tftp"}])],
            "LOSS port B",
        ),
    ],
)
def test_each_obstacle_is_named(subnets, ports, words):
    [obstacle] = obstacles(subnets, ports)
    assert words in obstacle


def test_an_unrouted_static_subnet_and_slaac_are_no_obstacle():
    assert obstacles([subnet(), STATIC, subnet_v6()], ON_STATIC) == []


def test_extra_name_servers_do_not_help_guests_that_already_run():
    settings = ServiceSettings(DhcpSettings(extra_name_servers=("198.51.100.53",)))
    assert "as their resolver" in obstacles([subnet(dns_nameservers=[])], [], settings)[0]
