"""A stock neutron-server on RabbitMQ and MariaDB, the installed agent, and real DHCP clients."""

import contextlib
import hashlib
import hmac
import time

import pytest

from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.neutron import NeutronClient
from tools.lab import servers
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.network.guest import Guest, metadata_server, require_data_plane
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT, L2Agent, transport_for
from tools.lab.processes import raised_priority
from tools.lab.waiting import soon

SECRET = "metadata-hunter2"


@pytest.fixture(scope="module", autouse=True)
def first_in_line():
    """A test here gives a change one second to reach the guest."""
    require_data_plane()
    with raised_priority():
        yield


@pytest.fixture(scope="module")
def l2_agent(neutron):
    with contextlib.closing(L2Agent(neutron.transport_url)) as agent:
        soon(agent.report)
        yield agent


@pytest.fixture
def api(neutron):
    api = neutron.api
    yield api
    for floating_ip in list(api.ips()):
        api.delete_ip(floating_ip)
    for port in list(api.ports(device_owner="network:router_interface")):
        api.remove_interface_from_router(port.device_id, port=port.id)
    for router in list(api.routers()):
        api.delete_router(router)
    for port in list(api.ports()):
        api.delete_port(port)
    for network in list(api.networks()):
        api.delete_network(network)


@pytest.fixture
def nsx(tmp_path):
    require_data_plane()
    with Simulator(tmp_path) as simulator:
        yield simulator
    assert "ERROR" not in simulator.log


@pytest.fixture
def start_agent(neutron, l2_agent, api, nsx, tmp_path):
    with contextlib.ExitStack() as stack:
        nova_port = stack.enter_context(metadata_server())

        def start(more="", concurrency="eventlet"):
            metadata = f"metadata_server_port = {nova_port}\nmetadata_shared_secret = {SECRET}"
            more = f"{more}\n[nsx_metadata]\nmetadata_server_address = 127.0.0.1\n{metadata}"
            agent = AgentProcess(tmp_path, neutron.transport_url, nsx.url, more, concurrency)
            return stack.enter_context(agent).wait_until_ready()

        yield start


def add_network(api, cidr="192.0.2.0/24", external=False, **subnet_fields):
    network = api.create_network(project_id=PROJECT, mtu=1400, is_router_external=external)
    subnet = api.create_subnet(
        project_id=PROJECT, network_id=network.id, cidr=cidr, ip_version=4, **subnet_fields
    )
    return network, subnet


def add_port(api, network, device_id="instance-1", **fields):
    fields = {"device_owner": "compute:nova", "binding_host_id": COMPUTE_HOST} | fields
    return api.create_port(project_id=PROJECT, network_id=network.id, device_id=device_id, **fields)


def address_of(port):
    return port.fixed_ips[0]["ip_address"]


def plug_into_router(api, subnet):
    router = api.create_router(project_id=PROJECT)
    api.add_interface_to_router(router, subnet=subnet.id)
    return router


def assert_ends_cleanly(agent):
    assert agent.stop() == 0
    assert "Traceback" not in agent.log
    assert "hunter2" not in agent.log


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
def test_a_guest_gets_its_lease_and_its_metadata(start_agent, api, nsx, tmp_path, concurrency):
    agent = start_agent(concurrency=concurrency)
    network, subnet = add_network(
        api,
        dns_nameservers=["198.51.100.54", "198.51.100.53"],
        host_routes=[{"destination": "203.0.113.0/24", "nexthop": "192.0.2.254"}],
    )
    router = plug_into_router(api, subnet)
    port = add_port(api, network)
    soon(lambda: port.mac_address in nsx.hosts(network.id))

    with Guest(nsx.plugged_port(network.id)["bridge"], port.mac_address, tmp_path) as guest:
        lease = guest.lease()
        assert lease["ip"] == address_of(port)
        assert lease["router"] == "192.0.2.1"
        assert lease["dns"] == "198.51.100.54 198.51.100.53"
        assert lease["staticroutes"] == "203.0.113.0/24 192.0.2.254 0.0.0.0/0 192.0.2.1"
        assert (lease["domain"], lease["mtu"], lease["lease"]) == (
            "openstacklocal",
            "1400",
            "43200",
        )

        lsn_address = lease["serverid"]
        assert lsn_address == "192.0.2.0"
        headers = guest.metadata(lsn_address)
        assert (headers["X-Instance-ID"], headers["X-Tenant-ID"]) == ("instance-1", PROJECT)
        signature = hmac.new(SECRET.encode(), b"instance-1", hashlib.sha256).hexdigest()
        assert headers["X-Instance-ID-Signature"] == signature

        api.update_port(port, device_id="instance-2")
        changed = time.monotonic()
        while (headers := guest.metadata(lsn_address)) == 404 or (
            headers["X-Instance-ID"] != "instance-2"
        ):
            assert time.monotonic() - changed < 1
        assert time.monotonic() - changed < 1
        assert agent.ipam(subnet.id)[lease["ip"]] == f"compute:nova instance-2 (port {port.id})"

        taken = set(map(address_of, api.ports(network_id=network.id)))
        moved = min({f"192.0.2.{n}" for n in range(200, 210)} - taken)
        api.update_port(port, fixed_ips=[{"subnet_id": subnet.id, "ip_address": moved}])
        soon(lambda: nsx.hosts(network.id) == {port.mac_address: moved})
        assert guest.lease()["ip"] == moved

        api.delete_port(port)
        soon(lambda: nsx.hosts(network.id) == {})
        assert guest.lease(tries=1) is None

    api.remove_interface_from_router(router, subnet=subnet.id)
    soon(lambda: not nsx.lsn(network.id)["metadata_enabled"])
    api.delete_network(network)
    soon(lambda: nsx.lsn(network.id) is None)
    assert agent.ipam(subnet.id) == {}
    assert_ends_cleanly(agent)


def test_a_bound_port_turns_active_only_after_nsx_has_it(start_agent, api, nsx, l2_agent):
    agent = start_agent()
    (network, _), (other, _) = add_network(api), add_network(api)
    soon(lambda: nsx.plugged_port(network.id) and nsx.plugged_port(other.id))
    nsx.behave(busy=-1, match=f"^(POST|PUT) .*{nsx.plugged_port(network.id)['uuid']}")
    port = add_port(api, network)
    l2_agent.wire(port.id)
    agent.wait_for_log(f"Network {network.id} waits")
    # A report of the first port would reach the server before that of a later one.
    later = add_port(api, other)
    soon(lambda: l2_agent.wire(later.id) or api.get_port(later.id).status == "ACTIVE")
    assert api.get_port(port.id).status == "DOWN"

    nsx.behave(busy=0)
    soon(lambda: api.get_port(port.id).status == "ACTIVE")
    assert nsx.hosts(network.id) == {port.mac_address: address_of(port)}
    [listed] = api.agents(host="lsn-1")
    assert (listed.agent_type, listed.binary, listed.is_alive) == (
        "DHCP agent",
        "neutron-lsn-agent",
        True,
    )
    assert_ends_cleanly(agent)


@pytest.mark.parametrize("kind", ["mariadb", "postgresql"])
def test_a_restart_mends_what_was_missed_and_the_next_writes_nothing(
    start_agent, neutron, api, nsx, tmp_path, kind
):
    with servers.empty_database(kind) as url:
        database = f"[database]\nconnection = {url}"
        (tmp_path / "db.conf").write_text(database)
        assert manage("--config-file", tmp_path / "db.conf", "db-sync").returncode == 0
        agent = start_agent(database)
        (doomed, doomed_subnet), (kept, subnet) = add_network(api), add_network(api)
        soon(lambda: nsx.plugged_port(doomed.id) and nsx.plugged_port(kept.id))
        assert_ends_cleanly(agent)
        api.delete_network(doomed)
        port = add_port(api, kept)
        servers.purge_queues(neutron.transport_url, "dhcp_agent.lsn-1", "neutron-lsn.lsn-1")

        agent = start_agent(database)
        soon(lambda: nsx.lsn(doomed.id) is None and port.mac_address in nsx.hosts(kept.id))
        assert agent.ipam(doomed_subnet.id) == {}
        assert address_of(port) in agent.ipam(subnet.id)
        assert_ends_cleanly(agent)

        before = nsx.state()
        agent = start_agent(database)
        soon(lambda: nsx.state()["requests"]["GET"] >= before["requests"]["GET"] + 8)
        assert_ends_cleanly(agent)
        assert nsx.state()["writes"] == before["writes"]


def test_a_network_taken_off_the_agent_keeps_its_lsn_and_gets_its_port_back(start_agent, api, nsx):
    agent = start_agent()
    network, _ = add_network(api)
    lsn_port = soon(lambda: nsx.plugged_port(network.id))
    [listed], [dhcp_port] = api.agents(host="lsn-1"), api.ports(network_id=network.id)
    api.remove_dhcp_agent_from_network(listed, network)
    agent.wait_for_log("not scheduled to this agent")
    assert api.get_port(dhcp_port.id).device_id == "reserved_dhcp_port"

    api.add_dhcp_agent_to_network(listed, network)
    soon(lambda: api.get_port(dhcp_port.id).device_id == dhcp_port.device_id)
    assert_ends_cleanly(agent)
    assert nsx.plugged_port(network.id) == lsn_port


def test_a_full_subnet_says_so_and_is_served_once_an_address_is_free(start_agent, api, nsx):
    network, _ = add_network(api, "192.0.2.0/30")
    port = add_port(api, network)
    agent = start_agent()
    agent.wait_for_log("192.0.2.0/30 has no address left for a DHCP port")
    api.delete_port(port)
    assert soon(lambda: nsx.plugged_port(network.id))["cidr"] == "192.0.2.0/30"


def test_without_dhcp_a_routed_subnet_still_gets_metadata(start_agent, api, nsx):
    agent = start_agent()
    network, subnet = add_network(api)
    soon(lambda: nsx.plugged_port(network.id))
    plug_into_router(api, subnet)
    port = add_port(api, network)
    api.update_subnet(subnet, is_dhcp_enabled=False)
    soon(lambda: not list(api.ports(device_owner="network:dhcp")))
    lsn = nsx.lsn(network.id)
    assert (lsn["dhcp_enabled"], lsn["metadata_enabled"]) == (False, True)
    entry = {"instance_id": "instance-1", "tenant_id": PROJECT, "ip_address": address_of(port)}
    assert nsx.plugged_port(network.id)["metadata_hosts"] == [entry]
    assert_ends_cleanly(agent)


def test_only_a_network_that_every_project_may_use_counts_as_public(neutron, api):
    public, private = (add_network(api, external=each)[0] for each in (True, False))
    api.create_rbac_policy(
        object_type="network",
        object_id=private.id,
        action="access_as_external",
        target_project_id=PROJECT,
        project_id=PROJECT,
    )
    transport = transport_for(neutron.transport_url)
    client = NeutronClient(BusCaller(transport), "lsn-1")
    for network, is_public in ((public, True), (private, False)):
        found = client.read_network(network.id).network
        assert (found.external, found.is_external_for_all) == (True, is_public)
    transport.cleanup()


def test_agent_mode_records_addresses_and_leaves_nsx_alone(start_agent, api, nsx):
    agent = start_agent("host = only-ipam\n[nsx]\nagent_mode = agent")
    public, subnet = add_network(api, "203.0.113.0/24", external=True, is_dhcp_enabled=False)
    floating = api.create_ip(project_id=PROJECT, floating_network_id=public.id)
    owners = soon(lambda: agent.ipam(subnet.id))
    assert list(owners) == [floating.floating_ip_address]
    assert owners[floating.floating_ip_address].startswith(f"network:floatingip {floating.id}")
    api.delete_ip(floating)
    soon(lambda: agent.ipam(subnet.id) == {})
    assert list(api.agents(host="only-ipam")) == []
    assert nsx.state()["requests"] == {}
    assert_ends_cleanly(agent)
