"""Kea has one address space, so a member may not choose just any prefix in it."""

import pytest

MAC = "52:54:00:12:34:56"


@pytest.fixture
def own(cloud, alice):
    """A VLAN on Kea that an administrator has given to Alice."""
    cloud.add_kea_agent()
    return cloud.add_vlan(project=alice.project)


@pytest.fixture
def allowed(cloud, own):
    cloud.add_kea_agent(allowed_prefixes=("10.0.0.0/8",))


def on_dhcp_agents(cloud, project, cidr, physical_network="rack1", **fields):
    cloud.add_dhcp_agent()
    cloud.set("lsn", new_networks=["none"])
    network_id = cloud.add_vlan(physical_network, project)
    return cloud.admin.add_subnet_to(network_id, cidr, project_id=project, **fields)


def pool_of(caller, prefix, **fields):
    return caller.create("subnetpool", name="p", prefixes=[prefix], default_prefixlen=24, **fields)


def assert_refused(reply, rule, *secrets):
    status, error = reply
    assert status == 409, error
    assert rule in error["message"]
    assert "administrator" in error["message"]
    assert not [secret for secret in secrets if secret in error["message"]]


@pytest.mark.parametrize(
    ("cidr", "fields"),
    [("10.0.0.0/8", {}), ("2001:db8::/32", {"ipv6_address_mode": "dhcpv6-stateful"})],
)
def test_a_member_cannot_take_a_prefix_of_its_own_choice(cloud, alice, own, cidr, fields):
    assert_refused(alice.try_subnet(own, cidr, **fields), "shared subnet pool")
    assert alice.send("GET", "subnets")[1] == []
    cloud.admin.add_subnet_to(cloud.add_vlan(), "10.1.0.0/24")


def test_an_administrator_may_choose_it_for_the_member(cloud, alice, own):
    subnet = cloud.admin.add_subnet_to(own, "10.0.0.0/16", project_id=alice.project)
    assert alice.try_update("subnet", subnet["id"], dns_nameservers=["10.0.0.53"])[0] == 200


def test_turning_dhcp_on_later_is_the_same_choice(cloud, alice, own):
    subnet = alice.add_subnet_to(own, "10.0.0.0/8", enable_dhcp=False)
    assert_refused(alice.try_update("subnet", subnet["id"], enable_dhcp=True), "shared subnet pool")
    cloud.admin.add_subnet_to(cloud.add_vlan(), "10.1.0.0/24")


def test_a_prefix_may_come_from_an_administrators_shared_pool(cloud, alice, own):
    pool = pool_of(cloud.admin, "10.8.0.0/16", shared=True)
    subnet = alice.create("subnet", network_id=own, subnetpool_id=pool["id"], ip_version=4)
    assert subnet["cidr"] == "10.8.0.0/24"


def test_a_pool_that_the_member_controls_does_not_count(cloud, alice, bob, own):
    friends = pool_of(bob, "10.0.0.0/8")
    policy = {"object_type": "subnetpool", "action": "access_as_shared"}
    bob.create("rbac-policy", object_id=friends["id"], target_tenant=alice.project, **policy)
    hers = pool_of(cloud.admin, "10.0.0.0/8", shared=True, project_id=alice.project)
    for pool in (pool_of(alice, "10.0.0.0/8"), friends, hers):
        reply = alice.try_subnet(own, "10.0.0.0/8", subnetpool_id=pool["id"])
        assert_refused(reply, "shared subnet pool")


def test_a_member_cannot_bring_its_prefix_into_a_shared_pool(cloud, alice, own):
    pool = pool_of(cloud.admin, "172.16.0.0/16", shared=True)
    subnet = alice.add_subnet_to(own, "10.0.0.0/8", enable_dhcp=False)
    path = f"subnetpools/{pool['id']}/onboard_network_subnets"
    assert alice.send("PUT", path, {"network_id": own})[0] == 403
    assert alice.try_update("subnet", subnet["id"], enable_dhcp=True)[0] == 409


def test_a_prefix_may_be_inside_allowed_prefixes(alice, own, allowed):
    alice.add_subnet_to(own, "10.1.0.0/24")
    assert alice.try_subnet(own, "192.168.0.0/24")[0] == 409


def test_the_rule_holds_before_any_agent_has_registered(cloud, alice):
    waiting = cloud.add_vlan(project=alice.project)
    assert_refused(alice.try_subnet(waiting, "10.0.0.0/8"), "shared subnet pool")
    alice.add_subnet("10.0.0.0/8")


def test_any_prefix_will_do_with_nsx_and_with_dhcp_agents(cloud, alice, own):
    cloud.add_dhcp_agent()
    assert cloud.side(alice.add_subnet("10.0.0.0/8")["network_id"]) == "legacy"
    cloud.add_nsx_agent()
    assert cloud.side(alice.add_subnet("10.0.0.0/8")["network_id"]) == "lsn"


@pytest.mark.parametrize("enable_dhcp", [True, False])
@pytest.mark.parametrize("cidr", ["10.7.7.0/24", "10.7.0.0/16", "10.7.7.128/25"])
def test_a_member_cannot_overlap_another_projects_vlan_that_kea_does_not_serve(
    cloud, alice, bob, own, allowed, cidr, enable_dhcp
):
    his = on_dhcp_agents(cloud, bob.project, "10.7.7.0/24", "rack2", enable_dhcp=enable_dhcp)
    secrets = {his["cidr"], his["id"], his["network_id"], bob.project} - {cidr}
    assert_refused(alice.try_subnet(own, cidr), "another project", *secrets)
    cloud.admin.add_subnet_to(own, cidr)


@pytest.mark.parametrize("enable_dhcp", [True, False])
def test_nor_a_gateway_that_lies_outside_its_subnet(cloud, alice, own, allowed, enable_dhcp):
    fields = {"gateway_ip": "10.9.9.1", "enable_dhcp": enable_dhcp}
    cloud.admin.add_subnet_to(cloud.add_vlan(), "10.7.7.0/24", **fields)
    assert_refused(alice.try_subnet(own, "10.9.9.0/24"), "another project", "10.9.9.1")
    later = alice.add_subnet_to(own, "10.9.9.0/25", enable_dhcp=False)
    assert_refused(alice.try_update("subnet", later["id"], enable_dhcp=True), "another project")
    alice.add_subnet_to(own, "10.9.9.128/25")


def test_nor_through_a_shared_pool(cloud, alice, bob, own):
    on_dhcp_agents(cloud, bob.project, "10.8.0.0/24")
    pool = pool_of(cloud.admin, "10.8.0.0/16", shared=True)
    reply = alice.try_subnet(own, "10.8.0.0/24", subnetpool_id=pool["id"])
    assert_refused(reply, "another project")


def test_its_own_vlan_is_in_the_way_only_if_it_is_shared(cloud, alice, bob, own, allowed):
    shared = on_dhcp_agents(cloud, alice.project, "10.1.0.0/24")["network_id"]
    policy = {"object_type": "network", "action": "access_as_shared"}
    alice.create("rbac-policy", object_id=shared, target_tenant=bob.project, **policy)
    assert_refused(alice.try_subnet(own, "10.1.0.0/24"), "another project")
    on_dhcp_agents(cloud, alice.project, "10.2.0.0/24")
    alice.add_subnet_to(own, "10.2.0.0/24")


def test_networks_that_no_relay_can_reach_are_not_in_the_way(cloud, alice, bob, own, allowed):
    on_dhcp_agents(cloud, bob.project, "10.1.0.0/24", "rack9")
    bob.add_subnet("10.1.0.0/24")
    alice.add_subnet_to(own, "10.1.0.0/24")


def test_an_overlap_that_came_later_is_reported_and_gives_no_hold_on_its_guests(
    cloud, alice, bob, own, allowed
):
    from neutron_lsn.plugin.guards import rights
    from neutron_lsn.plugin.placement.cloud import read_network

    hers, apart = alice.add_subnet_to(own, "10.7.7.0/24"), alice.add_subnet_to(own, "10.9.0.0/24")
    his = on_dhcp_agents(cloud, bob.project, "10.7.7.0/24")
    bob.add_port(his, mac_address=MAC)
    network = read_network(cloud.context, own)
    [warning] = rights.warnings(network, network.agent)
    assert ("10.7.7.0/24" in warning, his["network_id"] in warning) == (True, True)

    on_hers = {"fixed_ips": [{"subnet_id": hers["id"]}]}
    client_id = [{"opt_name": "client-id", "opt_value": f"01:{MAC}"}]
    for fields in ({"mac_address": MAC}, {"extra_dhcp_opts": client_id}):
        reply = alice.try_create("port", network_id=own, **on_hers, **fields)
        assert_refused(reply, "another project", his["network_id"], bob.project)
        port = alice.add_port(apart, fixed_ips=[{"subnet_id": apart["id"]}], **fields)
        assert_refused(alice.try_update("port", port["id"], **on_hers), "another project")
        alice.delete("port", port)
    port = alice.add_port(hers, mac_address="52:54:00:00:00:01", **on_hers)
    assert alice.try_update("port", port["id"], extra_dhcp_opts=client_id)[0] == 409


def test_a_migration_does_not_bring_in_what_a_member_prepared_on_dhcp_agents(
    cloud, alice, bob, own
):
    bob.add_port(on_dhcp_agents(cloud, bob.project, "10.7.7.0/24"), mac_address=MAC)
    hers = alice.add_subnet_to(cloud.add_vlan(project=alice.project), "10.7.7.0/24")
    port = alice.add_port(hers, mac_address=MAC)
    cloud.bus.answers["losses"] = lambda host, network_ids: {key: [] for key in network_ids}
    status, error = cloud.admin.send("POST", "lsns", {"lsn": {"network": hers["network_id"]}})
    assert (status, f"port {port['id']}: another project's" in error["message"]) == (409, True)
    alice.delete("port", port)
    report = cloud.admin.send("GET", f"lsns/{hers['network_id']}")[1]["report"]
    assert (report["why_not"], "overlaps 10.7.7.0/24" in str(report["warnings"])) == ([], True)
