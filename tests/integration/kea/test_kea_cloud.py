"""Which networks a real neutron-server gives to Kea, and the agent through its servers' faults."""

import contextlib
import json
import operator

import pytest

from neutron_lsn.backend.errors import BackendError
from tests.support.clouds.both_reads import read_both_ways
from tests.support.clouds.kea_cloud import KEA_HOST
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import Rest, upper_pool
from tools.lab.neutron.server import PROJECT
from tools.lab.waiting import eventually, soon

VXLAN = {"provider:network_type": "vxlan"}


@pytest.fixture
def cloud(kea_cloud):
    yield kea_cloud
    kea_cloud.clear()


def reserved(daemon):
    return {host["hw-address"] for host in daemon.reservations()}


def additions_and_repairs(cloud):
    added = cloud.agent.metric("kea_requests_total", method="reservation-add", outcome="ok")
    return added, cloud.agent.metric("repairs_total", store="kea")


def wait_out_the_refills(*daemons):
    """For two probes after a server's start, the agent refills it whatever else happens."""
    soon(lambda: all(daemon.ask("status-get")["reload"] > 6 for daemon in daemons))


def has_reloaded(daemon):
    with contextlib.suppress(BackendError):  # Its socket is closed meanwhile.
        status = daemon.ask("status-get")
        return status["uptime"] - status["reload"] > 1
    return False


def refusal(cloud, network_id, cidr):
    status, error = cloud.rest.try_create("subnet", network_id=network_id, cidr=cidr, ip_version=4)
    assert status == 409, error
    return error["message"]


def test_only_networks_that_an_administrator_put_on_its_physical_networks_qualify(cloud):
    # Given only a type, Neutron draws from every physical network. So rack9's one VLAN is taken.
    cloud.rest.create("network", **cloud.provider("rack9") | {"provider:segmentation_id": 3000})
    flat = {"provider:network_type": "flat", "provider:physical_network": "rack2"}
    ours = [cloud.provider(), flat, cloud.provider() | {"router:external": True}]
    ours.append({"segments": [cloud.provider(), cloud.provider("rack2")]})
    theirs = [{}, {"provider:network_type": "vlan"}, VXLAN, cloud.provider("rack9")]
    theirs.append({"segments": [cloud.provider(), cloud.provider("rack9")]})
    networks = [cloud.rest.create("network", **fields) for fields in (*ours, *theirs)]
    types = [cloud.report(network["id"])["type"] for network in networks]
    assert types == ["lsn"] * len(ours) + ["agent"] * len(theirs)
    assert {*(host for each in networks[: len(ours)] for host in cloud.hosts(each["id"]))} == {
        KEA_HOST
    }

    picked, _, vxlan, *_ = networks[len(ours) :]
    assert picked["provider:physical_network"] == "rack1"
    status, error = cloud.migrate(vxlan["id"], force=True)
    assert (status, "not a flat or VLAN network" in error["message"]) == (400, True)
    external = cloud.add_provider_network(legacy=True, **{"router:external": True})
    moved = {row["network"] for row in cloud.rows("net-migrate --all")}
    assert moved == {external}
    assert (cloud.migrate(picked["id"])[0], cloud.hosts(picked["id"])) == (201, [KEA_HOST])


def test_a_routed_network_is_served_on_every_segment(cloud):
    network_id = cloud.add_provider_network()
    [first] = cloud.rest.send("GET", f"segments?network_id={network_id}")[1]
    on = {"network_id": network_id, "network_type": "vlan", "segmentation_id": 77}
    status, error = cloud.rest.try_create("segment", physical_network="rack9", **on)
    assert (status, "reaches only flat and VLAN segments on rack1, rack2" in error["message"]) == (
        409,
        True,
    )
    second = cloud.rest.create("segment", physical_network="rack2", **on)
    cloud.l2_agent.report("compute-2", bridge_mappings={"rack2": "br-rack2"})
    near = cloud.add_subnet(network_id, "10.1.0.0/24", segment_id=first["id"])
    far = cloud.add_subnet(network_id, "10.2.0.0/24", segment_id=second["id"])
    kea = cloud.lab.daemons[0]
    soon(lambda: len(kea.subnets()) == 2)
    assert len(kea.ask("network4-list")["shared-networks"]) == 2
    port = cloud.add_ready_instance(near)
    assert kea.addresses(first["id"], port["mac_address"]) == {port["fixed_ips"][0]["ip_address"]}

    cloud.rest.try_update("subnet", far["id"], dns_nameservers=["10.0.0.53"])
    soon(lambda: "0A000035" in json.dumps(kea.ask("subnet4-get", {"subnet": far["cidr"]})))
    assert cloud.report(network_id)["why_not_back"] == ["no live DHCP agent can reach it"]
    cloud.rest.delete("subnet", far)
    assert (cloud.roll_back(network_id)[0], cloud.hosts(network_id)) == (204, [STOCK_HOST])
    assert (len(cloud.dhcp_ports(network_id)), kea.subnets()) == (1, {})


def test_the_plugin_reads_every_kind_of_network_as_neutron_does(cloud):
    rest, network_id = cloud.rest, cloud.add_provider_network(mtu=1400)
    cloud.add_provider_network(admin_state_up=False)
    routes = [{"destination": f"10.{n}.0.0/16", "nexthop": "10.1.0.9"} for n in (9, 8)]
    servers, pool = ["198.51.100.9", "198.51.100.1"], upper_pool("10.1.0")
    subnet = cloud.add_subnet(
        network_id,
        "10.1.0.0/24",
        host_routes=routes,
        dns_nameservers=servers,
        **pool,
    )
    cloud.add_subnet(network_id, "2001:db8:1::/64", ipv6_address_mode="slaac")
    cloud.add_router(subnet)
    options = [{"opt_name": name, "opt_value": "x"} for name in ("tftp-server", "bootfile-name")]
    two = [{"ip_address": f"10.1.0.{n}"} for n in (99, 100)]
    for fields in (
        {"extra_dhcp_opts": options, "dns_name": "web", "fixed_ips": two},
        {"binding:vnic_type": "baremetal", "binding:host_id": ""},
        {"network_id": network_id.upper()},
        {"fixed_ips": []},
    ):
        cloud.add_instance({"network_id": fields.pop("network_id", network_id)}, **fields)
    routed = cloud.add_provider_network()
    [first] = rest.send("GET", f"segments?network_id={routed}")[1]
    on = {"network_id": routed, "network_type": "vlan", "segmentation_id": 78}
    for n, segment in enumerate([first, rest.create("segment", physical_network="rack2", **on)]):
        cloud.add_subnet(routed, f"10.2.{n}.0/24", segment_id=segment["id"])
    legacy = cloud.add_served_legacy_network("10.3.0.0/24")
    cloud.add_subnet(legacy["network_id"].upper(), "10.4.0.0/24")

    read = soon(lambda: read_both_ways(cloud.neutron.transport_url, STOCK_HOST))
    assert (len(read), len(read[network_id].ports)) == (4, 5)
    assert sorted(subnet.local for subnet in read[routed].subnets.values()) == [False, True]


def test_an_overlap_is_refused_or_else_reported_and_names_no_other_prefix(cloud):
    earlier = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    port, later = cloud.add_ready_instance(earlier), cloud.add_provider_network()
    for cidr in ("10.1.0.128/25", "10.0.0.0/15"):
        message = refusal(cloud, later, cidr)
        assert ("it overlaps" in message, earlier["cidr"] in message) == (True, False)
    assert "outside the prefixes" in refusal(cloud, later, "192.0.2.0/24")
    quiet = cloud.add_subnet(later, "10.1.0.0/25", enable_dhcp=False)
    assert cloud.rest.try_update("subnet", quiet["id"], enable_dhcp=True)[0] == 409

    legacy = cloud.add_provider_network(legacy=True, admin_state_up=False)
    cloud.add_subnet(legacy, "10.1.0.0/24")
    status, error = cloud.migrate(legacy, force=True)
    assert (status, "it overlaps" in error["message"]) == (409, True)

    assert cloud.stock_rest.try_update("subnet", quiet["id"], enable_dhcp=True)[0] == 200
    soon(lambda: "no DHCP, since it overlaps" in str(cloud.report(later)["unserved"]))
    assert reserved(cloud.lab.daemons[0]) == {port["mac_address"]}
    cloud.rest.delete("port", port)
    cloud.rest.delete("subnet", earlier)
    soon(lambda: [*cloud.lab.daemons[0].subnets()] == [quiet["cidr"]])


def test_a_member_cannot_answer_the_guests_of_a_vlan_on_dhcp_agents(cloud):
    member, kea = Rest(cloud.neutron.url, "b2" * 16, "member,reader"), cloud.lab.daemons[0]
    own = cloud.add_provider_network(project_id=member.project)
    others = cloud.add_subnet(cloud.add_provider_network(legacy=True), "10.1.0.0/24")
    for cidr in (others["cidr"], "10.0.0.0/8"):
        status, error = member.try_subnet(own, cidr)
        assert (status, "another project" in error["message"]) == (409, True)
    member.add_subnet_to(own, "10.2.0.0/24")
    soon(lambda: [*kea.subnets()] == ["10.2.0.0/24"])


def test_while_the_agent_is_dead_its_networks_wait_for_it_and_overlaps_are_refused(cloud):
    with cloud.dead_agent():
        earlier, later = cloud.add_provider_network(), cloud.add_provider_network()
        port = cloud.add_instance(cloud.add_subnet(earlier, "10.1.0.0/24"))
        cloud.l2_agent.wire(port["id"])
        assert cloud.status_of(port) == "DOWN"
        assert "it overlaps" in refusal(cloud, later, "10.1.0.0/24")
        assert (cloud.hosts(earlier), cloud.report(earlier)["type"]) == ([], "lsn")
        assert cloud.report(cloud.rest.create("network")["id"])["type"] == "agent"
    soon(lambda: cloud.status_of(port) == "ACTIVE")
    assert port["mac_address"] in reserved(cloud.lab.daemons[0]) | reserved(cloud.lab.daemons[1])


def test_a_migration_onto_the_operators_own_subnet_is_refused(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(legacy=True), "10.1.0.0/24")
    soon(lambda: cloud.stock.serves(subnet["network_id"]))
    kea = cloud.lab.daemons[1]
    kea.add_subnet(7, "10.1.0.0/16")
    soon(lambda: not cloud.report(subnet["network_id"])["can_force"])
    status, error = cloud.migrate(subnet["network_id"], force=True)
    assert status == 409
    assert "subnet 10.1.0.0/24 would have no DHCP: it overlaps" in error["message"]
    assert (cloud.hosts(subnet["network_id"]), kea.subnets()) == ([STOCK_HOST], {"10.1.0.0/16": 7})
    kea.ask("subnet4-del", {"id": 7})


def test_a_server_that_stops_restarts_or_reloads_is_refilled_with_no_event(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    old, (first, second, *_) = cloud.add_ready_instance(subnet), cloud.lab.daemons
    soon(lambda: cloud.agent.unwell() == {})
    added, repaired = additions_and_repairs(cloud)
    with first.cut_off():
        soon(lambda: f"degraded: {first.url}" in cloud.agent.unwell().get("kea", ""))
        assert cloud.agent.metric("healthy", part="kea") == 0
        cloud.rest.delete("port", old)
        new = {cloud.add_ready_instance(subnet)["mac_address"]}
        assert reserved(second) == new
    eventually(lambda: reserved(first) == new, timeout=10, pause=0.1)
    second.restart()
    eventually(lambda: reserved(second) == new, timeout=10, pause=0.1)
    wait_out_the_refills(second)
    second.reload()
    soon(lambda: has_reloaded(second))
    eventually(lambda: reserved(second) == new, timeout=10, pause=0.1)
    soon(lambda: cloud.agent.unwell() == {})
    # The new port goes to both servers, and to the second twice more.
    soon(lambda: all(map(operator.ge, additions_and_repairs(cloud), (added + 4, repaired + 2))))
    assert not any(daemon.file.read_text().startswith("{") for daemon in (first, second))


def test_with_both_servers_down_a_port_waits(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    first, second, *_ = cloud.lab.daemons
    first.stop()
    second.stop()
    port = cloud.add_instance(subnet)
    cloud.l2_agent.wire(port["id"])
    soon(lambda: cloud.agent.metric("waiting_networks") == 1)
    assert cloud.status_of(port) == "DOWN"
    first.start()
    soon(lambda: cloud.status_of(port) == "ACTIVE")
    second.start()


def test_check_and_net_sync(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    port, kea = cloud.add_ready_instance(subnet), cloud.lab.daemons[1]
    result = cloud.manage("check")
    assert result.returncode == 0, result.stdout
    assert f"{kea.url} is kea-dhcp4 3." in result.stdout
    assert cloud.manage("net-sync", "--dry-run").returncode == 0
    wait_out_the_refills(*cloud.lab.daemons)
    row = cloud.find_planted(lambda: kea.unreserve(*kea.reservations()), cloud.only_difference)
    expected = "kea", f"{kea.url}: the reservation of port {port['id']} is missing", True
    assert (row["store"], row["difference"], row["mended"]) == expected
    assert reserved(kea) == {port["mac_address"]}
    assert [*cloud.agent.ipam(subnet["id"])] == [port["fixed_ips"][0]["ip_address"]]


def test_beside_nsx_each_network_keeps_its_back_end(cloud, tmp_path):
    more = "default_tz_uuid =\n[lsn]\nagent_mode = combined"
    with AgentProcess(tmp_path, cloud.neutron.transport_url, cloud.nsx.url, more) as nsx:
        nsx.wait_for_log(" networks; we host")
        provider, picked = cloud.add_provider_network(), cloud.add_network(legacy=False)
        assert (cloud.hosts(provider), cloud.hosts(picked)) == ([KEA_HOST], ["lsn-1"])
        for network_id in (provider, picked):
            cloud.add_subnet(network_id, "10.1.0.0/24")
        for network_id, host, other in ((provider, KEA_HOST, "lsn-1"), (picked, "lsn-1", KEA_HOST)):
            own, others = (
                f"agents/{cloud.dhcp_agent(h)['id']}/dhcp-networks" for h in (host, other)
            )
            status, error = cloud.rest.send("POST", others, {"network_id": network_id})
            assert (status, "its back end is" in error["message"]) == (409, True)
            assert cloud.rest.send("DELETE", f"{own}/{network_id}")[0] == 204
            cloud.add_instance({"network_id": network_id})
            assert cloud.hosts(network_id) == [host]

        legacy = cloud.add_provider_network(legacy=True)
        cloud.add_switch(legacy)
        cloud.add_subnet(legacy, "10.2.0.0/24")
        assert (cloud.migrate(legacy)[0], cloud.hosts(legacy)) == (201, [KEA_HOST])
        assert [lsn["network_id"] for lsn in cloud.nsx.state()["lsns"]] == [picked]
        cloud.clear()
        cloud.wait_for_heartbeat("lsn-1")
    cloud.rest.delete("agent", cloud.dhcp_agent("lsn-1"))


def test_one_agent_writes_and_the_other_takes_over(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    with cloud.second_agent("kea-0") as standby:
        macs = {cloud.add_ready_instance(subnet)["mac_address"]}
        assert cloud.hosts(cloud.add_provider_network()) == [KEA_HOST]
        cloud.lab.daemons[0].restart()
        soon(lambda: reserved(cloud.lab.daemons[0]) == macs)
        assert standby.metric("kea_requests_total", method="reservation-add") == 0

        with cloud.dead_agent():
            macs.add(cloud.add_instance(subnet)["mac_address"])
            # The restarted server may get its reservation only after the standby's next probe.
            soon(lambda: all(reserved(daemon) == macs for daemon in cloud.lab.daemons[:2]))
            soon(lambda: standby.metric("kea_requests_total", method="reservation-add") == 2)
            assert cloud.hosts(subnet["network_id"]) == ["kea-0"]

        ids = [network["id"] for network in cloud.rest.send("GET", "networks")[1]]
        soon(lambda: len({tuple(cloud.hosts(key)) for key in ids}) == 1)
    cloud.agent.stop()
    cloud.start_agent()


def test_a_second_agent_that_could_not_take_over_refuses_to_start(cloud, tmp_path):
    for more, complaint in (
        (f"[database]\nconnection = sqlite:///{tmp_path}/own.sqlite", "has another database"),
        (f"dhcp4_urls = {cloud.lab.urls(4)[0]}", "lists other servers or proxies"),
    ):
        with cloud.launch_kea_agent("kea-9", more) as second:
            assert second.wait() == 1
        assert f"the agent on {KEA_HOST} " in second.log.splitlines()[-1]
        assert complaint in second.log.splitlines()[-1]
        assert complaint in manage(*second.config_arguments, "check").stdout
    assert cloud.rest.send("GET", "agents?host=kea-9")[1] == []


def test_a_rollback_that_makes_another_agent_the_writer_still_empties_kea(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
    cloud.add_ready_instance(subnet)
    with cloud.second_agent("kea-0"):
        assert cloud.roll_back(subnet["network_id"])[0] == 204
        assert cloud.lab.daemons[0].subnets() == {}


def test_with_persist_a_server_restarts_full_while_the_agent_is_down(cloud):
    cloud.agent.stop()
    cloud.start_agent("persist = true")
    files = {daemon: daemon.file.read_text() for daemon in cloud.lab.daemons}
    subnet, kea = (
        cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24"),
        cloud.lab.daemons[0],
    )
    options = [
        {"opt_name": "43", "opt_value": "06:01:08"},
        {"opt_name": "tag:ipxe,67", "opt_value": r"a, \b"},
    ]
    port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options)
    soon(lambda: port["mac_address"] in kea.file.read_text())
    cloud.agent.stop()
    before = kea.reservations()
    kea.restart()
    assert kea.reservations() == before
    for daemon, text in files.items():
        daemon.file.write_text(text)
    cloud.start_agent()
    assert cloud.manage("net-sync", "--dry-run").returncode == 0


def test_the_pilot_and_a_network_that_came_before_the_first_lsn_agent(cloud):
    cloud.wait_for_heartbeat(KEA_HOST)
    cloud.agent.stop()
    cloud.rest.delete("agent", cloud.dhcp_agent(KEA_HOST))
    pilot = f"[lsn]\nnew_networks = {'0' * 32}, {PROJECT.upper()}"
    cloud.restart_server(f"ipam_driver = lsn_sql\n{pilot}")
    early = cloud.add_subnet(cloud.rest.create("network", **VXLAN)["id"], "10.9.0.0/24")
    soon(lambda: cloud.stock.serves(early["network_id"]))
    cloud.start_agent()
    provider, outsider = (cloud.add_provider_network(project_id=p) for p in (PROJECT, "b2" * 16))
    types = [cloud.report(key)["type"] for key in (provider, early["network_id"], outsider)]
    assert (types, cloud.hosts(provider)) == (["lsn", "agent", "agent"], [KEA_HOST])
    port = cloud.add_ready_instance(cloud.add_subnet(provider, "10.1.0.0/24"))
    assert reserved(cloud.lab.daemons[0]) == {port["mac_address"]}
