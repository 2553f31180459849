"""What guests are told while servers and agents fail. Real daemons and their model both pass this.

A subclass gives the fixture `make_kea`, which takes an IP version and `is_supplied`.
"""

import functools
import json
import threading
from dataclasses import replace

import pytest

from neutron_lsn.backend.conformance.harness import FakeAgent, is_served
from neutron_lsn.backend.contract import Mode
from neutron_lsn.backend.errors import BackendError, BackendUnreachable
from neutron_lsn.db.database import DatabaseUnreachable
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.kea.addresses.former_records import FormerRecords
from neutron_lsn.kea.api.trial import naming
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.encoding.records import Identifier
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.kea.upkeep.declines import Declines
from neutron_lsn.model.resources import DhcpOption, FixedIp
from tests.support.database import database_in_memory
from tests.support.haproxy.model import HaproxyModel
from tests.support.kea.answers import DECLINE, DISCOVER, NAK, REBIND, REBOOT
from tools.lab.waiting import soon

THEIR_MAC = "00:00:5e:00:53:01"
both_versions = pytest.mark.parametrize("version", [4, 6])


class Site:
    """One network on a pair of servers of one IP version."""

    def __init__(self, version, make_kea, database):
        self.version, self._make_kea, self.database = version, make_kea, database
        self.relay, self.proxy = self.address(1), HaproxyModel("/run/lsn.sock")

    def build(self, *, is_supplied=True, is_shared=False, **settings):
        self.first, self.second = self.pair = [
            self._make_kea(self.version, is_supplied=is_supplied) for _ in range(2)
        ]
        self._others = [self._make_kea(4)] if self.version == 6 else []
        self._settings = {"persist": False, "timeout": 1, **settings}
        for daemon in self.pair if is_shared else ():
            daemon.add_subnet(7, self.prefix(link=9))
        self.start_agent()
        self.network = self.agent.add_network("10.1.0")
        self.subnet = self.network.subnet
        if self.version == 6:
            self.subnet = self.network.add_subnet(self.prefix(), "dhcpv6-stateful")
        return self

    def start_agent(self):
        daemons = {daemon.url: daemon for daemon in (*self.pair, *self._others)}
        urls = {v: [url for url in daemons if daemons[url].version == v] for v in (4, 6)}
        haproxy = HaproxySettings((self.proxy.name,), ("rack1",), 600)
        settings = KeaSettings(urls, ("rack1",), haproxy=haproxy, **self._settings)
        self.backend = KeaBackend(
            settings, self.database, lambda url, _: daemons[url], lambda *_: self.proxy
        )
        self.agent = FakeAgent(self.backend)
        self._watchers = self.backend.dhcp.watchers()
        if network := getattr(self, "network", None):
            self.agent.networks[network.id], network.lsn = network, self.backend.lsn(network.id)

    def watch(self):
        for watcher in self._watchers:
            watcher.look()

    def catalogue(self):
        servers = self.backend.dhcp.shared.servers
        return next(servers[each].catalogue for each in servers if each.url == self.first.url)

    def address(self, host, link=1):
        return f"10.{link}.0.{host}" if self.version == 4 else f"2001:db8:{link}::{host}"

    def prefix(self, link=1):
        return f"10.{link}.0.0/23" if self.version == 4 else f"2001:db8:{link}::/63"

    def add_port(self, host):
        return self.network.add_port(self.address(host), self.subnet)

    def give(self, port, *hosts):
        fixed = tuple(FixedIp(self.subnet.id, self.address(host)) for host in hosts)
        return self.network.put(replace(port, fixed_ips=fixed))

    def ask(self, daemon, kind, port, host=None):
        return daemon.answer(kind, port.mac_address, self.relay, host and self.address(host))

    def answers_to_a_running_guest(self, daemon, port, host):
        return {self.ask(daemon, kind, port, host) for kind in (REBIND, REBOOT)}

    def has_identity(self, host):
        return not isinstance(self.proxy.ask(self.address(host)), int)


class GuestSuite:
    @pytest.fixture
    def version(self):
        return 4

    @pytest.fixture
    def site(self, version, make_kea):
        database = database_in_memory()
        yield Site(version, make_kea, database)
        database.close()

    @pytest.mark.parametrize("fault", ["cut", "refused"])
    def test_classes_go_with_a_network_that_never_got_a_subnet(self, site, fault, monkeypatch):
        def own_classes():
            listed = site.first.ask("class-list")["client-classes"]
            return [each["name"] for each in listed if site.network.id in each["name"]]

        def send(request, timeout):
            if request["command"] != "network4-add":
                return real(request, timeout)
            if fault == "cut":
                raise BackendUnreachable("cut")
            duplicate = {"client-classes": [{"name": "DROP"}]}  # For a refusal in Kea's words.
            return real({"command": "class-add", "arguments": duplicate}, timeout)

        real = site.build().first.send
        options = (DhcpOption("tag:!ipxe,67", "snp.efi"),)
        site.network.put(replace(site.add_port(20), dhcp_options=options))
        with monkeypatch.context() as patch:
            patch.setattr(site.first, "send", send)
            site.network.apply()
        site.watch()
        assert own_classes()
        site.network.lsn.remove()
        assert own_classes() == []

    @both_versions
    @pytest.mark.parametrize("is_supplied", [True, False], ids=["supplied file", "old file"])
    def test_a_server_that_restarts_empty_is_silent_only_on_the_supplied_file(
        self, site, is_supplied
    ):
        port = site.build(is_supplied=is_supplied).add_port(20)
        site.network.apply()
        assert site.ask(site.first, REBIND, port, 20) == site.address(20)
        site.first.restart()
        assert site.ask(site.first, REBIND, port, 20) == (None if is_supplied else NAK)
        assert ("put this class" in (site.backend.check().degraded or "")) != is_supplied
        site.watch()
        assert NAK not in site.answers_to_a_running_guest(site.first, port, 20)

    @both_versions
    @pytest.mark.parametrize("is_shared", [False, True], ids=["ours", "shared"])
    def test_no_step_of_a_migration_or_a_rollback_takes_an_address(self, site, is_shared):
        port, heard = site.build(is_supplied=False, is_shared=is_shared).add_port(20), set()
        site.watch()
        send = site.first.send

        def send_and_ask(request, timeout):
            reply = send(request, timeout)
            if request["command"].endswith(("-add", "-del", "-update")):
                heard.update(site.answers_to_a_running_guest(site.first, port, 20))
            return reply

        site.first.send = send_and_ask
        site.network.apply(Mode.STANDBY)
        site.network.apply()
        site.network.lsn.remove()
        assert heard == {None, site.address(20)}

    @both_versions
    @pytest.mark.parametrize("is_shared", [False, True], ids=["ours", "shared"])
    def test_a_declined_address_is_freed_at_the_next_poll(self, site, is_shared):
        port = site.build(is_supplied=False, is_shared=is_shared).add_port(20)
        site.network.apply()
        assert site.ask(site.first, REBIND, port, 20) == site.address(20)
        site.watch()
        site.ask(site.first, DECLINE, port, 20)
        if site.version == 4:
            assert site.ask(site.first, REBIND, port, 20) == NAK
            assert list(Declines(site.catalogue()).new_network_ids()) == [site.network.id]
            site.network.lsn.invalidate()
            site.network.apply()
            assert list(Declines(site.catalogue()).new_network_ids()) == []
        assert site.ask(site.first, REBIND, port, 20) == site.address(20)

    @both_versions
    def test_a_subnet_that_the_operator_adds_is_spared(self, site):
        site.build().network.apply()
        site.first.add_subnet(7, site.prefix(link=9))
        site.watch()
        # Kea refuses this, since it has no pool. What counts is that it is heard.
        stranger = REBIND, THEIR_MAC, site.address(1, link=9), site.address(5, link=9)
        reserved = (
            {"ip_address": stranger[3]} if site.version == 4 else {"ip_addresses": stranger[3:]}
        )
        site.first.reserve(7, hw_address="00:00:5e:00:53:02", **reserved)
        assert site.first.answer(*stranger) == NAK
        assert site.first.answer(REBIND, THEIR_MAC, site.relay, site.address(5)) is None
        lines = site.backend.check().degraded.partition("in place of the old one into its file: ")[
            2
        ]
        [body] = json.loads(f"{{{lines}}}")["client-classes"]
        site.first.ask("class-update", {"client-classes": [body]})
        assert site.backend.check().degraded is None

    def test_the_operators_own_class_is_left_alone_and_check_says_what_to_add(self, site):
        theirs = {"name": "DROP", "test": "pkt4.msgtype == 8"}
        site.build(is_supplied=False).first.ask("class-add", {"client-classes": [theirs]})
        site.second.stop()
        site.network.apply()
        [held] = site.first.ask("class-get", {"name": "DROP"})["client-classes"]
        assert held["test"] == theirs["test"]
        assert "your class DROP: or (not member('KNOWN')" in site.backend.check().degraded

    def test_a_catch_all_subnet_overlaps_nothing_and_stands_in_for_the_class(self, site):
        port = site.build(is_supplied=False, is_shared=True).add_port(20)
        catch_all = {"id": 2**32 - 2, "subnet": "0.0.0.0/0", "match-client-id": False}
        for daemon in site.pair:
            daemon.ask("subnet4-add", {"subnet4": [catch_all]})
        assert site.answers_to_a_running_guest(site.first, port, 20) == {None}
        assert is_served(site.network.apply(), port)
        assert site.ask(site.first, DISCOVER, port) == site.address(20)
        assert site.backend.check().degraded is None

    @both_versions
    @pytest.mark.parametrize("agent_restarts", [False, True])
    def test_ports_wait_while_a_server_that_is_cut_off_may_mix_them_up(self, site, agent_restarts):
        moved, bystander = site.build().add_port(20), site.add_port(21)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            moved, heir, new = site.give(moved, 30), site.add_port(20), site.add_port(22)
            result = site.network.apply()
            if agent_restarts:
                site.start_agent()
                result = site.network.apply()
            ports = moved, heir, bystander, new
            assert [is_served(result, port) for port in ports] == [False, False, True, True]
            assert f"{site.first.url} cannot be reached" in str(result.unserved)
            assert (site.has_identity(20), site.has_identity(21)) == (False, site.version == 4)
        assert site.ask(site.first, DISCOVER, moved) == site.address(20)
        site.watch()
        result = site.network.apply()
        assert all(is_served(result, port) for port in ports)
        assert site.has_identity(20) == (site.version == 4)
        assert site.ask(site.first, DISCOVER, moved) == site.address(30)
        site.backend.dhcp.shared.formers.store()
        assert FormerRecords(site.database, "kea").read() == set()

    @both_versions
    @pytest.mark.parametrize("agent_restarts", [False, True])
    def test_ports_wait_for_a_server_that_has_kept_an_orphan(self, site, agent_restarts):
        orphan = site.build().add_port(20)
        site.network.apply()
        site.network.delete(orphan)
        site.network.lsn.apply(replace(site.network.desired(), keeps=lambda *_: True))
        site.backend.dhcp.store_formers()
        with site.first.cut_off():
            if agent_restarts:
                site.start_agent()
            site.watch()
            reborn = site.network.put(replace(site.add_port(30), mac_address=orphan.mac_address))
            heir = site.add_port(20)
            result = site.network.apply()
        assert site.ask(site.first, DISCOVER, reborn) == site.address(20)
        assert (is_served(result, reborn), is_served(result, heir)) == (False, False)
        site.watch()
        result = site.network.apply()
        assert (is_served(result, reborn), is_served(result, heir)) == (True, True)

    @pytest.mark.parametrize("comes_back", [False, True])
    def test_an_orphan_is_stored_until_it_is_deleted_or_comes_back(self, site, comes_back):
        def stored_after(desired):
            site.network.lsn.apply(desired)
            site.backend.dhcp.store_formers()
            return [each.address for each in FormerRecords(site.database, "kea").read()]

        orphan = site.build().add_port(20)
        site.network.apply()
        site.network.delete(orphan)
        keeping = replace(site.network.desired(), keeps=lambda *_: True)
        assert stored_after(keeping) == [site.address(20)]
        if comes_back:
            site.network.put(orphan)
        assert stored_after(site.network.desired()) == []

    def test_a_deleted_ports_guest_gets_no_identity_from_its_old_address(self, site):
        old, unused = site.build().add_port(20), site.add_port(21)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            site.network.delete(old)
            site.network.delete(unused)
            heir = site.add_port(20)
            anonymous = site.network.put(replace(site.add_port(21), device_id=""))
            result = site.network.apply()
        assert site.ask(site.first, DISCOVER, old) == site.address(20)
        assert (is_served(result, heir), site.has_identity(20)) == (False, False)
        assert is_served(result, anonymous)

    def test_a_running_guest_keeps_its_identity_whatever_its_port_gains_or_drops(self, site):
        old, running = site.build().add_port(20), site.add_port(21)
        named = replace(site.add_port(22), dhcp_options=(DhcpOption("client-id", "rack-7"),))
        site.network.put(named)
        site.network.apply()
        site.first.stop()
        site.network.delete(old)
        site.give(running, 21, 20)
        named = site.network.put(replace(named, dhcp_options=()))
        assert is_served(site.network.apply(), named)
        assert [site.has_identity(host) for host in (20, 21, 22)] == [False, True, True]

    def test_an_agent_that_has_reached_no_server_gives_no_new_identity(self, site):
        moved, _ = site.build().add_port(20), site.add_port(21)
        site.network.apply()
        site.give(moved, 30)
        site.add_port(20)
        site.proxy.restart()
        site.start_agent()
        with site.first.cut_off(), site.second.cut_off(), pytest.raises(BackendError):
            site.network.apply()
        assert (site.has_identity(20), site.has_identity(21)) == (False, True)
        site.watch()
        site.network.apply()
        assert site.has_identity(20)

    @both_versions
    def test_a_port_waits_while_servers_would_give_it_different_addresses_of_its_own(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            site.give(port, 30)
            site.network.apply()
            port = site.give(port, 20, 30)
            assert not is_served(site.network.apply(), port)
            assert site.has_identity(20) or site.version == 6
            port = site.give(port, 20)
            assert is_served(site.network.apply(), port)
        assert {site.ask(daemon, DISCOVER, port) for daemon in site.pair} == {site.address(20)}

    @pytest.mark.parametrize("version", [6])
    def test_a_port_waits_while_servers_have_its_addresses_in_different_orders(self, site):
        old = site.build().add_port(20)
        site.network.apply()
        old = site.give(old, 20, 30)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            site.network.delete(old)
            site.network.apply()
            port = site.network.put(replace(old, id="successor"))
            assert not is_served(site.network.apply(), port)
        offers = [site.ask(daemon, DISCOVER, port) for daemon in site.pair]
        assert offers == [site.address(20), site.address(30)]

    @pytest.mark.parametrize("version", [6])
    def test_a_port_does_not_wait_for_a_server_that_has_only_its_own_address(self, site):
        port = site.build().network.add_port("10.1.0.20")
        second = FixedIp(site.subnet.id, site.address(20))
        port = site.network.put(replace(port, fixed_ips=(*port.fixed_ips, second)))
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            snapshot, off = site.network.snapshot, replace(site.subnet, enable_dhcp=False)
            site.network.snapshot = replace(snapshot, subnets={**snapshot.subnets, off.id: off})
            assert is_served(site.network.apply(), port)

    @pytest.mark.parametrize("refills", [False, True])
    def test_a_first_pass_that_reaches_no_server_hides_no_former_address(self, site, refills):
        port = site.build().add_port(20)
        site.network.apply()
        port = site.give(port, 30)
        site.start_agent()
        with site.first.cut_off():
            with site.second.cut_off(), pytest.raises(BackendError):
                site.network.apply()
            site.watch()
            if refills:
                site.watch()
            assert not is_served(site.network.apply(), port)
        assert site.ask(site.first, DISCOVER, port) == site.address(20)

    def test_an_agent_that_was_paused_remembers_what_it_has_sent(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        site.network.lsn.invalidate_identities()
        site.second.restart()
        with site.first.cut_off():
            site.watch()
            port = site.give(port, 30)
            assert not is_served(site.network.apply(), port)
        assert site.ask(site.first, DISCOVER, port) == site.address(20)

    def test_a_database_that_hangs_delays_no_deletion_and_no_refill(self, site, monkeypatch):
        old, kept = site.build().add_port(20), site.add_port(21)
        site.network.apply()
        site.first.stop()
        site.network.delete(old)
        is_over = threading.Event()
        monkeypatch.setattr(site.database, "run", lambda _: is_over.wait(60))
        (stuck := threading.Thread(target=site.network.apply)).start()
        try:
            soon(lambda: len(site.second.reservations()) == 1)
            site.first.start()
            soon(lambda: site.watch() or site.ask(site.first, DISCOVER, kept))
            assert stuck.is_alive()
        finally:
            is_over.set()
            stuck.join()

    def test_what_a_server_was_never_sent_holds_no_port(self, site):
        site.build().network.apply()
        site.first.stop()
        site.watch()
        port = site.add_port(20)
        site.network.apply()
        port, heir = site.give(port, 30), site.add_port(20)
        result = site.network.apply()
        assert (is_served(result, port), is_served(result, heir)) == (True, True)

    @both_versions
    @pytest.mark.parametrize("is_noticed", [False, True])
    def test_a_successor_knows_what_only_an_absent_server_was_sent(self, site, is_noticed):
        site.build().network.apply()
        with site.second.cut_off():
            if is_noticed:
                site.watch()
            moved, bystander = site.add_port(20), site.add_port(21)
            site.network.apply()
        moved, heir = site.give(moved, 30), site.add_port(20)
        with site.first.cut_off():
            site.start_agent()
            result = site.network.apply()
            ports = moved, heir, bystander
            assert [is_served(result, port) for port in ports] == [False, False, True]
        site.watch()
        result = site.network.apply()
        assert all(is_served(result, port) for port in ports)
        site.backend.dhcp.shared.formers.store()
        assert FormerRecords(site.database, "kea").read() == set()

    @pytest.mark.parametrize("is_slow", [False, True])
    def test_a_new_reservation_is_stored_only_while_a_slow_server_lacks_it(
        self, site, monkeypatch, is_slow
    ):
        def store_and_send(request, timeout):
            if request["command"] == "reservation-add":
                dhcp.store_formers()
                meanwhile.extend(each.address for each in records.read())
            return send(request, timeout)

        records, dhcp = FormerRecords(site.database, "kea"), site.build().backend.dhcp
        send, meanwhile = site.second.send, []
        monkeypatch.setattr(site.second, "send", store_and_send)
        monkeypatch.setattr("neutron_lsn.kea.addresses.formers._SLOW_SECONDS", 0 if is_slow else 60)
        site.add_port(20)
        site.network.apply()
        dhcp.store_formers()
        assert (meanwhile, records.read()) == ([site.address(20)] * is_slow, set())

    def test_a_network_that_is_made_anew_waits_for_its_predecessor(self, site):
        old = site.build().add_port(20)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            with pytest.raises(BackendError):
                site.network.lsn.remove()
            successor = site.agent.add_network("10.1.0")
            port = successor.put(
                replace(successor.add_port("10.1.0.30"), mac_address=old.mac_address)
            )
            assert not is_served(successor.apply(), port)
        site.watch()
        site.agent.audited.clear()
        site.network.lsn.remove()
        assert successor.id in site.agent.audited
        successor.lsn.invalidate()
        assert is_served(successor.apply(), port)

    @both_versions
    @pytest.mark.parametrize("agent_restarts", [False, True])
    def test_a_mac_waits_while_its_link_is_another_networks_to_a_server(self, site, agent_restarts):
        mode = "dhcpv6-stateful" if site.version == 6 else None
        site.build(persist=True)
        second = site.network.add_subnet(site.prefix(link=4), mode)
        old = site.network.add_port(site.address(20, link=4), second)
        site.network.apply()
        with site.first.cut_off():
            site.watch()
            with pytest.raises(BackendError):
                site.network.lsn.remove()
            if agent_restarts:
                site.start_agent()
            successor, elsewhere = map(site.agent.add_network, ("10.1.0", "10.7.0"))
            subnet = successor.add_subnet(site.prefix(), mode) if mode else None
            port, fresh = (successor.add_port(site.address(host), subnet) for host in (20, 21))
            port = successor.put(replace(port, mac_address=old.mac_address))
            result = successor.apply()
            assert (is_served(result, port), is_served(result, fresh)) == (False, True)
            moved = replace(elsewhere.add_port("10.7.0.20"), mac_address=old.mac_address)
            elsewhere.put(moved)
            assert is_served(elsewhere.apply(), moved)
        assert site.ask(site.first, DISCOVER, port) == site.address(20, link=4)

    @both_versions
    def test_no_port_is_ready_while_another_network_has_its_relays_prefix(self, site):
        site.build().network.apply()
        mode = "dhcpv6-stateful" if site.version == 6 else None
        successor = site.agent.add_network("10.1.0" if site.version == 4 else "10.7.0")
        if site.version == 6:
            successor.add_subnet(site.prefix(), mode)
        address = site.address(20, link=4)
        port = successor.add_port(address, successor.add_subnet(site.prefix(link=4), mode))
        result = successor.apply()
        assert site.ask(site.first, DISCOVER, port) is None
        assert not is_served(result, port)
        assert "the relay may be in" in str(result.unserved)
        site.network.lsn.remove()
        successor.lsn.invalidate()
        assert is_served(successor.apply(), port)
        assert site.ask(site.first, DISCOVER, port) == address

    @pytest.mark.parametrize("version", [6])
    def test_a_later_subnet_that_overlaps_holds_only_the_ports_that_are_on_it(self, site):
        site.build().network.apply()
        other = site.agent.add_network("10.7.0")
        first = other.add_subnet(site.prefix(link=7), "dhcpv6-stateful")
        later = FixedIp(other.add_subnet(site.prefix(), "dhcpv6-stateful").id, site.address(20))
        spared, port = other.add_port(site.address(20, link=7), first), other.add_port("10.7.0.20")
        port = other.put(replace(port, fixed_ips=(*port.fixed_ips, later)))
        result = other.apply()
        assert (is_served(result, spared), is_served(result, port)) == (True, False)

    @pytest.mark.parametrize("version", [6])
    def test_a_server_that_is_refilled_before_its_restart_is_noticed_sends_no_nak(self, site):
        later = site.build().network.add_subnet(site.prefix(link=4), "dhcpv6-stateful")
        port = site.network.add_port(address := site.address(20, link=4), later)
        site.network.apply()
        site.first.restart()
        site.network.lsn.invalidate()
        site.add_port(21)
        site.network.apply()
        assert site.ask(site.first, DISCOVER, port) == address
        assert site.first.answer(REBOOT, port.mac_address, site.relay, address) != NAK

    def test_an_old_reservation_is_stored_first_though_the_database_fails_once(
        self, site, monkeypatch
    ):
        def fail_once(*arguments):
            if not held_at:
                held_at.append(None)
                raise DatabaseUnreachable("its connection has gone")
            held_at.append(len(site.first.reservations()))
            change(*arguments)

        port, held_at, change = site.build().add_port(20), [], FormerRecords.change
        site.network.apply()
        monkeypatch.setattr(FormerRecords, "change", fail_once)
        site.network.delete(port)
        site.network.apply()
        assert held_at[:2] == [None, 1]

    def test_a_port_waits_until_no_file_has_its_old_address(self, site):
        port = site.build(persist=True).add_port(20)
        site.network.apply()
        site.watch()
        port = site.give(port, 30)
        assert not is_served(site.network.apply(), port)
        soon(lambda: site.watch() or is_served(site.network.apply(), port))
        site.first.restart()
        assert site.ask(site.first, DISCOVER, port) == site.address(30)

    def test_a_takeover_looks_again_at_each_network_that_waits_for_a_save(self, site):
        port, other = site.build(persist=True).add_port(20), site.agent.add_network("10.7.0")
        site.network.apply()
        site.watch()
        port = site.give(port, 30)
        assert not is_served(site.network.apply(), port)
        site.agent.audited.clear()
        site.backend.take_over()
        other.apply()
        assert site.network.id in site.agent.audited

    @pytest.mark.parametrize("agent_restarts", [False, True])
    def test_a_file_counts_though_its_reservation_was_deleted_by_hand(self, site, agent_restarts):
        port = site.build(persist=True).add_port(20)
        site.network.apply()
        site.watch()
        [subnet] = site.first.ask("subnet4-list")["subnets"]
        key = Identifier("hw-address", port.mac_address)
        site.first.ask("reservation-del", naming(subnet["id"], key))
        port = site.give(port, 30)
        site.start_agent() if agent_restarts else site.network.lsn.invalidate()
        assert f"{site.first.url} has yet to save" in str(site.network.apply().unserved)
        site.first.restart()
        assert site.ask(site.first, DISCOVER, port) == site.address(20)

    def test_a_restart_from_an_older_file_is_not_saved_as_if_it_were_current(self, site):
        port = site.build(persist=True).add_port(20)
        site.network.apply()
        site.watch()
        site.give(port, 30)
        site.network.apply()
        site.first.restart()
        formers = site.backend.dhcp.shared.formers
        for server, upkeep in site.backend.dhcp.shared.servers.items():
            server.probe()
            upkeep.saver.save()
            formers.settle(server)
        assert [each.address for each in formers.around(site.network.id, ())] == [site.address(20)]

    def test_a_guest_keeps_its_address_though_its_port_gains_one_and_all_restarts(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        port = site.give(port, 20, 30)
        for daemon in site.pair:
            daemon.restart()
        site.start_agent()
        site.network.apply()
        assert site.answers_to_a_running_guest(site.first, port, 20) == {site.address(20)}

    @both_versions
    def test_a_mac_that_moves_while_a_server_is_down_gets_its_new_address(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        site.ask(site.first, REBIND, port, 20)
        site.first.stop()
        port = site.give(port, 30)
        site.network.apply()
        site.first.start()
        site.watch()
        site.network.apply()
        assert site.ask(site.first, DISCOVER, port) == site.address(30)
        assert site.ask(site.first, REBIND, port, 20) == NAK

    @both_versions
    def test_a_guest_is_told_to_leave_a_subnet_that_is_gone(self, site):
        port = site.build().add_port(20)
        mode = "dhcpv6-stateful" if site.version == 6 else None
        gone, old = site.network.add_subnet(site.prefix(link=4), mode), site.address(20, link=4)
        site.network.apply()
        assert site.ask(site.first, REBIND, port, 20) == site.address(20)
        port = site.network.put(replace(port, fixed_ips=(FixedIp(gone.id, old),)))
        site.network.apply()
        rebind = functools.partial(site.first.answer, REBIND, port.mac_address, site.relay, old)
        assert rebind() == old
        site.give(port, 20)
        site.network.apply()
        assert rebind() == NAK
        subnets = {k: v for k, v in site.network.snapshot.subnets.items() if k != gone.id}
        site.network.snapshot = replace(site.network.snapshot, subnets=subnets)
        site.network.apply()
        assert rebind() == NAK

    @both_versions
    def test_the_leases_of_a_subnet_that_is_deleted_while_a_server_is_down_go(self, site):
        port = site.build().add_port(20)
        site.network.apply()
        site.ask(site.first, REBIND, port, 20)
        site.first.stop()
        site.network.snapshot = replace(site.network.snapshot, subnets={}, ports={})
        site.network.apply()
        site.start_agent()
        site.network.apply()
        site.first.start()
        assert site.version == 6 or site.first.lease(site.address(20))
        site.watch()
        assert not site.first.lease(site.address(20))
