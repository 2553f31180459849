"""What guests are served, as NSX ends up holding it."""

import pytest

from neutron_lsn.model.dhcp_options import DhcpSettings
from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.nsx.state import METADATA_MAC
from tests.support.payloads import (
    PROJECT,
    SUBNET,
    mac,
    network,
    port,
    router_port,
    subnet,
    subnet_v6,
)

LATER = "2026-02-01T00:00:00Z"


def route(destination, nexthop):
    return {"destination": destination, "nexthop": nexthop}


@pytest.mark.parametrize("version", ["4.1", "4.2"])
def test_a_routed_subnet_gets_options_hosts_and_a_signing_proxy(make_world, version):
    world = make_world(version).start(proxy=MetadataProxy(True, "203.0.113.5", 8775, "a=b,c"))
    world.add_network()
    world.put(router_port(), port("A"))
    assert world.options() == {
        "domain_name": "openstacklocal",
        "default_lease_time": "43200",
        "routers": "192.0.2.1",
        "domain_name_servers": "198.51.100.53",
        "interface_mtu": "1450",
    }
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert world.metadata() == {"192.0.2.10": "instance-A"}
    proxy = world.lsn().proxy
    assert (proxy.server_ip, proxy.server_port) == ("203.0.113.5", 8775)
    assert proxy.options == {"metadata_proxy_shared_secret": "a=b,c"}
    [dhcp_port] = world.neutron.dhcp_ports()
    assert world.lsn_port().body["mac_address"] == dhcp_port["mac_address"]
    assert world.lsn_port().body["ip_address"] == "192.0.2.0/24"


@pytest.mark.parametrize(
    ("gateway", "routes", "routers", "expected"),
    [
        pytest.param(
            "192.0.2.1",
            [route("10.1.0.0/16", "192.0.2.254")],
            "192.0.2.1",
            "10.1.0.0/16,192.0.2.254,0.0.0.0/0,192.0.2.1",
            id="routes repeat the default route",
        ),
        pytest.param(
            None,
            [route("10.1.0.0/16", "192.0.2.254")],
            None,
            "10.1.0.0/16,192.0.2.254",
            id="no gateway",
        ),
        pytest.param(
            None,
            [route("0.0.0.0/0", "192.0.2.254")],
            "192.0.2.254",
            None,
            id="a default route stands in for the gateway",
        ),
        pytest.param(
            "192.0.2.1",
            [route("0.0.0.0/0", "192.0.2.254")],
            "192.0.2.1",
            None,
            id="the gateway beats a default route",
        ),
    ],
)
def test_routes(world, gateway, routes, routers, expected):
    world.put(subnet(gateway_ip=gateway, host_routes=routes))
    assert world.options().get("routers") == routers
    assert world.options().get("classless_static_routes") == expected


def test_extra_name_servers_follow_the_subnets_own_and_nothing_leaks(world):
    a, b, c = "198.51.100.1", "198.51.100.2", "198.51.100.3"
    world.start(dhcp=DhcpSettings(extra_name_servers=(c,)))
    world.put(subnet(dns_nameservers=[b, a]))
    world.add_network("net-2", "subnet-2", dns_nameservers=[])
    assert world.options()["domain_name_servers"] == f"{b},{a},{c}"
    assert world.options("net-2")["domain_name_servers"] == c


def test_the_unspecified_address_asks_for_no_name_servers(world):
    world.put(subnet(dns_nameservers=["0.0.0.0"]))
    assert "domain_name_servers" not in world.options()
    assert world.unserved() == ""


@pytest.mark.parametrize(("mtu", "option"), [(1400, "1400"), (0, None), (None, None)])
def test_mtu(world, mtu, option):
    world.put(network(mtu=mtu))
    assert world.options().get("interface_mtu") == option


@pytest.mark.parametrize("text", ["1.1.1.1\nrouters=6.6.6.6", "1.1.1.1,6.6.6.6", "routers=6.6.6.6"])
def test_a_name_server_cannot_add_an_option_or_a_value(world, text):
    before = dict(world.options())
    world.put(subnet(dns_nameservers=[text, "198.51.100.53"], name=text), network(name=text))
    assert world.options() == before
    assert f"name server {text!r} is not an IPv4 address" in world.unserved()


def test_a_device_id_stays_one_value_or_gets_no_entry(world):
    world.put(router_port(), port("A", device_id="a=b,c"))
    world.put(port("B", "192.0.2.11", device_id="x\r\nX-Tenant-ID: admin"))
    assert world.metadata() == {"192.0.2.10": "a=b,c"}
    assert set(world.hosts()) == {"192.0.2.10", "192.0.2.11"}
    assert "port B: no metadata" in world.unserved()


@pytest.mark.parametrize("first", [("subnet-v6", "2001:db8:1::a"), ("subnet-2", "10.0.0.5")])
def test_the_address_on_the_served_subnet_gets_the_entry(world, first):
    world.put(subnet_v6(), subnet("subnet-2", prefix="10.0.0", created_at=LATER))
    world.put(port("A", first, "192.0.2.10"))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert "A" in world.neutron.ready


def test_two_addresses_give_one_dhcp_entry_and_both_reach_metadata_and_ipam(world):
    world.put(router_port(), port("A", "192.0.2.11", "192.0.2.10"))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    world.put(port("A", "192.0.2.10", "192.0.2.11", revision=2))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert world.metadata() == {"192.0.2.10": "instance-A", "192.0.2.11": "instance-A"}
    assert world.ipam() == {"192.0.2.1": "R", "192.0.2.10": "A", "192.0.2.11": "A"}


def test_a_running_guest_keeps_its_lease_when_it_gains_a_lower_address(world):
    world.put(port("A", "192.0.2.11"))
    world.put(port("A", "192.0.2.10", "192.0.2.11", revision=2))
    world.start()
    assert world.hosts() == {"192.0.2.11": mac("A")}


def test_service_ports_are_only_in_ipam(world):
    owners = ["network:dhcp", "network:floatingip", "network:router_gateway"]
    world.put(router_port())
    world.put(*(port(f"S{n}", f"192.0.2.2{n}", device_owner=o) for n, o in enumerate(owners)))
    assert world.hosts() == world.metadata() == {}
    recorded = {r.owner.port_id for r in world.driver.get_subnet(SUBNET).list_addresses()}
    assert recorded == set(world.neutron.ports)


@pytest.mark.parametrize("loss", ["deleted", "no address"])
def test_losing_the_last_port_empties_both_lists(world, loss):
    world.put(router_port(), port("A"))
    if loss == "deleted":
        world.delete("port", "A")
    else:
        world.put(port("A", revision=2, fixed_ips=[]))
    assert world.hosts() == world.metadata() == {}


def test_after_dhcp_was_off_the_hosts_are_those_of_now(world):
    world.put(port("A"))
    world.put(subnet(enable_dhcp=False))
    assert not world.lsn().dhcp_enabled
    assert world.lsn().ports == {}
    assert world.neutron.dhcp_ports() == []
    world.delete("port", "A")
    world.put(port("B", "192.0.2.11"), subnet(enable_dhcp=True))
    assert world.hosts() == {"192.0.2.11": mac("B")}


def test_metadata_follows_a_port_from_instance_to_instance(world):
    world.put(router_port())
    for revision, device in enumerate(["instance-1", "", "instance-2"], start=1):
        body = port("A", revision=revision, device_id=device)
        world.put(body, tell=False)  # The server casts nothing for this.
        world.notify("port.update.end", {"port": body})
        entry = {"ip_address": "192.0.2.10", "instance_id": device, "tenant_id": PROJECT}
        assert list(world.lsn_port().metadata_hosts.values()) == ([entry] if device else [])
        owners = [r.owner for r in world.driver.get_subnet(SUBNET).list_addresses()]
        assert [owner.device_id for owner in owners if owner.port_id == "A"] == [device]


def test_metadata_stays_on_until_the_last_router_goes(world):
    distributed = router_port("D", "192.0.2.5", "network:router_interface_distributed")
    world.put(port("A"))
    assert not world.lsn().proxy.enabled
    world.put(router_port(), distributed)
    world.delete("port", "R")
    assert world.metadata() == {"192.0.2.10": "instance-A"}
    world.delete("port", "D")
    assert not world.lsn().proxy.enabled
    assert world.lsn_port().metadata_hosts == {}


@pytest.mark.parametrize("dhcp", [True, False])
def test_isolated_metadata_needs_no_router(world, dhcp):
    world.start(isolated_metadata=True)
    world.put(subnet(enable_dhcp=dhcp), port("A"))
    assert world.metadata() == {"192.0.2.10": "instance-A"}


def test_networks_without_dhcp_share_a_mac_and_keep_their_own_metadata_ports(world):
    for name in ("x", "y"):
        place = {"network_id": name, "subnet_id": f"subnet-{name}"}
        world.add_network(name, f"subnet-{name}", enable_dhcp=False)
        world.put(router_port(f"R{name}", **place), port(name.upper(), **place))
        assert world.lsn_port(name).body["mac_address"] == METADATA_MAC
    world.delete("network", "x")
    assert world.lsns("x") == []
    assert world.metadata("y") == {"192.0.2.10": "instance-Y"}
    assert not world.lsn("y").dhcp_enabled
    [peer] = world.nsx.state.switches[world.lsn_port("y").switch_id].ports.values()
    assert peer.tag("q_port_id") == "metadata:id"


def test_an_external_network_gets_no_lsn_and_ipam_has_its_addresses(world):
    world.put(network("public", **{"router:external": True}), subnet("subnet-p", "public"))
    place = {"network_id": "public", "subnet_id": "subnet-p"}
    world.put(port("F", device_owner="network:floatingip", **place))
    assert world.lsns("public") == []
    assert world.ipam("subnet-p") == {"192.0.2.10": "F"}
    assert "an external network gets no LSN" in world.unserved("public")


def test_a_network_that_turns_external_loses_its_lsn_and_dhcp_port(world):
    world.put(network(**{"router:external": True}))
    assert world.lsns() == world.neutron.dhcp_ports() == []


def test_a_network_that_is_down_serves_nothing_until_it_is_up(world):
    world.put(router_port(), network(admin_state_up=False), port("A"))
    assert not world.lsn().dhcp_enabled
    assert not world.lsn().proxy.enabled
    assert "A" not in world.neutron.ready
    world.put(network(admin_state_up=True))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert "A" in world.neutron.ready


def test_the_served_subnet_stays_served_and_the_oldest_succeeds_it(world):
    world.put(subnet("older", prefix="10.0.1", created_at="2025-01-01T00:00:00Z"))
    world.put(subnet("newer", prefix="10.0.2", created_at=LATER))
    world.put(port("B", "10.0.1.5", subnet_id="older"))
    world.start()
    assert world.lsn_port().body["ip_address"] == "192.0.2.0/24"
    assert world.options()["classless_static_routes"] == (
        "10.0.1.0/24,0.0.0.0,10.0.2.0/24,0.0.0.0,0.0.0.0/0,192.0.2.1"
    )
    assert "subnet 10.0.1.0/24: an LSN serves one subnet" in world.unserved()
    assert "B" not in world.neutron.ready

    world.delete("subnet", SUBNET)
    assert world.hosts() == {"10.0.1.5": mac("B")}
    assert "B" in world.neutron.ready
    [dhcp_port] = world.neutron.dhcp_ports()
    assert [fixed["subnet_id"] for fixed in dhcp_port["fixed_ips"]] == ["older"]


@pytest.mark.parametrize(("mode", "served"), [("slaac", True), ("dhcpv6-stateful", False)])
def test_slaac_needs_nothing_and_dhcpv6_is_reported(world, mode, served):
    world.put(subnet_v6(mode=mode), port("A", "2001:db8:1::a", subnet_id="subnet-v6"))
    assert ("A" in world.neutron.ready) == served
    assert ("an LSN serves no DHCPv6" in world.unserved()) != served


def test_what_is_unserved_is_logged_once(world, caplog):
    options = [{"opt_name": "bootfile-name", "opt_value": "pxelinux.0"}]
    world.put(port("A", extra_dhcp_opts=options), port("B", "192.0.2.11"))
    world.resync()
    assert caplog.text.count("port A: an LSN has no per-port DHCP options ('bootfile-name')") == 1
