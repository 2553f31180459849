"""Guests of a real neutron-server, behind a relay to two real Kea servers."""

import re
import socket

import pytest

from tests.dhcp_table.cloud import extra_dhcp_opts as options
from tests.dhcp_table.option_rows import IRONIC, IRONIC_6, SCRIPT
from tests.support.clouds.kea_cloud import KEA_HOST
from tools.lab.kea.lab import lease_ipv6
from tools.lab.network.dhcp_client import ask_ipv4, ask_ipv6
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.waiting import soon

STATEFUL = {"ipv6_address_mode": "dhcpv6-stateful"}


def address_of(port, version=4):
    addresses = (fixed["ip_address"] for fixed in port["fixed_ips"])
    return next(address for address in addresses if (":" in address) == (version == 6))


@pytest.fixture
def cloud(kea_cloud):
    yield kea_cloud
    kea_cloud.clear()


@pytest.fixture
def link(cloud):
    return cloud.lab.add_link()


def test_real_clients_get_their_leases_and_boot_files(cloud, link, tmp_path):
    network_id = cloud.add_provider_network(mtu=1450)
    subnet = cloud.add_subnet(network_id, link.cidr)
    cloud.add_subnet(network_id, link.cidr6, dns_nameservers=["2001:db8::53"], **STATEFUL)
    port = cloud.add_ready_instance(
        subnet, dns_name="node-7", extra_dhcp_opts=options(IRONIC, IRONIC_6)
    )
    assert (cloud.hosts(network_id), cloud.dhcp_ports(network_id)) == ([KEA_HOST], [])
    with link.guest(port["mac_address"]) as guest:
        pxe = guest.lease(more=["-V", "PXEClient:Arch:00000", "-O", "bootfile"])
        expected = {"ip": address_of(port), "router": f"10.{link.number}.0.1", "mtu": "1450"}
        expected |= {"dns": "198.51.100.53", "hostname": "node-7", "lease": "600"}
        expected |= {"boot_file": "snponly.efi", "siaddr": "10.0.0.9"}
        assert expected.items() <= pxe.items()
        ipxe = guest.lease(more=["-x", "0xaf:130101", "-x", "0x3d:ff0102", "-O", "bootfile"])
        assert (ipxe["ip"], ipxe["bootfile"]) == (address_of(port), SCRIPT)
        assert "boot_file" not in ipxe
        lease = lease_ipv6(guest, tmp_path)
        assert lease["new_ip6_address"] == address_of(port, 6)
        assert lease["new_dhcp6_name_servers"] == "2001:db8::53"
    names = {daemon.lease(address_of(port))["hostname"] for daemon in cloud.lab.daemons[:2]}
    assert "node-7" in names
    with link.guest("fa:16:3f:00:00:01") as stranger:
        mac = stranger.mac_address
        assert stranger.lease(tries=2) is None
        assert ask_ipv4(stranger.name, mac, reboot_with=address_of(port), patience=1) is None
        assert ask_ipv6(stranger.name, mac, patience=1) is None


def test_a_reused_address_is_leased_at_once(cloud, link):
    network_id = cloud.add_provider_network()
    subnet = cloud.add_subnet(network_id, link.cidr)
    cloud.add_subnet(network_id, link.cidr6, **STATEFUL)
    fields = {}
    for _ in range(2):
        port = cloud.add_ready_instance(subnet, **fields)
        with link.guest(mac := port["mac_address"]) as guest:
            assert ask_ipv4(guest.name, mac)["address"] == address_of(port)
            assert ask_ipv6(guest.name, mac)["address"] == address_of(port, 6)
            cloud.rest.delete("port", port)
            soon(lambda: not any(each.reservations(network_id) for each in cloud.lab.daemons))
            assert ask_ipv4(guest.name, mac, reboot_with=address_of(port), patience=1) is None
        fields = {"fixed_ips": port["fixed_ips"]}


def test_a_tenants_values_arrive_as_typed_and_bad_ones_are_left_out(cloud, link):
    typed = {"bootfile-name": r" a,b\,c \\ d ", "root-path": "é, \\n", "230": r"x, y\z"}
    bad = {"54": "10.0.0.66", "4": "01:02:03", "125": "text", "mtu": "large", "tag:x,66": "a"}
    subnet = cloud.add_subnet(cloud.add_provider_network(), link.cidr)
    port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options(typed | bad))
    with link.guest(mac := port["mac_address"]) as guest:
        reply = ask_ipv4(guest.name, mac)
    assert reply["address"] == address_of(port)
    assert [reply[code].decode() for code in (67, 17, 230)] == list(typed.values())
    assert socket.inet_ntoa(reply[54]).startswith("198.18.0.")
    assert (reply[26], {4, 66, 125} & reply.keys()) == ((1500).to_bytes(2), set())
    unserved = " ".join(cloud.report(subnet["network_id"])["unserved"])
    assert all(f"its option {name!r} is left out" in unserved for name in bad), unserved


def test_routes_beyond_one_option_are_reported_and_spoil_no_reply(cloud, link):
    network_id, gateway = cloud.add_provider_network(), f"10.{link.number}.0.1"
    routes = [{"destination": f"10.0.0.{n}/32", "nexthop": gateway} for n in range(20)]
    subnet = cloud.add_subnet(network_id, link.cidr, host_routes=routes)
    for n in range(8):
        cloud.add_subnet(network_id, f"10.{link.number}.1.{n * 8}/29", enable_dhcp=False)
    own = {"address": f"10.{link.number}.0.9", "extra_dhcp_opts": options({"230": "last"})}
    port = cloud.add_ready_instance(subnet, **own)
    with link.guest(mac := port["mac_address"]) as guest:
        reply = ask_ipv4(guest.name, mac)
    assert (len(reply[121]), reply[121][-5:]) == (27 * 9 + 5, b"\0" + socket.inet_aton(gateway))
    assert reply[230] == b"last"
    assert "no room for 1 of its routes" in str(cloud.report(network_id)["unserved"])


def test_a_client_id_stands_for_the_mac(cloud, link):
    subnet = cloud.add_subnet(cloud.add_provider_network(), link.cidr)
    port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options({"client-id": "ff:00:00:07"}))
    with link.guest(mac := "fa:16:3f:00:00:02") as guest:
        assert ask_ipv4(guest.name, mac, patience=1) is None
        reply = ask_ipv4(guest.name, mac, more={61: bytes.fromhex("ff000007")})
    assert reply["address"] == address_of(port)


def test_guests_on_an_attached_interface_need_no_relay(cloud):
    link, [daemon, *_] = cloud.lab.add_link(relayed=False), cloud.lab.daemons
    cloud.lab.plug(cloud.lab.machines[0], "rack", link.bridge, f"10.{link.number}.0.254/24")
    shipped = daemon.file.read_text()
    subnet = cloud.add_subnet(cloud.add_provider_network(), link.cidr)
    port = cloud.add_ready_instance(subnet)
    try:
        attached = {"interfaces": ["eth0", "rack"]}
        daemon.configure(
            interfaces_config=attached, ddns_qualifying_suffix="corp.example"
        ).restart()
        soon(lambda: daemon.reservations())
        with link.guest(port["mac_address"]) as guest:
            lease = guest.lease()
        assert (lease["ip"], "." in lease["hostname"]) == (address_of(port), False)
    finally:
        daemon.file.write_text(shipped)
        daemon.restart()


def migrate(cloud, network_id):
    [row] = cloud.rows(f"net-migrate {network_id}")
    assert (row["result"], cloud.hosts(network_id)) == ("moved", [KEA_HOST])
    soon(lambda: not cloud.stock.serves(network_id))


def test_options_that_kea_refuses_are_named_before_a_migration(cloud):
    network_id = cloud.add_provider_network(legacy=True, name="odd")
    subnet = cloud.add_subnet(network_id, "10.205.0.0/24")
    cloud.add_subnet(network_id, "2001:db8:205::/64", dns_nameservers=["2001:db8::53"], **STATEFUL)
    odd = {"4": "01:02:03", "122": "text", "tag:gpxe,67": "a"}
    cloud.add_instance(subnet, extra_dhcp_opts=options(IRONIC | odd, IRONIC_6))
    [row] = cloud.rows("net-migrate --dry-run odd", status=1)
    assert sorted(re.findall(r"its option '(.*?)' is left out", row["detail"])) == sorted(odd)
    status, error = cloud.migrate(network_id)
    assert (status, row["detail"] in error["message"]) == (409, True)
    for daemon in cloud.lab.daemons:
        outside_subnets = daemon.ask("reservation-get-all", {"subnet-id": 0})
        assert (daemon.subnets(), outside_subnets["hosts"]) == ({}, [])

    status, lsn = cloud.migrate(network_id, force=True)
    after = [line for line in lsn["report"]["unserved"] if line.startswith("port")]
    assert (status, sorted(after)) == (201, sorted(row["detail"].split("; ")))


def test_a_guest_keeps_its_address_through_a_migration_and_a_rollback(cloud, link):
    subnet = cloud.add_subnet(cloud.add_provider_network(link, legacy=True), link.cidr)
    network_id, port = subnet["network_id"], cloud.add_instance(subnet)
    soon(lambda: cloud.stock.has_host(network_id, port))
    [row] = cloud.rows(f"net-report {network_id}")
    assert row["can_migrate"]
    with link.guest(mac := port["mac_address"]) as guest:
        address = guest.lease()["ip"]
        migrate(cloud, network_id)
        assert ask_ipv4(guest.name, mac, reboot_with=address)["address"] == address
        assert {kind for kind, _ in guest.answers_to_rebinding(address)} == {"ACK"}

        # The spare port would let the rollback see when the DHCP agent serves.
        [spare] = cloud.dhcp_ports(network_id)
        cloud.rest.delete("port", spare)
        [row] = cloud.rows(f"net-rollback {network_id}")
        assert (row["result"], cloud.hosts(network_id)) == ("moved", [STOCK_HOST])
        assert cloud.stock.has_host(network_id, port)
        assert not any(daemon.subnets() for daemon in cloud.lab.daemons)
        assert [kind for kind, _ in guest.answers_to_rebinding(address)] == ["ACK"]
