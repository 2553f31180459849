"""What each earlier release has stored opens whole, after the steps of CHANGELOG.md."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

from neutron_lsn.db.backend_records import BackendRecord, BackendRecords
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.side_records import SideRecords
from neutron_lsn.haproxy.records import IdentityRecords
from neutron_lsn.kea.addresses.prefix_records import PrefixRecords
from neutron_lsn.model.sides import Side
from neutron_lsn.nsx.client import path
from tests.support import last_release, payloads
from tests.support.agent.fake_server import server_on
from tests.support.clouds.deployed_cloud import DeployedCloud
from tests.support.clouds.proxied_cloud import CloudWithProxies
from tools.lab import haproxy
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, write_config
from tools.lab.haproxy import signature_of
from tools.lab.kea import daemon as kea_daemon
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import address_of
from tools.lab.neutron.runbook import OLD_PLUGIN_CONFIG
from tools.lab.neutron.server import PROJECT
from tools.lab.nsx import client_for
from tools.lab.waiting import soon

#: A package is the variables with which a process runs it.
THIS = {}
WITH_KEA = "2b724cb"
#: What only the plugin and the back end for Kea store, written by a release's own code.
WRITE_SIDES = """
import sys
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.side_records import SideRecords
database = EngineDatabase(sys.argv[1])
SideRecords(database).add_legacy_host("net-1", "dhcp-1")
SideRecords(database).give_to_lsn("net-1")
"""
WRITE_KEAS = """
from neutron_lsn.db import backend_records, identity_records as identities, prefix_records
backend_records.BackendRecords(database).put("net-1", backend="kea", is_provider=True)
prefix_records.PrefixRecords(database, "site").write("net-1", ["192.0.2.0/24"])
record = identities.IdentityRecord("192.0.2.10", "net-1", "digest")
identities.IdentityRecords(database, "site").add([record])
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    releases = last_release.RELEASES
    return {key: last_release.install(tmp_path_factory.mktemp(key), key) for key in releases}


@pytest.fixture(params=last_release.RELEASES)
def release(request, packages):
    return packages[request.param]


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


@contextlib.contextmanager
def connected(url):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def tables_of(url):
    found = sa.MetaData()
    with connected(url) as connection:
        found.reflect(connection)
    return found


def rows_of(url, tables):
    """Only of the columns that `tables` has."""
    ours = (table for table in tables.sorted_tables if table.name.startswith("lsn"))
    with connected(url) as connection:
        return {t.name: sorted(map(repr, connection.execute(t.select()))) for t in ours}


def cloud_id_in(url):
    with connected(url) as connection:
        return connection.scalars(sa.text("SELECT cloud_id FROM lsn_cloud")).one()


def take_schema(url):
    """Describes the tables, and drops them."""
    found = tables_of(url)
    statements = [sa.schema.CreateTable(table) for table in found.sorted_tables]
    statements += [sa.schema.CreateIndex(i) for t in found.sorted_tables for i in t.indexes]
    with connected(url) as connection:
        lines = "\n".join(str(each.compile(connection)) for each in statements).splitlines()
        found.drop_all(connection)
    return sorted(line.rstrip(", ") for line in lines)


def db_sync(package, url, directory):
    (file := directory / "db.conf").write_text(f"[database]\nconnection = {url}")
    result = manage("--config-file", file, "db-sync", **package)
    assert result.returncode == 0, result.stderr


def stamps_in_nsx(nsx):
    """By the id of each LSN, switch and port that we have made."""
    client, stamps = client_for(nsx.url), {}
    for kind in ("lservices-node", "lswitch"):
        for parent in client.find(path(kind)):
            for each in (parent, *client.find(path(kind, parent["uuid"], "lport"))):
                tags = {tag["scope"]: tag["tag"] for tag in each["tags"]}
                if "neutron_lsn" in tags:
                    stamps[each["uuid"]] = tags.get("neutron_lsn_cloud")
    return stamps


def test_an_upgraded_schema_equals_a_new_one(release, database_url, tmp_path):
    schemas = []
    for packages in ([release, THIS], [THIS]):
        for package in packages:
            db_sync(package, database_url, tmp_path)
        schemas.append(take_schema(database_url))
    assert schemas[0] == schemas[1]
    assert len(schemas[0]) > 50


@pytest.mark.parametrize("commit", last_release.RELEASES)
def test_the_plugins_and_keas_records_open_whole(packages, commit, database_url, tmp_path):
    db_sync(packages[commit], database_url, tmp_path)
    script = WRITE_SIDES + WRITE_KEAS * (commit == WITH_KEA)
    command = [sys.executable, "-P", "-c", script, database_url]
    subprocess.run(command, env=packages[commit], check=True)
    db_sync(THIS, database_url, tmp_path)
    with contextlib.closing(EngineDatabase(database_url)) as database:
        record = SideRecords(database).get("net-1")
        assert (record.side, list(record.legacy_hosts)) == (Side.LSN, ["dhcp-1"])
        if commit == WITH_KEA:
            assert BackendRecords(database).get("net-1") == BackendRecord("kea", is_provider=True)
            assert PrefixRecords(database, "site").read() == {"net-1": {"192.0.2.0/24"}}
            identities = IdentityRecords(database, "site").read("net-1", [])
            assert identities == {("192.0.2.10", "net-1", "digest")}


def test_the_tables_and_nsx_open_whole_and_only_gain_the_stamp(release, run, nsx, database_url):
    more = f"[database]\nconnection = {database_url}"
    listed, tables = run(release, more), tables_of(database_url)
    rows, lsns, unstamped = rows_of(database_url, tables), nsx.state()["lsns"], stamps_in_nsx(nsx)
    assert all(rows[name] for name in ("lsn", "lsn_port", "lsn_ipam_subnet", "lsn_ipam_address"))
    assert list(unstamped.values()) == [None] * 4

    assert run(THIS, more) == listed
    assert (rows_of(database_url, tables), nsx.state()["lsns"]) == (rows, lsns)
    assert stamps_in_nsx(nsx) == dict.fromkeys(unstamped, cloud_id_in(database_url))
    writes = nsx.state()["writes"]
    assert (run(THIS, more), nsx.state()["writes"]) == (listed, writes)


def test_a_cloud_on_nsx_with_the_plugin_and_its_ipam(release, tmp_path):
    def add_instance(subnet):
        port = cloud.rest.add_port(subnet, device_owner="compute:nova")
        soon(lambda: port["mac_address"] in cloud.nsx.hosts(subnet["network_id"]))
        return address_of(port)

    config = f"ipam_driver = lsn_sql\n{OLD_PLUGIN_CONFIG}"
    with DeployedCloud(tmp_path) as cloud:
        cloud.start("juju")
        cloud.restart_server(**release)
        assert cloud.neutron.manage("db-sync").returncode == 0
        cloud.start_stock_agent()
        moved, left = (cloud.add_subnet(cloud.add_network(legacy=False)) for _ in range(2))
        network_id = moved["network_id"]
        soon(lambda: all(cloud.stock.serves(each["network_id"]) for each in (moved, left)))
        assert cloud.neutron.manage("ipam-sync", "--grace", 0).returncode == 0
        cloud.restart_server(config, **release)
        cloud.start_agent(**release)
        assert cloud.migrate(network_id)[0] == 201
        taken, lsns = add_instance(moved), cloud.nsx.state()["lsns"]
        unstamped = stamps_in_nsx(cloud.nsx)
        assert set(unstamped.values()) == {None}

        cloud.stop_agent()
        cloud.manage("db-sync")
        cloud.restart_server(config)
        cloud.start_agent()

        cloud.manage("check")
        stamped = dict.fromkeys(unstamped, cloud_id_in(cloud.neutron.database_url))
        soon(lambda: stamps_in_nsx(cloud.nsx) == stamped)
        # 6f1b8f7 gave guests our own defaults in place of Neutron's values.
        [port] = lsns[0]["ports"]
        port["dhcp_options"] |= {"domain_name": "cloud.example.org", "default_lease_time": "600"}
        soon(lambda: cloud.nsx.state()["lsns"] == lsns)
        assert [cloud.hosts(s["network_id"]) for s in (moved, left)] == [["lsn-1"], [STOCK_HOST]]
        again = {"network_id": network_id, "fixed_ips": [{"ip_address": taken}]}
        assert cloud.rest.try_create("port", **again)[0] == 409
        add_instance(moved)
        assert (cloud.roll_back(network_id)[0], cloud.hosts(network_id)) == (204, [STOCK_HOST])
        assert cloud.migrate(network_id)[0] == 201


class CloudThatSaves(CloudWithProxies):
    def kea_agent(self, host, more=""):
        return super().kea_agent(host, f"{more}\n[kea]\npersist = true")


def held_by(daemon):
    """Its subnets with their ids and links, and whose each address is."""
    kept = ("subnet-id", "hw-address", "ip-address", "ip-addresses", "hostname")
    hosts = [[host.get(key) for key in kept] for host in daemon.reservations()]
    return daemon.ask("subnet{}-list")["subnets"], hosts


def stamps_in_kea(daemon):
    found = (daemon.ask("subnet{}-get", {"id": key}) for key in daemon.subnets().values())
    bodies = (each[f"subnet{daemon.version}"][0] for each in found)
    return {body["user-context"]["neutron-lsn"].get("cloud") for body in bodies}


def map_of(proxy):
    """Values by key."""
    lines = proxy.admin(f"show map {proxy.map}").strip().splitlines()
    return dict(line.split()[1:] for line in lines)


@contextlib.contextmanager
def living(cloud, guest, address):
    """Yields a list of what the guest gets each time that it rebinds and asks for metadata."""
    rounds, over = [], threading.Event()

    def live():
        while not over.is_set() and len(rounds) < 1000:
            kinds = {kind for kind, _ in guest.answers_to_rebinding(address)}
            rounds.append((kinds, cloud.answers(guest)))

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(live)
        try:
            yield rounds
        finally:
            over.set()
        running.result()


def test_a_guest_on_kea_keeps_its_lease_and_its_identity_throughout(
    packages, tmp_path, monkeypatch
):
    etc = Path(packages[WITH_KEA]["PYTHONPATH"]).with_name("source") / "etc"
    monkeypatch.setattr(haproxy, "SHIPPED", etc / haproxy.SHIPPED.name)
    monkeypatch.setattr(kea_daemon, "shipped", lambda v: (etc / f"kea-dhcp{v}.conf").read_text())
    monkeypatch.setenv("PYTHONPATH", packages[WITH_KEA]["PYTHONPATH"])
    with CloudThatSaves(tmp_path) as cloud:
        cloud.start()
        link, daemons = cloud.add_routed_link(), cloud.lab.daemons
        subnet = cloud.add_subnet(network_id := cloud.add_provider_network(), link.cidr)
        cloud.add_subnet(network_id, link.cidr6, ipv6_address_mode="dhcpv6-stateful")
        options = [{"opt_name": "tag:ipxe,67", "opt_value": "boot.ipxe"}]
        port = cloud.add_ready_instance(subnet, extra_dhcp_opts=options)
        address = address_of(port)
        soon(lambda: all(port["id"] in daemon.file.read_text() for daemon in daemons))
        held, entries = list(map(held_by, daemons)), [map_of(p)[address] for p in cloud.proxies]
        assert list(map(stamps_in_kea, daemons)) == [{None}] * 4

        with cloud.booted(link, port) as guest, living(cloud, guest, address) as rounds:
            cloud.agent.stop()
            daemons[0].restart()  # It has only its saved file.
            monkeypatch.delenv("PYTHONPATH")
            assert cloud.run("--config-file /etc/neutron/neutron.conf db-sync").returncode == 0
            cloud.restart_server()
            cloud.start_agent()

            cloud_id = cloud_id_in(cloud.neutron.database_url)
            soon(lambda: list(map(stamps_in_kea, daemons)) == [{cloud_id}] * 4)
            soon(lambda: all(cloud_id in map_of(proxy)["0.0.0.0"] for proxy in cloud.proxies))
            soon(lambda: all(cloud_id in daemon.file.read_text() for daemon in daemons))
            seen = len(rounds)
            soon(lambda: len(rounds) > seen + 1)

        identity = port["device_id"], PROJECT, signature_of(port["device_id"])
        assert rounds == [({"ACK"}, [identity] * 2)] * len(rounds)
        assert list(map(held_by, daemons)) == held
        assert [map_of(proxy)[address] for proxy in cloud.proxies] == entries
        assert cloud.agent.metric("kea_requests_total", method="reservation-del") == 0
        assert cloud.manage("check").returncode == 0
        for each in (port, cloud.add_ready_instance(subnet)):
            with link.guest(each["mac_address"]) as guest:
                assert guest.lease()["ip"] == address_of(each)
        assert "Traceback" not in cloud.agent.log
