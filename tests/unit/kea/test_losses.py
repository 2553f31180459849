"""What Kea says before a move is what it reports as unserved after it."""

from dataclasses import replace

import pytest

from neutron_lsn.backend.conformance.harness import FakeAgent
from neutron_lsn.backend.errors import BackendRefused, BackendUnreachable
from neutron_lsn.model.findings import Link, State
from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.model.resources import HostRoute
from neutron_lsn.model.serving import ServiceSettings
from tests.support.database import database_in_memory
from tests.support.haproxy.model import HaproxyModel
from tests.support.haproxy.suite import Site, change_subnet
from tests.support.kea.suite import with_options

A = "192.0.2.10"
SIGNED = ServiceSettings(proxy=MetadataProxy(secret="secret"))


@pytest.fixture
def site():
    database = database_in_memory()
    yield Site([HaproxyModel(f"/run/haproxy/{n}.sock") for n in (1, 2)], database)
    database.close()


@pytest.fixture
def backend(site):
    return site.backend()


@pytest.fixture
def network(backend):
    return FakeAgent(backend).add_network("192.0.2")


def desired(network, settings=SIGNED):
    return replace(network.desired(), settings=settings)


def losses(backend, network, settings=SIGNED):
    found = backend.lsn(network.id).losses(desired(network, settings))
    return sorted({str(each) for each in found if not each.routine})


def unserved(network, settings=SIGNED):
    return sorted(map(str, network.lsn.apply(desired(network, settings)).unserved))


@pytest.mark.parametrize(
    "options",
    [
        {"tag:gpxe,67": "a"},
        {"54": "192.0.2.66", "nonsense": "1"},
        {"client-id": "a"},
        pytest.param({"4": "01:02:03", "122": "text"}, id="only Kea's trial refuses"),
    ],
)
def test_each_option_that_is_left_out_is_named_beforehand(site, backend, network, options):
    with_options(network, network.add_port(A), _66="fine", **options)
    before = losses(backend, network)
    assert len(before) == len(options)
    assert (site.kea.by_id, site.kea.links, site.kea.global_hosts) == ({}, {}, {})
    assert unserved(network) == before == losses(backend, network)


@pytest.mark.parametrize(
    "fields",
    [
        {"dns_nameservers": ("198.51.100.53", "2001:db8::53")},
        {"host_routes": tuple(HostRoute(f"10.{n}.0.0/24", "192.0.2.1") for n in range(40))},
    ],
)
def test_so_are_name_servers_and_routes_once_there_are_guests(backend, network, fields):
    change_subnet(network, **fields)
    assert losses(backend, network) == []
    network.add_port(A)
    [loss] = losses(backend, network)
    assert unserved(network) == [loss]


def test_a_trial_that_a_crash_left_behind_is_cleared(site, backend, network):
    with_options(network, network.add_port(A), _66="fine")
    nobody = {"subnet-id": 0, "flex-id": b"neutron-lsn".hex(":")}
    site.kea.ask("reservation-add", {"reservation": nobody})
    assert (losses(backend, network), site.kea.global_hosts) == ([], {})


def test_without_a_secret_metadata_is_lost_and_unserved_but_nothing_is_withdrawn(
    site, backend, network
):
    port, unsigned = network.add_port(A), ServiceSettings()
    assert losses(backend, network, replace(unsigned, dhcp_agents_serve_metadata=False)) == []
    [loss], [lack] = losses(backend, network, unsigned), unserved(network, unsigned)
    assert all("metadata_shared_secret is empty" in line for line in (loss, lack))
    assert site.instance(network.id, A) == port.device_id
    found = network.lsn.inspect_port(desired(network, unsigned), port)
    assert [each.state for each in found if each.link is Link.METADATA] == [State.BROKEN]


def test_a_server_that_is_down_is_not_taken_for_no_losses(site, backend, network):
    with site.kea.cut_off(), pytest.raises(BackendUnreachable):
        losses(backend, network)


def test_a_prefix_that_the_operator_has_is_refused(site, backend, network):
    site.kea.add_subnet(7, "192.0.0.0/16")
    with pytest.raises(BackendRefused, match="would have no DHCP: it overlaps"):
        losses(backend, network)


def test_many_networks_share_one_listing(backend, network):
    for number in range(20):
        losses(backend, backend.agent.add_network(f"10.0.{number}"))
    assert backend.request_counts()["subnet4-list", "ok"] < 5
