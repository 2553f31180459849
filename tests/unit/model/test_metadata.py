"""Who serves whom, where the proxies stand behind the gateway and where OVN runs."""

from dataclasses import replace

import pytest

from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_network, parse_snapshot
from neutron_lsn.model.metadata import next_hop
from neutron_lsn.model.rules.eligibility import migration_obstacles
from neutron_lsn.model.serving import ServiceSettings, needs_lease
from neutron_lsn.model.sides import Placement
from tests.support.payloads import NET, SUBNET, network, port, router_port, subnet

PROXIED = Capabilities(port_options=True, metadata_physical_networks=("rack1",), beside_ovn=True)
BAREMETAL = {"binding:vnic_type": "baremetal"}
OVNS = port("M", "192.0.2.3", device_owner="network:distributed", device_id=f"ovnmeta-{NET}")


def snapshot_of(*ports, on=("rack1",), ovn_leaves_baremetal=None, **subnet_fields):
    body = network(segments=[{"provider:physical_network": name} for name in on])
    parsed = parse_network(Fields(body, "network"))
    if ovn_leaves_baremetal is not None:
        placement = Placement(runs_ovn=True, ovn_leaves_baremetal=ovn_leaves_baremetal)
        parsed = replace(parsed, placement=placement)
    info = {"subnets": [subnet(**subnet_fields)], "ports": list(ports)}
    return parse_snapshot(Fields(info, "info"), parsed)


def losses(snapshot):
    found = migration_obstacles(snapshot, ServiceSettings(isolated_metadata=True), PROXIED)
    return [obstacle.reason for obstacle in found]


def disabled(value, version=4):
    option = {"opt_name": "dhcp_disabled", "opt_value": value, "ip_version": version}
    return {"extra_dhcp_opts": [option]}


@pytest.mark.parametrize(
    ("snapshot", "words"),
    [
        (snapshot_of(port(), on=["rack2"]), "physical network is not listed"),
        (snapshot_of(port(), on=["rack1", None]), "physical network is not listed"),
        (snapshot_of(port(), gateway_ip=None), "no gateway"),
        (snapshot_of(port(device_id="a\nb")), "cannot stand in an HTTP header"),
        (snapshot_of(port(**BAREMETAL), ovn_leaves_baremetal=True), "left to OVN"),
    ],
)
def test_a_migration_names_why_guests_would_lose_metadata(snapshot, words):
    [loss] = losses(snapshot)
    assert words in loss


@pytest.mark.parametrize(
    ("snapshot", "hop"),
    [
        (snapshot_of(port(device_id="a; b")), "192.0.2.1"),
        (snapshot_of(port(device_id="a\nb"), router_port(), on=["rack2"]), "192.0.2.1"),
        (snapshot_of(port(**BAREMETAL), OVNS, ovn_leaves_baremetal=True), "192.0.2.3"),
    ],
    ids=["the proxies", "a router", "OVN"],
)
def test_guests_that_someone_serves_are_routed_there_and_lose_nothing(snapshot, hop):
    assert (next_hop(snapshot, snapshot.subnets[SUBNET], PROXIED), losses(snapshot)) == (hop, [])


@pytest.mark.parametrize(
    ("fields", "ovn_leaves_baremetal", "is_ours"),
    [
        ({}, None, True),
        ({}, True, False),
        (BAREMETAL, True, True),
        (BAREMETAL, False, False),
        (disabled("True"), False, True),
        (disabled("yes"), False, False),
        (disabled("true", version=6), False, False),
    ],
)
def test_only_a_port_that_ovn_leaves_needs_our_lease(fields, ovn_leaves_baremetal, is_ours):
    snapshot = snapshot_of(port(**fields), ovn_leaves_baremetal=ovn_leaves_baremetal)
    assert needs_lease(snapshot, snapshot.ports["A"]) == is_ours


def test_ports_that_ovn_answers_are_no_obstacle():
    assert losses(snapshot_of(port(), ovn_leaves_baremetal=True, dns_nameservers=[])) == []
