import pytest
import sqlalchemy as sa

from neutron_lsn.db import tables
from neutron_lsn.model.lsn import Identity, MetadataProxy, PortSpec
from neutron_lsn.model.resources import Network
from neutron_lsn.nsx.errors import NsxRefused
from neutron_lsn.nsx.manager import LsnManager
from neutron_lsn.nsx.persistent import PersistentLsnManager
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.simulator.cluster import Cluster, Reply
from neutron_lsn.nsx.state import METADATA_MAC, DhcpConfig
from tests.support import payloads
from tools.lab.nsx import PLACEMENT, client_for

SPEC = PortSpec("subnet-1", "192.0.2.0/24", METADATA_MAC)


@pytest.fixture
def controller(make_controller):
    return make_controller()


@pytest.fixture
def persistent(controller, database):
    def make(**options):
        client = client_for(controller.url)
        return PersistentLsnManager(client, PLACEMENT, LsnRecords(database), **options)

    return make


def rows(database, table):
    return [
        dict(row) for row in database.run(lambda db: db.execute(table.select()).mappings().all())
    ]


@pytest.mark.parametrize("version", ["4.1", "4.2"])
def test_what_is_written_reads_back_and_every_step_can_run_twice(make_controller, version):
    controller = make_controller(Cluster(version))
    manager = LsnManager(client_for(controller.url), PLACEMENT)
    dhcp = DhcpConfig({"routers": "192.0.2.1"}, {"fa:16:3e:00:00:0a": "192.0.2.10"})
    proxy = MetadataProxy(True, "203.0.113.5", 8775, "x=y,z")
    identities = {"192.0.2.10": Identity("instance", "project")}
    for _ in range(2):
        lsn_id = manager.create_lsn("net-1")
        port = manager.create_port(lsn_id, SPEC)
        manager.set_dhcp(port, dhcp)
        manager.set_metadata_hosts(port, identities)
        manager.set_dhcp_enabled(lsn_id, True)
        manager.set_metadata_proxy(lsn_id, proxy)
        manager.plug_port(Network("net-1", project_id="p" * 64), port, None)

    state = manager.read_lsn(manager.find_lsn("net-1"))
    [held] = state.ports
    assert (state.dhcp_enabled, state.proxy) == (True, proxy)
    assert (held.plugged, held.dhcp, held.metadata_hosts) == (True, dhcp, identities)
    assert manager.find_port(lsn_id, mac_address=METADATA_MAC) == port
    assert manager.find_port(lsn_id, subnet_id="another") is None

    for _ in range(2):
        manager.delete_port("net-1", port)
        manager.delete_lsn("net-1")
    assert controller.cluster.state.lsns == controller.cluster.state.switches == {}


def test_a_refusal_that_quotes_the_secret_is_not_repeated(controller):
    manager = LsnManager(client_for(controller.url), PLACEMENT)
    lsn_id = manager.create_lsn("net-1")
    controller.cluster.handle = lambda *request: Reply(400, f"bad body: {request[-1]}")
    with pytest.raises(NsxRefused) as caught:
        manager.set_metadata_proxy(lsn_id, MetadataProxy(True, "203.0.113.5", 8775, "hunter2"))
    assert "hunter2" not in str(caught.value)


def test_look_ups_come_from_the_tables(persistent, controller, database):
    manager = persistent()
    lsn_id = manager.create_lsn("net-1")
    port = manager.create_port(lsn_id, SPEC)
    requests = controller.cluster.requests.copy()
    assert manager.find_lsn("net-1") == lsn_id
    assert manager.find_port(lsn_id, subnet_id="subnet-1") == port
    assert controller.cluster.requests == requests
    assert rows(database, tables.lsn) == [{"lsn_id": lsn_id, "net_id": "net-1"}]
    assert rows(database, tables.lsn_port) == [
        {
            "lsn_port_id": port.id,
            "lsn_id": lsn_id,
            "sub_id": "subnet-1",
            "mac_addr": METADATA_MAC,
            "cidr": "192.0.2.0/24",
        }
    ]
    manager.delete_lsn("net-1")
    assert rows(database, tables.lsn) == rows(database, tables.lsn_port) == []


@pytest.mark.parametrize("lost", [tables.lsn, tables.lsn_port], ids=str)
def test_sync_on_missing_data_rebuilds_lost_rows(persistent, database, lost):
    manager = persistent(sync_on_missing_data=True)
    port = manager.create_port(manager.create_lsn("net-1"), SPEC)
    before = rows(database, tables.lsn), rows(database, tables.lsn_port)
    database.run(lambda db: db.execute(sa.delete(lost)))
    assert manager.find_port(manager.find_lsn("net-1"), subnet_id="subnet-1") == port
    assert (rows(database, tables.lsn), rows(database, tables.lsn_port)) == before


def test_without_sync_a_lost_row_is_a_miss_that_doubles_and_leaks_nothing(
    persistent, controller, database
):
    manager = persistent()
    port = manager.create_port(manager.create_lsn("net-1"), SPEC)
    database.run(lambda db: db.execute(sa.delete(tables.lsn)))
    assert manager.find_lsn("net-1") is None
    assert manager.create_port(manager.create_lsn("net-1"), SPEC) == port

    database.run(lambda db: db.execute(sa.delete(tables.lsn)))
    manager.delete_lsn("net-1")
    assert controller.cluster.state.lsns == {}


@pytest.mark.parametrize(("says", "speaks"), [("4.1", "4.2"), ("4.2", "4.1")])
def test_the_dialect_follows_the_collection_that_answers(make_world, says, speaks):
    world = make_world(speaks)
    world.nsx.server_header = f"NVP/{says}.0"
    world.start().add_network()
    world.put(payloads.port("A"))
    assert world.hosts() == {"192.0.2.10": payloads.mac("A")}
