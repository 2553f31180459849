"""The life of our client classes on a real Kea, judged by what booting guests get."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_lsn.kea.desired.port_classes import MOST_CLASSES
from tests.dhcp_table.guest import Guest
from tests.dhcp_table.option_rows import IPXE, IRONIC, PXE, SCRIPT
from tests.dhcp_table.row import Client, Network, Relay
from tests.dhcp_table.run import Site
from tests.support.kea.table import kea_server
from tools.lab.network.dhcp_client import parse_ipv4
from tools.lab.waiting import soon

_NUMBERS = itertools.count(110)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with kea_server(tmp_path_factory.mktemp("kea")) as server:
        yield server


@contextlib.contextmanager
def serving(server):
    n = next(_NUMBERS)
    site = Site(server, Network(f"classes {n}", {"v4": {"cidr": f"10.{n}.0.0/24"}}))
    site.start()
    yield site
    server.networks.pop(site.network.id).lsn.remove()


@pytest.fixture
def site(server):
    with serving(server) as site:
        yield site
    assert own_classes(server, site) == []


def add_guest(site, options):
    return Guest(site, site.network.add_port(["v4"], options), Client(), Relay(), {})


def offer(guest, options):
    reply = guest.exchange(4, guest.message("DISCOVER", options), tries=1)
    return reply and parse_ipv4(reply)


def boot_files(guest):
    """In the header and in the option: for firmware, and then for iPXE."""
    replies = offer(guest, PXE), offer(guest, PXE | IPXE)
    return [each for reply in replies for each in (reply["file"], reply.get(67))]


RIGHT = [b"snponly.efi", None, b"", SCRIPT.encode()]


def our_classes(server):
    listed = server.daemons[4].ask("class-list")["client-classes"]
    return [each["name"] for each in listed if each["name"].startswith("neutron-lsn")]


def own_classes(server, site):
    return [name for name in our_classes(server) if site.network.id in name]


def audit(server, site):
    server.networks[site.network.id].lsn.invalidate()
    server.update(site.network.info())


def test_ports_share_their_classes_and_the_last_takes_them_along(server, site):
    first, second = add_guest(site, IRONIC), add_guest(site, IRONIC)
    site.update()
    assert len(own_classes(server, site)) == 2
    first.change_port(options=IRONIC | {"tag:!ipxe,67": "undionly.kpxe"})
    assert (boot_files(first)[0], boot_files(second)) == (b"undionly.kpxe", RIGHT)
    first.delete_port()
    assert (len(own_classes(server, site)), boot_files(second)) == (2, RIGHT)
    second.change_port(options={})
    assert (own_classes(server, site), boot_files(second)) == ([], [b"", None] * 2)


def test_a_class_goes_with_its_network_even_if_its_subnet_was_deleted_by_hand(server, site):
    add_guest(site, IRONIC)
    site.update()
    [subnet] = site.network.subnets.values()
    server.daemons[4].ask("subnet4-del", {"id": server.daemons[4].subnets()[subnet["cidr"]]})
    assert own_classes(server, site)  # The fixture sees them go.


@pytest.mark.parametrize("lost", [slice(None), slice(-1, None)], ids=["all", "a port's"])
def test_classes_that_vanish_are_put_back(server, site, lost):
    guest = add_guest(site, IRONIC)
    site.update()
    before = our_classes(server)
    for name in before[lost]:
        server.daemons[4].ask("class-del", {"name": name})
    soon(lambda: sorted(our_classes(server)) == sorted(before))
    assert boot_files(guest) == RIGHT


def test_an_audit_of_one_network_does_not_hide_the_loss_of_anothers_classes(server, site):
    guest = add_guest(site, IRONIC)
    site.update()
    with serving(server) as other:
        for name in our_classes(server):
            server.daemons[4].ask("class-del", {"name": name})
        audit(server, other)
        soon(lambda: boot_files(guest) == RIGHT)


def test_beyond_a_networks_limit_firmware_still_gets_the_option(server, site):
    usual = [add_guest(site, IRONIC) for _ in range(2)]
    odd = [add_guest(site, {"tag:!ipxe,67": f"{n}.efi"}) for n in range(MOST_CLASSES + 1)]
    site.update()
    assert (len(own_classes(server, site)), boot_files(usual[0])) == (MOST_CLASSES, RIGHT)
    named = {each.resource for each in server.results[site.network.id].unserved}
    for n, guest in enumerate(odd):
        header, option, *_ = boot_files(guest)
        assert header or option.startswith(f"{n}.efi\0".encode())
        has_both_headers = bool(header and offer(guest, {})["file"])
        assert has_both_headers != (guest.port["id"] in named)
    with serving(server) as other:
        guest = add_guest(other, IRONIC)
        other.update()
        assert boot_files(guest) == RIGHT


def test_a_project_cannot_crowd_out_anothers_classes(server, site):
    guest = add_guest(site, IRONIC)
    for n in range(2 * MOST_CLASSES):
        add_guest(site, {"43": f"text {n // 2}"}).port["project_id"] = "greedy"
    site.update()
    assert (len(own_classes(server, site)), boot_files(guest)) == (MOST_CLASSES, RIGHT)


def test_an_audit_brings_a_reservation_of_the_last_release_up_to_date(server, site):
    guest, daemon = add_guest(site, IRONIC), server.daemons[4]
    site.update()
    [host] = (each for each in daemon.reservations() if each["hw-address"] == guest.mac_address)

    def option(code, data, **more):
        return {"code": code, "csv-format": False, "data": data.hex(), **more}

    def boot_file(name, clients):
        return option(67, name, **{"always-send": True, "client-classes": [clients]})

    # As 2b724cb wrote it.
    old = {key: value for key, value in host.items() if key != "client-classes"}
    old["user-context"] = {"neutron-lsn": {"port": guest.port["id"]}}
    old["option-data"] = [
        option(66, b"10.0.0.9", **{"always-send": True}),
        boot_file(SCRIPT.encode(), "neutron-lsn-ipxe"),
        boot_file(b"snponly.efi", "neutron-lsn-not-ipxe"),
        option(150, bytes([10, 0, 0, 9])),
        option(210, b"/tftpboot/"),
    ]
    daemon.ask("reservation-update", {"reservation": old, "operation-target": "memory"})
    assert boot_files(guest) == [b"", b"snponly.efi", *RIGHT[2:]]
    with ThreadPoolExecutor(1) as pool:
        audited = pool.submit(audit, server, site)
        for _ in range(10_000):
            header, option, *of_ipxe = boot_files(guest)
            assert ((header or option), of_ipxe) == (b"snponly.efi", RIGHT[2:])
            if audited.done():
                break
        audited.result()
    assert boot_files(guest) == RIGHT


def test_guests_are_served_where_the_operators_definitions_rule_out_a_class(tmp_path):
    def define(daemon):
        record = {"type": "record", "record-types": "ipv6-address, ipv6-address"}
        if daemon.version == 4:
            daemon.configure(option_def=[{"name": "own", "code": 230, **record}])

    with kea_server(tmp_path, define) as server, serving(server) as site:
        guest = add_guest(site, IRONIC)
        site.update()
        assert "neutron-lsn-asks-nothing" not in our_classes(server)
        assert boot_files(guest) == RIGHT
