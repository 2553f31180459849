"""Rows for clients, relays and histories."""

import os
import random
from dataclasses import replace

from tests.dhcp_table import clients
from tests.dhcp_table.clients import BIOS, DHCLIENT, IPXE, NETWORKD, UEFI, WINDOWS
from tests.dhcp_table.cloud import addresses_of
from tests.dhcp_table.guest import Guest
from tests.dhcp_table.row import Client, Network, Port, Relay, Row
from tools.lab.network.dhcp_client import duid_of, ia_na, packed


def _ipv6(number, mode, **fields):
    return {"cidr": f"2001:db8:{number}::/64", "ipv6_address_mode": mode, **fields}


def _both(name, number, **more):
    subnets = {"v4": {"cidr": f"10.{number}.0.0/24"}, "v6": _ipv6(number, "dhcpv6-stateful")}
    return Network(name, subnets | more)


PLAIN = _both("plain", 1)
STATELESS = Network("stateless", {"v6": _ipv6(2, "dhcpv6-stateless"), "slaac": _ipv6(3, "slaac")})
MIXED = _both(
    "mixed",
    4,
    second={"cidr": "10.4.1.0/24"},
    static={"cidr": "10.4.2.0/24", "enable_dhcp": False},
    second_6=_ipv6(5, "dhcpv6-stateful"),
    slaac=_ipv6(6, "slaac"),
)
OUTSIDE = Network("outside", {"v4": {"cidr": "10.7.0.0/24", "gateway_ip": "10.7.255.1"}})
WITH_IDS = _both("with client ids", 8)
#: Freeing one port's lease may touch others of its network, which would hide their faults.
CONTESTED = _both("contested", 9)
#: Each change restarts dnsmasq, which holds up the network's other rows.
CHANGING = _both("changing", 11, second={"cidr": "10.11.1.0/24"})
ATTACKED = _both("with a bad guest", 10)

ON_6, ON_BOTH = (Port(on=("v6",)),), Port(on=("v4", "v6"))
BOOT = {"67": "pxelinux.0", "server-ip-address": "10.0.0.9"}


def life(guest):
    guest.boot()
    guest.renew()
    guest.rebind()
    guest.reboot()


def life_6(guest):
    guest.boot_6()
    for kind in ("Renew", "Rebind", "Confirm"):
        guest.extend_6(kind)


def boot_and_renew(guest):
    guest.boot()
    guest.renew()


def boot_and_renew_6(guest):
    guest.boot_6()
    guest.extend_6("Renew")


def stages(*machines, version=4, releases=False, persists=False):
    """One machine, whose firmware, installer and system ask in turn."""

    def history(guest):
        for number, guest.client in enumerate(machines):
            if persists:
                guest.persist(version)
            (guest.boot if version == 4 else guest.boot_6)(f"stage {number}")
            if releases:
                guest.extend_6("Release", f"Release {number}")

    return history


def after_a_move(guest):
    """Its lease is from another server."""
    guest.reboot()
    guest.rebind()
    guest.boot()


def release_and_boot(guest):
    guest.boot()
    guest.release()
    guest.boot("second boot")


def decline_and_boot(guest):
    guest.boot()
    guest.decline()
    guest.persist(4)
    guest.boot("second boot")


def inform(guest):
    guest.boot()
    guest.inform()


def changed_address(ask, on=("v4",)):
    def history(guest):
        guest.boot()
        guest.change_port(on=on)
        ask(guest, "with the old address")
        guest.boot("second boot")

    return history


def changed_address_6(guest):
    guest.boot_6()
    guest.change_port(on=("v6",))
    guest.extend_6("Renew")
    guest.boot_6("second boot")


def changed_options(guest):
    guest.boot()
    guest.boot_6("IPv6")
    guest.change_port(options={"ntp-server": "10.0.0.123"}, options_6={"23": "[2001:db8::54]"})
    guest.renew()
    guest.extend_6("Renew")


def reused_address(first, second):
    first.boot()
    first.boot_6("IPv6")
    first.delete_port()
    second.change_port(fixed_ips=first.port["fixed_ips"])
    second.boot("the next guest")
    second.boot_6("the next guest, IPv6")


def next_instance(guest):
    guest.boot_6()
    guest.change_port(device_id="another instance")
    guest.client = Client(options_6={1: WINDOWS.options_6[1]})
    guest.persist(6)
    guest.boot_6("second boot")


def another_iaid(guest):
    guest.boot_6()
    guest.client = Client(iaids=(2,))
    guest.persist(6)
    guest.boot_6("second boot")


def after_a_move_6(guest):
    """Its lease is from another server."""
    guest.extend_6("Confirm")
    guest.extend_6("Rebind")
    guest.boot_6()
    guest.extend_6("Rebind", "second Rebind")


def stranger(guest):
    guest.delete_port()
    guest.boot()
    guest.bootp()


def gains_a_client_id(guest):
    guest.boot()
    guest.change_port(options={"client-id": "ff:00:00:00:09"})
    guest.renew()
    guest.change_port(options={})
    guest.renew("second renewal")


def survives(attack):
    """The victim asks once before the attack, and in every way after it."""

    def history(victim, attacker):
        for guest, name in ((victim, "victim"), (attacker, "attacker")):
            guest.boot(name)
            guest.boot_6(f"{name}, IPv6")
        attack(attacker, victim)
        victim.persist(4)
        victim.boot("afterwards")
        victim.renew()
        victim.reboot()
        victim.extend_6("Renew")

    return history


def forged_6(kind):
    def attack(attacker, victim):
        named = [ia_na(iaid, address) for iaid, address in victim.addresses_6.items()]
        options = {1: duid_of(victim.mac_address), 2: attacker.server_ids[6], 3: named}
        attacker.tell(attacker.message_6(kind, options), version=6)
        victim.boot_6("afterwards, IPv6")

    return attack


def malformed(attacker, _):
    """Cut short at each kind of place, and with bytes changed at random."""
    chance = random.Random(1)
    whole = {4: attacker.message("DISCOVER"), 6: attacker.message_6("Solicit", {3: ia_na(1)})}
    for version, message in whole.items():
        cuts = [message[:size] for size in (1, 3, 5, 20, 30, 235, 238, 241, 242, 245)]
        # The type and the MAC stay, so that it remains this guest's own message.
        start = 243 if version == 4 else 18
        garbled = (message[:start] + chance.randbytes(chance.randrange(99)) for _ in range(20))
        attacker.tell(*cuts, *garbled, version=version)


def flood(attacker, victim):
    """From unknown clients, who ask for the victim's address."""
    macs = [f"02:{os.urandom(5).hex(':')}" for _ in range(300)]
    wanted = {50: packed(victim.address)}
    attacker.tell(*(attacker.message("REQUEST", wanted, mac_address=mac) for mac in macs))
    wanted = {3: ia_na(1, *addresses_of(victim.port, 6)), 14: b""}
    solicits = (attacker.message_6("Solicit", wanted | {1: duid_of(mac)}) for mac in macs)
    attacker.tell(*solicits, version=6)


def _clients():
    systems = {"Windows": WINDOWS, "systemd-networkd": NETWORKD, "dhclient": DHCLIENT}
    for name, client in (systems | {"a guest that asks for everything": Client()}).items():
        yield Row(name, PLAIN, life, client=client)
        yield Row(f"{name}, IPv6", PLAIN, life_6, ON_6, client)
        yield Row(f"{name}, stateless", STATELESS, Guest.inform_6, ON_6, client)
    for name, client in {"BIOS": BIOS, "UEFI": UEFI, "iPXE": IPXE}.items():
        yield Row(name, PLAIN, Guest.boot, (Port(options=BOOT),), client)
    for name, client in clients.EMBEDDED.items():
        yield Row(f"a stack with {name}", PLAIN, boot_and_renew, client=client)
    yield Row("BOOTP", PLAIN, Guest.bootp, (Port(options=BOOT),))
    yield Row(
        "BOOTP without a cookie",
        PLAIN,
        Guest.bootp,
        client=Client(header={"cookie": b"", "end": b""}),
    )
    yield Row("firmware, then systems", PLAIN, stages(UEFI, IPXE, NETWORKD, WINDOWS, BIOS))


def _client_ids():
    def port(client_id):
        return (Port(options=BOOT | {"client-id": client_id}),)

    yield Row("a plain guest beside InfiniBand", WITH_IDS, stages(IPXE, NETWORKD, UEFI))
    like = dict.fromkeys(("renew", "second renewal"), "boot")
    name = "a port that gains a client id"
    yield Row(name, CHANGING, gains_a_client_id, refused=tuple(like), like=like)
    for number, name in enumerate(("InfiniBand", "InfiniBand, a second port")):
        own = clients.infiniband_id(number)
        yield Row(name, WITH_IDS, life, port(own), clients.on_infiniband(own))
    own = "ff:00:00:00:01:00:04:01:02:03:04:05:06:07:08"
    yield Row("InfiniBand with a DUID", WITH_IDS, life, port(own), clients.on_infiniband(own))
    own, name = "00:6e:6f:64:65:33", "no hardware address, and a client id as text"
    yield Row(name, WITH_IDS, life, port(own), clients.on_infiniband(own))
    own = clients.infiniband_id(2)
    firmware, system = Client(UEFI.options | {61: packed(own)}), clients.on_infiniband(own)
    history = stages(firmware, system, firmware)
    yield Row("InfiniBand firmware that makes up a MAC", WITH_IDS, history, port(own))
    own = clients.infiniband_id(3)
    history = stages(UEFI, clients.on_infiniband(own), UEFI, persists=True)
    like = {"stage 2: DISCOVER": "stage 0: DISCOVER", "stage 2": "stage 0"}
    name, refused = "InfiniBand firmware that sends no client id", ("stage 2: DISCOVER",)
    yield Row(name, CONTESTED, history, port(own), refused=refused, like=like)
    own = clients.infiniband_id(4)
    client, like = clients.on_infiniband(own), dict.fromkeys(("reboot", "rebind"), "boot")
    name = "InfiniBand after a move"
    yield Row(name, WITH_IDS, after_a_move, port(own), client, refused=tuple(like), like=like)
    own = "00:6e:6f:64:65:31"
    history = stages(UEFI, Client({61: packed(own)}), IPXE, BIOS)
    yield Row("a client id that firmware does not send", WITH_IDS, history, port(own))
    yield Row("a client id, and a reboot after a move", WITH_IDS, Guest.reboot, port("node-4"))
    own = "00:6e:6f:64:65:32"
    client = Client({61: packed(own)}, header={"mac_address": "02:00:00:00:00:07"})
    yield Row("a client id from another MAC", WITH_IDS, life, port(own), client)


def _relays():
    circuit = {1: b"Ethernet1/7", 2: b"leaf-3"}
    ipv4 = {
        "option 82": (PLAIN, Relay(options=circuit)),
        "a second address of the subnet": (PLAIN, Relay("10.1.0.254")),
        "link selection": (PLAIN, Relay("198.18.0.1", circuit | {5: packed("10.1.0.0")})),
        "its address on the link's other subnet": (MIXED, Relay("10.4.1.1")),
        "the gateway of a subnet without DHCP": (MIXED, Relay("10.4.2.1", circuit)),
        "any address of a subnet without DHCP": (MIXED, Relay("10.4.2.253")),
        "link selection of a subnet without DHCP": (
            MIXED,
            Relay("198.18.0.1", {5: packed("10.4.2.0")}),
        ),
        "a gateway outside the subnet": (OUTSIDE, Relay()),
        "link selection of a gateway outside": (
            OUTSIDE,
            Relay("198.18.0.1", {5: packed("10.7.255.1")}),
        ),
    }
    for name, (network, relay) in ipv4.items():
        yield Row(f"a relay with {name}", network, life, relay=relay)
    yield Row("a guest on the link's second subnet", MIXED, life, (Port(on=("second",)),))
    ipv6 = {
        "an interface id": (PLAIN, Relay(options={18: b"Ethernet1/7", 37: b"\0\0\0\x09leaf"})),
        "no option 79": (PLAIN, Relay(names_the_mac=False)),
        "a switch before it": (PLAIN, Relay(options={18: b"7"}, behind_a_switch=True)),
        "the gateway of a SLAAC subnet": (MIXED, Relay("2001:db8:6::1")),
        "any address of a SLAAC subnet": (MIXED, Relay("2001:db8:6::fe")),
    }
    for name, (network, relay) in ipv6.items():
        yield Row(f"a DHCPv6 relay with {name}", network, life_6, ON_6, relay=relay)
    yield Row("a guest on the link's second IPv6 subnet", MIXED, life_6, (Port(on=("second_6",)),))
    yield Row("a guest on two IPv6 subnets", MIXED, life_6, (Port(on=("v6", "second_6")),))
    relay = Relay(names_the_mac=False)
    yield Row("stateless, with no MAC anywhere", STATELESS, Guest.inform_6, ON_6, NETWORKD, relay)
    booting = (Port(on=("v6", "slaac"), options_6={"59": "http://[2001:db8::9]/b"}),)
    relay = Relay("2001:db8:3::1")
    yield Row("stateless, by a SLAAC subnet", STATELESS, Guest.inform_6, booting, relay=relay)


def _histories():
    yield Row("a reboot after a move", PLAIN, Guest.reboot)
    yield Row("a rebind after a move", PLAIN, Guest.rebind)
    yield Row("a release", PLAIN, release_and_boot)
    yield Row("an inform", PLAIN, inform)
    again = {"second boot: DISCOVER": "boot: DISCOVER", "second boot": "boot"}
    yield Row(
        "a decline", ATTACKED, decline_and_boot, refused=("second boot: DISCOVER",), like=again
    )
    yield Row("a stranger", CHANGING, stranger, refused=("boot: DISCOVER", "BOOTP"))
    refused = ("with the old address",)
    for ask in (Guest.renew, Guest.rebind, Guest.reboot):
        name = f"a changed address, and a {ask.__name__}"
        yield Row(name, CHANGING, changed_address(ask), refused=refused)
    history = changed_address(Guest.renew, ("second",))
    yield Row("an address on another subnet", CHANGING, history, refused=refused)
    yield Row("changed options", CHANGING, changed_options, (ON_BOTH,))
    # The agent's release of the old DHCPv6 lease does not always succeed.
    like = {"the next guest, IPv6: Solicit": "IPv6: Solicit", "the next guest, IPv6": "IPv6"}
    ports = ON_BOTH, ON_BOTH
    yield Row("a reused address", CHANGING, reused_address, ports, refused=tuple(like), like=like)
    yield Row("several addresses", PLAIN, life, (Port(on=("v4",) * 3),))


def _histories_6():
    four, chain = (Port(on=("v6",) * 4),), (UEFI, IPXE, NETWORKD, UEFI)
    yield Row("a changed address, IPv6", CHANGING, changed_address_6, ON_6, refused=("Renew",))
    history = stages(*chain[:3], version=6, releases=True, persists=True)
    yield Row("stages that release", CONTESTED, history, ON_6)
    yield Row("stages with four addresses", PLAIN, stages(*chain, version=6), four)
    yield Row("two IA_NAs", PLAIN, life_6, four, replace(DHCLIENT, iaids=(1, 2)))
    like = {"Rebind": "second Rebind"}
    yield Row("a Rebind after a move", PLAIN, after_a_move_6, ON_6, refused=("Rebind",), like=like)
    yield Row(
        "a Rebind after a move, with four addresses",
        PLAIN,
        after_a_move_6,
        four,
        refused=("Rebind",),
        like=like,
    )
    like = {"second boot: Solicit": "boot: Solicit", "second boot": "boot"}
    for name, history in {"the next instance": next_instance, "another IAID": another_iaid}.items():
        for relay in (Relay(), Relay(names_the_mac=False)):
            named, refused = (
                name + ", without option 79" * (not relay.names_the_mac),
                ("second boot: Solicit",),
            )
            yield Row(named, CONTESTED, history, ON_6, relay=relay, refused=refused, like=like)


def _attacks():
    attacks = {
        "a forged RELEASE": lambda attacker, victim: attacker.release(of=victim),
        "a forged Release, IPv6": forged_6("Release"),
        "malformed packets": malformed,
        "a flood": flood,
    }
    for name, attack in attacks.items():
        yield Row(name, ATTACKED, survives(attack), (ON_BOTH, ON_BOTH))
    like = {"afterwards, IPv6: Solicit": "victim, IPv6: Solicit"}
    like |= dict.fromkeys(("afterwards, IPv6", "Renew"), "victim, IPv6")
    history, ports = survives(forged_6("Decline")), (ON_BOTH, ON_BOTH)
    yield Row("a forged Decline, IPv6", ATTACKED, history, ports, refused=tuple(like), like=like)
    history = survives(lambda attacker, victim: attacker.decline(of=victim))
    like = {"afterwards: DISCOVER": "victim: DISCOVER"}
    like |= dict.fromkeys(("afterwards", "renew", "reboot"), "victim")
    yield Row(
        "a forged DECLINE",
        ATTACKED,
        history,
        (ON_BOTH, ON_BOTH),
        refused=("afterwards: DISCOVER", "renew", "reboot"),
        like=like,
    )


ROWS = [*_clients(), *_client_ids(), *_relays(), *_histories(), *_histories_6(), *_attacks()]
