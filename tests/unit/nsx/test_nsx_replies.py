"""Malformed and oddly spelled objects in NSX."""

import pytest

from neutron_lsn.model.lsn import MetadataProxy, PortSpec
from neutron_lsn.nsx.errors import MalformedReply
from neutron_lsn.nsx.manager import LsnManager
from neutron_lsn.nsx.simulator.cluster import Reply
from neutron_lsn.nsx.state import DhcpConfig
from tests.support import payloads
from tools.lab.nsx import PLACEMENT, client_for

UUID = "abcdef00-0000-4000-8000-00000000000a"
SPEC = PortSpec(UUID, "192.0.2.0/24", "fa:16:3e:00:00:0a")


@pytest.fixture
def nsx(make_controller):
    return make_controller()


@pytest.fixture
def manager(nsx):
    return LsnManager(client_for(nsx.url), PLACEMENT)


def test_a_metadata_host_without_a_project_is_written_anew(world):
    world.put(payloads.router_port(), payloads.port("A"))
    del world.lsn_port().metadata_hosts["192.0.2.10"]["tenant_id"]
    world.resync()
    assert world.lsn_port().metadata_hosts["192.0.2.10"]["tenant_id"]
    assert not world.agent.status.waiting


def test_ports_and_hosts_read_in_canonical_form(nsx, manager):
    lsn_id = manager.create_lsn("net-1")
    port = manager.create_port(lsn_id, PortSpec(UUID.upper(), SPEC.cidr, SPEC.mac_address))
    [held] = nsx.cluster.state.lsn_ports()
    held.body["mac_address"] = "FA-16-3E-00-00-0A"
    held.dhcp_hosts["192.0.2.9"] = {"mac_address": "FA:16:3E:00:00:0B", "ip_address": "192.0.2.9"}
    assert [found.spec for found in manager.list_ports(lsn_id)] == [SPEC]
    assert manager.create_port(lsn_id, SPEC).id == port.id
    assert manager.read_port(port).dhcp == DhcpConfig({}, {"fa:16:3e:00:00:0b": "192.0.2.9"})


@pytest.mark.parametrize("damage", [{"mac_address": 7}, {"ip_address": "192.0.2.10/24"}], ids=str)
def test_a_malformed_lsn_port_is_replaced(world, damage):
    world.put(payloads.port("A"))
    damaged = world.lsn_port()
    damaged.body.update(damage)
    world.resync()
    assert world.lsn_port() is not damaged
    assert world.hosts() == {"192.0.2.10": payloads.mac("A")}


def test_network_tags_are_listed_and_matched_as_spelled(nsx, manager):
    kept, _ = manager.create_lsn(UUID), manager.create_lsn(UUID.upper())
    assert manager.inventory().with_lsn == {UUID, UUID.upper()}
    find = manager.client.find
    manager.client.find = lambda target, *ignored_filter: find(target)
    assert manager.lsn_ids(UUID) == [kept]
    assert manager.delete_lsn(UUID.upper())
    assert list(nsx.cluster.state.lsns) == [kept]


def test_a_malformed_lsn_costs_only_its_network_and_is_not_doubled(nsx, manager):
    broken, sound = manager.create_lsn("net-1"), manager.create_lsn("net-2")
    nsx.cluster.state.lsns[broken].body["tags"].append("not a tag")
    assert manager.inventory().with_lsn == {"net-2"}
    assert manager.find_lsn("net-2") == sound
    with pytest.raises(MalformedReply):
        manager.create_lsn("net-1")
    assert len(nsx.cluster.state.lsns) == 2


def test_a_create_that_is_answered_without_an_id_is_looked_up(nsx, manager):
    handle = nsx.cluster.handle

    def forgetful(url, method, target, headers, body):
        reply = handle(url, method, target, headers, body)
        return Reply(201, {}) if reply.status == 201 else reply

    nsx.cluster.handle = forgetful
    assert [manager.create_lsn("net-1")] == list(nsx.cluster.state.lsns)


def test_a_malformed_proxy_setting_is_logged_without_the_secret(nsx, manager, caplog):
    lsn_id = manager.create_lsn("net-1")
    manager.set_metadata_proxy(lsn_id, MetadataProxy(True, "203.0.113.5", 8775, "hunter2"))
    nsx.cluster.handle = lambda *_: Reply(200, {"enabled": True, "misc_options": "s=hunter2"})
    assert manager.read_metadata_proxy(lsn_id) is None
    assert "misc_options" in caplog.text
    assert "hunter2" not in caplog.text
