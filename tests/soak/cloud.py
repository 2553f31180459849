"""The servers of one run. Every connection of the agents passes a relay that a fault can cut."""

import contextlib
import math
import shutil
import signal
from pathlib import Path

import sqlalchemy as sa

from tests.soak.duties import Server
from tests.soak.wires import Wire
from tests.support import last_release
from tests.support.relay import Relay
from tools import CLONE
from tools.lab.commands import manage
from tools.lab.haproxy import SECRET, HaproxyDaemon
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.kea.lab import KeaLab
from tools.lab.network.dhcp_client import packed
from tools.lab.neutron.counted_cloud import VLANS
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import neutron_server
from tools.lab.processes import SlowToStop, installed

_LINKS = 3
# Only two timers differ from the defaults, so that a failover and a lost call take 10 s each.
_AGENT_CONFIG = """\
[DEFAULT]
host = {host}
transport_url = {transport_url}
rpc_response_timeout = 10
[agent]
report_interval = 2
[database]
connection = {database_url}
[lsn]
agent_mode = combined
backend = kea
[lsn_metadata]
metadata_shared_secret = {secret}
[kea]
dhcp4_urls = {urls[4]}
dhcp6_urls = {urls[6]}
physical_networks = rack1
[haproxy]
sockets = {sockets}
physical_networks = rack1
"""


class Cloud(contextlib.ExitStack):
    def __init__(self, directory, story, release=None):
        """With `release`, a commit, its package and supplied files take the place of ours."""
        super().__init__()
        self._directory, self._story, self._release = directory, story, release
        self._environment, self._etc = {}, CLONE / "etc"
        #: Processes by host.
        self.agents = {}
        #: Since when the broker, the database and neutron-server have all been out of reach.
        self.dark_since = math.inf

    def start(self):
        if self._release:
            (folder := self._directory / "release").mkdir()
            self.callback(shutil.rmtree, folder)
            self._environment = last_release.install(folder, self._release)
            self._etc = folder / "source/etc"
        self._start_machines()
        self._start_neutron()
        self.callback(lambda: [agent.kill() for agent in self.agents.values()])
        for host in ("agent-1", "agent-2"):
            self.start_agent(host)
        for agent in self.agents.values():
            agent.wait_until(lambda agent=agent: " networks; we host" in agent.log, timeout=180)
        return self

    def start_agent(self, host):
        config = self._directory / f"{host}.conf"
        config.write_text(_AGENT_CONFIG.format(host=host, secret=SECRET, **self._ways))
        starts = len(list(self._directory.glob(f"{host}-*.log")))
        self.agents[host] = SlowToStop(
            [installed("neutron-lsn-agent"), "--config-file", config],
            self._directory / f"{host}-{starts + 1}.log",
            **self._environment,
        )

    def manage(self, *arguments):
        config = self._directory / "agent-1.conf"
        return manage("--config-file", config, *arguments, **self._environment)

    def reload(self, daemon):
        if self._release:
            daemon.process.send(signal.SIGHUP)
        else:
            daemon.reload()

    def servers_of(self, version):
        return [server for server in self.servers if server.version == version]

    def blocked_ports(self):
        return self._column(
            "SELECT id FROM ports JOIN provisioningblocks USING (standard_attr_id)",
        )

    def writer(self):
        """The host that has the networks."""
        query = "SELECT host FROM agents a JOIN networkdhcpagentbindings ON dhcp_agent_id = a.id"
        return min(self._column(query) or self.agents)

    def _column(self, query):
        with self._database.connect() as connection:
            return set(connection.exec_driver_sql(query).scalars())

    def _start_machines(self):
        lab = self.enter_context(KeaLab(self._directory)).start(self._kea)
        self.servers, self.proxies, self.proxy_relays = [], [], {}
        self._ways = {"urls": {4: "", 6: ""}, "sockets": ""}
        for number, machine in enumerate(lab.machines, 1):
            address = f"198.18.0.{number + 1}"
            for daemon in lab.daemons[number - 1 :: 2]:
                self._add_server(daemon, number, address)
            proxy = self.enter_context(HaproxyDaemon(machine, address))
            self.callback(self._keep_logs, proxy.folder, f"proxy-{number}")
            proxy.file = self._etc / "neutron-lsn-haproxy.cfg"
            self.proxies.append(proxy.start())
            self.proxy_relays[proxy] = self._relay(proxy.name, path := proxy.folder / "relay")
            self._ways["sockets"] += f"{path}," if number == 1 else str(path)
        links = [lab.add_link() for _ in range(_LINKS)]
        self.wires = {link.number: self.enter_context(Wire(lab, link)) for link in links}

    def _kea(self, version, *place):
        if self._release:
            text = (self._etc / f"kea-dhcp{version}.conf").read_text()
            return KeaDaemon(version, *place, text=text)
        return KeaDaemon(version, *place, prepared=True)

    def _add_server(self, daemon, machine, address):
        version = daemon.version
        self.callback(self._keep_logs, daemon.folder, f"kea{version}-{machine}")
        if daemon.url.startswith("http"):
            relay = self._relay(daemon.port)
            url = f"http://127.0.0.1:{relay.port}/"
        else:
            relay = self._relay(daemon.url, url := daemon.folder / "relay")
        self._ways["urls"][version] += f"{url}," if machine == 1 else str(url)
        if version == 6:
            address = (daemon.folder / "kea-dhcp6-serverid").read_text()
        self.servers.append(Server(self._story, daemon, machine, relay, packed(address)))

    def _start_neutron(self):
        neutron = self.enter_context(neutron_server(self._directory))
        neutron.environment = self._environment
        neutron.configure(PLUGIN_CONFIG + VLANS, notifications="noop")
        synced = neutron.manage("db-sync")
        assert synced.returncode == 0, synced.stderr
        self.broker_relay, self._ways["transport_url"] = self._relayed(neutron.transport_url)
        self.database_relay, self._ways["database_url"] = self._relayed(neutron.database_url)
        # The agents lose neutron-server when its RPC server loses the broker. The API works on.
        self.neutron_relay, url = self._relayed(neutron.transport_url)
        self.control_relays = [self.broker_relay, self.database_relay, self.neutron_relay]
        neutron.rpc_server = ["env", f"OS_DEFAULT__TRANSPORT_URL={url}", *neutron.rpc_server]
        neutron.start()
        self.rest = Rest(neutron.url)
        self._database = sa.create_engine(neutron.database_url, isolation_level="AUTOCOMMIT")
        self.callback(self._database.dispose)

    def _relayed(self, url):
        parts = sa.make_url(url)
        relay = self._relay(parts.port)
        return relay, parts.set(port=relay.port).render_as_string(hide_password=False)

    def _relay(self, *ends):
        return self.enter_context(contextlib.closing(Relay(*ends)))

    def _keep_logs(self, folder, name):
        (self._directory / name).mkdir()
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copy(file, self._directory / name)
