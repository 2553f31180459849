"""What real Kea daemons tell guests, and that their model tells them the same."""

import contextlib
import functools
import itertools
import time

import pytest

from neutron_lsn.backend.conformance.harness import is_served
from neutron_lsn.kea.upkeep import drop_tests
from neutron_lsn.nsx.simulator.namespaces import ip
from tests.support.kea.answering_kea import AnsweringKea, Machine
from tests.support.kea.answers import DECLINE, DISCOVER, NAK, REBIND, REBOOT
from tests.support.kea.guest_suite import THEIR_MAC, GuestSuite, Site, both_versions
from tests.support.kea.model import KeaModel
from tools.lab.network import dhcp_client as dhcp
from tools.lab.network.guest import require_data_plane
from tools.lab.waiting import eventually, soon

OTHER_MAC = "00:00:5e:00:53:02"


@pytest.fixture(scope="module")
def machines():
    require_data_plane()
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Machine()) for _ in range(3)]


@pytest.fixture
def make_kea(machines):
    free = iter(machines)
    with contextlib.ExitStack() as stack:
        yield lambda version, **how: stack.enter_context(
            AnsweringKea(version, next(free), **how)
        ).start()


class TestKea(GuestSuite):
    @both_versions
    def test_the_operators_pool_serves_on_beside_us(self, site):
        # With the supplied period, a decline would end with the current second.
        site.build().first.configure(decline_probation_period=3600).restart()
        address, relay = site.address(5, link=9), site.address(1, link=9)
        subnet = {
            "id": 7,
            "subnet": site.prefix(link=9),
            "pools": [{"pool": f"{address}-{address}"}],
        }
        site.first.ask("subnet{}-add", {f"subnet{site.version}": [subnet]})
        site.network.apply()
        assert site.first.answer(DISCOVER, THEIR_MAC, relay) == address
        for kind in (REBIND, REBOOT):
            assert site.first.answer(kind, THEIR_MAC, relay, address) == address
        site.first.answer(DECLINE, THEIR_MAC, relay, address)
        assert site.first.answer(DISCOVER, THEIR_MAC, relay) is None

    @pytest.mark.parametrize("version", [6])
    @pytest.mark.parametrize("is_shared", [False, True], ids=["ours", "shared"])
    def test_a_link_that_we_do_not_serve_gets_no_empty_answer(self, site, is_shared):
        def ask(link):
            options = {1: dhcp.duid_of(THEIR_MAC)}
            relay = site.address(1, link)
            return site.first.exchange_6("Information-request", THEIR_MAC, relay, options)

        site.build(is_supplied=False, is_shared=is_shared)
        assert ask(link=5)
        site.watch()
        assert (ask(link=5), bool(ask(link=9))) == (None, is_shared)

    @pytest.mark.parametrize("version", [6])
    def test_only_a_guest_that_has_left_its_link_is_told_so(self, site):
        second = site.build().network.add_subnet(site.prefix(link=4), "dhcpv6-stateful")
        port, usual = site.network.add_port(site.address(20, link=4), second), site.add_port(20)
        site.network.apply()
        confirm = functools.partial(site.first.answer, REBOOT, port.mac_address, site.relay)
        assert (confirm(site.address(20, link=4)), confirm(site.address(20, link=6))) == (None, NAK)
        assert site.ask(site.first, REBOOT, usual, 20) == site.address(20)
        assert site.backend.check().degraded is None

    def test_on_the_supplied_file_a_decline_ends_by_itself(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        site.ask(site.first, REBIND, port, 20)
        site.ask(site.first, DECLINE, port, 20)
        eventually(lambda: site.ask(site.first, REBIND, port, 20) == site.address(20), timeout=3)

    def test_a_server_that_listens_everywhere_is_not_deaf_for_an_unused_interface(self, site):
        port, machine = site.build().add_port(20), site.first.machine.name
        site.second.stop()
        ip("-n", machine, "link", "add", "unused", "type", "bridge")
        try:
            everywhere = {"interfaces": ["*"], "dhcp-socket-type": "udp"}
            site.first.configure(interfaces_config=everywhere).restart()
            assert site.first.ask("status-get")["sockets"]["errors"]
            assert is_served(site.network.apply(), port)
            assert site.ask(site.first, DISCOVER, port) == site.address(20)
        finally:
            ip("-n", machine, "link", "delete", "unused")

    def test_a_deaf_server_serves_no_port_until_its_link_is_up(self, site):
        port = site.build().add_port(20)
        site.second.stop()
        site.first.machine.set_link("down")
        try:
            soon(
                lambda: (
                    site.first.restart() or site.first.ask("status-get")["sockets"].get("errors")
                )
            )
            result = site.network.apply()
            assert not is_served(result, port)
            assert "cannot listen for guests" in str(result.unserved)
            site.watch()
        finally:
            site.first.machine.set_link("up")
        soon(lambda: not site.first.ask("status-get")["sockets"].get("errors"))
        site.agent.audited.clear()
        site.watch()
        assert site.network.id in site.agent.audited
        assert is_served(site.network.apply(), port)
        assert site.ask(site.first, DISCOVER, port) == site.address(20)


def _prepare(kea, site, reserved, leased):
    """The guest has the address 20. `leased` has a host, its MAC, and whether it has expired."""
    kea.add_subnet(1, site.prefix())
    for host, mac in reserved.items():
        address = site.address(host)
        fields = {"ip_address": address} if kea.version == 4 else {"ip_addresses": [address]}
        kea.reserve(1, hw_address=mac, **fields)
    for host, mac, has_expired in leased:
        lease = {"ip-address": site.address(host), "hw-address": mac, "subnet-id": 1}
        lease |= {"valid-lft": 600, "expire": int(time.time()) + (-60 if has_expired else 600)}
        if kea.version == 6:  # The supplied file keys it by the relay's option 79.
            lease |= {"duid": f"00:00:00:01:{mac}", "iaid": 0}
        kea.ask("lease{}-update", lease | {"force-create": True})


@both_versions
@pytest.mark.parametrize("drop", ["none", "only ours", "beside"])
def test_the_model_answers_as_kea_does(make_kea, version, drop):
    site = Site(version, None, None)
    real = make_kea(version, is_supplied=drop != "none")
    model = KeaModel(version, "model", is_supplied=drop != "none")
    if drop == "beside":
        test = drop_tests.beside([site.prefix(link=9)], version, are_chosen_by_prefix=True)
        for kea in (real, model):
            kea.ask("class-update", {"client-classes": [{"name": "DROP", "test": test}]})
    reservations = {}, {20: THEIR_MAC}, {30: THEIR_MAC}, {20: OTHER_MAC}
    leases = itertools.product((20, 30), (THEIR_MAC, OTHER_MAC), (False, True))
    states = itertools.product(reservations, [[], *([each] for each in leases)])
    questions = [(DISCOVER, 1), (REBOOT, 1), (REBIND, 5), (REBOOT, 5), (REBIND, 9), (REBIND, 1)]
    heard = {real: {}, model: {}}
    for (reserved, leased), kea in itertools.product(states, heard):
        _prepare(kea, site, reserved, leased)
        for kind, link in questions:  # Only the last can change a lease.
            claimed = None if kind == DISCOVER else site.address(20)
            answer = kea.answer(kind, THEIR_MAC, site.address(1, link), claimed)
            heard[kea][str(reserved), str(leased), kind, link] = answer
        for host in (20, 30):
            kea.ask("lease{}-del", {"ip-address": site.address(host)})
        kea.ask("subnet{}-del", {"id": 1})
    assert {k: (v, heard[model][k]) for k, v in heard[real].items() if v != heard[model][k]} == {}
    assert set(heard[real].values()) >= {None, NAK, site.address(20)}
