"""Which agent gets a network."""


def test_a_provider_network_goes_to_kea_and_a_members_own_to_dhcp_agents(cloud, alice):
    cloud.add_kea_agent()
    cloud.add_dhcp_agent()
    vlan, vxlan = cloud.add_vlan(), alice.add_subnet("10.0.0.0/24")["network_id"]
    assert (cloud.hosts(vlan), cloud.side(vlan)) == (["kea-1"], "lsn")
    assert (cloud.hosts(vxlan), cloud.side(vxlan)) == (["dhcp-1"], "legacy")
    [cast] = cloud.bus.sent("network_create_end", "kea-1")
    assert cast.arguments["payload"] == {"network": {"id": vlan}}


def test_only_an_administrator_sees_a_report(cloud, alice):
    cloud.add_nsx_agent()
    cloud.add_l2_agent()
    subnet = alice.add_subnet("10.0.0.0/24")
    assert cloud.wire(cloud.add_instance(subnet, alice)) == "DOWN"
    cloud.bus.answers["report"] = lambda host, network_id: {
        "lsn_id": host,
        "port_ids": [],
        "unserved": [],
    }
    status, found = cloud.admin.send("GET", f"lsns/{subnet['network_id']}")
    assert (status, found["report"]["services"]) == (200, ["nsx-1"])
    assert alice.send("GET", f"lsns/{subnet['network_id']}")[0] == 403


def test_the_log_says_why_each_agent_does_not_get_a_network(cloud, caplog):
    cloud.add_kea_agent()
    cloud.add_nsx_agent()
    cloud.kill("kea-1")
    assert cloud.hosts(cloud.add_vlan()) == []
    assert "kea-1: the agent is not alive" in caplog.text
    assert "nsx-1: another agent names its physical network" in caplog.text
