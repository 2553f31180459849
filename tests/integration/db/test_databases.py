"""The schema and the LSN rows on SQLite, MariaDB and PostgreSQL."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from neutron_lsn.agent.startup import open_database
from neutron_lsn.conf.loading import load
from neutron_lsn.db import schema, tables
from neutron_lsn.db.backend_records import BackendRecord, BackendRecords
from neutron_lsn.db.cloud_records import CloudRecords
from neutron_lsn.db.database import (
    DatabaseError,
    DatabaseMisconfigured,
    DatabaseUnreachable,
    EngineDatabase,
)
from neutron_lsn.db.server_records import ServerRecords
from neutron_lsn.db.writer_records import WriterRecords
from neutron_lsn.haproxy.records import IdentityRecord, IdentityRecords
from neutron_lsn.kea.addresses.prefix_records import PrefixRecords
from neutron_lsn.model.lsn import LsnPort, PortSpec
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.state import METADATA_MAC
from tools.lab import servers
from tools.lab.commands import manage
from tools.lab.processes import free_port
from tools.lab.waiting import soon


@pytest.fixture
def database(database_url):
    with contextlib.closing(EngineDatabase(database_url)) as database:
        yield database


def differences(connection):
    options = {"version_table": schema.VERSION_TABLE, "compare_type": False}
    return compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata)


def test_db_sync_builds_the_tables_that_the_code_expects(database, database_url, tmp_path):
    (tmp_path / "db.conf").write_text(f"[database]\nconnection = {database_url}")
    before = manage("--config-file", tmp_path / "db.conf", "ipam-list")
    assert before.returncode == 1
    assert before.stderr.endswith(f"run neutron-nsx-manage db-sync (set in {tmp_path}/db.conf)\n")
    for _ in range(2):
        assert manage("--config-file", tmp_path / "db.conf", "db-sync").returncode == 0
    assert database.run(differences) == []


def test_prefixes_and_back_ends_are_stored_by_network(database):
    schema.upgrade(database)
    prefixes, backends = PrefixRecords(database, "pair"), BackendRecords(database)
    for cidrs in (["10.0.0.0/24"], ["10.0.1.0/24", "2001:db8::/64"]):
        prefixes.write("net-1", cidrs)
        assert prefixes.read() == {"net-1": frozenset(cidrs)}
    assert PrefixRecords(database, "other").read() == {}
    backends.put("net-1", is_provider=True)
    backends.put("net-1", backend="kea")
    assert backends.get("net-1") == BackendRecord("kea", is_provider=True)


def test_a_cloud_keeps_its_id_until_a_command_says_that_it_is_a_copy(
    database, database_url, tmp_path
):
    schema.upgrade(database)
    with ThreadPoolExecutor() as threads:
        [first] = set(threads.map(lambda _: CloudRecords(database).get(), range(4)))
    (tmp_path / "db.conf").write_text(f"[database]\nconnection = {database_url}")
    command = "--config-file", tmp_path / "db.conf", "new-cloud-id"
    assert "--this-is-a-copy" in manage(*command).stderr
    assert CloudRecords(database).get() == first
    said, second = manage(*command, "--this-is-a-copy").stdout, CloudRecords(database).get()
    assert said == f"The cloud's id was {first.value}, and is now {second.value}.\n"
    assert not second.may_adopt(first.value)
    refused = manage(*command, "--restore", "default")
    assert refused.stderr == "'default' is no cloud's id, which has 32 hexadecimal digits\n"
    assert manage(*command, "--restore", first.value.upper()).returncode == 0
    assert CloudRecords(database).get() == first


def test_a_group_has_one_writer_until_its_row_expires_or_is_released(database):
    schema.upgrade(database)
    writers, hosts = WriterRecords(database), ["a", "b", "c", "d"]
    with ThreadPoolExecutor() as threads:
        held = list(threads.map(lambda host: writers.hold("pair", host, 60), hosts))
    assert held.count(True) == 1
    holder = hosts.pop(held.index(True))
    assert (writers.holders(), writers.hold("pair", holder, 60)) == ({"pair": holder}, True)
    writers.release("pair", hosts[0])
    assert not writers.hold("pair", hosts[0], 60)
    writers.release("pair", holder)
    assert writers.hold("pair", hosts[0], 0)
    assert not writers.hold("pair", holder, 60)
    soon(lambda: writers.hold("pair", holder, 60))


def test_a_proxys_deadline_outlives_its_options_until_a_command_ends_it(
    database, database_url, tmp_path
):
    schema.upgrade(database)
    records = ServerRecords(database)
    records.register("old", {"k": "http://kea", "a": "/a", "b": "/b"}, "ab", 0)
    PrefixRecords(database, "old").write("net-1", ["10.0.0.0/24"])
    records.register("new", {"k": "http://kea", "a": "/a"}, "a", 600)
    assert records.lingering("new").keys() == {"/a", "/b"}
    assert PrefixRecords(database, "new").read() == {"net-1": {"10.0.0.0/24"}}
    (tmp_path / "db.conf").write_text(f"[database]\nconnection = {database_url}")
    forget = functools.partial(manage, "--config-file", tmp_path / "db.conf", "proxy-forget")
    assert "No earlier deadline of '/c'" in forget("/c").stderr
    assert forget("/b").returncode == 0
    assert records.lingering("new").keys() == {"/a"}


def test_identities_are_found_by_their_network_and_by_prefix(database):
    schema.upgrade(database)
    records = IdentityRecords(database, "pair")
    addresses = {"10.0.0.255": "net-1", "10.0.1.0": "net-1", "223.255.255.254": "net-2"}
    inside, outside, high = (IdentityRecord(*pair, "f" * 32) for pair in addresses.items())
    for _ in range(2):
        records.add([inside, outside, high])
    assert records.read("net-2", ["10.0.0.0/24"]) == {inside, high}
    assert IdentityRecords(database, "other").read("net-1", ["10.0.0.0/8"]) == set()
    records.remove([high, inside._replace(digest="another")])
    assert (records.network_ids(), records.read("net-1", [])) == ({"net-1"}, {inside, outside})


def test_a_strangers_table_of_the_same_name_is_left_alone(database):
    database.run(lambda db: db.exec_driver_sql("CREATE TABLE lsn_port (id INTEGER)"))
    with pytest.raises(DatabaseMisconfigured, match="already has tables named lsn_port"):
        schema.upgrade(database)
    assert database.run(lambda db: sa.inspect(db).get_table_names()) == ["lsn_port"]


def test_a_db_sync_that_breaks_off_after_any_statement_can_be_rerun():
    """Only MySQL and MariaDB commit each statement of a migration."""

    def count(connection, cursor, statement, *_):
        nonlocal left
        if statement.lstrip().startswith(("CREATE", "ALTER", "INSERT", "UPDATE")):
            left -= 1
            if left == 0:
                raise pymysql.InternalError(0, "a power cut")

    for statements in range(1, 100):
        with (
            servers.empty_database("mariadb") as url,
            contextlib.closing(EngineDatabase(url)) as database,
        ):
            left = statements
            sa.event.listen(sa.Engine, "after_cursor_execute", count)
            try:
                with contextlib.suppress(DatabaseError):
                    schema.upgrade(database)
            finally:
                sa.event.remove(sa.Engine, "after_cursor_execute", count)
            schema.upgrade(database)
            assert database.run(differences) == []
        if left > 0:
            break
    assert statements > len(tables.metadata.tables)


@pytest.mark.parametrize("kind", ["mariadb", "postgresql"])
def test_the_pool_is_as_small_as_the_options_say(kind, tmp_path):
    with servers.empty_database(kind) as url:
        (tmp_path / "db.conf").write_text(
            f"[database]\nconnection = {url}\nmax_pool_size = 1\nmax_overflow = 0\npool_timeout = 1"
        )
        conf = load([f"--config-file={tmp_path}/db.conf"])
        with (
            contextlib.closing(open_database(conf)) as database,
            pytest.raises(DatabaseUnreachable, match="no database connection came free"),
        ):
            database.run(lambda _: database.ping())


def test_a_newer_schema_is_refused(database):
    schema.upgrade(database)
    update = f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"
    database.run(lambda db: db.exec_driver_sql(update))
    with pytest.raises(DatabaseMisconfigured, match="newer neutron-lsn"):
        schema.require_current(database)


def test_lsn_rows_share_the_metadata_mac_and_go_with_their_lsn(database):
    schema.upgrade(database)
    records = LsnRecords(database)
    ports = {
        n: LsnPort(f"p{n}", f"lsn{n}", PortSpec(f"s{n}", "10.0.0.0/24", METADATA_MAC)) for n in "12"
    }
    for name, port in [*ports.items()] * 2:
        records.add_lsn(f"net{name}", port.lsn_id)
        records.add_ports([port])
    records.remove_lsn("net1")
    assert records.network_ids() == {"net2"}
    assert (records.ports("lsn1"), records.ports("lsn2")) == ([], [ports["2"]])


@pytest.mark.parametrize("kind", ["mariadb", "postgresql"])
def test_a_server_that_is_down_differs_from_a_wrong_url(kind):
    with servers.empty_database(kind) as text:
        url = sa.make_url(text).set(password="hunter2")
        wrong = {
            DatabaseUnreachable: url.set(port=free_port()),
            DatabaseMisconfigured: url.set(username="nobody"),
        }
        for error, wrong_url in wrong.items():
            with pytest.raises(error) as caught:
                schema.require_current(EngineDatabase(wrong_url.render_as_string(False)))
            assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "parameter"),
    [
        ("mariadb", "read_timeout=abc"),
        ("mariadb", "no_such=1"),
        ("postgresql", "connect_timeout=abc"),
        ("postgresql", "keepalives_idle=abc"),
        ("postgresql", "no_such=1"),
        ("postgresql", "sslmode=always"),
        ("postgresql", "target_session_attrs=rw"),
    ],
)
def test_a_parameter_that_the_driver_refuses_is_no_outage(kind, parameter):
    with servers.empty_database(kind) as url, pytest.raises(DatabaseMisconfigured) as caught:
        EngineDatabase(url, {"connection_parameters": parameter}).ping()
    assert caught.value.option == "connection or connection_parameters"
