"""An RBAC policy that the plugin refuses leaves its network as it was."""

import logging

import pytest


@pytest.fixture
def on_nsx(cloud, alice):
    """Alice's network. NSX cannot serve it once it is external."""
    cloud.add_nsx_agent()
    return alice.add_subnet("10.0.0.0/24")["network_id"]


def offer_as_external(owner, network_id, target):
    policy = {"object_type": "network", "action": "access_as_external", "object_id": network_id}
    return owner.try_create("rbac-policy", target_tenant=target.project, **policy)[0]


def is_external(owner, network_id):
    return owner.send("GET", f"networks/{network_id}")[1]["router:external"]


def test_a_refused_policy_changes_and_announces_nothing(cloud, alice, bob, on_nsx, caplog):
    caplog.set_level(logging.INFO, "neutron_lsn")
    cloud.bus.messages.clear()
    assert offer_as_external(alice, on_nsx, bob) == 400
    assert (is_external(alice, on_nsx), cloud.bus.messages) == (False, [])
    assert f"Refused: Network {on_nsx}" in caplog.text


def test_a_gateway_port_does_not_keep_the_network_external(alice, bob, on_nsx):
    alice.create("port", network_id=on_nsx, device_owner="network:router_gateway")
    assert [offer_as_external(alice, on_nsx, bob) for _ in range(2)] == [400, 400]
    assert (is_external(alice, on_nsx), bob.send("GET", "networks")[1]) == (False, [])


def test_an_accepted_policy_makes_the_network_external(cloud, alice, bob):
    cloud.add_nsx_agent()
    network_id = alice.create("network")["id"]
    assert offer_as_external(alice, network_id, bob) == 201
    assert is_external(alice, network_id)
