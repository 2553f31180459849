"""Guests of a real neutron-server, behind a relay to two real Kea servers."""

import contextlib
import re
import socket

import pytest

from tests.support.dhcp_agents import STOCK_HOST
from tests.support.dhcp_client import ask_ipv4, ask_ipv6
from tests.support.kea_cloud import KEA_HOST, KeaCloud
from tests.support.kea_lab import lease_ipv6
from tests.support.waiting import soon

STATEFUL, STATELESS = ({"ipv6_address_mode": f"dhcpv6-{m}"} for m in ("stateful", "stateless"))
IPXE, IPXE_6 = {175: b"\x13\x01\x01"}, {15: b"\0\4iPXE"}
SCRIPT = "http://10.0.0.9:8080/boot.ipxe"
#: As Ironic sets them.
BOOT = {
    "tag:!ipxe,67": "undionly.kpxe",
    "tag:ipxe,67": SCRIPT,
    "66": "10.0.0.9",
    "150": "10.0.0.9",
    "210": "/tftpboot/",
    "server-ip-address": "10.0.0.9",
}
BOOT_6 = {"tag:!ipxe6,59": "tftp://[2001:db8::9]/snp.efi", "tag:ipxe6,59": "http://[2001:db8::9]/b"}
OTHERS = {
    "time-offset": "-3600",
    "dns-server": "10.0.0.53, 10.0.0.54",
    "domain-name": "other.example.org",
    "root-path": "iscsi:10.0.0.9::::iqn.2026-01.org.example:a",
    "default-ttl": "33",
    "mtu": "1400",
    "static-route": "10.8.0.0,10.0.0.1",
    "arp-timeout": "300",
    "ntp-server": "10.0.0.123",
    "43": "06:01:08:0a:02:61:62",
    "netbios-nodetype": "8",
    "tftp-server": "boot.example.org",
    "bootfile-name": "pxelinux.0",
    "tzdb-timezone": "Europe/Oslo",
    "domain-search": "one.example.org,two.example.net",
    "sip-server": "10.0.0.60",
    "classless-static-route": "10.7.0.0/16,10.0.0.1,0.0.0.0/0,10.0.0.1",
    "114": "https://example.org/portal",
    "224": "300",
    "225": "10.0.0.1,10.0.0.2",
    "226": "de:ad:be:ef",
    "227": '"42"',
}
OTHERS_6 = {
    "dns-server": "[2001:db8::53],[2001:db8::54]",
    "domain-search": "one.example.org",
    "sntp-server": "[2001:db8::123]",
    "ntp-server": "[2001:db8::123]",
    "bootfile-url": "http://[2001:db8::9]/a",
    "bootfile-param": "root=a,quiet",
}


def options(ipv4=None, ipv6=None):
    return [
        {"opt_name": name, "opt_value": value, "ip_version": version}
        for version, named in ((4, ipv4), (6, ipv6))
        for name, value in (named or {}).items()
    ]


def address_of(port, version=4):
    addresses = (fixed["ip_address"] for fixed in port["fixed_ips"])
    return next(address for address in addresses if (":" in address) == (version == 6))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with KeaCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


@pytest.fixture
def cloud(running):
    yield running
    running.clear()


@pytest.fixture
def link(cloud):
    return cloud.lab.add_link()


def test_real_clients_get_their_leases_and_boot_files(cloud, link, tmp_path):
    network_id = cloud.add_provider_network(mtu=1450)
    subnet = cloud.add_subnet(network_id, link.cidr)
    cloud.add_subnet(network_id, link.cidr6, dns_nameservers=["2001:db8::53"], **STATEFUL)
    port = cloud.add_ready_instance(
        subnet, dns_name="node-7", extra_dhcp_opts=options(BOOT, BOOT_6)
    )
    assert (cloud.hosts(network_id), cloud.dhcp_ports(network_id)) == ([KEA_HOST], [])
    with link.guest(port["mac_address"]) as guest:
        pxe = guest.lease(more=["-V", "PXEClient:Arch:00000", "-O", "bootfile"])
        expected = {"ip": address_of(port), "router": f"10.{link.number}.0.1", "mtu": "1450"}
        expected |= {"dns": "198.51.100.53", "hostname": "node-7", "lease": "600"}
        expected |= {"bootfile": "undionly.kpxe", "siaddr": "10.0.0.9"}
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
    bad = {"54": "10.0.0.66", "4": "01:02:03", "43": "text", "mtu": "large", "tag:x,66": "a"}
    subnet = cloud.add_subnet(cloud.add_provider_network(), link.cidr)
    port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options(typed | bad))
    with link.guest(mac := port["mac_address"]) as guest:
        reply = ask_ipv4(guest.name, mac)
    assert reply["address"] == address_of(port)
    assert [reply[code].decode() for code in (67, 17, 230)] == list(typed.values())
    assert socket.inet_ntoa(reply[54]).startswith("198.18.0.")
    assert (reply[26], {4, 43, 66} & reply.keys()) == ((1500).to_bytes(2), set())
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


@contextlib.contextmanager
def legacy_network(cloud, link):
    """It is down while its subnets are made, as the stock agent takes long to restart dnsmasq."""
    network_id = cloud.add_provider_network(link, legacy=True, mtu=1450, admin_state_up=False)
    yield network_id
    assert cloud.rest.try_update("network", network_id, admin_state_up=True)[0] == 200


def migrate(cloud, network_id, flags=""):
    [row] = cloud.rows(f"net-migrate {flags} {network_id}")
    assert (row["result"], cloud.hosts(network_id)) == ("moved", [KEA_HOST])
    soon(lambda: not cloud.stock.serves(network_id))


def undocumented_differences(before, after):
    assert [name for name in before if not (before[name] and after[name])] == []
    return {
        (name, key): (old.get(key), new.get(key))
        for name, old in before.items()
        for new in [after[name]]
        for key in {*old, *new}
        if old.get(key) != new.get(key) and not is_documented(name, key, old, new)
    }


def is_documented(name, key, dnsmasq, kea):
    """The table "Differences from dnsmasq" of docs/running-kea.md, row by row."""
    old, new = dnsmasq.get(key), kea.get(key)
    if "IPv6" in name:
        return key in (2, 13) or (key == 39 and (new[1:] == old[1:] if new else "iPXE" in name))
    return (
        key == 54
        or (key == "next server" and (socket.inet_aton(old), new) == (dnsmasq[54], "0.0.0.0"))
        or ("asking little" in name and key in (6, 12, 15, 26, 66, 67) and old is None)
        or (key in (66, 67) and old == new + b"\0")
        or (key == "server name" and new == kea[66])
        or (key == "file" and (new == kea[67] or ("boot" in name and old == kea[67])))
        or ("blank" in name and key == 121 and (old, new) == (b"", None))
    )


def test_guests_get_from_kea_what_they_got_from_dnsmasq(cloud):
    n = (link := cloud.lab.add_link(relayed=False)).number
    with legacy_network(cloud, link) as network_id:
        routes = [{"destination": "10.9.0.0/16", "nexthop": f"10.{n}.0.9"}]
        first = cloud.add_subnet(network_id, link.cidr, host_routes=routes)
        cloud.add_subnet(network_id, f"10.{n}.1.0/25", gateway_ip=None)
        cloud.add_subnet(network_id, link.cidr6, dns_nameservers=["2001:db8::53"], **STATEFUL)
        cloud.add_router(first)

        def add(*hosts, **fields):
            addresses = [f"2001:db8:{n}:{h}" if ":" in h else f"10.{n}.{h}" for h in hosts]
            fixed_ips = [{"ip_address": address} for address in addresses]
            return cloud.add_instance(first, fixed_ips=fixed_ips, **fields)

        blank = {"router": "", "classless-static-route": ""}
        ports = {
            "plain": add("0.20", ":20"),
            "named": add("0.21", ":21", dns_name="node-7"),
            "boot": add("0.22", ":22", extra_dhcp_opts=options(BOOT, BOOT_6)),
            "others": add("0.23", ":23", extra_dhcp_opts=options(OTHERS, OTHERS_6)),
            "blank": add("0.24", extra_dhcp_opts=options(blank)),
            "second subnet": add("1.9"),
            "several addresses": add("0.100", "0.99", "0.101"),
            "several subnets": add("1.20", "0.120"),
        }
    soon(lambda: all(cloud.stock.has_host(network_id, port) for port in ports.values()))

    def replies():
        found = {}
        for name, port in ports.items():
            with link.guest(mac := port["mac_address"]) as guest:
                found[name] = ask_ipv4(guest.name, mac)
                if name in ("boot", "others"):
                    found[f"{name}, asking little"] = ask_ipv4(guest.name, mac, asked=b"\1\3")
                if name == "boot":
                    found["iPXE"] = ask_ipv4(guest.name, mac, more=IPXE)
                    found["iPXE, IPv6"] = ask_ipv6(guest.name, mac, IPXE_6)
                if name in ("plain", "named", "boot", "others"):
                    found[f"{name}, IPv6"] = ask_ipv6(guest.name, mac, {39: b"\0\1x\0"})
        return found

    before = replies()
    [refused] = cloud.rows(f"net-migrate --dry-run {network_id}", status=1)
    assert "its option 'router' is left out" in refused["detail"]
    migrate(cloud, network_id, "--force")
    cloud.lab.add_relay(link)
    assert undocumented_differences(before, replies()) == {}
    assert before["others"].keys() >= {2, 17, 23, 33, 35, 42, 43, 46, 101, 114, 119, 120, 224, 227}
    assert before["others, IPv6"].keys() >= {23, 24, 31, 56, 59, 60}
    assert before["iPXE, IPv6"][59] != before["boot, IPv6"][59]


def test_stateless_dhcpv6_gives_what_dnsmasq_gave(cloud):
    link = cloud.lab.add_link(relayed=False)
    with legacy_network(cloud, link) as network_id:
        resolver = {"dns_nameservers": ["2001:db8::53"]}
        subnet = cloud.add_subnet(network_id, link.cidr6, **resolver, **STATELESS)
        ports = {
            "plain": cloud.add_instance(subnet),
            "boot": cloud.add_instance(subnet, extra_dhcp_opts=options(ipv6=BOOT_6)),
        }
    soon(lambda: cloud.stock.serves(network_id))

    def replies():
        found = {}
        for name, port in ports.items():
            with link.guest(mac := port["mac_address"]) as guest:
                found[f"{name}, IPv6"] = ask_ipv6(guest.name, mac, stateless=True)
        return found

    before = replies()
    migrate(cloud, network_id)
    cloud.lab.add_relay(link)
    assert undocumented_differences(before, replies()) == {}
    assert before["boot, IPv6"].keys() >= {23, 24, 32, 59}


def test_options_that_kea_refuses_are_named_before_a_migration(cloud):
    network_id = cloud.add_provider_network(legacy=True, name="odd")
    subnet = cloud.add_subnet(network_id, "10.205.0.0/24")
    cloud.add_subnet(network_id, "2001:db8:205::/64", dns_nameservers=["2001:db8::53"], **STATEFUL)
    odd = {"4": "01:02:03", "122": "text", "tag:!gpxe,67": "a"}
    cloud.add_instance(subnet, extra_dhcp_opts=options(BOOT | odd, BOOT_6))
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
