"""Kea answers the ports that a real OVN control plane leaves to it. The tests run in order."""

import contextlib
import itertools

import pytest

from tests.support.clouds.kea_cloud import KEA_HOST, KeaCloud
from tools.lab.haproxy import HaproxyDaemon
from tools.lab.kea.lab import KeaLab
from tools.lab.network.dhcp_client import ask_ipv4, ask_ipv6
from tools.lab.neutron.dhcp_agents import ListeningDhcpAgent
from tools.lab.neutron.ovn import Ovn
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import neutron_server
from tools.lab.waiting import eventually, soon

BAREMETAL = {"binding:vnic_type": "baremetal"}
BOOT = [{"opt_name": "tag:!ipxe,67", "opt_value": "undionly.kpxe"}]


class OvnCloud(KeaCloud):
    """It has no L2 agent and no DHCP agent, as such a cloud has none."""

    def start(self):
        self.ovn = self.enter_context(Ovn()).start()
        self.lab = self.enter_context(KeaLab(self.directory)).start()
        self.proxy = self.enter_context(HaproxyDaemon()).start()
        self.neutron, self._vlans = (
            self.enter_context(neutron_server(self.directory)),
            itertools.count(100),
        )
        assert self.neutron.manage("db-sync").returncode == 0
        self.callback(lambda: self.agent and self.agent.kill())
        self.restart_server()
        return self

    def restart_server(self, mode="combined", leaves_baremetal=True):
        self.neutron.stop()
        self.neutron.environment = {"ASGI_WORKERS": "1"}
        ovn = self.ovn.neutron_config("ovn,lsn", leaves_baremetal)
        self.neutron.server_only = f"[DEFAULT]\nservice_plugins = ovn-router,lsn\n{ovn}"
        self.neutron.configure(PLUGIN_CONFIG.replace("combined", mode), notifications="noop")
        self.neutron.start()

    def start_agent(self, more=""):
        if self.agent:
            self.agent.kill()
        super().start_agent(
            f"[haproxy]\nsockets = {self.proxy.name}\nphysical_networks = rack1\n"
            f"[ml2]\nmechanism_drivers = ovn\n{more}"
        )

    def add_port(self, subnet, **fields):
        return self.rest.add_port(subnet, device_owner="compute:nova", device_id="a", **fields)

    def reserved(self, version=4):
        [daemon, _] = (each for each in self.lab.daemons if each.version == version)
        return {host["hw-address"] for host in daemon.reservations()}

    def ovn_answers(self, port, version=4):
        return bool(self.ovn.nbctl(f"lsp-get-dhcpv{version}-options", port["id"]).strip())


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with OvnCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


@pytest.fixture(scope="module")
def link(cloud):
    return cloud.lab.add_link()


@pytest.fixture(scope="module")
def subnet(cloud, link):
    """On a network that is older than the agent."""
    return cloud.add_subnet(cloud.add_provider_network(), link.cidr)


def test_a_bare_metal_port_boots_from_kea_and_an_ordinary_one_gets_silence(cloud, link, subnet):
    metal = cloud.add_port(subnet, extra_dhcp_opts=BOOT, **BAREMETAL)
    ordinary = cloud.add_port(subnet, extra_dhcp_opts=BOOT)
    assert cloud.migrate(subnet["network_id"])[0] == 400
    cloud.start_agent()
    assert cloud.manage("check").returncode == 0
    status, moved = cloud.migrate(subnet["network_id"])
    assert (status, cloud.hosts(subnet["network_id"])) == (201, [KEA_HOST]), moved
    assert moved["report"]["unserved"] == []
    assert (cloud.ovn_answers(metal), cloud.ovn_answers(ordinary)) == (False, True)

    [ovns] = cloud.rest.send("GET", "ports?device_owner=network:distributed")[1]
    with link.guest(metal["mac_address"]) as guest:
        lease = guest.lease(more=["-O", "bootfile"])
    assert (lease["ip"], lease["bootfile"]) == (
        metal["fixed_ips"][0]["ip_address"],
        "undionly.kpxe",
    )
    assert f"169.254.169.254/32 {ovns['fixed_ips'][0]['ip_address']}" in lease["staticroutes"]
    with link.guest(ordinary["mac_address"]) as guest:
        assert ask_ipv4(guest.name, ordinary["mac_address"], patience=3) is None
    assert lease["ip"] not in cloud.proxy.admin(f"show map {cloud.proxy.map}")
    assert cloud.manage("net-sync", "--dry-run").returncode == 0
    report = cloud.port_report(metal, 0)
    assert ("undionly.kpxe" in report.details("options"), report.states("guest")) == (True, ["ok"])
    cloud.port_report(ordinary, 1).assert_first("dhcp", "OVN answers", "ovn-nbctl", "unknown")


def test_each_port_has_exactly_one_server_through_changes(cloud, subnet):
    def has_one_server(port, is_kea):
        has_reservation = port["mac_address"] in cloud.reserved()
        return (has_reservation, cloud.ovn_answers(port)) == (is_kea, not is_kea)

    port = cloud.add_port(subnet, **BAREMETAL)
    eventually(lambda: has_one_server(port, True), pause=0.1)
    for change, is_kea in (
        ({"binding:vnic_type": "normal"}, False),
        (BAREMETAL, True),
        ({"binding:vnic_type": "direct"}, False),
        ({"extra_dhcp_opts": [{"opt_name": "dhcp_disabled", "opt_value": "True"}]}, True),
        ({"extra_dhcp_opts": [{"opt_name": "dhcp_disabled", "opt_value": "false"}]}, False),
    ):
        assert cloud.rest.try_update("port", port["id"], **change)[0] == 200
        eventually(lambda is_kea=is_kea: has_one_server(port, is_kea), pause=0.1)
        assert cloud.report(subnet["network_id"])["unserved"] == []


def test_a_new_network_with_dhcpv6(cloud):
    link, network_id = cloud.lab.add_link(), cloud.add_provider_network()
    assert cloud.hosts(network_id) == [KEA_HOST]
    subnet = cloud.add_subnet(network_id, link.cidr)
    cloud.add_subnet(network_id, link.cidr6, ipv6_address_mode="dhcpv6-stateful")
    option = {"opt_name": "dhcp_disabled", "opt_value": "true", "ip_version": 6}
    half, metal = (
        cloud.add_port(subnet, extra_dhcp_opts=[option]),
        cloud.add_port(subnet, **BAREMETAL),
    )
    soon(lambda: cloud.reserved(6) == {half["mac_address"], metal["mac_address"]})
    assert (cloud.ovn_answers(half, 4), cloud.ovn_answers(half, 6)) == (True, False)
    assert half["mac_address"] not in cloud.reserved(4)
    with link.guest(metal["mac_address"]) as guest:
        address = ask_ipv6(guest.name, metal["mac_address"])["address"]
    assert address in str(metal["fixed_ips"])


def test_a_bare_metal_port_waits_for_kea_and_an_ordinary_one_does_not(cloud, subnet):
    cloud.agent.kill()
    cloud.ovn.add_chassis("compute-1")
    bound = {"binding:host_id": "compute-1"}
    disabled = [{"opt_name": "dhcp_disabled", "opt_value": "true"}]
    metal = cloud.add_port(subnet, **BAREMETAL)
    ordinary = soon(lambda: bound_port(cloud, subnet, **bound))
    left = bound_port(cloud, subnet, extra_dhcp_opts=disabled, **bound)
    for port in (left, ordinary):
        cloud.ovn.plug(port["id"], "compute-1")
    soon(lambda: cloud.status_of(ordinary) == "ACTIVE")
    soon(lambda: blocks_of(cloud, left) == {"LSN"})
    assert ("LSN" in blocks_of(cloud, metal), cloud.status_of(left)) == (True, "DOWN")
    cloud.start_agent()
    soon(lambda: cloud.status_of(left) == "ACTIVE" and "LSN" not in blocks_of(cloud, metal))
    assert {metal["mac_address"], left["mac_address"]} <= cloud.reserved()
    assert blocks_of(cloud, left) == set()
    cloud.rest.delete("port", left)


def blocks_of(cloud, port):
    query = (
        "SELECT entity FROM ports JOIN provisioningblocks USING (standard_attr_id) WHERE id = :id"
    )
    return {row.entity for row in cloud.sql(query, id=port["id"])}


def bound_port(cloud, subnet, **fields):
    """None until neutron-server has heard of the chassis."""
    port = cloud.add_port(subnet, **fields)
    return port if port["binding:vif_type"] == "ovs" else cloud.rest.delete("port", port)


def test_a_rollback_needs_a_dhcp_agent_only_for_ports_that_ovn_leaves(cloud, subnet):
    status, error = cloud.roll_back(subnet["network_id"])
    assert (status, "no live DHCP agent" in error["message"]) == (409, True)
    other = cloud.add_subnet(cloud.add_provider_network(), "10.201.0.0/24")
    cloud.add_port(other)
    soon(lambda: other["cidr"] in cloud.lab.daemons[0].subnets())
    assert cloud.roll_back(other["network_id"])[0] == 204
    assert other["cidr"] not in cloud.lab.daemons[0].subnets()


def test_only_a_subnet_with_bare_metal_is_said_to_lack_anything(cloud):
    network_id = cloud.add_provider_network()
    subnet = cloud.add_subnet(network_id, "10.203.0.0/24", dns_nameservers=[])
    [ovns] = cloud.rest.send("GET", f"ports?network_id={network_id}")[1]
    cloud.rest.delete("port", ovns)
    cloud.add_port(subnet)
    assert cloud.manage("net-sync", network_id).returncode == 0
    assert cloud.report(network_id)["unserved"] == []
    cloud.add_port(subnet, **BAREMETAL)
    soon(lambda: len(cloud.report(network_id)["unserved"]) == 2)


def test_a_migration_says_that_a_dhcp_agents_metadata_would_be_lost(cloud):
    cloud.agent.stop()
    cloud.start_agent("[lsn_metadata]\nenable_isolated_metadata = true")
    subnet = cloud.add_subnet(network_id := cloud.add_provider_network(), "10.204.0.0/24")
    assert cloud.roll_back(network_id)[0] == 204
    cloud.add_port(subnet, **BAREMETAL)
    with contextlib.closing(ListeningDhcpAgent(cloud.neutron.transport_url, "dhcp-1")):
        soon(lambda: cloud.dhcp_agent("dhcp-1"))
        cloud.bind_by_hand("dhcp-1", network_id)
        assert cloud.report(network_id)["why_not"] == []
        query = f"ports?network_id={network_id}&device_owner=network:distributed"
        cloud.rest.delete("port", *cloud.rest.send("GET", query)[1])
        assert "would get no metadata" in str(cloud.report(network_id)["why_not"])


def test_in_agentless_mode_with_ovn_answering_bare_metal(cloud, subnet):
    cloud.agent.kill()
    cloud.restart_server("agentless", leaves_baremetal=False)
    assert "OVN answers bare-metal ports itself" in cloud.neutron.log
    cloud.start_agent("[lsn]\nagent_mode = agentless")
    soon(lambda: cloud.reserved() == set())
    assert cloud.ovn_answers(cloud.add_port(subnet, **BAREMETAL))
    assert cloud.hosts(cloud.add_provider_network()) == [KEA_HOST]

    tenants = cloud.rest.create("network")["id"]
    for cidr in (subnet["cidr"], "10.202.0.0/24"):
        cloud.add_subnet(tenants, cidr)
    assert (cloud.hosts(tenants), cloud.report(tenants)["type"]) == ([], "agent")
    assert "Traceback" not in cloud.agent.log
