"""The supplied files, and the manual's changes to an operator's own, on a real Kea."""

import json
import os
import random
import re
import socket

import pytest

from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tests.support.documented import blocks
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.kea.install import debians_file
from tools.lab.network import dhcp_client as wire
from tools.lab.network.lab import Lab
from tools.lab.waiting import soon

MAC = "fa:16:3e:00:00:01"


def follow_the_manual(kea):
    hooks, sockets, catch_all = (
        json.loads(f"{{{block}}}")
        for block in blocks("kea.md", "Using a Kea that you already run", "json")
    )
    own = kea.configuration
    has_a_socket = own.keys() & {"control-socket", "control-sockets"}
    added = hooks | ({} if has_a_socket else sockets) | (catch_all if kea.version == 4 else {})
    kea.configure(**{key: own.get(key, []) + items for key, items in added.items()})


def problems(*daemons):
    settings = KeaSettings({each.version: [each.url] for each in daemons}, ("rack1",))
    return KeaBackend(settings, None).check().degraded


@pytest.mark.parametrize("sockets", ["as Debian has it", "a list", "none"])
def test_the_recipe_for_a_shared_kea_works_on_debians_file(sockets):
    with KeaDaemon(4, text=debians_file(4), prepared=True) as kea:
        if sockets != "as Debian has it":
            own = kea.configuration
            listed = {"control-sockets": [own.pop("control-socket")]}
            kea.file.write_text(
                json.dumps({"Dhcp4": own | (listed if sockets == "a list" else {})})
            )
        follow_the_manual(kea)
        assert problems(kea.start()) is None
        assert "192.0.2.0/24" in kea.subnets()
        kea.add_subnet(1_000_000_000, "10.1.0.0/24")
        kea.ask("config-write")
        held = kea.subnets(), sorted(map(str, kea.reservations()))
        kea.restart()
        assert (kea.subnets(), sorted(map(str, kea.reservations()))) == held


def test_for_ipv6_the_recipe_ends_with_the_class_that_check_prints():
    with KeaDaemon(4) as four, KeaDaemon(6, text=debians_file(6), prepared=True) as kea:
        follow_the_manual(kea)
        printed = re.search(
            r'"client-classes": .*\]', problems(four.start(), kea.start()).partition(kea.url)[2]
        )[0]
        [drop] = json.loads(f"{{{printed}}}")["client-classes"]
        kea.configure(client_classes=[*kea.configuration.get("client-classes", ()), drop]).reload()
        soon(lambda: problems(four, kea) is None)


@pytest.mark.parametrize("version", [4, 6])
def test_a_restart_keeps_leases_without_a_subnet_and_does_not_warn_of_them(version):
    prefix, address = {4: ("10.1.0.0/24", "10.1.0.5"), 6: ("2001:db8::/64", "2001:db8::5")}[version]
    client = {"hw-address": MAC} | (
        {"duid": f"00:03:00:01:{MAC}", "iaid": 1} if version == 6 else {}
    )
    with KeaDaemon(version) as kea:
        kea.start().add_subnet(1, prefix)
        kea.ask("lease{}-add", {"ip-address": address, "subnet-id": 1} | client)
        kea.restart()
        assert (kea.subnets(), kea.lease(address)["subnet-id"]) == ({}, 1)
        assert address not in kea.process.log + kea.log_file.read_text()


def messages(version):
    """Every kind that a client sends, from a guest whom Kea knows."""
    if version == 4:
        held = {50: wire.packed("198.18.0.20"), 54: wire.packed("198.18.0.2"), 12: b"guest"}
        for kind in ("DISCOVER", "REQUEST", "INFORM", "DECLINE", "RELEASE"):
            ciaddr = "198.18.0.20" if kind in ("INFORM", "RELEASE") else "0.0.0.0"
            yield wire.build_ipv4(kind, MAC, os.urandom(4), held, ciaddr=ciaddr)
        return
    held = {1: wire.duid_of(MAC), 3: wire.ia_na(1, "2001:db8::20")}
    for kind in ("Solicit", "Confirm", "Rebind", "Release", "Decline", "Information-request"):
        yield wire.build_ipv6(kind, os.urandom(3), held)


def relayed(version, message):
    if version == 4:
        return wire.relay_ipv4(message, "198.18.0.1")
    return wire.relay_ipv6(message, "2001:db8::1", "fe80::1")


@pytest.mark.parametrize("version", [4, 6])
def test_a_flood_leaves_the_journal_alone_and_the_log_bounded(version):
    server, family, port = {
        4: ("198.18.0.2", socket.AF_INET, 67),
        6: ("2001:db8::2", socket.AF_INET6, 547),
    }[version]
    chance = random.Random(1)

    def flood():
        with socket.socket(family, socket.SOCK_DGRAM) as relay:
            for _ in range(500):
                for message in messages(version):
                    broken = bytearray(message)
                    broken[chance.randrange(len(broken))] = chance.randrange(256)
                    for each in (message, broken, message[: chance.randrange(len(message))]):
                        relay.sendto(relayed(version, bytes(each)), (server, port))
                kea.ask("status-get")  # Or most would be lost before Kea reads them.

    with Lab() as lab:
        bridge, machine, router = lab.add_bridge(), lab.add_namespace(), lab.add_namespace()
        lab.plug(machine, "eth0", bridge, "198.18.0.2/24", "2001:db8::2/64")
        lab.plug(router, "eth0", bridge, "198.18.0.1/24", "2001:db8::1/64")
        ip("-n", machine, "route", "add", "default", "via", "198.18.0.1")
        kea = lab.enter_context(KeaDaemon(version, machine))
        kea.file.write_text(
            kea.file.read_text().replace('"maxsize": 10000000', '"maxsize": 204800')
        )
        kea.start().add_subnet(1, "198.18.0.0/24" if version == 4 else "2001:db8::/64")
        reserved = (
            {"ip_address": "198.18.0.20"} if version == 4 else {"ip_addresses": ["2001:db8::20"]}
        )
        kea.reserve(1, hw_address=MAC, **reserved)
        journal = kea.process.log
        for _ in range(10):
            call_in(router, flood)
            if kea.log_file.with_suffix(".log.4").exists():
                break
        call_in(router, flood)
        assert kea.process.log == journal
        sizes = [file.stat().st_size for file in kea.folder.glob(f"{kea.log_file.name}.[0-9]*")]
        assert (len(sizes), max(sizes) < 220_000) == (4, True)
