"""What a move costs guests, by the back end's capabilities and what DHCP agents gave them."""

from dataclasses import replace

import pytest

from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_network, parse_snapshot
from neutron_lsn.model.rules.losses import by_capabilities
from neutron_lsn.model.serving import ServiceSettings
from tests.support.agent.memory_backend import EVERYTHING
from tests.support.payloads import network, port, router_port, subnet, subnet_v6

NSX, KEA = Capabilities(), EVERYTHING
PROXIED = replace(KEA, metadata=True, metadata_physical_networks=("rack1",))
UNSAID, ISOLATED = ServiceSettings(), ServiceSettings(isolated_metadata=True)
NONE_SERVED = ServiceSettings(dhcp_agents_serve_metadata=False)

V4, V6 = subnet(), subnet_v6(mode="slaac") | {"gateway_ip": "2001:db8:1::1"}
GUEST, AGENT = port("A"), port("D", "192.0.2.2", device_owner="network:dhcp")
ON_V6 = port("A", "2001:db8:1::a", subnet_id="subnet-v6")
ON_BOTH = port("A", "192.0.2.10", ("subnet-v6", "2001:db8:1::a"))
V6_ROUTER = router_port("R", "2001:db8:1::1", subnet_id="subnet-v6")


def losses(capabilities, settings, subnets, ports, *, routine=False):
    body = network(segments=[{"provider:physical_network": "rack1"}])
    info = Fields({"subnets": subnets, "ports": ports}, "info")
    snapshot = parse_snapshot(info, parse_network(Fields(body, "network")))
    found = by_capabilities(snapshot, settings, capabilities)
    return [str(each) for each in found if each.routine == routine]


METADATA = {
    "no router and no proxy": (KEA, UNSAID, [V4], [GUEST], "no metadata proxy"),
    "no router on NSX": (NSX, UNSAID, [V4], [GUEST], "it has no router"),
    "IPv6 only": (PROXIED, UNSAID, [V6], [ON_V6], "no IPv4 address"),
    "IPv6 only on NSX": (NSX, ISOLATED, [V6], [ON_V6], "no IPv4 address"),
    "one guest lacks IPv4": (PROXIED, UNSAID, [V4, V6], [ON_V6], "no IPv4 address"),
    "DHCP agents serve none": (KEA, NONE_SERVED, [V4], [GUEST], None),
    "nor on NSX": (NSX, NONE_SERVED, [V4], [GUEST], None),
    "nor over IPv6": (KEA, NONE_SERVED, [V6], [ON_V6], None),
    "a proxy": (PROXIED, UNSAID, [V4], [GUEST], None),
    "NSX's own proxy": (NSX, ISOLATED, [V4], [GUEST], None),
    "a router": (KEA, UNSAID, [V4], [GUEST, router_port()], None),
    "a router on IPv6": (KEA, UNSAID, [V6], [ON_V6, V6_ROUTER], None),
    "both IP versions": (PROXIED, UNSAID, [V4, V6], [ON_BOTH], None),
    "no DHCP agent runs for it": (KEA, UNSAID, [subnet(enable_dhcp=False)], [GUEST], None),
    "no guest": (KEA, UNSAID, [V4], [AGENT], None),
}


@pytest.mark.parametrize("case", METADATA)
def test_metadata_is_lost_where_only_dhcp_agents_may_have_served_it(case):
    *cloud, words = METADATA[case]
    found = losses(*cloud)
    assert [words in each for each in found] == [True] * bool(words), found
    assert all("enable_isolated_metadata" in each for each in found)


def test_what_later_guests_would_lack_is_named_and_stops_no_move():
    cloud = KEA, UNSAID, [subnet(dns_nameservers=[])], [AGENT]
    resolver, metadata = losses(*cloud, routine=True)
    assert ("resolver" in resolver, "no metadata" in metadata, losses(*cloud)) == (True, True, [])


def test_host_names_are_lost_in_one_line():
    named = [port(f"P{n}", f"192.0.2.1{n}", dns_name=f"web-{n}") for n in range(5)]
    [loss] = losses(NSX, NONE_SERVED, [V4], [*named, port("Q", "192.0.2.20")])
    assert loss.endswith("dns_name as host name: P0, P1, P2 and 2 more")
    assert losses(KEA, NONE_SERVED, [V4], named) == []


@pytest.mark.parametrize(("value", "is_lost"), [("10.0.0.5, 192.0.2.2", 1), ("192.0.2.25", 0)])
def test_a_ports_option_may_name_the_dhcp_agent(value, is_lost):
    guest = port("A", extra_dhcp_opts=[{"opt_name": "dns-server", "opt_value": value}])
    found = losses(KEA, NONE_SERVED, [V4], [guest, AGENT])
    assert ["'dns-server' names the DHCP agent" in each for each in found] == [True] * is_lost


def test_an_ipv6_subnet_may_name_the_dhcp_agent_as_its_resolver():
    stateful = subnet_v6(mode="dhcpv6-stateful") | {"dns_nameservers": ["2001:db8:1::2"]}
    agent = port("D", "2001:db8:1::2", subnet_id="subnet-v6", device_owner="network:dhcp")
    [loss] = losses(KEA, NONE_SERVED, [stateful], [ON_V6, agent])
    assert "as their resolver" in loss
