import json
from dataclasses import replace

import pytest

from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.dhcp_options import DhcpSettings
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_network, parse_snapshot
from neutron_lsn.model.rules.eligibility import (
    migration_obstacles,
    why_not_dhcp,
    why_not_external,
    why_not_routed,
    why_unservable,
)
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.nsx.backend import NsxBackend
from tests.support.agent.memory_backend import EVERYTHING
from tests.support.payloads import network, port, router_port, subnet, subnet_v6

AGENT = port("D", "192.0.2.2", device_owner="network:dhcp")
STATIC = subnet("static", prefix="10.0.0", enable_dhcp=False)
ON_STATIC = [port("B", "10.0.0.5", subnet_id="static")]
STATIC_ROUTER = router_port("R", "10.0.0.1", subnet_id="static")
NO_METADATA = ServiceSettings(dhcp_agents_serve_metadata=False)
TO_THE_AGENT = [{"destination": "169.254.169.254/32", "nexthop": "192.0.2.2"}]


def snapshot_of(subnets, ports):
    info = Fields({"subnets": subnets, "ports": ports}, "info")
    return parse_snapshot(info, parse_network(Fields(network(), "network")))


def obstacles(subnets, ports, settings=None):
    snapshot = snapshot_of(subnets, [port("A"), AGENT, *ports])
    found = migration_obstacles(snapshot, settings or NO_METADATA, NsxBackend.capabilities)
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
            [*ON_STATIC, STATIC_ROUTER],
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


ISOLATED = ServiceSettings(isolated_metadata=True)
ROUTED_GUEST = [*ON_STATIC, STATIC_ROUTER]
ON_SEGMENT = subnet(enable_dhcp=False, segment_id="segment")


@pytest.mark.parametrize(
    ("rule", "subnets", "ports", "settings", "is_refused"),
    [
        pytest.param(why_not_dhcp, [subnet(), STATIC], ROUTED_GUEST, None, True, id="metadata"),
        pytest.param(why_not_dhcp, [subnet(), STATIC], ON_STATIC, ISOLATED, True, id="isolated"),
        pytest.param(why_not_dhcp, [subnet(), STATIC], ON_STATIC, None, False, id="no router"),
        pytest.param(why_not_dhcp, [subnet(), STATIC], [STATIC_ROUTER], None, False, id="no guest"),
        pytest.param(
            why_not_dhcp,
            [subnet(), STATIC],
            [*ROUTED_GUEST, port("A"), router_port("Q")],
            None,
            False,
            id="DHCP back on for guests that may be the served ones",
        ),
        pytest.param(why_not_routed, [ON_SEGMENT], [port("A")], ISOLATED, True, id="own guests"),
        pytest.param(why_not_routed, [ON_SEGMENT, STATIC], ROUTED_GUEST, None, True, id="others"),
        pytest.param(why_not_routed, [ON_SEGMENT], [port("A")], None, False, id="not served"),
        pytest.param(
            why_not_routed,
            [ON_SEGMENT, STATIC | {"segment_id": "another"}],
            ROUTED_GUEST,
            None,
            False,
            id="routed already",
        ),
        pytest.param(why_not_external, [subnet()], [], None, True, id="external with DHCP"),
        pytest.param(why_not_external, [STATIC], ROUTED_GUEST, None, True, id="with metadata"),
        pytest.param(why_not_external, [STATIC], ON_STATIC, None, False, id="with neither"),
    ],
)
def test_a_change_of_the_first_subnet_is_refused_if_guests_would_lose_service(
    rule, subnets, ports, settings, is_refused
):
    snapshot = snapshot_of(subnets, ports)
    change = snapshot.subnets[subnets[0]["id"]], snapshot, settings or ServiceSettings()
    assert bool(rule(*change, Capabilities())) == is_refused
    assert rule(*change, EVERYTHING) is None


def test_a_back_end_that_can_serve_a_network_has_no_obstacles():
    subnets = [
        ON_SEGMENT | {"enable_dhcp": True},
        subnet("second", prefix="203.0.113"),
        subnet_v6(mode="dhcpv6-stateful"),
    ]
    snapshot = snapshot_of(subnets, [port("A", extra_dhcp_opts=[{"opt_name": "mtu"}])])
    snapshot = replace(snapshot, network=replace(snapshot.network, external=True))
    assert migration_obstacles(snapshot, NO_METADATA, EVERYTHING) == []
    for each in snapshot.subnets.values():
        assert why_unservable(each, snapshot.subnets.values(), True, EVERYTHING) is None
    for name in (
        "several_subnets",
        "dhcpv6",
        "port_options",
        "external_networks",
        "routed_networks",
    ):
        assert migration_obstacles(snapshot, NO_METADATA, replace(EVERYTHING, **{name: False}))
    [loss] = migration_obstacles(snapshot, ISOLATED, EVERYTHING)
    assert "no metadata" in loss.reason


@pytest.mark.parametrize("reported", [None, {}, [], {"from_the_future": True}, {"dhcpv6": "no"}])
def test_an_agent_that_reports_no_known_capabilities_counts_as_nsx(reported):
    assert Capabilities.from_dict(reported) == NsxBackend.capabilities


def test_capabilities_survive_the_heartbeats_json():
    limited = Capabilities(physical_networks=("rack1",), allowed_prefixes=("10.0.0.0/8",))
    assert Capabilities.from_dict(json.loads(json.dumps(limited.as_dict()))) == limited


def test_dhcpv6_that_an_option_could_turn_on_is_accepted_and_a_migration_would_lose_it():
    snapshot = snapshot_of([subnet_v6(mode="dhcpv6-stateful")], [])
    optional = Capabilities(dhcpv6_is_optional=True)
    assert why_unservable(snapshot.subnets["subnet-v6"], (), False, optional) is None
    [loss] = migration_obstacles(snapshot, ServiceSettings(), optional)
    assert "lose DHCPv6" in loss.reason


def test_guests_behind_a_neutron_router_lose_no_metadata_to_a_back_end_without_any():
    snapshot = snapshot_of([subnet()], [port("A"), router_port()])
    assert migration_obstacles(snapshot, ISOLATED, EVERYTHING) == []
