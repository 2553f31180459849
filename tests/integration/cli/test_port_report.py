"""`port-report` on a real neutron-server, Kea and HAProxy, with each link broken in turn."""

import contextlib
import re
import sqlite3
import time

import pytest

from tests.support.clouds.kea_cloud import KEA_HOST
from tests.support.clouds.port_report import as_admin
from tools.lab.neutron.rest import address_of
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT
from tools.lab.waiting import soon


@pytest.fixture
def cloud(cloud_with_proxies):
    yield cloud_with_proxies
    cloud_with_proxies.clear()


@pytest.fixture
def link(cloud):
    return cloud.lab.add_link()


@pytest.fixture
def subnet(cloud, link):
    return cloud.add_subnet(cloud.add_provider_network(name="web"), link.cidr)


@pytest.fixture
def port(cloud, subnet):
    return cloud.add_ready_instance(subnet, name="web-1")


def follow_the_remedy(cloud, report, port):
    command = report.failing[0]["remedy"].partition("neutron-nsx-manage ")[2]
    result = cloud.manage(*command.split())
    assert result.returncode == 0, result.stdout + result.stderr
    cloud.port_report(port, 0)


def block(cloud, port, entity):
    query = "INSERT INTO provisioningblocks SELECT standard_attr_id, :e FROM ports WHERE id = :id"
    cloud.sql(query, e=entity, id=port["id"])


def test_a_served_port_and_whether_its_guest_has_asked(cloud, link, subnet, port):
    report = cloud.port_report(port, 0)
    links = "port subnet network agent ipam dhcp options metadata ready binding guest"
    assert list(dict.fromkeys(row["link"] for row in report.rows)) == links.split()
    assert report.states("dhcp") == report.states("metadata") == ["ok", "ok"]
    assert f"reserves {address_of(port)} for {port['mac_address']}" in report.details("dhcp")
    options = f"router {subnet['gateway_ip']}, name servers 198.51.100.53, domain cloud.example.org"
    assert options in report.details("options")
    assert f"0.0.0.0/0 via {subnet['gateway_ip']}" in report.details("options")
    assert f"instance instance-1 of project {PROJECT}" in report.details("metadata")
    assert "nor has any guest" in report.details("guest")
    assert report.verdict.endswith("check the DHCP relay.\nThe port is served.\n")

    unbound = cloud.add_instance(subnet, **{"binding:host_id": ""})
    with link.guest(port["mac_address"]) as guest:
        assert guest.lease()["ip"] == address_of(port)
    today = time.strftime("%Y-%m-%d", time.gmtime(cloud_time(cloud, port)))
    assert f"it last asked at {today}" in cloud.port_report(port, 0).details("guest")
    report = cloud.port_report(unbound, 0)
    assert report.details("binding") == "it is not bound to a host yet"
    assert re.fullmatch(
        f"it has not asked Kea .* any guest of .* {today} .*", report.details("guest")
    )

    table = as_admin(cloud.neutron.url, "port-report", "web-1")
    assert (table.stdout.endswith("The port is served.\n"), table.stderr) == (True, "")
    assert max(map(len, table.stdout.splitlines())) <= 100


def cloud_time(cloud, port):
    return max(daemon.lease(address_of(port))["cltt"] for daemon in cloud.lab.daemons[:2])


def test_a_network_with_two_segments_cuts_no_listing_short(cloud):
    two = cloud.rest.create("network", name="a", segments=[cloud.provider(), cloud.provider()])
    others = [cloud.add_provider_network(name=name) for name in "bcd"]
    query = "lsns?provider:physical_network=rack1&sort_key=name&sort_dir=asc&limit=2"
    page = cloud.rest.send("GET", query)[1]
    assert [lsn["id"] for lsn in page["lsns"]] == [two["id"], others[0]]
    assert "next" in [link["rel"] for link in page["lsns_links"]]


def test_each_link_in_neutron_is_named(cloud, subnet, port):
    bare = cloud.add_instance(subnet, fixed_ips=[])
    cloud.port_report(bare, 1).assert_first("port", "no address", "--fixed-ip")
    with cloud.disabled("port", port["id"]):
        cloud.port_report(port, 1).assert_first("port", "disabled", f"--enable {port['id']}")

    cloud.rest.try_update("subnet", subnet["id"], enable_dhcp=False)
    cloud.port_report(port, 1).assert_first("subnet", "DHCP off", f"--dhcp {subnet['id']}")
    cloud.rest.try_update("subnet", subnet["id"], enable_dhcp=True)

    with cloud.disabled("network", subnet["network_id"]):
        cloud.port_report(port, 1).assert_first("network", "administratively down", "--enable")
    side = "UPDATE lsn_network_side SET side = :side"
    cloud.sql(side, side="migrating")
    cloud.port_report(port, 1).assert_first("network", "migration is cut off", "net-migrate")
    cloud.sql(side, side="lsn")

    unwired = cloud.add_instance(subnet)
    cloud.port_report(unwired, 1).assert_first("binding", "waits for the L2 agent", COMPUTE_HOST)
    failed = cloud.add_instance(subnet, **{"binding:host_id": "no-such-host"})
    cloud.port_report(failed, 1).assert_first("binding", "has failed", "L2 agent on no-such-host")
    cloud.l2_agent.wire_until_active(cloud.rest, unwired["id"])
    block(cloud, unwired, "DHCP")
    cloud.port_report(unwired, 1).assert_first("ready", "still waits", "Restarting the agent")


def test_a_dead_agent_is_named(cloud, port):
    cloud.wait_for_heartbeat(KEA_HOST)
    with cloud.agent.paused():
        cloud.mark_dead(KEA_HOST)
        report = cloud.port_report(port, 1)
    report.assert_first("agent", "is not alive", f"Start neutron-lsn-agent on {KEA_HOST}")
    assert report.states("ipam") == report.states("dhcp") == ["unknown"]
    soon(lambda: cloud.dhcp_agent(KEA_HOST)["alive"])


def test_each_link_in_ipam_and_the_back_end_is_named_and_its_remedy_works(cloud, subnet, port):
    kea, proxy, address = cloud.lab.daemons[1], cloud.proxies[1], address_of(port)
    kea_id, mac = kea.subnets()[subnet["cidr"]], port["mac_address"]

    def drop_the_record():
        database = cloud.directory / "agents.sqlite"
        with contextlib.closing(sqlite3.connect(database)) as db, db:
            db.execute("DELETE FROM lsn_ipam_address WHERE ip_address = ?", [address])

    def drop_the_reservation():
        kea.unreserve(*kea.reservations())

    def decline_the_lease():
        kea.ask("lease4-update", {"ip-address": address, "hw-address": mac, "state": 1})

    def change_the_router():
        router = {"code": 3, "csv-format": False, "data": "0a000063"}
        changed = {"id": kea_id, "subnet": subnet["cidr"], "option-data": [router]}
        kea.ask("subnet4-delta-add", {"subnet4": [changed]})

    def change_the_identity():
        proxy.admin(f"set map {proxy.map} {address} other:tenant:0:{port['network_id']}")

    for fault, link, detail in (
        (drop_the_record, "ipam", f"{address} has no record"),
        (drop_the_reservation, "dhcp", f"{kea.url} has no reservation for {mac}"),
        (decline_the_lease, "dhcp", "declined"),
        (change_the_router, "options", "router 10.0.0.99"),
        (change_the_identity, "metadata", "instance other of project tenant"),
    ):
        report = cloud.find_planted(fault, lambda: cloud.port_report(port, 1))
        report.assert_first(link, detail, "net-sync")
        follow_the_remedy(cloud, report, port)


def test_a_proxy_or_a_kea_server_that_does_not_serve_is_named(cloud, port):
    kea, proxy = cloud.lab.daemons[1], cloud.proxies[1]
    # This comes first, since the agent renews the deadline a minute after the network was made.
    proxy.admin(f"set table lsn_deadlines key {port['network_id']} data.gpt0 2")
    cloud.port_report(port, 1).assert_first("metadata", "no longer serves", "Restart the agent")
    with proxy.cut_off():
        cloud.port_report(port, 1).assert_first("metadata", proxy.name, "check", "unknown")

    kea.ask("dhcp-disable")
    soon(lambda: "disabled" in cloud.agent.unwell().get("kea", ""))
    cloud.port_report(port, 1).assert_first("dhcp", "DHCP disabled", "Kea server")
    kea.ask("dhcp-enable")
    soon(lambda: not cloud.agent.unwell())


def test_a_disabled_agent_is_called_that_everywhere_and_only_real_waits_count(cloud, subnet, port):
    agent, agent_id = cloud.agent, cloud.dhcp_agent(KEA_HOST)["id"]
    soon(lambda: f"port {port['id']}: ready after" in agent.log)
    timed = agent.metric("event_to_ready_seconds_count")
    with cloud.disabled("agent", agent_id):
        soon(lambda: "disabled" in agent.unwell().get("neutron-server", ""))
        assert agent.metric("disabled") == 1
        began, waiting = time.monotonic(), cloud.add_instance(subnet)
        cloud.rest.try_update("port", port["id"], name="renamed")
        later = cloud.add_instance(cloud.add_subnet(cloud.add_provider_network(), "10.200.0.0/24"))
        for each in (waiting, later):
            cloud.port_report(each, 1).assert_first("agent", "is disabled", f"--enable {agent_id}")
            report = str(cloud.report(each["network_id"]))
            assert ("is disabled" in report, "alive" in report) == (True, False)
        check = cloud.manage("check")
        assert (check.returncode, f"{KEA_HOST} is disabled" in check.stdout) == (1, True)
        assert all("is disabled" in str(row["warnings"]) for row in cloud.rows("net-report"))
        waited = time.monotonic() - began
    soon(lambda: all(f"port {each['id']}: ready after" in agent.log for each in (waiting, later)))
    soon(lambda: not agent.unwell() and not agent.metric("unreported_ports"))
    [seconds] = re.findall(f"port {waiting['id']}: ready after ([\\d.]+)", agent.log)
    assert waited - 3 < float(seconds) < time.monotonic() - began
    assert agent.log.count(f"port {port['id']}: ready after") == 1
    assert agent.metric("event_to_ready_seconds_count") == timed + 2
    assert (agent.metric("disabled"), cloud.manage("check").returncode) == (0, 0)


def test_a_refused_subnet_costs_the_servers_log_one_line(cloud, subnet):
    before, network_id = len(cloud.neutron.api_process.log), cloud.add_provider_network()
    refused = {"network_id": network_id, "cidr": subnet["cidr"], "ip_version": 4}
    assert cloud.rest.try_create("subnet", **refused)[0] == 409
    assert (
        cloud.rest.send("POST", "subnets", {"subnets": [refused | {"project_id": "p"}]})[0] == 409
    )
    off = cloud.rest.create("subnet", **refused, enable_dhcp=False)
    assert cloud.rest.try_update("subnet", off["id"], enable_dhcp=True)[0] == 409
    log = cloud.neutron.api_process.log[before:]
    assert ("Traceback" in log, " ERROR " in log) == (False, False), log
    assert log.count("cannot have subnet") == 3, log
