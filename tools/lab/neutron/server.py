"""A stock neutron-server of the installed release. Where it needs one, waitress is its uWSGI."""

import contextlib
import datetime
import importlib.util
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import openstack
import oslo_messaging
import sqlalchemy as sa
from oslo_config import cfg

from neutron_lsn.conf.releases import register_messaging_groups
from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.errors import NeutronUnreachable
from tools.lab.cache import cached
from tools.lab.commands import manage
from tools.lab.processes import SlowToStop, free_port, installed, is_listening
from tools.lab.servers import empty_database, require, virtual_host
from tools.lab.waiting import soon

PROJECT = "a1" * 16
COMPUTE_HOST = "compute-1"

# For tests that wait for a failover. On a crowded machine the server may take 6 s to handle a
# heartbeat. That must neither make a live agent look dead nor close its write fence.
SHORT_DOWN_TIME = "agent_down_time = 12"
MATCHING_HEARTBEAT = "[agent]\nreport_interval = 3"

_CONFIG = """\
[DEFAULT]
core_plugin = ml2
service_plugins = router
auth_strategy = noauth
transport_url = {transport_url}
api_paste_config = {prefix}/etc/neutron/api-paste.ini
state_path = {directory}
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
rpc_workers = 1
rpc_state_report_workers = 0
agent_down_time = 3600
[database]
connection = {database_url}
[oslo_concurrency]
lock_path = {directory}
[oslo_messaging_notifications]
driver = {notifications}
[quotas]
default_quota = -1
quota_network = -1
quota_subnet = -1
quota_port = -1
quota_router = -1
quota_floatingip = -1
quota_security_group_rule = -1
[ml2]
type_drivers = flat,vxlan
project_network_types = vxlan
tenant_network_types = vxlan
mechanism_drivers = openvswitch
[ml2_type_vxlan]
vni_ranges = 1:2000
"""


class NeutronServer:
    def __init__(self, directory, transport_url, database_url):
        self.directory = directory
        self.transport_url = transport_url
        self.database_url = database_url
        self.config_file = directory / "neutron.conf"
        self.environment = {}
        #: Settings for the server's processes, which `config_file` does not show to ours.
        self.server_only = ""
        self.rpc_server = [installed("neutron-rpc-server")]
        self._running = contextlib.ExitStack()
        self.configure()

    def twin(self, directory):
        """Another server of the same cloud, with a configuration of its own."""
        return NeutronServer(directory, self.transport_url, self.database_url)

    def configure(self, more="", notifications="messagingv2"):
        text = _CONFIG.format(prefix=sys.prefix, notifications=notifications, **vars(self))
        self.config_file.write_text(f"{text}[DEFAULT]\n{more}\n")

    @property
    def log(self):
        names = ("api.log", "rpc-server.log", "log/neutron-*server.log", "log/api_process.py.log")
        return "".join(file.read_text() for name in names for file in self.directory.glob(name))

    def start(self, *, rpc=True, periodic=False):
        if Path(installed("neutron-server")).exists():  # Up to Neutron 26, it does everything.
            port = free_port()
            api = f"[DEFAULT]\nbind_host = 127.0.0.1\nbind_port = {port}\napi_workers = 1"
            self.api_process = self._start([installed("neutron-server")], "api", api)
            self._wait_for_api(port)
            return
        if rpc:
            self._start(self.rpc_server, "rpc-server")
        if periodic:
            self._start([installed("neutron-periodic-workers")], "periodic-workers")
        self.start_api()

    def start_api(self):
        port = free_port()
        self.api_process = self._running.enter_context(
            SlowToStop(
                [sys.executable, "-P", Path(__file__).with_name("api_process.py"), port],
                self.directory / "api.log",
                OS_NEUTRON_CONFIG_DIR=str(self.directory),
                OS_NEUTRON_CONFIG_FILES=f"neutron.conf;{self._file_for('api').name}",
                **self.environment,
            )
        )
        self._wait_for_api(port)

    def _start(self, program, name, more=""):
        command = [*program, "--config-file", self.config_file]
        command += ["--config-file", self._file_for(name, more)]
        process = SlowToStop(command, self.directory / f"{name}.log", **self.environment)
        return self._running.enter_context(process)

    def _file_for(self, name, more=""):
        """Each process needs its own name, or the queue manager gives them one reply queue."""
        file = self.directory / f"{name}.conf"
        file.write_text(f"{self.server_only}{more}\n[oslo_messaging_rabbit]\nprocessname = {name}")
        return file

    def _wait_for_api(self, port):
        self.api_process.wait_until(lambda: is_listening(port), timeout=180)
        self.url = f"http://127.0.0.1:{port}"
        self.api = openstack.connect(
            auth_type="none",
            auth={"endpoint": self.url},
            load_yaml_config=False,
            load_envvars=False,
        ).network

    def stop(self):
        self._running.close()

    def manage(self, *arguments):
        """Run one of our commands on this server's configuration."""
        return manage("--config-file", self.config_file, *arguments, **self.environment)

    def sql(self, statement, **values):
        engine = sa.create_engine(self.database_url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def keep_l2_agents_alive(self):
        """The lab's L2 agents report only once, so this dates their heartbeats in the future."""
        self.sql("UPDATE agents SET heartbeat_timestamp = '2099-01-01' WHERE topic = 'N/A'")

    def use_ipam_driver(self, name, *, rpc=False, installed_in="", more=""):
        self.stop()
        path = ":".join(filter(None, [str(installed_in), os.environ.get("PYTHONPATH")]))
        self.environment = {"PYTHONPATH": path} if installed_in else {}
        file_ipam = f"[file_ipam]\npath = {self.directory}/ipam.json"
        self.configure(f"ipam_driver = {name}\n{more}\n{file_ipam}")
        self.start(rpc=rpc)


def transport_for(url):
    conf = cfg.ConfigOpts()
    register_messaging_groups(conf)
    conf([])
    oslo_messaging.set_transport_defaults("neutron")
    return oslo_messaging.get_rpc_transport(conf, url)


def report_state(caller, host, agent_type, binary, topic="N/A", zone=None, **configurations):
    """The server's answer; None while it is still starting."""
    state = {"host": host, "agent_type": agent_type, "binary": binary, "topic": topic}
    state |= {"configurations": configurations, "start_flag": True}
    state |= {"availability_zone": zone} if zone else {}
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
    arguments = {"agent_state": {"agent_state": state}, "time": now}
    with contextlib.suppress(NeutronUnreachable):
        return caller.call("q-reports-plugin", "1.0", "report_state", **arguments)
    return None


class L2Agent:
    """As much of an Open vSwitch agent as lets a port be bound and become ACTIVE."""

    def __init__(self, transport_url):
        self._transport = transport_for(transport_url)
        self._caller = BusCaller(self._transport)

    def report(self, host=COMPUTE_HOST, bridge_mappings=None):
        kind = "Open vSwitch agent", "neutron-openvswitch-agent"
        reach = {"tunnel_types": ["vxlan"], "bridge_mappings": bridge_mappings or {}}
        return report_state(self._caller, host, *kind, **reach)

    def wire(self, port_id):
        arguments = {"device": port_id, "agent_id": "ovs", "host": COMPUTE_HOST}
        self._caller.call("q-plugin", "1.0", "update_device_up", **arguments)

    def wire_until_active(self, rest, port_id):
        """If both blocks are lifted at once, Neutron's two transactions each still see the other.

        The port then stays DOWN until someone reports again.
        """

        def is_active():
            self.wire(port_id)
            return rest.send("GET", f"ports/{port_id}")[1]["status"] == "ACTIVE"

        soon(is_active)

    def close(self):
        self._transport.cleanup()


def empty_tables():
    """By name, each table's definition and rows. The migrations are slow, so they run once."""
    folder = cached(f"neutron-{metadata.version('neutron')}-tables", _migrate)
    return json.loads((folder / "tables.json").read_text())


def _migrate(folder):
    with empty_database("mariadb") as url:
        upgrade = [installed("neutron-db-manage"), "--database-connection", url, "upgrade", "heads"]
        subprocess.run(upgrade, check=True, capture_output=True)
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            run = connection.exec_driver_sql
            tables = {
                name: (
                    run(f"SHOW CREATE TABLE `{name}`").one()[1],
                    [list(row) for row in run(f"SELECT * FROM `{name}`")],
                )
                for name in run("SHOW TABLES").scalars().all()
            }
    (folder / "tables.json").write_text(json.dumps(tables, default=str))


def _create_tables(database_url):
    with sa.create_engine(database_url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("SET foreign_key_checks = 0")
        for name, (definition, rows) in empty_tables().items():
            connection.exec_driver_sql(definition)
            for row in rows:
                connection.exec_driver_sql(f"INSERT INTO `{name}` VALUES %s", (tuple(row),))


@contextlib.contextmanager
def neutron_server(directory, transport_url=None):
    """Yields a server with an empty database, not yet started."""
    require(
        importlib.util.find_spec("neutron") and importlib.util.find_spec("waitress"),
        "neutron-server: pip install 'neutron==29.*' waitress pymysql",
    )
    broker = contextlib.nullcontext(transport_url) if transport_url else virtual_host()
    with empty_database("mariadb") as database_url, broker as transport_url:
        server = NeutronServer(directory, transport_url, database_url)
        _create_tables(database_url)
        try:
            yield server
        finally:
            server.stop()
