"""What the back end must do with Kea's API. Real daemons and their model both pass this.

A subclass gives the fixture `daemons`: two for IPv4, then two for IPv6.
"""

import contextlib
import threading
from dataclasses import replace

import pytest

from neutron_lsn.backend.conformance import BackendConformance
from neutron_lsn.backend.conformance.harness import FakeAgent, is_served
from neutron_lsn.backend.contract import Mode
from neutron_lsn.backend.errors import BackendRefused, BackendUnreachable
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.replicas.leases import SEEDED
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.model.cloud_id import CloudId
from neutron_lsn.model.dhcp_options import DhcpSettings
from neutron_lsn.model.resources import DhcpOption, FixedIp
from neutron_lsn.model.serving import ServiceSettings
from tests.support.database import database_in_memory

A, B = "192.0.2.10", "192.0.2.11"
_READS = ("get", "get-all", "get-page", "list", "list-commands")


class Pairs:
    """The conformance suite's view of the daemons, and the commands that they are sent."""

    def __init__(self, daemons, database):
        self.daemons, self._database = daemons, database
        self.first, self.second = daemons[:2]
        self.sent = []

    def backend(self, cloud="", **settings):
        urls = {v: [each.url for each in self.daemons if each.version == v] for v in (4, 6)}
        options = KeaSettings(**{"urls": urls, "physical_networks": ("rack1",), **settings})
        backend = KeaBackend(replace(options, timeout=1), self._database, self._connect)
        backend.cloud_id = CloudId(cloud)
        return backend

    def addresses(self, network_id, mac_address):
        found = [daemon.addresses(network_id, mac_address) for daemon in self.daemons]
        assert (found[0], found[2]) == (found[1], found[3])
        return found[0] | found[2]

    def lose(self, network_id):
        for daemon in self.daemons:
            for host in daemon.reservations(network_id):
                daemon.unreserve(host)

    def writes(self):
        """Those to the first server since the last call."""
        sent, self.sent = self.sent, []
        return [name for url, name in sent if url == self.first.url and not name.endswith(_READS)]

    def _connect(self, url, settings):
        [daemon], pairs = (each for each in self.daemons if each.url == url), self

        class Noting:
            def send(self, request, timeout):
                pairs.sent.append((url, request["command"]))
                return daemon.send(request, timeout)

        return Noting()


def with_options(network, port, **options):
    typed = tuple(DhcpOption(name.removeprefix("_"), value) for name, value in options.items())
    return network.put(replace(port, dhcp_options=typed))


def lacks(result):
    return [str(each) for each in result.unserved if "no metadata" not in each.reason]


def notice(backend):
    """As the watchers would. `check` probes each server while they are not running."""
    return backend.check().degraded


class KeaSuite(BackendConformance):
    @pytest.fixture
    def servers(self, daemons):
        database = database_in_memory()
        yield Pairs(daemons, database)
        database.close()

    @pytest.fixture
    def backend(self, servers):
        return servers.backend()

    def test_a_slow_server_holds_up_no_write_to_another(self, network, servers, monkeypatch):
        network.apply()
        both = threading.Barrier(2, timeout=30)
        for daemon in (servers.first, servers.second):

            def send(request, timeout, send_now=daemon.send):
                if request["command"] == "reservation-add":
                    both.wait()
                return send_now(request, timeout)

            monkeypatch.setattr(daemon, "send", send)
        port = network.add_port(A)
        assert network.apply().is_served(port)
        assert servers.addresses(network.id, port.mac_address) == {A}

    @pytest.mark.parametrize("others", [1, 200])
    def test_a_port_event_costs_three_requests_a_server(self, network, servers, others):
        for number in range(others):
            network.add_port(f"192.0.2.{20 + number}")
        network.apply()
        servers.sent.clear()
        port = network.add_port(A)
        network.apply()
        assert len(servers.sent) == 6
        assert servers.writes() == ["reservation-add", "lease4-update"]
        network.delete(port)
        network.apply()
        assert len(servers.sent) == 4
        assert servers.writes() == ["reservation-del", "lease4-del"]

    def test_a_restarted_agent_writes_nothing(self, network, servers):
        options = {"_43": "01:01:61", "_4": "01:02:03", "tag:ipxe,67": "a", "router": ""}
        with_options(network, network.add_port(A), **options)
        network.add_port("2001:db8::10", network.add_subnet("2001:db8::/64", "dhcpv6-stateful"))
        before = lacks(network.apply())
        servers.sent.clear()
        network.lsn = FakeAgent(servers.backend()).backend.lsn(network.id)
        assert lacks(network.apply()) == before
        assert [name for _, name in servers.sent if not name.endswith(_READS)] == []

    def test_a_reused_address_gets_a_marked_lease(self, network, servers):
        old = network.add_port(A)
        network.apply()
        network.delete(old)
        new = network.add_port(A)
        network.apply()
        for lease in (servers.first.lease(A), servers.second.lease(A)):
            assert (lease["hw-address"], lease["hostname"]) == (new.mac_address, SEEDED)
        network.lsn.remove()
        assert not servers.first.lease(A)

    @pytest.mark.parametrize("fault", [{"state": 1}, {"hw-address": "fa:16:3f:00:00:01"}])
    def test_an_audit_frees_an_address_that_is_declined_or_anothers(self, network, servers, fault):
        port = network.add_port(A)
        network.apply()
        lease = {"ip-address": A, "hw-address": port.mac_address, "force-create": True}
        lease["subnet-id"] = servers.first.subnets()["192.0.2.0/24"]
        servers.first.ask("lease4-update", lease | fault)
        network.lsn.invalidate()
        assert network.apply().corrected
        freed = servers.first.lease(A)
        assert (freed["state"], freed["hw-address"]) == (2, port.mac_address)

    def test_a_lease_that_an_earlier_subnet_has_left_blocks_no_address(self, network, servers):
        servers.first.add_subnet(7, "192.0.2.0/24")
        left = {"ip-address": A, "hw-address": "fa:16:3f:00:00:01", "force-create": True}
        servers.first.ask("lease4-update", left | {"subnet-id": 7})
        servers.first.restart()
        assert servers.first.lease(A)
        port = with_options(network, network.add_port(A), **{"client-id": "rack-7"})
        assert is_served(network.apply(), port)
        assert servers.first.lease(A)["hw-address"] == port.mac_address

    def test_endless_leases_read_back_as_they_were_written(self, network, servers):
        port = network.add_port(A)
        network.add_subnet("2001:db8::/64", "dhcpv6-stateless")
        settings = ServiceSettings(DhcpSettings("", 2**32 - 1))
        desired = replace(network.desired(), settings=settings)
        assert is_served(network.lsn.apply(desired), port)
        assert list(network.lsn.diff(desired)) == []

    def test_two_ports_can_swap_addresses(self, network, servers):
        one, other = network.add_port(A), network.add_port(B)
        network.apply()
        network.put(replace(one, fixed_ips=other.fixed_ips))
        network.put(replace(other, fixed_ips=one.fixed_ips))
        assert lacks(network.apply()) == []
        assert servers.addresses(network.id, one.mac_address) == {B}

    def test_a_port_keeps_its_address_when_it_gains_another(self, network, servers):
        port = network.add_port(A)
        network.apply()
        network.put(replace(port, fixed_ips=(FixedIp(network.subnet.id, B), *port.fixed_ips)))
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == {A}

    def test_a_malformed_port_keeps_its_reservation(self, network, servers):
        port = network.add_port(A)
        network.apply()
        network.put(replace(port, mac_address="", defect="its mac_address is no MAC"))
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == {A}

    @pytest.mark.parametrize(
        ("name", "value", "reason"),
        [
            ("4", "01:02:03", "Kea says: option data does not match"),
            ("122", "text", "would not send this value"),
            ("54", "192.0.2.66", "only the server"),
        ],
    )
    def test_a_bad_option_costs_its_port_nothing_else(self, network, servers, name, value, reason):
        port = with_options(network, network.add_port(A), _67="one")
        network.apply()
        servers.sent.clear()
        port = with_options(network, port, _67="two", **{name: value})
        result = network.apply()
        assert is_served(result, port)
        [line] = lacks(result)
        assert line.startswith(f"port {port.id}: its option '{name}' is left out")
        assert reason in line
        [host] = servers.first.reservations()
        assert [bytes.fromhex(each["data"]) for each in host["option-data"]] == [b"two"]
        assert servers.writes().count("reservation-update") == 1

    def test_a_client_id_that_stands_for_another_port_is_left_out(self, network, servers):
        victim, first, second = (network.add_port(f"192.0.2.{n}") for n in (5, 6, 7))
        second = with_options(network, second, **{"client-id": "rack-7"})
        network.apply()
        for value in ("rack-7", f"01:{victim.mac_address}"):
            with_options(network, first, **{"client-id": value})
            [line] = lacks(network.apply())
            assert line.startswith(f"port {first.id}: its option 'client-id' is left out")
            assert servers.addresses(network.id, first.mac_address) == {"192.0.2.6"}
            by_id = (host for host in servers.first.reservations() if "client-id" in host)
            assert {host["ip-address"] for host in by_id} == {"192.0.2.7"}

    @pytest.mark.parametrize("cidr", ["192.0.2.0/24", "192.0.2.128/25", "192.0.0.0/16"])
    def test_the_operators_subnet_on_one_server_keeps_ours_off_both(self, network, servers, cidr):
        servers.second.add_subnet(7, cidr)
        port = network.add_port(A)
        result = network.apply()
        assert not is_served(result, port)
        assert "subnet 192.0.2.0/24: no DHCP, since it overlaps" in lacks(result)[0]
        assert (servers.first.subnets(), servers.second.subnets()) == ({}, {cidr: 7})
        assert list(network.lsn.diff(network.desired())) == []
        with pytest.raises(BackendRefused, match="would have no DHCP"):
            network.apply(Mode.STANDBY)

    def test_a_later_subnet_waits_until_the_earlier_is_gone(self, agent, network, servers):
        later = agent.add_network("203.0.113")
        nested = later.add_port("192.0.2.130", later.add_subnet("192.0.2.128/25"))
        own, earlier = later.add_port("203.0.113.5"), network.add_port(A)
        network.apply()
        result = later.apply()
        assert (is_served(result, own), is_served(result, nested)) == (True, False)
        assert "192.0.2.0/24" not in str(lacks(result))
        assert servers.addresses(network.id, earlier.mac_address) == {A}
        network.lsn.remove()
        assert agent.audited[-1] == later.id
        later.lsn.invalidate()
        assert is_served(later.apply(), nested)

    def test_the_earlier_subnet_wins_though_the_servers_and_the_agent_restart(
        self, agent, network, servers
    ):
        later = agent.add_network("192.0.2")
        ports = network.add_port(A), later.add_port(A)
        network.apply()
        later.apply()
        for daemon in servers.daemons:
            daemon.restart()
        restarted = FakeAgent(servers.backend()).backend
        network.lsn, later.lsn = restarted.lsn(network.id), restarted.lsn(later.id)
        assert not is_served(later.apply(), ports[1])
        assert is_served(network.apply(), ports[0])

    def test_a_subnet_can_be_made_anew_with_the_same_prefix(self, network, servers):
        network.apply()
        network.snapshot = replace(network.snapshot, subnets={})
        port = network.add_port(A, network.add_subnet("192.0.2.0/24"))
        assert is_served(network.apply(), port)

    def test_a_subnet_outside_the_allowed_prefixes_is_reported(self, servers):
        network = FakeAgent(servers.backend(allowed_prefixes=("192.0.0.0/16",))).add_network(
            "192.0.2"
        )
        network.add_subnet("203.0.113.0/24")
        [line] = lacks(network.apply())
        assert line.startswith("subnet 203.0.113.0/24: no DHCP, since it is outside")
        assert [*servers.first.subnets()] == ["192.0.2.0/24"]

    def test_narrowing_the_allowed_prefixes_cuts_off_no_guest(self, network, servers):
        port = network.add_port(A)
        network.apply()
        servers.first.restart()
        network.lsn = FakeAgent(servers.backend(allowed_prefixes=("10.0.0.0/8",))).backend.lsn(
            network.id
        )
        assert lacks(network.apply()) == []
        assert servers.addresses(network.id, port.mac_address) == {A}

    @pytest.mark.parametrize("has_subnet", [True, False], ids=["subnet", "empty link"])
    def test_another_cloud_with_our_deployment_id_is_left_alone(self, servers, has_subnet):
        network = FakeAgent(servers.backend("production")).add_network("192.0.2")
        network.add_port(A)
        network.apply()
        for daemon in servers.daemons[:2] * (not has_subnet):
            daemon.ask("subnet4-del", {"id": daemon.subnets()["192.0.2.0/24"]})
        staging = FakeAgent(servers.backend("staging", server_set="other")).backend
        servers.writes()
        assert staging.network_ids() == set()
        with contextlib.suppress(BackendRefused):
            staging.lsn(network.id).remove()
        with pytest.raises(BackendRefused, match="serves it for the cloud production"):
            staging.lsn(network.id).apply(network.desired())
        assert servers.writes() == []

    def test_a_network_gets_its_stamp_and_keeps_its_leases(self, network, servers):
        port = network.add_port(A)
        network.apply()
        backend = FakeAgent(servers.backend("production")).backend
        assert backend.network_ids() == backend.unstamped_network_ids() == {network.id}
        network.lsn = backend.lsn(network.id)
        servers.writes()
        network.apply()
        assert servers.writes() == ["subnet4-update"]
        assert servers.addresses(network.id, port.mac_address) == {A}
        assert (backend.network_ids(), backend.unstamped_network_ids()) == ({network.id}, set())

    def test_without_its_servers_dhcpv6_is_reported_and_ipv4_is_served(self, servers):
        network = FakeAgent(servers.backend(urls={4: [servers.first.url]})).add_network("192.0.2")
        second = FixedIp(network.add_subnet("2001:db8::/64", "dhcpv6-stateful").id, "2001:db8::a")
        port = network.add_port(A)
        port = network.put(replace(port, fixed_ips=(*port.fixed_ips, second)))
        result = network.apply()
        assert is_served(result, port)
        assert lacks(result) == [
            "subnet 2001:db8::/64: no DHCP, since DHCPv6 needs [kea] dhcp6_urls"
        ]

    def test_ids_stay_in_their_range_and_avoid_the_operators(self, servers):
        servers.first.add_subnet(11, "10.0.0.0/24")
        agent = FakeAgent(servers.backend(subnet_ids=range(10, 13)))
        for prefix in ("192.0.2", "203.0.113"):
            agent.add_network(prefix).apply()
        assert sorted(servers.first.subnets().values()) == [10, 11, 12]
        agent.add_network("10.9.9").apply()
        assert len(servers.first.subnets()) == 3

    def test_each_segment_is_a_link_of_its_own(self, network, servers):
        port, second = network.add_port(A), network.add_subnet("203.0.113.0/24")
        network.apply()
        routed = {s.id: replace(s, segment_id=s.id, local=False) for s in (network.subnet, second)}
        network.snapshot = replace(network.snapshot, subnets=routed)
        servers.sent.clear()
        assert is_served(network.apply(), port)
        assert not any(name.startswith("reservation") for name in servers.writes())
        listed = servers.first.ask("subnet4-list")["subnets"]
        assert {each["shared-network-name"].rpartition(":")[2] for each in listed} == {*routed}
        assert len(servers.first.ask("network4-list")["shared-networks"]) == 2

    def test_a_subnet_that_a_crash_left_outside_its_link_is_found(self, backend, network, servers):
        network.apply()
        [listed] = servers.first.ask("subnet4-list")["subnets"]
        link = {"name": listed["shared-network-name"], "id": listed["id"]}
        servers.first.ask("network4-subnet-del", link)
        assert len(list(network.lsn.diff(network.desired()))) == 1
        network.apply()
        assert servers.first.ask("subnet4-list")["subnets"] == [listed]

    def test_the_operators_reservations_and_another_cloud_are_left_alone(self, network, servers):
        other = FakeAgent(servers.backend(deployment_id="other", server_set="other"))
        other.add_network("203.0.113").apply()
        network.apply()
        theirs = {"hw_address": "00:00:5e:00:53:01", "ip_address": A}
        for daemon in (servers.first, servers.second):
            daemon.reserve(daemon.subnets()["192.0.2.0/24"], **theirs)
        clashing, port = network.add_port(A), network.add_port(B)
        result = network.apply()
        assert (is_served(result, clashing), is_served(result, port)) == (False, True)
        assert "a reservation that is not ours" in lacks(result)[0]
        assert servers.addresses(network.id, theirs["hw_address"]) == {A}
        assert not servers.first.lease(A)
        network.lsn.remove()
        assert [*servers.first.subnets()] == ["203.0.113.0/24"]

    def test_a_server_that_has_restarted_unnoticed_is_refilled_by_the_next_event(
        self, network, servers
    ):
        old = network.add_port(A)
        network.apply()
        own = {"ip-address": A, "hw-address": old.mac_address, "hostname": "own"}
        own |= {"subnet-id": servers.first.subnets()["192.0.2.0/24"], "force-create": True}
        servers.first.ask("lease4-update", own)
        servers.first.restart()
        new = network.add_port(B)
        assert is_served(network.apply(), new)
        assert servers.addresses(network.id, old.mac_address) == {A}
        assert servers.first.lease(A)["hostname"] == "own"

    def test_with_one_server_down_ports_are_served_and_it_catches_up_stale_entries_first(
        self, backend, network, servers
    ):
        old = network.add_port(B)
        network.apply()
        with servers.first.cut_off():
            assert servers.first.url in notice(backend)
            network.delete(old)
            new = network.add_port(A)
            result = network.apply()
            assert (is_served(result, new), result.retry) == (True, None)
        assert notice(backend) is None
        servers.sent.clear()
        network.apply()
        assert servers.writes() == [
            "reservation-del",
            "lease4-del",
            "reservation-add",
            "lease4-update",
        ]

    def test_a_network_is_not_gone_while_a_server_that_is_cut_off_has_it(
        self, agent, backend, network, servers
    ):
        network.apply()
        successor = agent.add_network("192.0.2")
        port = successor.add_port(A)
        with servers.first.cut_off():
            notice(backend)
            with pytest.raises(BackendUnreachable):
                network.lsn.remove()
            assert network.lsn.may_exist()
            assert is_served(successor.apply(), port)
        notice(backend)
        assert "no DHCP from" in lacks(successor.apply())[0]
        network.lsn.remove()
        assert agent.audited[-1] == successor.id
        successor.lsn.invalidate()
        assert lacks(successor.apply()) == []
        assert servers.addresses(successor.id, port.mac_address) == {A}

    def test_with_a_pair_down_only_its_ports_wait(self, backend, network, servers):
        port = network.add_port(A)
        second = network.add_port(
            "2001:db8::a", network.add_subnet("2001:db8::/64", "dhcpv6-stateful")
        )
        for daemon in servers.daemons[2:]:
            daemon.stop()
        result = network.apply()
        assert (is_served(result, port), is_served(result, second)) == (True, False)
        assert result.retry
        for daemon in servers.daemons[:2]:
            daemon.stop()
        for call in (backend.check, network.apply, backend.network_ids):
            with pytest.raises(BackendUnreachable):
                call()

    def test_a_server_that_is_cut_off_may_have_guests(self, network, servers):
        network.add_port(A)
        network.apply()
        servers.first.restart()
        with servers.second.cut_off():
            assert FakeAgent(servers.backend()).backend.lsn(network.id).guests() is None
