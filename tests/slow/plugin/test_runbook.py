"""A stock cloud follows docs/migration.md to Kea, and docs/removing.md back to stock."""

import re
import subprocess
import textwrap
from urllib.parse import urlsplit

from tests.support.clouds.kea_cloud import KEA_HOST, PROVIDER_CLOUD, KeaCloud
from tools import CLONE
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import address_of
from tools.lab.neutron.runbook import PILOT_CONFIG, RUNBOOK_COMMANDS
from tools.lab.neutron.server import PROJECT
from tools.lab.waiting import soon

REMOVING = (CLONE / "docs/removing.md").read_text()
KEA_SERVERS = {"198.18.0.2", "198.18.0.3"}
OTHER_PROJECT = "b2" * 16


class RestartedCloud(KeaCloud):
    """A call that a restart of the server loses would hold the DHCP agent up for two minutes."""

    stock_agent_config = (
        f"{KeaCloud.stock_agent_config}\nrpc_response_timeout = 12\nrpc_response_max_timeout = 12"
    )


def block_with(text):
    blocks = re.findall(r"^ *```\w+\n(.*?)^ *```", REMOVING, re.M | re.S)
    [found] = (textwrap.dedent(block) for block in blocks if text in block)
    return found


class Operator:
    """Its cloud has a guest on the network `web`, and three more networks, all on DHCP agents."""

    def __init__(self, cloud):
        self.cloud, self.link = cloud, cloud.lab.add_link()
        cloud.l2_agent.report(STOCK_HOST, {"rack1": "br-rack1", "rack2": "br-rack2"})
        web = cloud.add_provider_network(self.link, legacy=True, name="web")
        self.subnet = cloud.add_subnet(web, self.link.cidr)
        self.port = cloud.add_ready_instance(self.subnet, name="web-1")
        self.same_rack = self.add_network(1, legacy=True)
        self.of_project = self.add_network(2, "rack2", legacy=True, project_id=OTHER_PROJECT)
        self.last = self.add_network(3, "rack2", legacy=True)

    def add_network(self, number, rack="rack1", **fields):
        network_id = self.cloud.add_provider_network(**self.cloud.provider(rack), **fields)
        self.cloud.add_subnet(network_id, f"10.200.{number}.0/24")
        return network_id

    def types(self, command):
        typed = command.replace("PROJECT", OTHER_PROJECT)
        result = self.cloud.run(typed)
        assert result.returncode == 0, result.stdout + result.stderr
        self.cloud.commands_run.add(command)
        return result.stdout

    def on_lsns(self):
        return {row["network"] for row in self.cloud.rows("net-report") if row["type"] == "lsn"}

    def stop_server(self):
        """Once the DHCP agent has caught up."""
        cloud = self.cloud
        waiting = "SELECT * FROM provisioningblocks WHERE entity = 'DHCP'"
        hosted = "SELECT network_id FROM networkdhcpagentbindings JOIN agents a "
        hosted += "ON a.id = dhcp_agent_id WHERE host = :host"
        networks = [network_id for (network_id,) in cloud.sql(hosted, host=STOCK_HOST)]
        soon(lambda: all(map(cloud.stock.serves, networks)) and not cloud.sql(waiting))
        cloud.neutron.stop()

    def restart_server(self, config):
        self.stop_server()
        neutron = self.cloud.neutron
        neutron.configure(config)
        neutron.start()
        # The agent writes nothing until a heartbeat is answered, and the first may be an old one.
        for _ in range(0 if self.cloud.agent.has_ended else 2):
            self.cloud.wait_for_heartbeat(KEA_HOST)

    def server_of(self, port):
        """Who gives the port's guest its address."""
        with self.link.guest(port["mac_address"]) as guest:
            lease = soon(guest.lease)
        assert lease["ip"] == address_of(port)
        return "kea" if lease["serverid"] in KEA_SERVERS else "dnsmasq"


def test_from_a_pilot_to_kea_and_back_to_a_stock_cloud(tmp_path):
    with RestartedCloud(tmp_path) as cloud:
        operator = Operator(cloud.start())
        migrate(cloud, operator)
        assert cloud.commands_run >= set(RUNBOOK_COMMANDS) - {"net-rollback --all"}
        remove(cloud, operator)
        assert cloud.commands_run >= {
            *RUNBOOK_COMMANDS,
            *re.findall(r"^ *neutron-nsx-manage (.*)$", REMOVING, re.M),
        }


def ours(new_networks):
    plugin = PILOT_CONFIG.replace("= none", f"= {new_networks}")
    return f"{plugin}[DEFAULT]\n{PROVIDER_CLOUD.format(lsn=',lsn')}ipam_driver = lsn_sql"


def migrate(cloud, operator):
    web, port = operator.subnet["network_id"], operator.port
    assert cloud.neutron.manage("ipam-sync", "--grace", 0).returncode == 0
    operator.restart_server(ours("none"))
    assert cloud.manage("check").returncode == 0
    made_during_the_pilot = operator.add_network(4, "rack2")
    assert (operator.on_lsns(), operator.server_of(port)) == (set(), "dnsmasq")

    assert web in operator.types("net-report")
    assert re.search(r"can_migrate +yes", operator.types("net-report web"))
    assert "would move" in operator.types("net-migrate --dry-run web")
    operator.types("net-migrate web")
    assert "The port is served." in operator.types("port-report web-1")
    soon(lambda: not cloud.stock.serves(web))
    assert (operator.on_lsns(), operator.server_of(port)) == ({web}, "kea")
    assert "would lose" not in operator.types("net-rollback web")
    assert (operator.on_lsns(), operator.server_of(port)) == (set(), "dnsmasq")
    operator.types("net-migrate web")

    operator.types("net-migrate --all --physical-network rack1 --dry-run")
    assert operator.on_lsns() == (moved := {web})
    for flags, batch in (
        ("--physical-network rack1 ", {operator.same_rack}),
        ("--project PROJECT ", {operator.of_project}),
        ("", {operator.last, made_during_the_pilot}),
    ):
        operator.types(f"net-migrate --all {flags}--max-failures 3")
        assert operator.on_lsns() == (moved := moved | batch)

    operator.restart_server(ours(PROJECT))
    assert operator.add_network(5) in operator.on_lsns()


def remove(cloud, operator):
    made_with_our_ipam = cloud.add_ready_instance(operator.subnet)
    operator.restart_server(ours("none"))
    operator.types("net-rollback --all")
    assert (operator.on_lsns(), "LSN" in str(cloud.rows("net-report -c warnings"))) == (
        set(),
        False,
    )
    assert not any(daemon.subnets() for daemon in cloud.lab.daemons)

    cloud.agent.stop()
    cloud.rest.delete("agent", cloud.dhcp_agent(KEA_HOST))
    operator.stop_server()
    operator.types("--config-file /etc/neutron/neutron.conf ipam-sync --to-internal")
    operator.restart_server(PROVIDER_CLOUD.format(lsn=""))

    for statement in block_with("DROP TABLE").splitlines():
        cloud.sql(statement)
    assert [name for (name,) in cloud.sql("SHOW TABLES") if "lsn" in name] == []
    vhost = urlsplit(cloud.neutron.transport_url).path[1:]
    script = block_with("delete_queue").replace("VHOST", vhost).replace("HOST", KEA_HOST)
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)
    queues = subprocess.check_output(["sh", "-c", script.partition("|")[0]], text=True).split()
    assert [name for name in queues if "lsn" in name or KEA_HOST in name] == []
    assert f"dhcp_agent.{STOCK_HOST}" in queues

    assert cloud.rest.send("GET", "lsns")[0] == 404
    taken = [{"subnet_id": operator.subnet["id"], "ip_address": address_of(made_with_our_ipam)}]
    on_web = {"network_id": operator.subnet["network_id"], "fixed_ips": taken}
    assert cloud.rest.try_create("port", **on_web)[0] == 409
    for port in (operator.port, made_with_our_ipam, cloud.add_ready_instance(operator.subnet)):
        assert operator.server_of(port) == "dnsmasq"
    new_network = operator.add_network(6)
    soon(lambda: cloud.stock.serves(new_network))
