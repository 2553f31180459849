"""A private MariaDB and RabbitMQ, and neutron-server with the plugin, all on loopback."""

import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import NeutronServer
from tools.lab.private_servers import PrivateBroker, PrivateDatabase
from tools.lab.processes import Process, installed

from .parts import Parts, starting

PHYSICAL_NETWORK = "rack1"
#: For all three of neutron-server and the agents, so that a move changes neither.
SHARED_SETTINGS = "dns_domain = sandbox.example.org.\ndhcp_lease_duration = 86400"
#: Without Keystone, neutron-server puts every request into this project.
_USERS_PROJECT = "fake_project_id"
_SETTINGS = f"""\
{SHARED_SETTINGS}
{PLUGIN_CONFIG}
[lsn]
new_networks = {_USERS_PROJECT}
[ml2]
type_drivers = flat,vlan,vxlan
[ml2_type_vlan]
network_vlan_ranges = {PHYSICAL_NETWORK}
"""


class Neutron(NeutronServer):
    def __init__(self, directory: Path, parts: Parts, transport_url: str, database: str) -> None:
        super().__init__(directory, transport_url, f"{database}/neutron")
        self._parts = parts
        self.agent_database_url = f"{database}/agent"
        self.configure(_SETTINGS, notifications="noop")

    def create_tables(self) -> None:
        run_to_end("neutron-db-manage", self.config_file, "upgrade", "heads")
        run_to_end("neutron-nsx-manage", self.config_file, "db-sync")

    def start_api(self) -> None:
        with starting("neutron-server's API", self.directory / "api.log"):
            super().start_api()
        self._parts.watch("neutron-server's API", self.api_process)

    def _start(self, program: list[str], name: str, more: str = "") -> Process:
        return self._parts.watch(Path(program[0]).name, super()._start(program, name, more))


def run_to_end(program: str, config_file: Path, *arguments: str) -> None:
    command = [installed(program), f"--config-file={config_file}", *arguments]
    with starting(program):
        subprocess.run(command, check=True, capture_output=True)


def prepare_neutron(directory: Path, parts: Parts) -> Neutron:
    """Returns a server with its tables, not yet started."""
    broker = PrivateBroker(directory / "rabbitmq")
    with ThreadPoolExecutor(1) as meanwhile:
        broker_started = meanwhile.submit(_start_broker, broker, directory, parts)
        neutron = Neutron(directory, parts, broker.url, _start_database(directory, parts))
        neutron.create_tables()
        broker_started.result()
    return neutron


def _start_broker(broker: PrivateBroker, directory: Path, parts: Parts) -> None:
    with starting("RabbitMQ", directory / "rabbitmq/out.log"):
        broker.start()
    parts.watch("RabbitMQ", broker.process)


def _start_database(directory: Path, parts: Parts) -> str:
    """Returns a URL that lacks only the name of a database."""
    with starting("MariaDB", directory / "mariadb.log"):
        # The data is thrown away, so nothing needs to wait for the disk.
        fast = "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", "--innodb-file-per-table=0"
        database = PrivateDatabase(directory / "mariadb", *fast)
        database.start()
    parts.watch("MariaDB", database.process)
    # MariaDB's root has no password here, and would let any local user write files as we can.
    password = secrets.token_hex()
    database.run(
        f"CREATE USER sandbox@127.0.0.1 IDENTIFIED BY '{password}'",
        *(f"CREATE DATABASE {name}" for name in ("neutron", "agent")),
        *(f"GRANT ALL ON {name}.* TO sandbox@127.0.0.1" for name in ("neutron", "agent")),
        "DELETE FROM mysql.global_priv WHERE User IN ('', 'root')",
        "FLUSH PRIVILEGES",
    )
    return str(database.url).replace("root@", f"sandbox:{password}@").rpartition("/")[0]
