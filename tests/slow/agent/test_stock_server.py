"""What tenants type and what administrators build, on a real neutron-server without our plugin."""

import contextlib
import time

import pytest

from neutron_lsn.rpc.caller import BusCaller
from tests.support import last_release
from tools.lab import servers
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.neutron.rest import Rest, address_of
from tools.lab.neutron.server import PROJECT, neutron_server, report_state, transport_for
from tools.lab.waiting import soon

TENANT = "b2" * 16
MEMBER = {"X-Roles": "member,reader", "X-Project-Id": TENANT, "X-User-Id": "user"}
INSTANCE = {"device_owner": "compute:nova", "device_id": "instance-1"}


class Cloud(contextlib.ExitStack):
    def __init__(self, neutron, directory):
        super().__init__()
        self.neutron, self.rest, self._directory = neutron, Rest(neutron.url), directory
        self.nsx = self.enter_context(Simulator(directory, "--no-data-plane"))
        self.callback(self._clear)

    def start_agent(self, host="lsn-1", more="", **environment):
        """No resync comes to its aid, unless `more` says so."""
        (directory := self._directory / host).mkdir(exist_ok=True)
        more = f"host = {host}\nresync_interval = 0\n{more}"
        more += "\n[nsx_metadata]\nenable_isolated_metadata = true"
        urls = self.neutron.transport_url, self.nsx.url
        agent = self.enter_context(AgentProcess(directory, *urls, more, **environment))
        agent.wait_for_log("networks; we host")
        return agent

    def as_member(self, method, path, body=None):
        status, reply = self.rest.send(method, path, body, MEMBER)
        assert status < 300, reply
        return reply

    def add_served_port(self, subnet):
        port = self.rest.add_port(subnet, **INSTANCE)
        soon(lambda: self.identities(subnet["network_id"]).get(address_of(port)))
        soon(lambda: port["mac_address"] in self.nsx.hosts(subnet["network_id"]))
        return port

    def identities(self, network_id):
        hosts = (self.nsx.plugged_port(network_id) or {}).get("metadata_hosts", [])
        return {host["ip_address"]: (host["instance_id"], host["tenant_id"]) for host in hosts}

    def networks_in_nsx(self):
        return sorted(lsn["network_id"] for lsn in self.nsx.state()["lsns"])

    def _clear(self):
        send = self.rest.send
        for port in send("GET", "ports?device_owner=network:router_interface")[1]:
            path = f"routers/{port['device_id']}/remove_router_interface"
            send("PUT", path, {"port_id": port["id"]})
        for kind in ("router", "port", "subnet", "network"):
            for resource in send("GET", f"{kind}s")[1]:
                send("DELETE", f"{kind}s/{resource['id']}")
        for agent in send("GET", "agents")[1]:
            self.rest.delete("agent", agent)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("stock")) as neutron:
        neutron.configure("service_plugins = router,segments")
        neutron.start()
        yield neutron


@pytest.fixture
def cloud(server, tmp_path):
    with Cloud(server, tmp_path) as cloud:
        yield cloud


def add_shared_subnet(cloud, **fields):
    network_id = cloud.rest.create("network", shared=True)["id"]
    return cloud.rest.create(
        "subnet", network_id=network_id, cidr="192.0.2.0/24", ip_version=4, **fields
    )


def add_port_in_upper_case(cloud, subnet):
    body = {"network_id": subnet["network_id"].upper(), "device_id": "mine"}
    port = cloud.as_member("POST", "ports", {"port": body})
    assert port["network_id"] == subnet["network_id"].upper(), "Neutron no longer echoes it"
    return port


def test_a_members_ids_in_upper_case_give_nobody_a_wrong_identity(cloud):
    agent, subnet = cloud.start_agent(), add_shared_subnet(cloud)
    network_id, victim = subnet["network_id"], cloud.add_served_port(subnet)
    theirs = {address_of(victim): ("instance-1", PROJECT)}
    port = add_port_in_upper_case(cloud, subnet)
    soon(lambda: cloud.identities(network_id) == theirs | {address_of(port): ("mine", TENANT)})
    assert port["mac_address"] in soon(lambda: cloud.nsx.hosts(network_id))
    assert cloud.networks_in_nsx() == [network_id]

    agent.stop()  # The server's listing omits the port.
    agent = cloud.start_agent()
    soon(lambda: manage(*agent.config_arguments, "net-sync", "--dry-run").returncode == 0)
    assert cloud.identities(network_id) == theirs | {address_of(port): ("mine", TENANT)}

    cloud.as_member("PUT", f"ports/{port['id'].upper()}", {"port": {"device_id": "other"}})
    soon(lambda: cloud.identities(network_id) == theirs | {address_of(port): ("other", TENANT)})
    cloud.as_member("DELETE", f"ports/{port['id'].upper()}")
    soon(lambda: cloud.identities(network_id) == theirs)
    assert "Malformed" not in agent.log


def test_a_subnet_that_neutron_hides_for_its_spelling_is_reported_and_makes_no_twin(cloud):
    agent = cloud.start_agent()
    network_id = cloud.as_member("POST", "networks", {"network": {}})["id"]
    body = {"network_id": network_id.upper(), "cidr": "192.0.2.0/24", "ip_version": 4}
    cloud.as_member("POST", "subnets", {"subnet": body})
    port = cloud.as_member("POST", "ports", {"port": {"network_id": network_id}})
    agent.wait_for_log(f"port {port['id']}: none of its addresses gets DHCP")
    assert cloud.networks_in_nsx() == [network_id]


@pytest.mark.parametrize("database", ["sqlite", "mariadb"])
def test_the_twin_that_the_first_release_made_of_a_network_is_removed(cloud, tmp_path, database):
    url = f"sqlite:///{tmp_path}/old.sqlite"
    if database == "mariadb":
        url = cloud.enter_context(servers.empty_database(database))
    (tmp_path / "release").mkdir()
    (tmp_path / "db.conf").write_text(more := f"[database]\nconnection = {url}")
    release = last_release.install(tmp_path / "release")
    db_sync = "--config-file", tmp_path / "db.conf", "db-sync"
    assert manage(*db_sync, **release).returncode == 0
    host = f"lsn-{database}"  # The old release cannot use queues that this one has declared.
    old = cloud.start_agent(host, more, **release)
    subnet = add_shared_subnet(cloud, enable_dhcp=False)
    network_id, port = subnet["network_id"], add_port_in_upper_case(cloud, subnet)
    old.wait_for_log(f"Network {network_id.upper()}")
    if database == "sqlite":  # MariaDB finds the row in either case, so there they share one LSN.
        soon(lambda: network_id.upper() in cloud.networks_in_nsx())
    old.stop()

    assert manage(*db_sync).returncode == 0
    agent = cloud.start_agent(host, more)
    if network_id.upper() in cloud.networks_in_nsx():
        assert "Run neutron-nsx-manage net-sync" in manage(*agent.config_arguments, "check").stdout
    soon(lambda: manage(*agent.config_arguments, "net-sync").returncode == 0)
    assert "upper case" not in manage(*agent.config_arguments, "check").stdout
    soon(lambda: cloud.networks_in_nsx() == [network_id])
    soon(lambda: cloud.identities(network_id) == {address_of(port): ("mine", TENANT)})
    soon(lambda: manage(*agent.config_arguments, "net-sync", "--dry-run").returncode == 0)
    assert port["id"] in agent.ipam(subnet["id"])[address_of(port)]


def test_a_mac_that_nsx_refuses_and_a_device_id_with_a_header_cost_only_their_ports(cloud):
    agent, subnet = cloud.start_agent(), cloud.rest.add_subnet("192.0.2.0/24")
    cloud.nsx.behave(refuse='"01:00:5e:')
    refused = cloud.rest.add_port(subnet, mac_address="01:00:5e:00:00:01", **INSTANCE)
    forged = cloud.rest.add_port(subnet, device_id="x\r\nX-Tenant-ID: admin")
    cloud.add_served_port(subnet)
    agent.wait_for_log(f"port {refused['id']}: its lease is refused")
    assert forged["mac_address"] in cloud.nsx.hosts(subnet["network_id"])
    assert address_of(forged) not in cloud.identities(subnet["network_id"])
    assert " waits: " not in agent.log


def test_an_auto_allocated_network_is_served_at_its_first_port(cloud):
    external = {"router:external": True, "is_default": True}
    public = cloud.rest.create("network", **external)["id"]
    cloud.rest.create(
        "subnet", network_id=public, cidr="203.0.113.0/24", ip_version=4, enable_dhcp=False
    )
    pool = {"name": "default", "prefixes": ["10.0.0.0/16"], "default_prefixlen": 24}
    cloud.rest.create("subnetpool", **pool, is_default=True, shared=True)
    cloud.start_agent()
    topology = cloud.as_member("GET", f"auto-allocated-topology/{TENANT}")
    port = cloud.as_member("POST", "ports", {"port": {"network_id": topology["id"], **INSTANCE}})
    soon(lambda: port["mac_address"] in cloud.nsx.hosts(topology["id"]))


def test_a_subnet_that_is_given_a_segment_is_served_on(cloud):
    agent, subnet = cloud.start_agent(), cloud.rest.add_subnet("192.0.2.0/24")
    port = cloud.add_served_port(subnet)
    [segment] = cloud.rest.send("GET", f"segments?network_id={subnet['network_id']}")[1]
    change = {"subnet": {"segment_id": segment["id"]}}
    assert cloud.rest.send("PUT", f"subnets/{subnet['id']}", change)[0] == 200
    agent.wait_for_log("its LSN serves on, though its segment is not reachable")
    agent.stop()
    cloud.start_agent().wait_for_log("its LSN serves on")
    assert cloud.nsx.hosts(subnet["network_id"]) == {port["mac_address"]: address_of(port)}


def test_a_network_that_rbac_makes_external_is_served_on(cloud):
    agent = cloud.start_agent(more="resync_interval = 2")
    subnet = cloud.rest.add_subnet("192.0.2.0/24")
    port = cloud.add_served_port(subnet)
    policy = {"object_type": "network", "object_id": subnet["network_id"], "target_tenant": TENANT}
    body = {"rbac_policy": policy | {"action": "access_as_external", "project_id": PROJECT}}
    assert cloud.rest.send("POST", "rbac-policies", body)[0] == 201
    agent.wait_for_log("its network has turned external")
    assert cloud.nsx.hosts(subnet["network_id"]) == {port["mac_address"]: address_of(port)}
    cloud.rest.delete("port", port)
    soon(lambda: cloud.networks_in_nsx() == [])


def test_agents_in_two_racks_serve_one_subnet_of_a_routed_network_steadily(cloud):
    racks = {"rack-1": "192.0.2.0/24", "rack-2": "198.51.100.0/24"}
    transport = transport_for(cloud.neutron.transport_url)
    cloud.callback(transport.cleanup)
    kind = "Open vSwitch agent", "neutron-openvswitch-agent"
    for rack in racks:
        settings = {"bridge_mappings": {rack: "br-0"}, "tunnel_types": []}
        soon(lambda r=rack, s=settings: report_state(BusCaller(transport), r, *kind, **s))
    agents = [cloud.start_agent(rack, "resync_interval = 1") for rack in racks]
    provider = {"provider:network_type": "flat", "provider:physical_network": "rack-1"}
    network_id = cloud.rest.create("network", **provider)["id"]
    cloud.rest.create(
        "segment", network_id=network_id, network_type="flat", physical_network="rack-2"
    )
    for segment in cloud.rest.send("GET", f"segments?network_id={network_id}")[1]:
        place = {"network_id": network_id, "segment_id": segment["id"]}
        cloud.rest.create("subnet", cidr=racks[segment["physical_network"]], ip_version=4, **place)
    soon(lambda: len(cloud.rest.send("GET", f"networks/{network_id}/dhcp-agents")[1]) == 2)

    def writes_after_more_resyncs():
        goals = [(agent, agent.log.count("networks; we host") + 3) for agent in agents]
        soon(lambda: all(agent.log.count("networks; we host") >= goal for agent, goal in goals))
        time.sleep(0.5)  # For the passes of the last.
        return cloud.nsx.state()["writes"]

    assert writes_after_more_resyncs() == writes_after_more_resyncs()
    served = cloud.nsx.plugged_port(network_id)["cidr"]
    [other] = set(racks.values()) - {served}
    assert any(f"subnet {other}: an LSN serves one subnet" in agent.log for agent in agents)
