"""Whatever tenants and administrators ask of the real API, a served network stays served."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.neutron.tables import NeutronTables
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.ipam_drivers.sql.search import sort_key
from neutron_lsn.ipam_drivers.sync import spelling
from neutron_lsn.rpc.neutron import AGENT_BINARY
from tests.support.clouds.combined_cloud import CombinedCloud
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT
from tools.lab.waiting import soon

SERVER_CONFIG = """\
service_plugins = router,lsn,segments
ipam_driver = lsn_sql
[ml2]
type_drivers = flat,vxlan,vlan
[ml2_type_vlan]
network_vlan_ranges = physnet1
"""
EXTERNAL = {"router:external": True}
LSN_AGENT = {"binary": AGENT_BINARY, "agent_mode": "combined"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with CombinedCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start(SERVER_CONFIG)


@pytest.fixture
def cloud(running):
    yield running
    running.clear()
    assert "Traceback" not in running.agent.log


@pytest.fixture
def database(cloud):
    with contextlib.closing(EngineDatabase(cloud.neutron.database_url)) as database:
        yield database


def add_served_guest(cloud, subnet):
    port = cloud.add_instance(subnet)
    soon(lambda: port["mac_address"] in cloud.nsx.hosts(subnet["network_id"].lower()))
    return port


def identities(cloud, network_id):
    plugged = cloud.nsx.plugged_port(network_id) or {"metadata_hosts": []}
    return [host["instance_id"] for host in plugged["metadata_hosts"]]


def add_metadata_only_subnet(cloud):
    """With a guest."""
    subnet = cloud.add_subnet(cloud.add_network(legacy=False), enable_dhcp=False)
    cloud.add_router(subnet)
    cloud.add_instance(subnet)
    soon(lambda: identities(cloud, subnet["network_id"]))
    return subnet


def try_add_subnet(cloud, network_id, cidr="10.0.0.0/24", **fields):
    place = {"network_id": network_id, "cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
    return cloud.rest.try_create("subnet", **place, **fields)


def segment_of(cloud, network_id):
    [segment] = cloud.rest.send("GET", f"segments?network_id={network_id}")[1]
    return segment["id"]


def assert_refused(reply, reason):
    status, error = reply
    assert (status, error.get("type")) == (409, "LsnCannotServe"), error
    assert reason in error["message"]


class TestIdsInUpperCase:
    def test_a_subnet_and_a_port_are_served_and_a_second_dhcp_subnet_is_refused(self, cloud):
        network_id = cloud.add_network(legacy=False)
        cloud.add_subnet(network_id.upper())
        add_served_guest(cloud, {"network_id": network_id.upper()})
        for spelt in (network_id, network_id.upper()):
            assert_refused(try_add_subnet(cloud, spelt), "192.0.2.0/24 has it")

    def test_a_subnet_that_neutron_stored_so_without_the_plugin_is_reported(self, cloud):
        network_id = cloud.add_network(legacy=False)
        place = {"network_id": network_id.upper(), "cidr": "192.0.2.0/24", "ip_version": 4}
        cloud.stock_rest.create("subnet", **place)
        assert_refused(try_add_subnet(cloud, network_id), "192.0.2.0/24 has it")
        assert "192.0.2.0/24: its network_id is in upper" in cloud.report(network_id)["unserved"][0]

    def test_a_side_that_was_stored_in_upper_case_counts(self, cloud):
        network_id = cloud.add_subnet(cloud.add_network(legacy=False))["network_id"]
        cloud.sql("UPDATE lsn_network_side SET network_id = UPPER(network_id)")
        assert_refused(try_add_subnet(cloud, network_id), "192.0.2.0/24 has it")
        assert cloud.report(network_id.upper())["type"] == "lsn"
        assert cloud.roll_back(network_id.upper())[0] == 204
        assert cloud.migrate(network_id.upper())[0] == 201
        assert cloud.sql("SELECT side FROM lsn_network_side") == [("lsn",)]

    def test_a_network_that_was_bound_in_upper_case_is_served(self, cloud):
        subnet = cloud.add_subnet(cloud.add_network(legacy=False))
        network_id = subnet["network_id"]
        soon(lambda: cloud.nsx.plugged_port(network_id))
        ours = f"agents/{cloud.dhcp_agent('lsn-1')['id']}/dhcp-networks/{network_id}"
        assert cloud.rest.send("DELETE", ours)[0] == 204
        cloud.bind_by_hand("lsn-1", network_id.upper())
        add_served_guest(cloud, subnet)
        assert cloud.hosts(network_id) == ["lsn-1"]

    def test_ipam_records_one_spelling(self, cloud, database):
        scope = cloud.rest.create("address-scope", name="s", ip_version=4)["id"]
        pool = cloud.rest.create(
            "subnetpool", name="p", prefixes=["10.9.0.0/16"], address_scope_id=scope.upper()
        )["id"]
        network_id = cloud.add_network(legacy=False)
        subnet = cloud.add_subnet(network_id.upper(), "10.9.0.0/24", subnetpool_id=pool.upper())
        port = add_served_guest(cloud, subnet)
        move = [{"ip_address": "10.9.0.254" if "10.9.0.254" not in str(port) else "10.9.0.253"}]
        assert cloud.rest.try_update("port", port["id"].upper(), fixed_ips=move)[0] == 200
        driver, tables = NeutronIPAM(DriverContext(None, database)), NeutronTables(database)

        def assert_canonical():
            stored = driver.get_subnet(subnet["id"])
            for ids in (stored.details, tables.subnet(subnet["id"].upper())):
                told = ids.network_id, ids.subnetpool_id, ids.address_scope_id
                assert told == (network_id, pool, scope)
            assert port["id"] in {record.owner.port_id for record in stored.list_addresses()}

        assert_canonical()
        # As a server stores them that has our IPAM driver and not the service plugin.
        as_typed = "UPDATE subnets SET network_id = :network, subnetpool_id = :pool"
        cloud.sql(as_typed, network=network_id.upper(), pool=pool.upper())
        assert cloud.rest.try_update("subnet", subnet["id"].upper(), name="renamed")[0] == 200
        assert_canonical()
        assert tables.read_network(network_id.upper()).ports[port["id"]].network_id == network_id
        cloud.sql(as_typed, network=network_id, pool=pool)

        cloud.sql("UPDATE lsn_ipam_subnet SET network_id = UPPER(network_id)")
        [misspelt] = spelling.misspelt(stored.details for stored in driver.list_subnets())
        spelling.respell(driver, misspelt.subnet_id)
        assert_canonical()


class TestChangesThatWouldEndTheService:
    def test_a_served_subnet_cannot_join_a_segment(self, cloud):
        with_dhcp = cloud.add_subnet(cloud.add_network(legacy=False))
        for subnet in (with_dhcp, add_metadata_only_subnet(cloud)):
            segment_id = segment_of(cloud, subnet["network_id"])
            reply = cloud.rest.try_update("subnet", subnet["id"].upper(), segment_id=segment_id)
            assert_refused(reply, "routed network")
        add_served_guest(cloud, with_dhcp)

        changes = {"enable_dhcp": False, "segment_id": segment_of(cloud, with_dhcp["network_id"])}
        assert cloud.rest.try_update("subnet", with_dhcp["id"], **changes)[0] == 200

    def test_another_subnet_cannot_make_the_network_routed(self, cloud):
        # Only beside a subnet of this service type does Neutron allow one on a segment.
        network_id = cloud.add_network(legacy=False)
        cloud.add_subnet(network_id, service_types=["network:routed", "compute:nova"])
        on_segment = {"enable_dhcp": False, "segment_id": segment_of(cloud, network_id)}
        assert_refused(try_add_subnet(cloud, network_id, **on_segment), "routed network")

    def test_it_cannot_become_external(self, cloud):
        with_dhcp = cloud.add_subnet(cloud.add_network(legacy=False))
        member = {"X-Roles": "member,reader", "X-Project-Id": PROJECT, "X-User-Id": "user"}

        def share_as_external(network_id):
            policy = {"object_type": "network", "object_id": network_id, "project_id": PROJECT}
            policy |= {"action": "access_as_external", "target_tenant": "b2" * 16}
            return cloud.rest.send("POST", "rbac-policies", {"rbac_policy": policy}, member)

        for subnet in (with_dhcp, add_metadata_only_subnet(cloud)):
            network_id = subnet["network_id"]
            status, error = share_as_external(network_id.upper())
            assert status == 400, error
            assert "an external network gets no LSN" in error["message"]
            assert not cloud.rest.send("GET", f"networks/{network_id}")[1]["router:external"]
            assert_refused(cloud.rest.try_update("network", network_id, **EXTERNAL), "external")
        add_served_guest(cloud, with_dhcp)
        for unserved in (cloud.add_network(legacy=False), cloud.add_network(legacy=True)):
            assert share_as_external(unserved)[0] == 201

    def test_a_dhcp_subnet_cannot_take_the_lsn_from_guests_that_get_metadata(self, cloud):
        served = add_metadata_only_subnet(cloud)
        network_id = served["network_id"]
        static = cloud.add_subnet(network_id, "10.1.0.0/24", enable_dhcp=False)
        reason = "guests of 192.0.2.0/24 get metadata"
        assert_refused(try_add_subnet(cloud, network_id), reason)
        assert_refused(cloud.rest.try_update("subnet", static["id"], enable_dhcp=True), reason)
        assert identities(cloud, network_id) == ["instance-1"]

        assert cloud.rest.try_update("subnet", served["id"], enable_dhcp=True)[0] == 200
        soon(lambda: cloud.nsx.hosts(network_id))

    def test_dhcp_off_and_network_down_still_stop_it(self, cloud):
        subnet = cloud.add_subnet(cloud.add_network(legacy=False))
        network_id = subnet["network_id"]
        for kind, resource_id, switch in (
            ("subnet", subnet["id"], "enable_dhcp"),
            ("network", network_id, "admin_state_up"),
        ):
            for is_on in (False, True):
                assert cloud.rest.try_update(kind, resource_id, **{switch: is_on})[0] == 200
                soon(lambda on=is_on: (cloud.nsx.lsn(network_id) or {}).get("dhcp_enabled") == on)


class TestChangesThatDoNoHarm:
    def test_service_types_and_onboarding(self, cloud):
        subnet = cloud.add_subnet(cloud.add_network(legacy=False))
        network_id = subnet["network_id"]
        [old] = soon(lambda: cloud.dhcp_ports(network_id))
        pool = cloud.rest.create("subnetpool", name="p", prefixes=["10.8.0.0/16"])
        onboard = f"subnetpools/{pool['id']}/onboard_network_subnets"
        assert cloud.rest.send("PUT", onboard, {"network_id": network_id.upper()})[0] == 200
        only_guests = {"service_types": ["compute:nova"]}
        assert cloud.rest.try_update("subnet", subnet["id"], **only_guests)[0] == 200
        cloud.rest.delete("port", old)
        soon(lambda: cloud.dhcp_ports(network_id))
        add_served_guest(cloud, subnet)

    def test_a_new_segmentation_id(self, cloud):
        vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet1"}
        network_id = cloud.add_network(legacy=False, **vlan, **{"provider:segmentation_id": 100})
        subnet = cloud.add_subnet(network_id)
        soon(lambda: [p["binding:vif_type"] for p in cloud.dhcp_ports(network_id)] == ["other"])

        def renumber(number):
            changes = {"provider:segmentation_id": number}
            return cloud.rest.try_update("network", network_id, **changes)

        status, network = renumber(101)
        assert (status, network.get("provider:segmentation_id")) == (200, 101), network
        port = add_served_guest(cloud, subnet)

        # A bare-metal port has our VIF type, and its driver has not agreed to such a change.
        rebind = "UPDATE ml2_port_bindings SET vif_type = 'other', host = :h WHERE port_id = :id"
        cloud.sql(rebind, h=COMPUTE_HOST, id=port["id"])
        status, error = renumber(102)
        assert (status, port["id"] in error["message"]) == (400, True)


def test_an_auto_allocated_network_is_served_and_its_dhcpv6_reported(cloud):
    rest = cloud.rest
    public = cloud.add_network(legacy=False, is_default=True, **EXTERNAL)
    cloud.add_subnet(public, "203.0.113.0/24", enable_dhcp=False)
    default = {"name": "default", "is_default": True, "shared": True}
    rest.create("subnetpool", prefixes=["10.7.0.0/16"], default_prefixlen=24, **default)
    pool = rest.create("subnetpool", prefixes=["2001:db8::/48"], default_prefixlen=64, **default)

    status, topology = rest.send("GET", f"auto-allocated-topology/{PROJECT}")
    assert status == 200, topology
    network_id = topology["id"]
    cloud.add_switch(network_id)
    add_served_guest(cloud, {"network_id": network_id})
    soon(lambda: "serves no DHCPv6" in " ".join(cloud.report(network_id)["unserved"]))

    by_hand = {"name": "auto_allocated_subnet_v6", "subnetpool_id": pool["id"]}
    assert_refused(try_add_subnet(cloud, network_id, "2001:db8:0:9::/64", **by_hand), "no DHCPv6")


class TestAvailabilityZoneHints:
    def test_only_an_agent_of_the_zone_is_given_the_network_or_claims_it(self, cloud):
        with (
            cloud.another_agent("lsn-east", zone="east", **LSN_AGENT) as east,
            cloud.another_agent("network-west", zone="west"),
        ):
            eastern = cloud.add_network(legacy=False, availability_zone_hints=["east"])
            western = cloud.add_network(legacy=False, availability_zone_hints=["west"])
            cloud.add_subnet(western)
            assert (cloud.hosts(eastern), cloud.hosts(western)) == ([east.host], [])
            east.list_networks()
            assert cloud.hosts(western) == []
            assert "availability zone west" in " ".join(cloud.report(western)["unserved"])

            with cloud.another_agent("lsn-west", zone="west", **LSN_AGENT) as west:
                west.list_networks()
                assert cloud.hosts(western) == [west.host]

    def test_a_migration_needs_an_agent_of_the_zone(self, cloud):
        with cloud.another_agent("network-west", zone="west") as west:
            network_id = cloud.add_network(legacy=True, availability_zone_hints=["west"])
            cloud.add_subnet(network_id)
            status, error = cloud.migrate(network_id)
            assert (status, error.get("type")) == (503, "LsnAgentUnavailable")
            assert "availability zone west" in error["message"]
            assert "availability zone west" in cloud.report(network_id)["why_not"][0]
            assert cloud.hosts(network_id) == [west.host]

    def test_a_rollback_needs_an_agent_of_the_zone(self, cloud):
        with cloud.another_agent("network-west", zone="west") as west:
            network_id = cloud.add_network(legacy=False, availability_zone_hints=["west"])
            if not cloud.hosts(network_id):  # As in Neutron, an operator may overrule the hints.
                cloud.bind_by_hand("lsn-1", network_id)
            add_served_guest(cloud, cloud.add_subnet(network_id))
            cloud.mark_dead(west.host)
            status, error = cloud.roll_back(network_id)
            assert status == 409
            assert "availability zone west" in error["message"]

    def test_a_rollback_passes_over_an_idler_agent_of_another_zone(self, cloud):
        cloud.add_served_legacy_network("10.0.0.0/24")
        network_id = cloud.add_network(legacy=False, availability_zone_hints=["nova"])
        cloud.add_subnet(network_id)
        with cloud.another_agent("network-west", zone="west"):
            assert cloud.roll_back(network_id)[0] == 204
            assert cloud.hosts(network_id) == [STOCK_HOST]


def test_a_create_that_loses_its_address_to_a_moving_port_gets_the_other(cloud):
    pools = [{"start": "192.0.2.2", "end": "192.0.2.3"}]
    network_id = cloud.add_network(legacy=False)
    subnet = cloud.add_subnet(network_id, enable_dhcp=False, allocation_pools=pools)
    cloud.add_instance(subnet, address="192.0.2.2")
    inserting = (
        "SELECT 1 FROM information_schema.processlist "
        "WHERE db = DATABASE() AND info LIKE 'INSERT IGNORE INTO lsn_ipam_address%'"
    )
    engine = sa.create_engine(cloud.neutron.database_url, poolclass=sa.NullPool)
    with ThreadPoolExecutor(1) as thread:
        # The move's own writes, left uncommitted until the create waits for the new address.
        with engine.begin() as move:
            update = "UPDATE {} SET ip_address = '192.0.2.3'{} WHERE ip_address = '192.0.2.2'"
            new_key = f", sort_key = '{sort_key(0xC0000203)}'"
            move.execute(sa.text(update.format("lsn_ipam_address", new_key)))
            move.execute(sa.text(update.format("ipallocations", "")))
            create = thread.submit(cloud.rest.try_create, "port", network_id=network_id)
            soon(lambda: cloud.sql(inserting))
        status, port = create.result()
    assert status == 201, port
    assert port["fixed_ips"][0]["ip_address"] == "192.0.2.2"
    status, error = cloud.rest.try_create("port", network_id=network_id)
    assert (status, error["type"]) == (409, "IpAddressGenerationFailure")
    cloud.rest.delete("port", port)
