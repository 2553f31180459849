"""Metadata identities. A wrong one is worse than none."""

import pytest

from ..contract import Authority, Backend, Mode
from ..optional import Metadata, call
from .dhcp import A, B
from .harness import FakeAgent, FakeNetwork, Fixtures, Servers


class MetadataConformance(Fixtures):
    @pytest.fixture
    def proxy(self, backend: Backend, servers: Servers) -> Servers:
        if not backend.capabilities.metadata:
            pytest.skip("this back end serves no metadata")
        return servers

    def test_metadata_is_served_or_reported(self, backend: Backend, network: FakeNetwork) -> None:
        network.add_port(A)
        is_reported = any("metadata" in each.reason for each in network.apply().unserved)
        assert is_reported != backend.capabilities.metadata

    @pytest.mark.parametrize("mode", [Mode.ACTIVE, Mode.IDENTITIES_ONLY])
    def test_a_reused_address_gets_its_new_identity(
        self, network: FakeNetwork, proxy: Servers, mode: Mode
    ) -> None:
        old = network.add_port(A)
        network.apply()
        assert proxy.instance(network.id, A) == old.device_id
        network.delete(old)
        new = network.add_port(A)
        network.apply(mode)
        assert proxy.instance(network.id, A) == new.device_id

    def test_a_port_that_is_left_out_gets_no_identity(
        self, network: FakeNetwork, proxy: Servers
    ) -> None:
        network.apply(Mode.ACTIVE, network.add_port(A))
        call(network.lsn, Metadata.withdraw_identities)
        assert proxy.instance(network.id, A) is None

    @pytest.mark.parametrize("authority", Authority)
    def test_an_identity_is_withdrawn_without_an_apply(
        self, agent: FakeAgent, network: FakeNetwork, proxy: Servers, authority: Authority
    ) -> None:
        agent.granted = authority
        gone, kept = network.add_port(A), network.add_port(B)
        network.apply()
        call(network.lsn, Metadata.withdraw_identities)
        network.delete(gone)
        call(network.lsn, Metadata.withdraw_identities)
        assert proxy.instance(network.id, A) is None
        assert proxy.instance(network.id, B) == kept.device_id

    @pytest.mark.parametrize("authority", [*Authority, None])
    def test_only_a_sure_owner_withdraws_what_it_has_never_seen(
        self, agent: FakeAgent, network: FakeNetwork, proxy: Servers, authority: Authority | None
    ) -> None:
        agent.granted = authority
        port = network.add_port(A)
        network.apply()
        network.delete(port)
        call(agent.backend.lsn(network.id), Metadata.withdraw_identities)
        expected = None if authority is Authority.OWNER else port.device_id
        assert proxy.instance(network.id, A) == expected

    def test_after_an_invalidation_it_finds_what_another_agent_has_written(
        self, backend: Backend, network: FakeNetwork, proxy: Servers
    ) -> None:
        network.apply()
        port = network.add_port(A)
        backend.lsn(network.id).apply(network.desired())
        network.delete(port)
        call(network.lsn, Metadata.invalidate_identities)
        call(network.lsn, Metadata.withdraw_identities)
        assert proxy.instance(network.id, A) is None

    def test_a_slow_apply_brings_back_no_stale_identity(
        self, network: FakeNetwork, proxy: Servers
    ) -> None:
        port = network.add_port(A)
        outdated = network.desired()
        network.delete(port)
        network.lsn.apply(outdated)
        assert proxy.instance(network.id, A) is None
