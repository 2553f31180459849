"""What the table cannot ask of dnsmasq: guests on a real Kea while it is written or replaced."""

import contextlib
import itertools
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from neutron_lsn.backend.errors import BackendError
from neutron_lsn.kea.api.catalogue import Catalogue
from neutron_lsn.kea.api.server import Server
from neutron_lsn.kea.upkeep.unblocker import Unblocker
from neutron_lsn.model.findings import State
from tests.dhcp_table import clients
from tests.dhcp_table.guest import Guest, is_granted
from tests.dhcp_table.row import Client, Network, Relay
from tests.dhcp_table.run import Site
from tests.support.kea.table import as_released, kea_server, with_a_pool
from tools.lab.kea.daemon import shipped
from tools.lab.network.dhcp_client import bindings_ipv6, ia_na, kind_of, packed, parse_ipv4
from tools.lab.waiting import soon


def ipv6(number, mode="dhcpv6-stateful"):
    return {"cidr": f"2001:db8:{number}::/64", "ipv6_address_mode": mode}


LINK = Network(
    "link",
    {
        "v4": {"cidr": "10.1.0.0/24"},
        "static": {"cidr": "10.1.1.0/24", "enable_dhcp": False},
        "v6": ipv6(1),
        "second": ipv6(2),
        "stateless": ipv6(3, "dhcpv6-stateless"),
    },
)
INFINIBAND, OWN_ID = clients.infiniband_id(1), "00:6e:6f:64:65"
PLAIN, RELAY, _STEPS = Client(), Relay(), itertools.count()


def step():
    return str(next(_STEPS))


@pytest.fixture
def start(tmp_path):
    """No watcher runs, so only the test's own passes change Kea."""
    with contextlib.ExitStack() as stack:
        yield lambda *prepare: stack.enter_context(kea_server(tmp_path, *prepare, is_watched=False))


def site_on(server, network=LINK):
    site = Site(server, network)
    site.start()
    return site


def add(site, *on, client=PLAIN, relay=RELAY, **fields):
    port = site.network.add_port(on, **fields)
    site.update()
    return Guest(site, port, client, relay, {})


def offer_to(guest):
    return (guest.ask(step(), "DISCOVER") or {}).get("address")


def refill(server):
    """As after a restart of the agent too, which then remembers no plan."""
    server.backend.check()
    for key, network in server.networks.items():
        network.lsn = server.backend.lsn(key)
        network.lsn.apply(server.desired(key))


def takes_addresses_from(guests):
    """The guests that a rebinding or a reboot would cost their addresses."""

    def is_refused(guest):
        if guest.address:
            rebind = guest.message("REQUEST", ciaddr=guest.address)
            reboot = guest.message("REQUEST", {50: packed(guest.address)})
            replies = (reply_to(guest, 4, message) for message in (rebind, reboot))
            return any(reply and kind_of(parse_ipv4(reply)) == "NAK" for reply in replies)
        named = [ia_na(iaid, address) for iaid, address in guest.addresses_6.items()]
        reply = reply_to(guest, 6, guest.message_6("Rebind", {3: named}))
        given = {iaid: each["addresses"] for iaid, each in bindings_ipv6(reply or b"").items()}
        return reply and given != {iaid: {a: (600, 600)} for iaid, a in guest.addresses_6.items()}

    with ThreadPoolExecutor(len(guests)) as pool:
        refused = dict(zip(guests, pool.map(is_refused, guests.values()), strict=True))
    return [name for name in guests if refused[name]]


def reply_to(guest, version, message):
    """Silence is harmless here, so it is not waited for."""
    path = guest.site.path
    with path.replies_to(message[4:8] if version == 4 else message[1:4]) as replies:
        path.send(guest, version, message)
        with contextlib.suppress(queue.Empty):
            return replies.get(timeout=0.02)
    return None


def lsn_of(site):
    return site.server.networks[site.network.id].lsn


def reasons(found):
    return [each for each in found if "metadata" not in each.reason]


def findings(site, guest):
    desired = site.server.desired(site.network.id)
    port = desired.snapshot.ports[guest.port["id"]]
    found = lsn_of(site).inspect_port(desired, port)
    return [each.detail for each in found if each.state is State.BROKEN]


@pytest.mark.parametrize("prepare", [lambda daemon: None, with_a_pool], ids=["supplied", "shared"])
def test_no_write_takes_a_running_guests_address(start, prepare, monkeypatch):
    site = site_on(server := start(prepare))
    by_id, on_infiniband = Client({61: packed(OWN_ID)}), clients.on_infiniband(INFINIBAND)
    guests = {
        "plain": add(site, "v4"),
        "by a subnet without DHCP": add(site, "v4", relay=Relay("10.1.1.1")),
        "client id": add(site, "v4", client=by_id, options={"client-id": OWN_ID}),
        "IPv6 and stateless": add(site, "v6", "stateless"),
        "two subnets": add(site, "v6", "second"),
        "two IA_NAs": add(site, "v6", "v6", "v6", client=Client(iaids=(1, 2))),
        "gains a subnet": add(site, "v6"),
    }
    for guest in guests.values():
        guest.boot() if guest.address else guest.boot_6()
    write, harmed, writes = Server.write, [], itertools.count()

    def write_and_ask(self, command, *arguments, **keywords):
        write(self, command, *arguments, **keywords)
        if not command.startswith("class"):
            next(writes)
            concerned = {k: g for k, g in guests.items() if bool(g.address) == (self.version == 4)}
            harmed.extend((command, name) for name in takes_addresses_from(concerned))

    monkeypatch.setattr(Server, "write", write_and_ask)
    new = add(site, "v4", client=on_infiniband, options={"client-id": INFINIBAND})
    new.boot()
    guests["InfiniBand"] = new
    port = guests["gains a subnet"].port
    port["fixed_ips"].append(site.network.allocate("second"))
    guests["IPv6 and stateless"].change_port(options_6={"59": "http://[2001:db8::9]/b"})
    for daemon in server.daemons.values():
        daemon.restart()
    refill(server)
    guests.pop("InfiniBand").delete_port()
    assert (harmed, next(writes) > 40) == ([], True)
    for guest in guests.values():
        before = guest.address, guest.addresses_6
        guest.rebind() if guest.address else guest.extend_6("Rebind")
        assert is_granted(guest.transcript["rebind" if guest.address else "Rebind"])
        assert (guest.address, guest.addresses_6) == before
    assert list(lsn_of(site).diff(server.desired(site.network.id))) == []
    lsn_of(site).remove()
    assert [set(d.subnets().values()) - {7} for d in server.daemons.values()] == [set(), set()]


def test_dhcpv6_guests_keep_their_addresses_when_kea_gets_the_new_file(start):
    site = site_on(server := start(as_released))
    guests = {"one": add(site, "v6"), "four": add(site, *["v6"] * 4)}
    for guest in guests.values():
        guest.boot_6()
    first = guests["four"].addresses_6[1]
    server.daemons[6].ask("lease6-update", {
        **server.daemons[6].lease(first), "expire": int(time.time()) + 500, "duid": "00:04:01:02"
    })  # fmt: skip
    guests["four"].boot_6("a later stage")
    held = {name: guest.addresses_6 for name, guest in guests.items()}
    assert held["four"] != {1: first}
    server.daemons[6].file.write_text(shipped(6))
    server.daemons[6].restart()
    refill(server)
    for guest in guests.values():
        guest.extend_6("Renew")
        assert is_granted(guest.transcript["Renew"])
    assert {name: guest.addresses_6 for name, guest in guests.items()} == held


@pytest.mark.parametrize("event", ["nothing", "kea restarts", "both restart", "an audit"])
def test_a_guest_without_a_lease_keeps_its_address_when_its_port_gains_one(start, event):
    """It has none at a second server, or after a refill."""
    site = site_on(server := start())
    guest = add(site, "v6")
    held = guest.addresses_6
    if event == "both restart":
        guest.boot_6()
    guest.port["fixed_ips"].append(site.network.allocate("v6"))
    site.update()
    if "restart" in event:
        server.daemons[6].restart()
        server.backend.check()
    if event == "kea restarts":
        lsn_of(site).apply(server.desired(site.network.id))
    elif event != "nothing":
        refill(server)
    guest.change_port(options_6={"59": "tftp://a"})
    assert not server.daemons[6].lease(held[1])
    guest.extend_6("Rebind")
    assert (guest.addresses_6, guest.transcript["Rebind"][59]) == (held, b"tftp://a")


def test_on_the_supplied_file_another_duid_needs_no_agent(start):
    guest = add(site_on(start()), "v6")
    [address] = guest.addresses_6.values()
    for number, guest.client in enumerate((clients.UEFI, clients.IPXE, clients.NETWORKD)):
        guest.addresses_6 = {}
        guest.boot_6(f"stage {number}")
        assert [*guest.addresses_6.values()] == [address]


def unblocker_of(server, version):
    upkeeps = server.backend.dhcp.shared.servers.items()
    return next(Unblocker(upkeep.catalogue) for kea, upkeep in upkeeps if kea.version == version)


def test_a_guest_that_wants_too_much_costs_no_lease_that_belongs_to_a_mac(start):
    site = site_on(server := start())
    neighbour, greedy = add(site, "v6"), add(site, "v6", client=Client(iaids=(1, 2)))
    neighbour.boot_6()
    greedy.extend_6("Rebind")
    greedy.boot_6()
    assert not is_granted(greedy.transcript["boot: Solicit"])
    unblocker_of(server, 6).run()
    assert server.daemons[6].lease(neighbour.addresses_6[1])


def test_a_link_whose_failures_go_on_is_freed_ever_more_rarely(start, monkeypatch):
    site = site_on(server := start(as_released))
    neighbour, greedy = add(site, "v6"), add(site, "v6", client=Client(iaids=(1, 2)))
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("neutron_lsn.kea.upkeep.unblocker.time", clock)
    unblocker, freed_at = unblocker_of(server, 6), []
    for now in range(0, 50, 2):
        neighbour.extend_6("Rebind", step())
        greedy.boot_6(step())
        unblocker.run()
        if not server.daemons[6].lease(neighbour.addresses_6[1]):
            freed_at.append(now)
    assert freed_at == [0, 2, 6, 14, 30, 46]


@pytest.mark.parametrize("names_the_mac", [True, False])
def test_guests_keep_their_addresses_when_flex_id_comes_and_goes(start, names_the_mac):
    """Kea keeps its reservations, as with `persist`."""
    site = site_on(server := start())
    kea, relay = server.daemons[6], Relay(names_the_mac=names_the_mac)
    guests = [add(site, "v6", relay=relay), add(site, "v6", "v6", relay=relay)]
    held = [guest.addresses_6 for guest in guests]
    flex_id, *others = kea.configuration["hooks-libraries"]
    for hooks in (others, [flex_id, *others], others):
        settings = kea.ask("config-get")["Dhcp6"] | {"hooks-libraries": hooks}
        kea.ask("config-set", {"Dhcp6": settings})
        refill(server)
        for guest in guests:
            guest.extend_6("Rebind", step())
        assert [guest.addresses_6 for guest in guests] == held
        assert all(is_granted(seen) for guest in guests for seen in guest.transcript.values())


@pytest.fixture(params=[1, -1], ids=["subnet first", "twin first"])
def either_order(request, monkeypatch):
    """Kea looks at the lower id first, and ours are hashes."""
    ids = itertools.count(1_500_000_000, request.param)
    monkeypatch.setattr(Catalogue, "_free_id", lambda *_: next(ids))


@pytest.mark.parametrize("client_id", [OWN_ID, INFINIBAND])
def test_a_ports_client_id_costs_no_neighbour_its_answers(start, either_order, client_id):
    site = site_on(start())
    client = Client({61: packed(clients.infiniband_id(2))})
    running = add(site, "v4", client=client, options={"67": "a.efi"})
    running.boot()
    add(site, "v4", options={"client-id": client_id})
    new = add(site, "v4", client=client, options={"67": "a.efi"})
    new.boot()
    for guest in (running, new):
        guest.renew(), guest.rebind(), guest.reboot()
        assert [name for name, seen in guest.transcript.items() if not is_granted(seen)] == []
        assert guest.transcript["rebind"] == guest.transcript["boot"]


@pytest.mark.parametrize("stages", [("MAC", "both", "MAC"), ("both", "id", "both")], ids=str)
def test_the_stages_of_an_infiniband_port_need_no_agent(start, either_order, stages):
    guest = add(site_on(start()), "v4", options={"client-id": INFINIBAND})
    sends = {"MAC": PLAIN, "both": Client({61: packed(INFINIBAND)})}
    sends["id"] = clients.on_infiniband(INFINIBAND)
    for guest.client in map(sends.get, stages):
        guest.rebind(step())
    assert [seen["kind"] for seen in guest.transcript.values()] == ["ACK"] * 3


def test_a_port_changes_though_its_mac_is_on_another_network_too(start):
    """An update of the first of these reservations would hang kea-dhcp6 3.0.3."""
    server = start()
    guest = add(site_on(server), "v6")
    other = site_on(server, Network("other", {"v6": ipv6(9)}))
    twin = add(other, "v6", mac_address=guest.mac_address)
    for each in (guest, twin):
        each.change_port(options_6={"59": "tftp://a"})
    for each in (guest, twin):
        each.boot_6()
        assert each.transcript["boot"][59] == b"tftp://a"


def test_a_mac_that_has_moved_while_kea_was_down_gets_a_nak_and_its_new_address(start):
    site = site_on(server := start())
    guest = add(site, "v4")
    guest.boot()
    server.daemons[4].stop()
    with contextlib.suppress(BackendError):
        guest.change_port(on=["v4"])
    server.daemons[4].start()
    refill(server)
    guest.renew()
    assert guest.transcript["renew"]["kind"] == "NAK"
    assert offer_to(guest) == guest.port["fixed_ips"][0]["ip_address"]


def with_gateway(name, number, gateway):
    return Network(name, {"v4": {"cidr": f"10.{number}.0.0/24", "gateway_ip": gateway}})


@pytest.mark.parametrize("relay", ["10.1.0.1", "10.1.1.1", "10.9.9.9", "10.250.0.1"])
def test_no_network_captures_anothers_relay(start, relay):
    """The last is the relay of the operator's own subnet."""
    server = start(with_a_pool)
    subnets = LINK.subnets | {"v4": {"cidr": "10.1.0.0/24", "gateway_ip": "10.9.9.9"}}
    victim = add(site_on(server, Network("victim", subnets)), "v4", relay=Relay(relay))
    victim.boot()
    expected = victim.transcript["boot"]["address"]
    site = site_on(server, with_gateway("captor", 2, relay))
    captor = add(site, "v4", mac_address=victim.mac_address)
    assert offer_to(victim) == expected
    server.daemons[4].restart()
    server.networks = dict(reversed(server.networks.items()))
    refill(server)
    assert offer_to(victim) == expected
    [loss] = reasons(lsn_of(site).losses(server.desired(site.network.id)))
    assert (f"relay at {relay} gets no answer" in loss.reason, loss.routine) == (True, False)
    assert reasons(server.results[site.network.id].unserved) == [loss]
    assert findings(site, captor) == [loss.reason]


def test_a_subnet_with_dhcp_displaces_a_relays_address_until_it_goes(start):
    server = start()
    first = add(site_on(server, with_gateway("first", 2, "10.3.0.1")), "v4")
    assert offer_to(first) == first.address
    site = site_on(server, with_gateway("second", 3, "10.3.0.1"))
    second = add(site, "v4", mac_address=first.mac_address)
    soon(lambda: "10.3.0.1/32" not in server.daemons[4].subnets())
    assert offer_to(second) == second.address
    server.networks.pop(site.network.id).lsn.remove()
    soon(lambda: "10.3.0.1/32" in server.daemons[4].subnets())
    assert offer_to(first) == first.address


def test_a_members_subnet_names_no_relay(start):
    subnets = {"v4": {"cidr": "10.1.0.0/24", "gateway_ip": "10.9.9.9", "is_members": True}}
    subnets["static"] = {"cidr": "10.128.0.0/9", "enable_dhcp": False, "is_members": True}
    site = site_on(server := start(), Network("a member's", subnets))
    assert list(server.daemons[4].subnets()) == ["10.1.0.0/24"]
    reported = reasons(server.results[site.network.id].unserved)
    assert sorted(each.routine for each in reported) == [False, True]


def test_what_kea_cannot_match_is_named_before_the_move(start):
    site = site_on(server := start(as_released))
    by_id = add(site, "v4", options={"client-id": OWN_ID})
    on_infiniband = add(site, "v4", options={"client-id": INFINIBAND})
    several = add(site, "v6", "v6", status="ACTIVE")
    bond = add(site, "v6", options_6={"client-id": "00:04:01:02:03:04"})
    add(site, "v4", device_owner="baremetal:none")
    found = list(lsn_of(site).losses(server.desired(site.network.id)))
    notices = [str(each) for each in found if each.routine]
    assert any(bond.port["id"] in each and "another MAC" in each for each in notices)
    assert any("empty parameter list" in each for each in notices)
    found = [each for each in reasons(found) if each.resource != bond.port["id"]]
    losses = {each.resource: each.reason for each in found if not each.routine}
    assert "ip-reservations-unique" in losses.pop(by_id.port["id"])
    assert "another of the port's IPv6 addresses" in losses.pop(several.port["id"])
    assert losses == {}
    [finding] = findings(site, by_id)
    assert "ip-reservations-unique" in finding
    assert findings(site, on_infiniband) == []
