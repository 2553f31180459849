"""`port-report` on what people type, and on ports that are not the usual kind."""

import re

from tests.integration.cli.test_port_report import cloud, link, port, subnet
from tests.support.clouds.port_report import as_admin, as_member
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import address_of
from tools.lab.waiting import soon

__all__ = ["cloud", "link", "port", "subnet"]


def test_a_port_is_found_as_people_type_it(cloud, subnet, port):
    six = cloud.add_subnet(
        subnet["network_id"], "2001:db8:a::/64", ipv6_address_mode="dhcpv6-stateful"
    )
    other = cloud.add_ready_instance(six, address="2001:db8:a::b", name=port["id"])
    mac = port["mac_address"]
    for typed in (port["id"].upper(), f" {address_of(port)} ", mac.upper().replace(":", "-")):
        assert port["id"] in cloud.port_report(typed, 0).details("port")
    report = cloud.port_report("2001:DB8:A:0::B", 0)
    assert f"reserves 2001:db8:a::b for {other['mac_address']}" in report.details("dhcp")

    twin = cloud.add_instance(subnet, name="web-1")
    several = as_admin(cloud.neutron.url, "port-report", "web-1")
    assert (several.returncode, several.stdout, len(several.stderr.splitlines())) == (1, "", 3)
    assert all(each["id"] in several.stderr for each in (port, twin))
    for typed in ("web-2", "10.99.0.1", "", "a&name=web-1"):
        none = as_admin(cloud.neutron.url, "port-report", typed)
        assert (none.returncode, none.stderr.startswith("no port has")) == (1, True)


def test_a_floating_ip_stands_for_its_port(cloud, subnet):
    two = [{"subnet_id": subnet["id"]}] * 2
    port = cloud.add_ready_instance(subnet, fixed_ips=two)
    public = cloud.add_provider_network(**{"router:external": True})
    cloud.add_subnet(public, "10.250.0.0/24", enable_dhcp=False)
    cloud.add_router(subnet)
    [router] = cloud.rest.send("GET", "routers")[1]
    cloud.rest.try_update("router", router["id"], external_gateway_info={"network_id": public})
    floating = cloud.rest.create("floatingip", floating_network_id=public)
    idle = as_admin(cloud.neutron.url, "port-report", floating["floating_ip_address"])
    assert (idle.returncode, "leads to no port" in idle.stderr) == (1, True)
    leads_to = {"port_id": port["id"], "fixed_ip_address": address_of(port)}
    assert cloud.rest.try_update("floatingip", floating["id"], **leads_to)[0] == 200
    report = cloud.port_report(floating["floating_ip_address"], 0)
    assert port["id"] in report.details("port")
    assert "offers only one IPv4 address" in report.verdict


def test_a_member_is_told_which_policy_refuses(cloud, port):
    for command in (f"port-report {port['id']}", "net-report", "net-report web"):
        result = as_member(cloud.neutron.url, *command.split())
        assert (result.returncode, result.stdout) == (1, "")
        assert re.fullmatch(r".*get_lsn.* only administrators\.\n", result.stderr)


def test_an_option_or_an_identity_that_is_left_out_is_named(cloud, subnet):
    options = [{"opt_name": "bootfile-name", "opt_value": "pxelinux.0"}]
    port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options)
    assert "pxelinux.0" in cloud.port_report(port, 0).details("options")
    unfit = cloud.add_ready_instance(subnet, device_id="a\r\nX-Tenant-ID: b")
    cloud.port_report(unfit, 1).assert_first("metadata", "cannot be given", "device_id")
    options = [{"opt_name": "no-such-option", "opt_value": "1"}]
    cloud.rest.try_update("port", port["id"], extra_dhcp_opts=options)
    cloud.port_report(port, 1).assert_first("options", "'no-such-option'", "extra_dhcp_opts")


def test_a_network_on_dhcp_agents_is_followed_as_far_as_it_can_be(cloud):
    subnet = cloud.add_subnet(cloud.add_provider_network(cloud.lab.add_link(), legacy=True))
    report = cloud.port_report(cloud.add_ready_instance(subnet), 1)
    report.assert_first("dhcp", "cannot be read back", subnet["network_id"], "unknown")
    assert report.details("agent") == f"the DHCP agent on {STOCK_HOST} is alive and enabled"
    assert (report.states("ipam"), len(report.failing)) == (["ok"], 1)


def test_on_a_routed_network_only_the_dhcp_agents_of_the_ports_segment_count(cloud):
    network_id = cloud.add_provider_network(legacy=True)
    [segment] = cloud.rest.send("GET", f"segments?network_id={network_id}")[1]
    port = cloud.add_instance(cloud.add_subnet(network_id, segment_id=segment["id"]))
    soon(lambda: cloud.hosts(network_id) == [STOCK_HOST])
    with cloud.another_agent("other-rack"):
        cloud.bind_by_hand("other-rack", network_id)
        with cloud.disabled("agent", cloud.dhcp_agent(STOCK_HOST)["id"]):
            cloud.port_report(port, 1).assert_first(
                "agent", f"{STOCK_HOST} is disabled", "--enable"
            )
