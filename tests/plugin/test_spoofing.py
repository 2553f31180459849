"""A proxy knows a guest by its address, so a member may not send from another project's."""

import pytest

HIS, HERS, FREE = "10.0.0.20", "10.0.0.30", "10.0.0.40"
SHARING = {"object_type": "network", "action": "access_as_shared"}


def pairs(*addresses):
    return {"allowed_address_pairs": [{"ip_address": address} for address in addresses]}


WAYS = {
    "his address": pairs(HIS),
    "a free address": pairs(FREE),
    "every address": pairs("0.0.0.0/0"),
    "no port security": {"port_security_enabled": False, "security_groups": []},
    "a DHCP port": {"device_owner": "network:dhcp"},
    "another network: owner": {"device_owner": "network:anything"},
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@pytest.fixture(params=["kea"])
def subnet(request, cloud, alice):
    """Alice's, on a network whose guests get identities from us."""
    cloud.add_l2_agent()
    getattr(cloud, f"add_{request.param}_agent")()
    network_id = cloud.add_vlan(project=alice.project)
    pool = [{"start": "10.0.0.100", "end": "10.0.0.200"}]
    fields = {"project_id": alice.project, "allocation_pools": pool}
    return cloud.admin.add_subnet_to(network_id, "10.0.0.0/24", **fields)


@pytest.fixture
def hers(cloud, alice, subnet):
    return cloud.add_instance(subnet, alice, address=HERS)


@pytest.fixture
def his(cloud, alice, bob, subnet):
    assert share(alice, subnet, bob.project)[0] == 201
    return cloud.add_instance(subnet, address=HIS, project_id=bob.project)


def share(owner, subnet, target, **fields):
    fields = SHARING | {"object_id": subnet["network_id"], "target_tenant": target} | fields
    return owner.try_create("rbac-policy", **fields)


def warnings(cloud, subnet):
    from neutron_lsn.plugin.guards import rights
    from neutron_lsn.plugin.placement.cloud import read_network

    network = read_network(cloud.context, subnet["network_id"])
    return rights.warnings(network, network.agent)


def assert_refused(reply, expected=409):
    status, error = reply
    assert status == expected, error
    assert "metadata" in error["message"]
    assert "administrator" in error["message"]


@pytest.mark.parametrize("subnet", ["kea", "nsx"], indirect=True)
@each_way
def test_the_owner_of_a_shared_network_cannot_pose_as_another_guest(alice, subnet, hers, his, way):
    before = alice.send("GET", "ports")
    for reply in (
        alice.try_update("port", hers["id"], **way),
        alice.try_create("port", network_id=subnet["network_id"], **way),
    ):
        assert_refused(reply)
        assert his["id"] not in str(reply)
        assert his["project_id"] not in str(reply)
    assert alice.send("GET", "ports") == before


def test_nor_take_another_guests_mac(alice, hers, his):
    pair = {"ip_address": "192.168.0.1", "mac_address": his["mac_address"]}
    assert_refused(alice.try_update("port", hers["id"], allowed_address_pairs=[pair]))


def test_nor_through_a_bulk_request(alice, subnet, his):
    body = {"network_id": subnet["network_id"]}
    assert_refused(alice.send("POST", "ports", {"ports": [body, body | pairs(HIS)]}))


def test_nor_turn_port_security_off_for_new_ports(alice, subnet, his):
    assert_refused(alice.try_update("network", subnet["network_id"], port_security_enabled=False))


@each_way
def test_an_unshared_network_is_left_alone(cloud, alice, subnet, hers, way):
    cloud.add_instance(subnet, project_id="octavia", **pairs(HERS))
    assert share(alice, subnet, alice.project)[0] == 201
    assert alice.try_update("port", hers["id"], **way)[0] == 200
    assert warnings(cloud, subnet) == []


def test_so_is_one_whose_guests_get_no_identities_from_us(cloud, alice, bob, subnet):
    unlisted = cloud.add_vlan("rack2", alice.project)
    cloud.add_dhcp_agent()
    for other in (
        cloud.admin.add_subnet_to(unlisted, "10.2.0.0/24"),
        alice.add_subnet("10.0.0.0/24"),
    ):
        assert share(alice, other, bob.project)[0] == 201
        alice.add_port(other, **pairs("0.0.0.0/0"))


@pytest.mark.parametrize("roles", ["admin,member,reader", "service"])
@each_way
def test_administrators_and_services_may_and_it_is_reported(cloud, subnet, hers, his, way, roles):
    assert cloud.caller("other", roles).try_update("port", hers["id"], **way)[0] == 200
    [warning] = warnings(cloud, subnet)
    assert hers["id"] in warning
    findings = cloud.admin.send("GET", f"lsn-port-reports/{hers['id']}")[1]["findings"]
    assert [each["state"] for each in findings if "pose as" in each["detail"]] == ["note"]


def test_what_exists_keeps_working_and_can_be_taken_away(cloud, alice, subnet, hers, his):
    cloud.admin.try_update("port", hers["id"], **pairs(HIS))
    alice.delete("port", alice.add_port(subnet))
    assert alice.try_update("port", hers["id"], name="renamed", **pairs(HIS))[0] == 200
    assert_refused(alice.try_update("port", hers["id"], **pairs(HIS, FREE)))
    assert alice.try_update("port", hers["id"], **pairs())[0] == 200
    assert warnings(cloud, subnet) == []


def test_a_virtual_address_of_its_own_stays_its_own(cloud, alice, subnet, hers, his):
    vip = alice.add_port(subnet, FREE)
    allowed = pairs(FREE, "10.100.0.0/16", "2001:db8::/64")
    assert alice.try_update("port", hers["id"], **allowed)[0] == 200
    assert warnings(cloud, subnet) == []
    assert_refused(alice.send("DELETE", f"ports/{vip['id']}"))
    assert_refused(alice.try_update("port", vip["id"], fixed_ips=[{"ip_address": "10.0.0.41"}]))
    assert_refused(alice.try_subnet(subnet["network_id"], "10.100.1.0/24", enable_dhcp=False))
    alice.try_update("port", hers["id"], **pairs())
    alice.delete("port", vip)


def test_a_port_may_go_with_a_pair_for_its_own_address(alice, subnet, his):
    hers = alice.add_port(subnet, HERS, **pairs(HERS))
    assert_refused(alice.try_update("port", hers["id"], fixed_ips=[{"ip_address": FREE}]))
    alice.delete("port", hers)


def test_a_gateway_and_a_floating_ip_are_neither_refused_nor_reported(cloud, bob, subnet):
    cloud.admin.try_update("network", subnet["network_id"], **{"router:external": True})
    bob.create("router", external_gateway_info={"network_id": subnet["network_id"]})
    bob.create("floatingip", floating_network_id=subnet["network_id"])
    assert warnings(cloud, subnet) == []


def test_a_load_balancer_is_not_reported(cloud, subnet, his):
    cloud.admin.add_port(subnet, FREE, device_owner="Octavia", project_id=his["project_id"])
    cloud.add_instance(subnet, project_id="octavia", **pairs(FREE))
    assert warnings(cloud, subnet) == []


def test_the_owner_can_still_attach_a_router_but_not_pass_a_guest_off_as_one(
    cloud, alice, subnet, hers, his
):
    router = alice.create("router")["id"]
    for body in ({"subnet_id": subnet["id"]}, {"port_id": alice.add_port(subnet)["id"]}):
        status, interface = alice.send("PUT", f"routers/{router}/add_router_interface", body)
        assert status == 200, interface
        cloud.admin.try_update("port", interface["port_id"], **{"binding:host_id": "compute-1"})
        assert warnings(cloud, subnet) == []
        assert alice.send("PUT", f"routers/{router}/remove_router_interface", body)[0] == 200
    as_router = {"device_owner": "network:router_interface", "device_id": router}
    assert_refused(alice.try_update("port", hers["id"], **as_router))
    unguarded = alice.add_port(subnet, **as_router)
    for change in ({"device_owner": ""}, {"device_id": "a-shelved-instance"}):
        assert_refused(alice.try_update("port", unguarded["id"], **change))


def test_others_can_use_a_network_that_an_administrator_left_without_port_security(
    cloud, bob, subnet, his
):
    cloud.admin.try_update("network", subnet["network_id"], port_security_enabled=False)
    assert not bob.add_port(subnet)["port_security_enabled"]
    assert "new ports" in warnings(cloud, subnet)[0]


@each_way
@pytest.mark.parametrize("action", ["access_as_shared", "access_as_external"])
def test_sharing_after_the_fact_is_refused(cloud, alice, bob, subnet, hers, way, action):
    assert alice.try_update("port", hers["id"], **way)[0] == 200
    assert_refused(reply := share(alice, subnet, bob.project, action=action), 400)
    assert hers["id"] in reply[1]["message"]
    assert alice.send("GET", "rbac-policies")[1] == []
    assert not alice.send("GET", f"networks/{subnet['network_id']}")[1]["router:external"]
    assert share(cloud.admin, subnet, bob.project, action=action)[0] == 201


def test_so_is_turning_a_policy_towards_another_project(alice, bob, subnet):
    policy = share(alice, subnet, alice.project)[1]
    assert alice.try_update("network", subnet["network_id"], port_security_enabled=False)[0] == 200
    change = {"rbac_policy": {"target_tenant": bob.project}}
    assert_refused(alice.send("PUT", f"rbac-policies/{policy['id']}", change))
    assert bob.send("GET", "networks")[1] == []


def test_a_refused_policy_leaves_an_external_network_external(cloud, alice, bob, subnet, hers):
    assert alice.try_update("port", hers["id"], **pairs(FREE))[0] == 200
    assert share(alice, subnet, alice.project, action="access_as_external")[0] == 201
    assert_refused(share(alice, subnet, bob.project, action="access_as_external"), 400)
    assert alice.send("GET", f"networks/{subnet['network_id']}")[1]["router:external"]


def test_a_refusal_stores_nothing_and_logs_no_error(cloud, alice, subnet, hers, his, caplog):
    """Port by port, in bulk, and for a subnet, which has no callback before its commit."""
    network_id, before = subnet["network_id"], cloud.admin.send("GET", "ports")[1]
    caplog.clear()
    bulk = [{"network_id": network_id}, {"network_id": network_id, **pairs(HIS)}]
    assert_refused(alice.send("POST", "ports", {"ports": bulk}))
    assert_refused(alice.try_update("port", hers["id"], **pairs(HIS)))
    own_choice = {"network_id": network_id, "cidr": "10.5.0.0/24", "ip_version": 4}
    assert alice.try_create("subnet", **own_choice)[1]["type"] == "PrefixNotForMembers"
    assert cloud.admin.send("GET", "ports")[1] == before
    assert [each["id"] for each in cloud.admin.send("GET", "subnets")[1]] == [subnet["id"]]
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_dhcp_agents_port_does_not_stop_the_sharing(cloud, alice, bob, subnet):
    fields = {"device_owner": "network:dhcp", "device_id": "reserved_dhcp_port"}
    cloud.admin.add_port(subnet, project_id=alice.project, **fields, **{"binding:host_id": "kea-1"})
    assert share(alice, subnet, bob.project)[0] == 201


def test_a_refusal_shows_nothing_to_one_who_does_not_own_the_network(cloud, bob, subnet, hers, his):
    cloud.admin.try_update("port", hers["id"], **pairs(HIS))
    status, error = share(bob, subnet, "third")
    assert (status, hers["id"] in str(error)) == (400, False)
