"""What the back end must do with HAProxy. Real proxies and their model both pass this.

A subclass gives the fixture `proxies`, with two. Kea is its model.
"""

import time
import types
from dataclasses import replace

import pytest

from neutron_lsn.backend.conformance import harness
from neutron_lsn.backend.conformance.harness import FakeAgent, is_served
from neutron_lsn.backend.conformance.metadata import MetadataConformance
from neutron_lsn.backend.contract import Authority, Mode
from neutron_lsn.backend.errors import BackendUnreachable, RetryLater
from neutron_lsn.db import tables
from neutron_lsn.db.database import DatabaseUnreachable
from neutron_lsn.db.server_records import ServerRecords
from neutron_lsn.haproxy.records import IdentityRecords
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.network.lsn import DhcpLsn
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.model.cloud_id import CloudId
from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.model.resources import HostRoute
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.model.sides import Placement
from tests.support.database import database_in_memory, empty
from tests.support.kea.model import KeaModel
from tools.lab.haproxy import SECRET, signature_of

BESIDE_OVN = Placement(runs_ovn=True, ovn_leaves_baremetal=True)
A, B, C = "192.0.2.10", "192.0.2.11", "192.0.2.12"


class Site:
    def __init__(self, proxies, database):
        self.proxies, self.database = proxies, database
        self.first, self.second = proxies
        self.kea = KeaModel(4, "http://kea-1:8004/")

    def backend(self, identity_ttl=600, on=("rack1", "rack2"), cloud="", **settings):
        by_name = {proxy.name: proxy for proxy in settings.pop("proxies", self.proxies)}
        keas = {kea.url: kea for kea in (self.kea, *settings.pop("more_keas", ()))}
        haproxy = HaproxySettings(tuple(by_name), ("rack1",), identity_ttl)
        options = KeaSettings({4: list(keas)}, on, haproxy=haproxy, **settings)
        backend = KeaBackend(options, self.database, lambda u, _: keas[u], lambda n, _: by_name[n])
        backend.cloud_id = CloudId(cloud)
        return backend

    def restart_agent(self, *networks, **settings):
        agent = FakeAgent(self.backend(**settings))
        agent.backend.check()
        for network in networks:
            agent.networks[network.id], network.lsn = network, agent.backend.lsn(network.id)
        return agent

    def answers(self, address):
        return [proxy.ask(address) for proxy in self.proxies]

    def instance(self, network_id, ip_address):
        one, other = (None if isinstance(each, int) else each for each in self.answers(ip_address))
        assert one == other
        return one and one[0]

    def routes(self):
        [subnet] = self.kea.by_id.values()
        return next((o["data"] for o in subnet["option-data"] if o["code"] == 121), "").lower()


def identity(port, secret=SECRET):
    return port.device_id, port.project_id, signature_of(port.device_id, secret)


def watch(backend):
    for watcher in backend.metadata.watchers:
        watcher.look()


def lacks(result):
    return list(map(str, result.unserved))


def change_subnet(network, **fields):
    subnets = {network.subnet.id: replace(network.subnet, **fields)}
    network.snapshot = replace(network.snapshot, subnets=subnets)


def change_network(network, **fields):
    network.snapshot = replace(
        network.snapshot, network=replace(network.snapshot.network, **fields)
    )


def signing_with(secret):
    return lambda **more: ServiceSettings(**more | {"proxy": MetadataProxy(secret=secret)})


class HaproxySuite(MetadataConformance):
    @pytest.fixture
    def servers(self, proxies, monkeypatch):
        monkeypatch.setattr(harness, "ServiceSettings", signing_with(SECRET))
        database = database_in_memory()
        yield Site(proxies, database)
        database.close()

    @pytest.fixture
    def backend(self, servers):
        return servers.backend()

    @pytest.fixture
    def clock(self, monkeypatch):
        """The agent's. Set it back to write deadlines that the proxies find past."""
        clock = types.SimpleNamespace(ahead=0)
        clock.time = lambda: time.time() + clock.ahead
        clock.monotonic = lambda: time.monotonic() + clock.ahead
        for module in ("fleet", "identities", "ledger", "proxy", "watcher"):
            monkeypatch.setattr(f"neutron_lsn.haproxy.{module}.time", clock)
        monkeypatch.setattr("neutron_lsn.backend.kit.identities.time", clock)
        return clock

    def test_a_stranger_gets_503_until_the_agent_has_caught_up_and_then_404(
        self, agent, backend, network, servers
    ):
        assert servers.answers(A) == [503, 503]
        port, agent.has_caught_up = network.add_port(A), lambda: False
        assert lacks(network.apply()) == []
        watch(backend)
        assert (servers.answers(A), servers.answers(B)) == ([identity(port)] * 2, [503, 503])
        del agent.has_caught_up
        watch(backend)
        assert servers.answers(B) == [404, 404]

    @pytest.mark.parametrize(
        "device_id",
        ["a;clear map #0", "a b", "a:b:c", "%0d%0aX-Tenant-ID: b", "a\\", "%[src]+<<", '"' * 255],
    )
    def test_an_odd_device_id_reaches_nova_as_typed(self, network, servers, device_id):
        other, port = (
            network.add_port(B),
            network.put(replace(network.add_port(A), device_id=device_id)),
        )
        assert lacks(network.apply()) == []
        assert (servers.first.ask(A), servers.first.ask(B)) == (identity(port), identity(other))
        assert list(network.lsn.diff(network.desired())) == []

    @pytest.mark.parametrize("device_id", ["a\nclear map #0", "a\r\nX-Tenant-ID: b", " a", "é"])
    def test_a_device_id_that_fits_no_header_costs_only_its_metadata(
        self, backend, network, servers, device_id
    ):
        other, port = network.add_port(B), network.add_port(A)
        network.apply()
        port = network.put(replace(port, device_id=device_id))
        result = network.apply()
        watch(backend)
        reason = f"no metadata, since device_id {device_id!r} cannot stand in an HTTP header"
        assert (lacks(result), is_served(result, port)) == ([f"port {port.id}: {reason}"], True)
        assert (servers.first.ask(A), servers.first.ask(B)) == (404, identity(other))

    @pytest.mark.parametrize(
        ("of_network", "of_subnet", "reason"),
        [
            ({"physical_networks": ("rack2",)}, {}, "its physical network is not listed"),
            ({"physical_networks": ("rack1", "rack2")}, {}, "its physical network is not listed"),
            ({"physical_networks": ()}, {}, "its physical network is not listed"),
            ({}, {"physical_networks": ("rack2",)}, "its physical network is not listed"),
            ({}, {"enable_dhcp": False}, "its DHCP is off"),
            ({"placement": BESIDE_OVN}, {}, "that is left to OVN"),
        ],
    )
    def test_a_subnet_that_stops_qualifying_loses_its_identities_and_is_reported(
        self, network, servers, of_network, of_subnet, reason
    ):
        network.put(replace(network.add_port(A), is_baremetal=True))
        network.apply()
        change_network(network, **of_network)
        change_subnet(network, **of_subnet)
        [line] = lacks(network.apply())
        assert line.startswith(f"subnet 192.0.2.0/24: guests get no metadata, since {reason}")
        assert servers.instance(network.id, A) is None

    def test_on_a_routed_network_the_subnets_own_segment_counts(self, network, servers):
        port = network.add_port(A)
        change_network(network, physical_networks=("rack1", "rack2"))
        change_subnet(network, physical_networks=("rack1",))
        network.apply()
        assert servers.first.ask(A) == identity(port)

    def test_guests_get_one_route_to_metadata(self, network, servers):
        to_metadata, default = "20a9fea9fe", "00c0000201"
        network.apply()
        assert servers.routes() == f"{to_metadata}c0000201{default}"
        change_subnet(network, host_routes=(HostRoute("169.254.169.254/32", "192.0.2.9"),))
        network.apply()
        assert servers.routes() == f"{to_metadata}c0000209{default}"
        change_subnet(network, gateway_ip=None)
        [line] = lacks(network.apply())
        assert (line.endswith("it has no gateway to a proxy"), servers.routes()) == (True, "")

    @pytest.mark.parametrize("enable_dhcp", [True, False])
    def test_an_overlapping_subnet_takes_no_identity(self, agent, network, servers, enable_dhcp):
        victim, later = network.add_port(A), agent.add_network("192.0.2")
        change_subnet(later, enable_dhcp=enable_dhcp)
        later.add_port(A)
        network.apply()
        later.apply()
        later.lsn.withdraw_identities()
        later.lsn.remove()
        assert servers.answers(A) == [identity(victim)] * 2

    def test_a_network_that_is_down_or_removed_has_no_identities(self, backend, network, servers):
        network.add_port(A)
        for end in (lambda: network.apply(Mode.DISABLED), network.lsn.remove):
            network.apply()
            assert backend.remnant_network_ids() == backend.recorded_network_ids() == {network.id}
            end()
            watch(backend)
            assert servers.answers(A) == [404, 404]
            assert backend.remnant_network_ids() == backend.recorded_network_ids() == set()

    @pytest.mark.parametrize("meanwhile", ["the watchers look", "the heartbeats lapse"])
    def test_a_removal_is_not_skipped(self, network, servers, monkeypatch, meanwhile):
        network.add_port(A)
        network.apply()
        agent, read = servers.restart_agent(network), IdentityRecords.read
        agent.granted = None  # As for any network that Neutron no longer has.

        def slow_read(*arguments):
            if meanwhile == "the watchers look":
                watch(agent.backend)
            else:
                network.lsn.invalidate_identities()
            return read(*arguments)

        monkeypatch.setattr(IdentityRecords, "read", slow_read)
        network.lsn.remove()
        assert agent.backend.remnant_network_ids() == set()

    @pytest.mark.parametrize("fault", ["restart", "reload", "clear"])
    def test_a_proxy_that_forgets_is_refilled_without_a_pass(
        self, agent, backend, network, servers, fault
    ):
        kept, gone = network.add_port(A), network.add_port(B)
        for number in range(20, 250):  # More than one line of commands holds.
            last = network.add_port(f"192.0.2.{number}")
        network.apply()
        if fault == "clear":
            servers.first.admin(f"clear map {servers.first.map}")
        else:
            getattr(servers.first, fault)()
        assert servers.first.ask(A) == 503
        network.delete(gone)
        watch(backend)
        answers = [servers.first.ask(address) for address in (A, B, "192.0.2.249")]
        assert (answers, agent.audited) == ([identity(kept), 404, identity(last)], [])

    def test_a_pass_that_meets_a_restarted_proxy_has_every_network_refilled(
        self, agent, backend, network, servers
    ):
        other = agent.add_network("203.0.113")
        theirs = other.add_port("203.0.113.5")
        other.apply()
        servers.first.restart()
        port = network.add_port(A)
        network.apply()
        assert servers.first.ask(A) == identity(port)
        watch(backend)
        assert servers.first.ask("203.0.113.5") == identity(theirs)

    @pytest.mark.parametrize("restarts", [False, True])
    def test_with_one_cut_off_only_an_address_that_it_may_know_waits(
        self, agent, network, servers, restarts
    ):
        old, kept = network.add_port(A), network.add_port(C)
        network.apply()
        with servers.first.cut_off():
            network.delete(old)
            network.apply()
            agent = servers.restart_agent(network) if restarts else agent
            reused, fresh = network.add_port(A), network.add_port(B)
            result = network.apply()
            assert [is_served(result, port) for port in (reused, fresh, kept)] == [
                False,
                True,
                True,
            ]
            assert lacks(result) == [
                f"port {reused.id}: it is not reported ready, since {servers.first.name} cannot "
                f"be reached, and may hold an old identity for {A}"
            ]
            assert servers.answers(A) == [identity(old), identity(reused)]
            assert servers.first.name in agent.backend.check().degraded
            network.delete(fresh)
            never_sent = network.add_port(B)
            assert is_served(network.apply(), never_sent)
        watch(agent.backend)
        assert (servers.first.ask(A), agent.audited) == (identity(reused), [network.id])
        assert is_served(network.apply(), reused)
        assert len(IdentityRecords(servers.database, "kea").read(network.id, ())) == 3

    def test_an_address_waits_though_its_network_is_gone_and_the_agent_has_restarted(
        self, agent, network, servers
    ):
        network.add_port(A)
        network.apply()
        with servers.first.cut_off():
            with pytest.raises(BackendUnreachable, match="may still serve"):
                network.lsn.remove()
            assert (network.lsn.may_exist(), servers.kea.subnets()) == (True, {})
            agent = servers.restart_agent()
            successor = agent.add_network("192.0.2")
            port = successor.put(replace(successor.add_port(A), device_id=""))
            assert not is_served(successor.apply(), port)
        watch(agent.backend)
        assert is_served(successor.apply(), port)
        assert servers.answers(A) == [404, 404]

    @pytest.mark.parametrize("change", ["socket", "identity_ttl", "kea"])
    def test_the_wait_for_a_proxy_outlasts_a_change_of_options(
        self, network, servers, clock, change
    ):
        options = {
            "socket": {"proxies": [servers.second]},
            "identity_ttl": {"identity_ttl": 1},
            "kea": {"more_keas": [KeaModel(4, "http://kea-2:8004/")], "server_set": "renamed"},
        }[change]
        old = network.add_port(A)
        network.apply()
        with servers.first.cut_off():
            network.delete(old)
            for _ in range(2):
                servers.restart_agent(network, **options)
                network.apply()
                clock.ahead += 60
            reused, fresh = network.add_port(A), network.add_port(B)
            result = network.apply()
            assert (is_served(result, reused), is_served(result, fresh)) == (False, True)
            assert servers.first.name in lacks(result)[0]
            assert servers.first.ask(A) == identity(old)
            if change != "kea":  # There it is the options' own deadline that still holds.
                assert ServerRecords(servers.database).forget(servers.first.name)
                assert is_served(network.apply(), reused)

    def test_an_emptied_table_is_filled_again(self, network, servers):
        old = network.add_port(A)
        network.apply()
        empty(servers.database, tables.proxied_identity)
        network.lsn.invalidate()
        network.apply()
        with servers.first.cut_off():
            network.delete(old)
            servers.restart_agent(network)
            port = network.add_port(A)
            assert not is_served(network.apply(), port)

    @pytest.mark.parametrize(("identity_ttl", "waits"), [(600, False), (0, True)])
    def test_the_wait_ends_once_the_proxy_has_stopped_serving(
        self, servers, clock, identity_ttl, waits
    ):
        agent, clock.ahead = servers.restart_agent(identity_ttl=identity_ttl), -606
        network = agent.add_network("192.0.2")
        old = network.add_port(A)
        network.apply()
        with servers.first.cut_off():
            watch(agent.backend)
            network.delete(old)
            new, clock.ahead = network.add_port(A), -10
            assert not is_served(network.apply(), new)
            clock.ahead = 0
            watch(agent.backend)
            assert bool(agent.audited) == is_served(network.apply(), new) != waits
            assert servers.first.ask(A) == (identity(old) if waits else 503)
        watch(agent.backend)
        assert servers.answers(A) == [identity(new)] * 2

    def test_an_agent_vouches_only_for_what_it_has_checked_and_while_it_may_write(
        self, agent, network, servers, clock
    ):
        other, clock.ahead = agent.add_network("203.0.113"), -602
        port = network.add_port(A)
        other.add_port("203.0.113.5")
        network.apply()
        other.apply()
        watch(agent.backend)
        clock.ahead, agent.may_write = 0, False
        watch(agent.backend)
        assert servers.answers(A) == servers.answers(B) == [503, 503]
        agent.may_write = True
        other.lsn.invalidate_identities()
        watch(agent.backend)
        assert servers.answers(A) == [identity(port)] * 2
        assert servers.answers("203.0.113.5") == [503, 503]

    def test_a_bystanders_watcher_changes_nothing_and_asks_for_a_pass(
        self, agent, network, servers
    ):
        network.add_port(A)
        network.apply()
        agent.granted = Authority.BYSTANDER
        servers.first.restart()
        watch(agent.backend)
        assert (servers.first.ask(A), agent.audited) == (404, [network.id])

    def test_it_notices_what_another_agent_has_written(self, agent, network, servers):
        network.apply()
        ours, theirs = network.lsn, network.add_port(A)
        servers.restart_agent(network)
        network.apply()
        network.delete(theirs)
        network.lsn, port = ours, network.add_port(A)
        network.apply()
        assert servers.answers(A) == [identity(port)] * 2

    def test_an_agent_that_does_not_host_the_network_keeps_what_its_host_has_written(
        self, network, servers
    ):
        peer = servers.restart_agent()
        peer.add_network("203.0.113").apply()  # It has read the prefixes before there were ours.
        port, ended = network.add_port(A), network.add_port(B)
        network.apply()
        peer.networks[network.id], network.lsn = network, peer.backend.lsn(network.id)
        network.delete(ended)
        network.apply(Mode.IDENTITIES_ONLY)
        assert (servers.first.ask(A), servers.instance(network.id, B)) == (identity(port), None)
        assert len(IdentityRecords(servers.database, "kea").read(network.id, ())) == 2

    def test_an_audit_repairs_an_edited_map(self, network, servers):
        ports, proxy = [network.add_port(A), network.add_port(B)], servers.first
        network.apply()
        forged = f"forged:project:{signature_of('forged')}:{network.id}"
        proxy.admin(f"set map {proxy.map} {A} {forged};add map {proxy.map} {B} {forged}")
        proxy.admin(f"add map {proxy.map} {C} {forged}" + f";add map {proxy.map} {B} {forged}" * 3)
        assert [
            drift.detail.partition(": ")[2] for drift in network.lsn.diff(network.desired())
        ] == [
            f"the identity of {A} differs",
            f"the identity of {C} is left over",
            f"the identity of {B} is missing",
        ]
        time.sleep(0.01)
        assert network.apply().corrected
        assert [proxy.ask(address) for address in (A, B, C)] == [*map(identity, ports), 503]
        assert "forged" not in proxy.admin(f"show map {proxy.map}")

    def test_an_identity_that_was_added_twice_is_withdrawn_whole(self, network, servers):
        port, proxy = network.add_port(A), servers.first
        network.apply()
        proxy.admin(f"add map {proxy.map} {A} {':'.join(identity(port))}:{network.id}")
        network.delete(port)
        network.lsn.withdraw_identities()
        assert servers.instance(network.id, A) is None

    def test_a_new_secret_replaces_each_signature(self, network, servers, monkeypatch):
        port = network.add_port(A)
        network.apply()
        servers.restart_agent(network)
        monkeypatch.setattr(harness, "ServiceSettings", signing_with("néw"))
        network.lsn.withdraw_identities()
        assert servers.first.ask(A) == identity(port)
        network.apply()
        assert signature_of(port.device_id, "néw") in servers.first.admin(
            f"show map {servers.first.map}"
        )

    @pytest.mark.parametrize("has_removed_proxy", [False, True])
    def test_without_the_database_identities_go_and_none_comes(
        self, network, servers, monkeypatch, has_removed_proxy
    ):
        def fail(work):
            raise DatabaseUnreachable("it is down")

        old, kept = network.add_port(A), network.add_port(B)
        network.apply()
        if has_removed_proxy:  # Each pass then reads whether the operator has forgotten it.
            servers.restart_agent(network, proxies=[servers.first])
            network.apply()
        network.delete(old)
        network.add_port(A)
        monkeypatch.setattr(servers.database, "run", fail)
        with pytest.raises(DatabaseUnreachable):
            network.apply()
        for proxy in servers.proxies[: 1 if has_removed_proxy else 2]:
            assert (proxy.ask(A) in (404, 503), proxy.ask(B)) == (True, identity(kept))

    def test_a_pass_that_dhcp_breaks_off_withdraws_no_identity(self, network, servers, monkeypatch):
        def fail(*arguments):
            raise BackendUnreachable("it has broken off")

        port = network.add_port(A)
        network.apply()
        servers.restart_agent(network)
        monkeypatch.setattr(DhcpLsn, "_converge", fail)
        with pytest.raises(BackendUnreachable, match="broken off"):
            network.apply()
        assert servers.answers(A) == [identity(port)] * 2

    def test_identities_follow_while_kea_is_down(self, network, servers):
        old, moved = network.add_port(A), network.add_port(B)
        network.apply()
        network.delete(old)
        network.add_port(A)
        moved = network.put(replace(moved, device_id="another"))
        with servers.kea.cut_off(), pytest.raises(BackendUnreachable):
            network.apply()
        assert servers.answers(B) == [identity(moved)] * 2
        # Kea may still give this address to the old guest.
        assert servers.instance(network.id, A) is None

    def test_an_agent_that_may_not_write_sends_no_change(self, agent, network, servers):
        port = network.add_port(A)
        network.apply()
        network.delete(port)
        agent.may_write = False
        with pytest.raises(RetryLater):
            network.lsn.withdraw_identities()
        assert servers.answers(A) == [identity(port)] * 2

    def test_with_all_cut_off_ports_are_ready_and_a_migration_is_told(
        self, backend, network, servers
    ):
        port = network.add_port(A)
        with servers.first.cut_off():
            assert all(loss.routine for loss in network.lsn.losses(network.desired()))
            with servers.second.cut_off():
                watch(backend)
                assert is_served(network.apply(), port)
                [loss] = network.lsn.losses(network.desired())
                assert ("no proxy can be used" in loss.reason, loss.routine) == (True, False)

    def test_nova_being_down_is_named_and_holds_up_no_identity_or_port(
        self, backend, network, servers, caplog
    ):
        kept, old = network.add_port(A), network.add_port(B)
        network.apply()
        with servers.first.without_nova():
            watch(backend)
            named = backend.check().degraded
            assert named.startswith(
                f"the metadata proxy {servers.first.name} gets no metadata from Nova: "
            )
            assert ("Connection refused" in named, servers.second.name in named) == (True, False)
            assert "gets no metadata from Nova" in caplog.text
            network.delete(old)
            new = network.add_port(B)
            result = network.apply()
            assert (is_served(result, new), lacks(result)) == (True, [])
            assert servers.answers(A) == [503, identity(kept)]
        assert servers.answers(A) + servers.answers(B) == [identity(kept)] * 2 + [identity(new)] * 2
        watch(backend)
        checked = backend.check()
        assert (checked.degraded, "haproxy.cfg" in str(checked.warnings)) == (None, False)

    def test_a_proxy_that_is_listed_twice_is_named(self, backend, network, servers):
        network.apply()
        assert backend.check().degraded is None
        alias = types.SimpleNamespace(
            name="/alias", send=servers.first.send, is_open_to_anyone=lambda: False
        )
        degraded = Site([servers.first, alias], servers.database).backend().check().degraded
        assert f"{servers.first.name} and /alias are the same proxy" in degraded

    @pytest.mark.parametrize(
        ("theirs", "words"),
        [
            ({"deployment_id": "other"}, "serves the deployment 'default'"),
            ({"on": ("rack3",)}, "physical networks, 'rack1,rack2'"),
            ({"cloud": "staging"}, "serves another cloud, production"),
        ],
    )
    def test_the_proxy_of_other_servers_is_left_alone(self, network, servers, theirs, words):
        port = network.add_port(A)
        servers.restart_agent(network, cloud="production")
        network.apply()
        other = FakeAgent(servers.backend(server_set="other", **theirs))
        intruder = other.add_network("203.0.113")
        intruder.add_port("203.0.113.5")
        intruder.apply()
        assert words in other.backend.check().degraded
        assert (servers.first.ask(A), servers.first.ask("203.0.113.5")) == (identity(port), 503)

    def test_a_map_without_a_stamp_goes_to_the_cloud_that_has_its_networks(self, network, servers):
        port = network.add_port(A)
        network.apply()
        staging = servers.restart_agent(cloud="staging", server_set="other")
        intruder = staging.add_network("203.0.113")
        intruder.add_port("203.0.113.5")
        intruder.apply()
        assert (servers.first.ask(A), servers.first.ask("203.0.113.5")) == (identity(port), 503)
        servers.restart_agent(network, cloud="production")
        later = network.add_port(B)
        network.apply()
        assert servers.answers(B) == [identity(later)] * 2
        assert "another cloud, production" in servers.backend(cloud="staging").check().degraded

    def test_a_cloud_without_guests_keeps_no_other_from_its_proxy(self, network, servers):
        watch(servers.restart_agent(cloud="empty", server_set="other").backend)
        assert servers.answers(A) == [404, 404]
        servers.restart_agent(network, cloud="production")
        port = network.add_port(A)
        network.apply()
        assert servers.answers(A) == [identity(port)] * 2
