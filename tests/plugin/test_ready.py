"""A port turns ACTIVE only once it is served, as it is now, whichever agent is dead."""

import pytest

from tools.lab.neutron.rest import upper_pool

VERSIONS_OF_A_PORT = [
    {"device_id": "instance-2"},
    {"fixed_ips": [{"ip_address": "10.0.0.77"}]},
]


@pytest.fixture(autouse=True)
def compute_host(cloud):
    cloud.add_l2_agent()


@pytest.fixture
def subnet(cloud):
    """On Kea, beside a live DHCP agent."""
    cloud.add_kea_agent()
    cloud.add_dhcp_agent()
    return cloud.admin.add_subnet_to(cloud.add_vlan(), "10.0.0.0/24", **upper_pool("10.0.0"))


def unbind(cloud, network_id):
    [agent] = cloud.admin.send("GET", f"networks/{network_id}/dhcp-agents")[1]
    assert cloud.admin.send("DELETE", f"agents/{agent['id']}/dhcp-networks/{network_id}")[0] == 204


def test_the_only_lsn_agent_keeps_its_networks_while_it_is_dead(cloud, subnet):
    cloud.kill("kea-1")
    cloud.fail_over()
    port = cloud.add_instance(subnet)
    assert (cloud.hosts(subnet["network_id"]), cloud.wire(port)) == (["kea-1"], "DOWN")
    cloud.add_kea_agent()
    assert cloud.report_ready(port) == "ACTIVE"


def test_the_only_dhcp_agent_keeps_its_networks_beside_a_live_lsn_agent(cloud, subnet, alice):
    own = alice.add_subnet("10.1.0.0/24")
    cloud.kill("dhcp-1")
    cloud.fail_over()
    assert cloud.hosts(own["network_id"]) == ["dhcp-1"]
    assert cloud.wire(cloud.add_instance(own, alice)) == "DOWN"
    cloud.add_dhcp_agent("dhcp-2")
    cloud.fail_over()
    assert cloud.hosts(own["network_id"]) == ["dhcp-2"]


def test_only_an_agent_that_may_have_the_network_is_a_successor(cloud, subnet):
    cloud.kill("kea-1")
    cloud.add_nsx_agent()
    cloud.fail_over()
    assert cloud.hosts(subnet["network_id"]) == ["kea-1"]
    cloud.add_kea_agent("kea-2")
    cloud.fail_over()
    assert cloud.hosts(subnet["network_id"]) == ["kea-2"]


def test_ports_wait_on_a_network_that_was_made_while_the_agent_was_dead(cloud):
    cloud.add_kea_agent()
    cloud.kill("kea-1")
    port = cloud.add_instance(cloud.admin.add_subnet_to(cloud.add_vlan(), "10.0.0.0/24"))
    assert (cloud.hosts(port["network_id"]), cloud.wire(port)) == ([], "DOWN")
    assert not cloud.read_port(port).is_unblocked
    findings = cloud.admin.send("GET", f"lsn-port-reports/{port['id']}")[1]["findings"]
    states = {each["link"]: each["state"] for each in findings}
    assert (states["ready"], states["binding"]) == ("broken", "ok")
    assert cloud.report_ready(port) == "ACTIVE"


def test_a_new_address_does_not_free_a_port_whose_network_has_no_agent(cloud, subnet):
    port = cloud.add_instance(subnet)
    cloud.kill("kea-1")
    unbind(cloud, subnet["network_id"])
    cloud.admin.try_update("port", port["id"], fixed_ips=[{"ip_address": "10.0.0.77"}])
    assert cloud.wire(port) == "DOWN"


def test_a_port_that_was_made_in_advance_waits_once_it_is_attached(cloud):
    cloud.add_kea_agent(metadata=False, metadata_physical_networks=())
    port = cloud.admin.add_port(cloud.admin.add_subnet_to(cloud.add_vlan(), "10.0.0.0/24"))
    assert cloud.blocks(port) == []
    attached = {"device_id": "a", "device_owner": "compute:nova", "binding:host_id": "compute-1"}
    cloud.admin.try_update("port", port["id"], **attached)
    assert (cloud.wire(port), cloud.report_ready(port)) == ("DOWN", "ACTIVE")


def test_a_reattached_port_waits_for_its_identity_even_without_dhcp(cloud):
    cloud.add_nsx_agent()
    port = cloud.add_instance(cloud.admin.add_subnet("10.0.0.0/24", enable_dhcp=False))
    assert cloud.blocks(port) == ["L2"]
    cloud.admin.try_update("port", port["id"], device_id="instance-2")
    assert (cloud.wire(port), cloud.report_ready(port)) == ("DOWN", "ACTIVE")


@pytest.mark.parametrize("owner", ["", "network:dhcp", "network:router_gateway"])
def test_a_port_that_neutron_never_blocks_is_not_blocked(cloud, subnet, owner):
    assert cloud.blocks(cloud.admin.add_port(subnet, device_owner=owner)) == []


def test_our_block_is_only_on_ports_that_need_an_lsn(cloud, subnet, alice):
    static = cloud.admin.add_subnet_to(cloud.add_vlan(), "10.2.0.0/24", enable_dhcp=False)
    assert cloud.blocks(cloud.add_instance(static)) == ["L2"]
    assert cloud.blocks(cloud.add_instance(alice.add_subnet("10.1.0.0/24"))) == ["DHCP", "L2"]
    assert cloud.blocks(cloud.add_instance(subnet)) == ["DHCP", "L2", "LSN"]


def test_a_port_stops_waiting_when_it_leaves_the_subnet_with_dhcp(cloud, subnet):
    static = cloud.admin.add_subnet_to(subnet["network_id"], "10.2.0.0/24", enable_dhcp=False)
    port = cloud.add_instance(subnet, address="10.0.0.9")
    assert cloud.wire(port) == "DOWN"
    cloud.admin.try_update("port", port["id"], fixed_ips=[{"subnet_id": static["id"]}])
    assert (cloud.blocks(port), cloud.status(port)) == ([], "ACTIVE")


def test_every_port_of_a_bulk_request_waits(cloud, subnet):
    body = {"network_id": subnet["network_id"], "device_owner": "compute:nova"}
    status, ports = cloud.admin.send("POST", "ports", {"ports": [body, body]})
    assert (status, ["LSN" in cloud.blocks(port) for port in ports]) == (201, [True, True])


@pytest.mark.parametrize("change", VERSIONS_OF_A_PORT)
def test_a_late_report_lifts_nothing_from_a_port_that_has_changed(cloud, subnet, change):
    port = cloud.add_instance(subnet)
    cloud.wire(port)
    late = {port["id"]: cloud.read_port(port).version}
    cloud.admin.try_update("port", port["id"], **change)
    [present] = cloud.call("lift_blocks", versions=late)
    assert (present["id"], present["is_blocked"], cloud.status(port)) == (port["id"], True, "DOWN")
    assert cloud.report_ready(port) == "ACTIVE"


def test_a_report_before_the_binding_counts(cloud, subnet):
    port = cloud.admin.add_port(subnet, device_owner="compute:nova", device_id="a")
    assert (cloud.report_ready(port), cloud.blocks(port)) == ("DOWN", [])


def test_before_the_first_lsn_agent_a_new_network_goes_to_dhcp_agents(cloud, alice):
    cloud.add_dhcp_agent()
    subnet = alice.add_subnet("10.0.0.0/24")
    port = cloud.add_instance(subnet, alice)
    assert (cloud.hosts(subnet["network_id"]), cloud.wire(port)) == (["dhcp-1"], "DOWN")


def test_with_no_agent_at_all_ports_wait_for_an_lsn_agent(cloud, alice):
    port = cloud.add_instance(alice.add_subnet("10.0.0.0/24"), alice)
    assert cloud.wire(port) == "DOWN"
    cloud.add_nsx_agent()
    cloud.call("claim_networks", host="nsx-1")
    assert (cloud.hosts(port["network_id"]), cloud.report_ready(port)) == (["nsx-1"], "ACTIVE")


@pytest.mark.parametrize("with_kea", [False, True])
def test_a_waiting_network_that_no_lsn_agent_takes_waits_for_a_dhcp_agent(cloud, alice, with_kea):
    port = cloud.add_instance(alice.add_subnet("10.0.0.0/24"), alice)
    cloud.wire(port)
    if with_kea:
        cloud.add_kea_agent()
        cloud.call("claim_networks", host="kea-1")
        assert (cloud.blocks(port), cloud.status(port)) == (["DHCP"], "DOWN")
    cloud.add_dhcp_agent()
    cloud.core.auto_schedule_networks(cloud.context, "dhcp-1")
    assert (cloud.hosts(port["network_id"]), cloud.blocks(port)) == (["dhcp-1"], ["DHCP"])


def test_our_block_goes_when_the_cloud_returns_to_agent_mode(cloud, subnet):
    port = cloud.add_instance(subnet)
    unbind(cloud, subnet["network_id"])
    cloud.set("lsn", agent_mode="agent")
    cloud.core.auto_schedule_networks(cloud.context, "dhcp-1")
    assert (cloud.hosts(port["network_id"]), cloud.blocks(port)) == (["dhcp-1"], ["DHCP", "L2"])


def test_the_periodic_worker_clears_a_block_that_a_rollback_has_missed(cloud, subnet):
    from neutron_lsn.plugin.feed import blocks

    port = cloud.add_instance(subnet)
    cloud.wire(port)
    blocks.sweep_periodically()
    assert "LSN" in cloud.blocks(port)
    unbind(cloud, subnet["network_id"])
    cloud.admin.try_update("subnet", subnet["id"], enable_dhcp=False)
    cloud.sql("UPDATE lsn_network_side SET side = 'returned'")
    blocks.sweep_periodically()
    assert (cloud.blocks(port), cloud.status(port)) == ([], "ACTIVE")


def test_a_migration_that_is_cut_off_holds_no_port_that_dhcp_agents_serve(cloud, subnet):
    cloud.set("lsn", new_networks=["none"])
    other = cloud.admin.add_subnet_to(cloud.add_vlan(), "10.3.0.0/24")
    row = "(:id, 'migrating', '', '[]', '', 0)"
    columns = "network_id, side, step, legacy_hosts, holder, held_until"
    cloud.sql(f"INSERT INTO lsn_network_side ({columns}) VALUES {row}", id=other["network_id"])
    assert cloud.blocks(cloud.add_instance(other)) == ["DHCP", "L2"]
