"""From the last release to this package and back, as docs/upgrading.md says."""

import pytest
import sqlalchemy as sa

from neutron_lsn.db import tables
from tests.support import last_release, payloads
from tests.support.combined_cloud import OLD_PLUGIN_CONFIG
from tests.support.deployed_cloud import DeployedCloud
from tests.support.deployment import AgentProcess, write_config
from tests.support.dhcp_agents import STOCK_HOST
from tests.support.fake_server import server_on
from tests.support.netbox_accounts import RELEASED_PERMISSIONS, WITHOUT_DB_SYNC, add_account
from tests.support.netbox_drivers import netbox_config
from tests.support.netbox_server import netbox_server
from tests.support.processes import manage
from tests.support.waiting import soon

#: A package is the variables with which a process runs it.
THIS = {}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return last_release.install(tmp_path_factory.mktemp("release"))


@pytest.fixture
def neutron(transport_url):
    with server_on(transport_url) as (neutron, _):
        for kind, body in (
            ("network", payloads.network(name="réseau 🌐")),
            ("subnet", payloads.subnet(name="réseau 🌐")),
            ("subnet", payloads.subnet_v6()),
            ("port", payloads.router_port()),
            ("port", payloads.port("A", "192.0.2.10", ("subnet-v6", "2001:db8:1::a"))),
            ("port", payloads.port("B", "192.0.2.11", device_id="machine-é🌐")),
        ):
            neutron.learn(f"{kind}.create.end", {kind: body})
        yield neutron


@pytest.fixture
def run(neutron, transport_url, nsx, tmp_path):
    """Runs db-sync and then the agent, until that has served every port. Returns `ipam-list`."""

    def run_package(package, more):
        files = "--config-file", write_config(tmp_path, transport_url, nsx.url, more)
        assert manage(*files, "db-sync", **package).returncode == 0
        neutron.ready.clear()
        with AgentProcess(tmp_path, transport_url, nsx.url, more, **package) as agent:
            agent.wait_until(lambda: "A" in neutron.ready)
            assert agent.stop() == 0
        assert "Traceback" not in agent.log
        listed = manage(*files, "ipam-list", "-f", "json", **package)
        assert "192.0.2.11" in listed.stdout, listed.stderr
        return listed.stdout

    return run_package


def rows_of(url):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        return {
            name: sorted(map(repr, connection.execute(table.select())))
            for name, table in tables.metadata.tables.items()
            if table not in tables.UNVERSIONED
        }


def take_schema(url):
    """Describes the tables that have a revision, and drops all."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        found = sa.MetaData()
        found.reflect(connection)
        added = {table.name for table in tables.UNVERSIONED}
        versioned = [table for table in found.sorted_tables if table.name not in added]
        statements = [sa.schema.CreateTable(table) for table in versioned]
        statements += [sa.schema.CreateIndex(i) for t in versioned for i in t.indexes]
        lines = "\n".join(str(each.compile(connection)) for each in statements).splitlines()
        found.drop_all(connection)
    return sorted(line.rstrip(", ") for line in lines)


def test_db_sync_builds_the_schema_that_the_release_built(release, database_url, tmp_path):
    (tmp_path / "db.conf").write_text(f"[database]\nconnection = {database_url}")
    schemas = []
    for package in (release, THIS):
        assert manage("--config-file", tmp_path / "db.conf", "db-sync", **package).returncode == 0
        schemas.append(take_schema(database_url))
    assert schemas[0] == schemas[1]
    assert len(schemas[0]) > 50


def test_the_data_opens_whole_and_nothing_is_written_either_way(release, run, nsx, database_url):
    more = f"[database]\nconnection = {database_url}"
    listed = run(release, more)
    rows, writes = rows_of(database_url), nsx.state()["writes"]
    assert all(rows[name] for name in ("lsn", "lsn_port", "lsn_ipam_subnet", "lsn_ipam_address"))
    for package in (THIS, release):
        assert run(package, more) == listed
        assert (rows_of(database_url), nsx.state()["writes"]) == (rows, writes)


def test_neutrons_domain_and_lease_are_all_that_changes(release, run, nsx):
    more = "dns_domain = cloud.example.org.\ndhcp_lease_duration = 600"
    run(release, more)
    expected = nsx.state()
    run(THIS, more)
    [port] = expected["lsns"][0]["ports"]
    port["dhcp_options"] |= {"domain_name": "cloud.example.org", "default_lease_time": "600"}
    assert nsx.state()["lsns"] == expected["lsns"]
    assert nsx.state()["writes"] == expected["writes"] + 1


def test_nothing_is_written_to_netbox_until_its_fields_are_added(release, run, tmp_path_factory):
    with netbox_server(tmp_path_factory.mktemp("netbox")) as netbox:
        first, later = (
            netbox_config(url=netbox.url, token=add_account(netbox.api, permissions))
            for permissions in (RELEASED_PERMISSIONS, RELEASED_PERMISSIONS | WITHOUT_DB_SYNC)
        )
        listed = run(release, first)
        changes = netbox.api.core.object_changes.count()
        for package in (THIS, release):
            assert run(package, later) == listed
        assert netbox.api.core.object_changes.count() == changes
        for package in (THIS, release):  # The release also opens labelled records.
            assert run(package, first) == listed
        assert netbox.api.core.object_changes.count() > changes


def test_either_of_server_and_agent_can_go_first(release, tmp_path):
    def add_instance(subnet):
        port = cloud.rest.add_port(subnet, device_owner="compute:nova")
        soon(lambda: port["mac_address"] in cloud.nsx.hosts(subnet["network_id"]))

    def assert_all_works():
        assert cloud.hosts(moved["network_id"]) == ["lsn-1"]
        add_instance(moved)
        add_instance(cloud.add_subnet(cloud.add_network(legacy=False)))
        assert cloud.roll_back(moved["network_id"])[0] == 204
        assert cloud.hosts(moved["network_id"]) == [STOCK_HOST]
        assert cloud.migrate(moved["network_id"])[0] == 201

    config = f"ipam_driver = lsn_sql\n{OLD_PLUGIN_CONFIG}"
    with DeployedCloud(tmp_path) as cloud:
        cloud.start("juju")
        cloud.restart_server(**release)
        assert cloud.neutron.manage("db-sync").returncode == 0
        cloud.start_stock_agent()
        moved = cloud.add_subnet(cloud.add_network(legacy=False))
        soon(lambda: cloud.stock.serves(moved["network_id"]))
        assert cloud.neutron.manage("ipam-sync", "--grace", 0).returncode == 0
        cloud.restart_server(config, **release)
        cloud.start_agent(**release)
        assert cloud.migrate(moved["network_id"])[0] == 201

        cloud.manage("db-sync")
        cloud.stop_agent()
        cloud.start_agent()
        cloud.manage("check")
        assert_all_works()

        cloud.stop_agent()
        cloud.restart_server(config)
        cloud.start_agent(**release)
        cloud.manage("check", **release)
        assert_all_works()
        assert "too old to tell" in cloud.report(moved["network_id"])["warnings"][0]
