"""Leases, the four modes, drift, and capabilities."""

from dataclasses import replace

import pytest

from ...model.findings import Link, State
from ...model.resources import DhcpOption, Port
from ..contract import Backend, Mode
from ..errors import IncompleteSnapshot, RetryLater
from ..optional import Caching, Contested, Reporting, call
from .harness import FakeAgent, FakeNetwork, Fixtures, Servers, is_served

A, B = "192.0.2.10", "192.0.2.11"


class DhcpConformance(Fixtures):
    def test_check_passes_and_writes_nothing(self, backend: Backend) -> None:
        assert backend.check().summary
        assert backend.network_ids() == set()

    def test_a_port_is_answered_and_a_stranger_is_not(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        assert is_served(network.apply(), port)
        assert servers.addresses(network.id, port.mac_address) == {A}
        assert servers.addresses(network.id, "fa:16:3f:00:00:01") == set()

    def test_inspecting_a_port_tells_whether_it_is_answered_and_writes_nothing(
        self, backend: Backend, network: FakeNetwork, servers: Servers
    ) -> None:
        def broken(port: Port) -> set[Link]:
            found = call(backend.lsn(network.id), Reporting.inspect_port, network.desired(), port)
            return {each.link for each in found if each.state is State.BROKEN}

        served = network.add_port(A)
        network.apply()
        assert broken(served) <= {Link.METADATA}  # Not every back end serves that.
        missing = network.add_port(B)
        assert Link.DHCP in broken(missing)
        assert servers.addresses(network.id, missing.mac_address) == set()

    def test_a_reused_address_goes_to_its_new_port_alone(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        old = network.add_port(A)
        network.apply()
        network.delete(old)
        new = network.add_port(A)
        network.apply()
        assert servers.addresses(network.id, old.mac_address) == set()
        assert servers.addresses(network.id, new.mac_address) == {A}

    def test_a_port_gets_its_new_address(self, network: FakeNetwork, servers: Servers) -> None:
        port = network.add_port(A)
        network.apply()
        network.put(replace(port, fixed_ips=(replace(port.fixed_ips[0], ip_address=B),)))
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == {B}

    def test_a_port_that_is_left_out_or_clashes_costs_no_other(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        good, rejected = network.add_port(A), network.add_port(B)
        clashing = [network.add_port("192.0.2.12") for _ in range(2)]
        result = network.apply(Mode.ACTIVE, rejected)
        assert is_served(result, good)
        for port in (rejected, *clashing):
            assert not is_served(result, port)
            assert servers.addresses(network.id, port.mac_address) == set()

    def test_a_new_object_adopts_the_lsn_and_finds_nothing_to_correct(
        self, backend: Backend, network: FakeNetwork
    ) -> None:
        port = network.add_port(A)
        network.apply()
        network.lsn = backend.lsn(network.id)
        assert list(network.lsn.diff(network.desired())) == []
        result = network.apply()
        assert is_served(result, port)
        assert not result.corrected

    def test_a_new_object_removes_what_was_deleted_meanwhile(
        self, backend: Backend, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        network.apply()
        network.delete(port)
        network.lsn = backend.lsn(network.id)
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == set()

    def test_diff_names_damage_and_apply_corrects_it(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        network.apply()
        servers.lose(network.id)
        assert list(network.lsn.diff(network.desired()))
        assert servers.addresses(network.id, port.mac_address) == set()
        call(network.lsn, Caching.invalidate)
        assert network.apply().corrected
        assert servers.addresses(network.id, port.mac_address) == {A}
        assert list(network.lsn.diff(network.desired())) == []

    def test_a_snapshot_that_may_lack_ports_deletes_no_lease(
        self, backend: Backend, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        network.apply()
        network.delete(port)
        network.snapshot = replace(network.snapshot, may_lack_ports=True)
        network.lsn = backend.lsn(network.id)
        with pytest.raises(IncompleteSnapshot):
            network.apply()
        assert servers.addresses(network.id, port.mac_address) == {A}

    def test_standby_answers_nobody_until_it_is_active(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        assert not is_served(network.apply(Mode.STANDBY), port)
        assert servers.addresses(network.id, port.mac_address) == set()
        assert list(network.lsn.diff(network.desired(Mode.STANDBY))) == []
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == {A}

    def test_disabled_answers_nobody_until_it_is_active_again(
        self, network: FakeNetwork, servers: Servers
    ) -> None:
        port = network.add_port(A)
        network.apply()
        assert list(network.lsn.diff(network.desired(Mode.DISABLED)))
        assert not is_served(network.apply(Mode.DISABLED), port)
        assert servers.addresses(network.id, port.mac_address) == set()
        network.apply()
        assert servers.addresses(network.id, port.mac_address) == {A}

    def test_identities_only_changes_no_lease(self, network: FakeNetwork, servers: Servers) -> None:
        old = network.add_port(A)
        network.apply()
        new = network.add_port(B)
        assert not is_served(network.apply(Mode.IDENTITIES_ONLY), new)
        assert servers.addresses(network.id, old.mac_address) == {A}
        assert servers.addresses(network.id, new.mac_address) == set()

    @pytest.mark.parametrize("mode", [Mode.DISABLED, Mode.IDENTITIES_ONLY])
    def test_no_lsn_is_created_in(self, backend: Backend, network: FakeNetwork, mode: Mode) -> None:
        network.add_port(A)
        call(network.lsn, Contested.prefetch, create=False)
        network.apply(mode)
        assert not call(network.lsn, Contested.exists)
        assert backend.network_ids() == set()

    def test_remove_can_run_twice_and_spares_other_networks(
        self, agent: FakeAgent, network: FakeNetwork, servers: Servers
    ) -> None:
        other = agent.add_network("203.0.113")
        port, spared = network.add_port(A), other.add_port("203.0.113.10")
        network.apply()
        other.apply()
        assert agent.backend.network_ids() == {network.id, other.id}
        assert call(network.lsn, Contested.exists)
        assert list(network.lsn.diff(None))
        assert (network.lsn.remove(), network.lsn.remove()) == (True, False)
        assert list(network.lsn.diff(None)) == []
        assert agent.backend.network_ids() == {other.id}
        assert servers.addresses(network.id, port.mac_address) == set()
        assert servers.addresses(other.id, spared.mac_address) == {"203.0.113.10"}

    def test_nothing_is_written_without_write_access(
        self, agent: FakeAgent, network: FakeNetwork, servers: Servers
    ) -> None:
        old = network.add_port(A)
        network.apply()
        new, agent.may_write = network.add_port(B), False
        for write in (network.apply, network.lsn.remove):
            with pytest.raises(RetryLater):
                write()
        assert servers.addresses(network.id, old.mac_address) == {A}
        assert servers.addresses(network.id, new.mac_address) == set()
        agent.may_write = True
        assert is_served(network.apply(), new)

    def test_a_dhcp_port_is_asked_for_only_if_it_is_needed(
        self, backend: Backend, network: FakeNetwork
    ) -> None:
        network.apply()
        assert network.asked_for_dhcp_port == backend.capabilities.needs_dhcp_port

    @pytest.mark.parametrize(
        ("capability", "cidr", "address", "ipv6_mode"),
        [
            ("several_subnets", "203.0.113.0/24", "203.0.113.10", None),
            ("dhcpv6", "2001:db8::/64", "2001:db8::10", "dhcpv6-stateful"),
        ],
    )
    def test_a_second_subnet_is_served_or_reported(
        self,
        backend: Backend,
        network: FakeNetwork,
        servers: Servers,
        capability: str,
        cidr: str,
        address: str,
        ipv6_mode: str | None,
    ) -> None:
        first, is_able = network.add_port(A), getattr(backend.capabilities, capability)
        second = network.add_port(address, network.add_subnet(cidr, ipv6_mode))
        result = network.apply()
        assert (is_served(result, first), is_served(result, second)) == (True, is_able)
        assert servers.addresses(network.id, second.mac_address) == (
            {address} if is_able else set()
        )
        assert is_able or any(cidr in each.subject for each in result.unserved)

    def test_a_ports_options_are_served_or_reported(
        self, backend: Backend, network: FakeNetwork
    ) -> None:
        option, port = DhcpOption("bootfile-name", "pxelinux.0"), network.add_port(A)
        port = network.put(replace(port, extra_dhcp_options=(option.name,), dhcp_options=(option,)))
        result = network.apply()
        assert is_served(result, port)
        is_reported = any(port.id in each.subject for each in result.unserved)
        assert is_reported != backend.capabilities.port_options

    def test_an_external_network_is_served_if_that_is_a_capability(
        self, backend: Backend, network: FakeNetwork, servers: Servers
    ) -> None:
        if not backend.capabilities.external_networks:
            pytest.skip("the agent gives this back end no new external network")
        port, snapshot = network.add_port(A), network.snapshot
        network.snapshot = replace(snapshot, network=replace(snapshot.network, external=True))
        assert is_served(network.apply(), port)
        assert servers.addresses(network.id, port.mac_address) == {A}
