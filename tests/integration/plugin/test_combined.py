"""neutron-server with the plugin, the stock DHCP agent, our agent and the simulator."""

import contextlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from neutron_lsn import plugin
from tests.support.clouds.combined_cloud import CombinedCloud
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import INSTANCE, address_of, upper_pool
from tools.lab.neutron.runbook import RUNBOOK_COMMANDS
from tools.lab.neutron.server import COMPUTE_HOST
from tools.lab.processes import raised_priority
from tools.lab.waiting import soon

LSN_ADDRESS = "192.0.2.0"
#: What udhcpc waits, by default, before it asks again.
DHCP_RETRY_SECONDS = 3
SLAAC = {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}
#: A frame of the plugin in a traceback from a callback or an RPC cast, which Neutron only logs.
SWALLOWED_BY_NEUTRON = re.compile(
    r"ERROR (?:neutron_lib.callbacks.manager|oslo_messaging.rpc.server) +"
    f'File "{re.escape(plugin.__path__[0])}/.*'
)
#: The record of a call that the plugin refuses. Its other lines begin with the same time.
REFUSED_DHCP_AGENT = re.compile(
    r"^(.* ERROR oslo_messaging.rpc.server ).*WrongKindOfDhcpAgent.*\n(?:\1.*\n)*", re.M
)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Its processes go first, since a test times a real DHCP client on it."""
    with CombinedCloud(tmp_path_factory.mktemp("cloud")) as cloud, raised_priority():
        yield cloud.start("dhcp_agents_per_network = 2\nnetwork_auto_schedule = false")


@pytest.fixture
def cloud(running):
    yield running
    running.nsx.behave(busy=0, read_only=False, delay=0)
    running.clear()
    assert "Traceback" not in running.agent.log
    assert SWALLOWED_BY_NEUTRON.findall(REFUSED_DHCP_AGENT.sub("", running.neutron.log)) == []


@pytest.fixture
def second_agent(cloud):
    """A second legacy agent."""
    with cloud.another_agent("network-2") as agent:
        yield agent


@pytest.fixture
def step():
    """The riskiest one. tests/plugin takes every step in-process, and tests/slow on this cloud."""
    return "release_dhcp_agents"


@pytest.fixture
def step_back():
    return "start_dhcp_agents"


def assert_on_lsn(cloud, network_id, *ports, spare_ports=0):
    assert cloud.hosts(network_id) == ["lsn-1"]
    assert cloud.report(network_id)["type"] == "lsn"
    assert cloud.nsx.hosts(network_id) == {p["mac_address"]: address_of(p) for p in ports}
    dhcp_ports = cloud.dhcp_ports(network_id)
    [dhcp_port] = (port for port in dhcp_ports if port["device_id"] != "reserved_dhcp_port")
    assert len(dhcp_ports) == 1 + spare_ports
    assert cloud.nsx.plugged_port(network_id)["mac_address"] == dhcp_port["mac_address"]
    soon(lambda: not cloud.stock.serves(network_id))


def assert_on_stock_agent(cloud, network_id):
    assert cloud.hosts(network_id) == [STOCK_HOST]
    report = cloud.report(network_id)
    assert (report["type"], report["unfinished"]) == ("agent", None)
    assert soon(lambda: cloud.stock.serves(network_id))
    assert cloud.nsx.lsn(network_id) is None
    assert len(cloud.dhcp_ports(network_id)) == 1


@contextlib.contextmanager
def asking_again_and_again(guest):
    """Yields a list of each attempt's lease, duration and client log."""
    attempts, over = [], threading.Event()

    def attempt():
        start = time.monotonic()
        return guest.lease(tries=10), time.monotonic() - start, guest.client_log

    def ask():
        while not over.wait(0.05) and len(attempts) < 2000:
            lease, _, log = result = attempt()
            # The old server may stop between its offer and the request. A guest then discovers
            # again (RFC 2131, 4.4.1), where our one-shot client exits.
            is_abandoned = lease is None and "select" in log and "NAK" not in log
            attempts.append(attempt() if is_abandoned else result)

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(ask)
        try:
            yield attempts
        finally:
            over.set()
        asking.result()


def test_a_guest_keeps_its_address_through_a_migration_and_a_rollback(cloud):
    subnet = cloud.add_served_legacy_network(name="web")
    network_id, port = subnet["network_id"], cloud.add_instance(subnet)
    [dhcp_port] = cloud.dhcp_ports(network_id)
    other = cloud.add_served_legacy_network("10.0.0.0/24")["network_id"]

    def run(command):
        assert command in RUNBOOK_COMMANDS
        result = cloud.run(command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    with cloud.guest(port) as guest:
        assert soon(guest.lease)["serverid"] == address_of(dhcp_port)
        assert other in run("net-report").stdout
        assert dhcp_port["id"] in run("net-report web").stdout
        assert "would move" in run("net-migrate --dry-run web").stdout
        assert cloud.nsx.state()["lsns"] == []

        with asking_again_and_again(guest) as attempts:
            assert "1 moved" in run("net-migrate web").stderr
            assert_on_lsn(cloud, network_id, port)
        assert guest.answers_to_rebinding(address_of(port)) == [("ACK", LSN_ADDRESS)]
        assert "1 moved" in run("net-migrate --all --max-failures 3").stderr
        assert_on_lsn(cloud, other)

        with asking_again_and_again(guest) as later_attempts:
            run("net-rollback web")
            assert_on_stock_agent(cloud, network_id)
        assert guest.answers_to_rebinding(address_of(port)) == [("ACK", address_of(dhcp_port))]
        run("net-rollback --all")
        assert_on_stock_agent(cloud, other)

    for leases in (attempts, later_attempts):
        assert [log for lease, _, log in leases if lease is None] == []
        assert {lease["ip"] for lease, _, _ in leases} == {address_of(port)}
        assert {lease["serverid"] for lease, _, _ in leases} == {LSN_ADDRESS, address_of(dhcp_port)}
        assert not any("NAK" in log for _, _, log in leases)
        # The client here asks every second, so this leaves one second for its own exchange.
        print("The longest wait for a lease:", max(seconds for _, seconds, _ in leases))
        assert max(seconds for _, seconds, _ in leases) < DHCP_RETRY_SECONDS + 1
    assert [p["id"] for p in cloud.dhcp_ports(network_id)] == [dhcp_port["id"]]


def test_a_guest_renews_on_the_lsn_a_lease_that_the_old_agent_gave(cloud):
    subnet = cloud.add_served_legacy_network()
    port = cloud.add_instance(subnet)
    with cloud.guest(port) as guest:
        soon(guest.lease)
        assert cloud.migrate(subnet["network_id"])[0] == 201
        assert_on_lsn(cloud, subnet["network_id"], port)
        assert guest.answers_to_rebinding(address_of(port)) == [("ACK", LSN_ADDRESS)]


def test_a_new_network_goes_to_the_lsn_agent_before_its_first_port(cloud):
    cloud.nsx.behave(busy=-1)
    network_id = cloud.rest.create("network")["id"]
    assert cloud.hosts(network_id) == ["lsn-1"]
    subnet = cloud.add_subnet(network_id)
    port = cloud.add_instance(subnet, **{"binding:host_id": COMPUTE_HOST})
    cloud.l2_agent.wire(port["id"])
    assert cloud.rest.send("GET", f"ports/{port['id']}")[1]["status"] == "DOWN"
    cloud.nsx.behave(busy=0)
    cloud.add_switch(network_id)
    soon(lambda: cloud.rest.send("GET", f"ports/{port['id']}")[1]["status"] == "ACTIVE")
    assert_on_lsn(cloud, network_id, port)
    lsn = cloud.nsx.lsn(network_id)
    report = cloud.report(network_id)
    assert (report["services"], report["ports"]) == ([lsn["uuid"]], [lsn["ports"][0]["uuid"]])


def test_without_notifications_metadata_and_ipam_follow_a_new_device(cloud):
    served = cloud.add_subnet(cloud.add_network(legacy=False))
    router = cloud.rest.create("router")
    cloud.rest.send(
        "PUT", f"routers/{router['id']}/add_router_interface", {"subnet_id": served["id"]}
    )
    for subnet in (served, cloud.add_served_legacy_network()):
        port = cloud.add_instance(subnet)
        cloud.rest.send("PUT", f"ports/{port['id']}", {"port": {"device_id": "instance-2"}})
        soon(
            lambda s=subnet, p=port: (
                "instance-2" in cloud.agent.ipam(s["id"]).get(address_of(p), "")
            )
        )
    [entry] = cloud.nsx.plugged_port(served["network_id"])["metadata_hosts"]
    assert entry["instance_id"] == "instance-2"


def test_networks_without_a_subnet_a_router_or_dhcp_and_with_slaac_each_migrate(cloud):
    cloud.add_network(legacy=True, name="no subnet")
    cloud.add_instance(cloud.add_served_legacy_network(name="no router"))
    cloud.add_subnet(cloud.add_network(legacy=True, name="DHCP off"), enable_dhcp=False)
    dual = cloud.add_served_legacy_network(name="SLAAC")
    cloud.add_subnet(dual["network_id"], "2001:db8:1::/64", **SLAAC)
    rows = cloud.rows("net-migrate 'no subnet' 'no router' 'DHCP off' SLAAC")
    assert [row["result"] for row in rows] == ["moved"] * 4
    assert all(cloud.nsx.lsn(row["network"]) for row in rows)
    assert {row["type"] for row in cloud.rows("net-report")} == {"lsn"}
    assert [row["result"] for row in cloud.rows("net-rollback --all")] == ["moved"] * 4
    assert cloud.nsx.state()["lsns"] == []


def test_a_full_pool_migrates_and_its_router_and_floating_ip_are_untouched(cloud):
    pools = [{"start": "192.0.2.2", "end": "192.0.2.3"}]
    subnet = cloud.add_served_legacy_network(allocation_pools=pools)
    port = cloud.add_instance(subnet)
    public = cloud.add_network(legacy=False, **{"router:external": True})
    cloud.add_subnet(public, "203.0.113.0/24", enable_dhcp=False)
    router = cloud.rest.create("router", external_gateway_info={"network_id": public})
    cloud.rest.send(
        "PUT", f"routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]}
    )
    cloud.rest.create("floatingip", floating_network_id=public, port_id=port["id"])

    def ports():
        listed = cloud.rest.send("GET", "ports")[1]
        return {p["id"]: (p["mac_address"], p["fixed_ips"]) for p in listed}

    before = ports()
    assert cloud.migrate(subnet["network_id"])[0] == 201
    assert_on_lsn(cloud, subnet["network_id"], port)
    assert cloud.nsx.lsn(subnet["network_id"])["metadata_enabled"]
    assert ports() == before


def test_of_two_legacy_agents_one_port_is_claimed_and_neither_takes_the_network_back(
    cloud, second_agent
):
    subnet = cloud.add_served_legacy_network()
    network_id = subnet["network_id"]
    second_agent.take_port(network_id)
    assert cloud.hosts(network_id) == [STOCK_HOST, second_agent.host]
    theirs = {port["id"] for port in cloud.dhcp_ports(network_id)}
    assert cloud.migrate(network_id)[0] == 201
    assert {port["id"] for port in cloud.dhcp_ports(network_id)} == theirs

    port = cloud.add_instance(subnet)
    assert second_agent.list_networks() == []  # As an agent does when it restarts.
    soon(lambda: cloud.nsx.hosts(network_id))
    assert_on_lsn(cloud, network_id, port, spare_ports=1)
    by_hand = f"agents/{cloud.dhcp_agent(STOCK_HOST)['id']}/dhcp-networks"
    status, error = cloud.rest.send("POST", by_hand, {"network_id": network_id})
    assert (status, error["type"]) == (409, "WrongKindOfDhcpAgent")


def test_refusals_name_the_network_and_the_reason_and_change_nothing(cloud, second_agent):
    several = cloud.add_served_legacy_network()["network_id"]
    cloud.add_subnet(several, "10.0.0.0/24")
    access = cloud.add_network(legacy=True)
    cloud.add_subnet(access, "169.254.169.252/30", enable_dhcp=False)
    resolver = cloud.add_served_legacy_network(dns_nameservers=[])
    cloud.add_instance(resolver)
    orphaned = cloud.add_served_legacy_network()["network_id"]
    expected = {
        cloud.add_network(legacy=False): (409, "on an LSN already"),
        several: (409, "several subnets need serving"),
        cloud.add_network(legacy=False, **{"router:external": True}): (400, "external network"),
        access: (400, "metadata access network"),
        resolver["network_id"]: (409, "give the subnet other name servers"),
        orphaned: (409, "network-2 is dead"),
    }
    cloud.mark_dead(second_agent.host)
    for network_id, (status, reason) in expected.items():
        before = cloud.report(network_id)["type"], cloud.hosts(network_id)
        answer, error = cloud.migrate(network_id)
        assert answer == status
        assert network_id in error["message"]
        assert reason in error["message"]
        report = cloud.report(network_id)
        assert (report["type"], cloud.hosts(network_id)) == before
        assert not report["can_migrate"]
        assert reason in " ".join(report["why_not"])
    assert len(cloud.nsx.state()["lsns"]) == 1

    rows = cloud.rows("net-migrate --all --force", status=1)
    assert {row["network"]: row["result"] for row in rows} == {
        several: "refused",
        access: "refused",
        resolver["network_id"]: "moved",
        orphaned: "moved",
    }
    assert "guests get no resolver" in cloud.report(resolver["network_id"])["unserved"][0]


def test_wrong_names_a_member_and_a_binding_by_hand_are_refused(cloud):
    twins = [cloud.add_network(legacy=True, name="twin") for _ in range(2)]
    unknown, ambiguous = cloud.rows("net-migrate nobody twin", status=1)
    assert "no network has the id or name 'nobody'" in unknown["detail"]
    assert all(network_id in ambiguous["detail"] for network_id in twins)
    assert cloud.run("net-migrate").returncode == 2

    member = {"X-Roles": "member,reader", "X-Project-Id": "tenant", "X-User-Id": "user"}
    assert cloud.rest.send("POST", "lsns", {"lsn": {"network": twins[0]}}, member)[0] == 403
    by_hand = f"agents/{cloud.dhcp_agent('lsn-1')['id']}/dhcp-networks"
    assert cloud.rest.send("POST", by_hand, {"network_id": twins[0]})[0] == 409
    aliases = {extension["alias"] for extension in cloud.rest.send("GET", "extensions")[1]}
    assert {"agent", "dhcp_agent_scheduler", "lsn"} <= aliases
    assert "Ignoring network_auto_schedule = false" in cloud.neutron.api_process.log


def test_a_second_caller_gets_409_and_ports_that_change_meanwhile_are_not_lost(cloud):
    subnet = cloud.add_served_legacy_network()
    network_id, doomed = subnet["network_id"], cloud.add_instance(subnet)
    cloud.nsx.behave(delay=0.1)
    with ThreadPoolExecutor(1) as thread:
        migration = thread.submit(cloud.migrate, network_id)
        soon(lambda: cloud.report(network_id)["unfinished"] == "migration")
        assert cloud.migrate(network_id)[0] == cloud.roll_back(network_id)[0] == 409
        cloud.rest.delete("port", doomed)
        ports = []
        while not migration.done() and len(ports) < 100:
            ports.append(cloud.add_instance(subnet))
        assert migration.result()[0] == 201
    soon(lambda: len(cloud.nsx.hosts(network_id)) == len(ports))
    assert_on_lsn(cloud, network_id, *ports)


def test_when_nsx_refuses_the_dhcp_agent_is_never_disturbed(cloud):
    network_id = cloud.add_served_legacy_network()["network_id"]
    before = cloud.dhcp_ports(network_id)[0]["device_id"]
    cloud.nsx.behave(read_only=True)
    status, error = cloud.migrate(network_id)
    assert status == 503
    assert "'build the LSN'" in error["message"]
    assert "read-only" in error["message"]
    assert_on_stock_agent(cloud, network_id)
    assert cloud.dhcp_ports(network_id)[0]["device_id"] == before


def test_a_batch_is_narrowed_and_stops_after_its_failures(cloud):
    for name in "abc":
        cloud.add_subnet(cloud.add_network(legacy=True, name=name, project_id="pilot"))
    refused = cloud.add_network(legacy=True, name="0", project_id="pilot")
    cloud.add_instance(cloud.add_subnet(refused, dns_nameservers=[]))
    other = cloud.add_network(legacy=True)
    batch = "net-migrate --all --project pilot --max-failures 2"
    cloud.nsx.behave(read_only=True)
    results = [row["result"] for row in cloud.rows(batch, status=1)]
    assert results == ["refused", "failed", "failed", "not tried"]
    cloud.nsx.behave(read_only=False)
    assert [row["result"] for row in cloud.rows(f"{batch} --force")] == ["moved"] * 4
    assert cloud.report(other)["type"] == "agent"
    for flags, status, message in (
        ("--all --project polit", 1, "no network has the project id 'polit'"),
        ("--all --physical-network rack7", 1, "no network is on the physical network 'rack7'"),
        ("--all --project=", 1, "no project has"),
        ("--all --max-failures 0", 2, "above 0"),
        ("a --project pilot", 2, "use --all"),
    ):
        result = cloud.run(f"net-migrate {flags}")
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_a_migration_that_fails_after_a_step_is_undone(cloud, step):
    subnet = cloud.add_served_legacy_network()
    port = cloud.add_instance(subnet)
    cloud.strike(f"fail {step}")
    status, error = cloud.migrate(subnet["network_id"])
    assert (status, error["type"]) == (503, "LsnMoveFailed")
    assert "It is back on DHCP agents" in error["message"]
    # Unbound and bound again within moments, the stock agent may restart once, on a new port.
    with cloud.guest(port) as guest:

        def is_served_by_the_stock_agent():
            assert_on_stock_agent(cloud, subnet["network_id"])
            lease, dhcp_ports = guest.lease(), cloud.dhcp_ports(subnet["network_id"])
            servers = [address_of(dhcp_port) for dhcp_port in dhcp_ports]
            return lease and (lease["ip"], [lease["serverid"]]) == (address_of(port), servers)

        assert soon(is_served_by_the_stock_agent)


def test_a_rollback_that_fails_after_a_step_is_undone(cloud, step_back):
    subnet = cloud.add_served_legacy_network()
    port = cloud.add_instance(subnet)
    assert cloud.migrate(subnet["network_id"])[0] == 201
    cloud.strike(f"fail {step_back}")
    assert cloud.roll_back(subnet["network_id"])[0] == 503
    assert_on_lsn(cloud, subnet["network_id"], port)


def test_a_migration_killed_after_a_step_keeps_serving_and_a_rerun_finishes(cloud, step):
    subnet = cloud.add_served_legacy_network()
    network_id, port = subnet["network_id"], cloud.add_instance(subnet)
    cloud.strike(f"die {step}")
    with pytest.raises(requests.ConnectionError):
        cloud.migrate(network_id)
    with cloud.guest(port) as guest:
        assert guest.lease(tries=10)["ip"] == address_of(port)
        cloud.neutron.start_api()
        assert cloud.report(network_id)["unfinished"] == "migration"
        soon(lambda: cloud.migrate(network_id)[0] == 201)
        assert_on_lsn(cloud, network_id, port)
        assert guest.lease()["serverid"] == LSN_ADDRESS


def test_a_rollback_needs_neither_nsx_nor_our_agent(cloud):
    without_nsx, without_agent = (cloud.add_served_legacy_network()["network_id"] for _ in range(2))
    assert len(cloud.rows("net-migrate --all")) == 2
    cloud.nsx.behave(busy=-1)
    [row] = cloud.rows(f"net-rollback {without_nsx}")
    assert "its LSN may still answer" in row["detail"]

    cloud.agent.stop()
    cloud.mark_dead("lsn-1")
    assert cloud.roll_back(without_agent)[0] == 204
    assert cloud.stock.serves(without_agent)
    start = time.monotonic()
    status, error = cloud.migrate(without_agent)
    assert (status, error["type"]) == (503, "LsnAgentUnavailable")
    assert time.monotonic() - start < 5

    cloud.nsx.behave(busy=0)
    cloud.start_agent()
    soon(lambda: cloud.nsx.state()["lsns"] == [])
    for network_id in (without_nsx, without_agent):
        assert_on_stock_agent(cloud, network_id)
        assert cloud.report(network_id)["warnings"] == []


def test_a_rollback_frees_the_port_of_an_lsn_agent_that_was_deleted(cloud):
    network_id = cloud.add_served_legacy_network("192.0.2.0/30")["network_id"]
    assert cloud.migrate(network_id)[0] == 201
    soon(lambda: not cloud.stock.serves(network_id))
    cloud.agent.stop()
    cloud.rest.delete("agent", cloud.dhcp_agent("lsn-1"))
    assert cloud.roll_back(network_id)[0] == 204
    assert cloud.stock.serves(network_id)
    cloud.start_agent()
    soon(lambda: cloud.nsx.lsn(network_id) is None)
    assert_on_stock_agent(cloud, network_id)


def test_guests_get_the_servers_lease_time_and_check_has_nothing_to_say_of_it(cloud):
    network_id = cloud.add_subnet(cloud.add_network(legacy=False))["network_id"]
    options = soon(lambda: cloud.nsx.plugged_port(network_id))["dhcp_options"]
    assert options["default_lease_time"] == "86400"
    check = manage(*cloud.agent.config_arguments, "check")
    assert (check.returncode, "lease" in check.stdout) == (0, False), check.stdout


def test_a_host_that_neutron_takes_for_the_dhcp_agents_is_refused(cloud, tmp_path):
    network_id = cloud.add_served_legacy_network()["network_id"]
    [theirs] = cloud.dhcp_ports(network_id)
    more = f"host = {STOCK_HOST}.lsn\n[nsx]\nagent_mode = combined"
    with AgentProcess(tmp_path, cloud.neutron.transport_url, cloud.nsx.url, more) as namesake:
        assert namesake.wait() == 1
    assert f"DHCP ports with the agent on {STOCK_HOST}; choose a host" in namesake.log
    assert f"such as {STOCK_HOST}-lsn" in manage(*namesake.config_arguments, "check").stdout
    assert cloud.dhcp_agent(f"{STOCK_HOST}.lsn") is None
    assert [port["id"] for port in cloud.dhcp_ports(network_id)] == [theirs["id"]]


def assert_legacy_agents_hear_each_event_once(cloud, second_agent):
    subnet = cloud.add_served_legacy_network(**upper_pool("192.0.2"))
    network_id, port = subnet["network_id"], cloud.add_instance(subnet, address="192.0.2.100")
    elsewhere = cloud.add_instance(cloud.add_subnet(cloud.add_network(legacy=False)))
    with cloud.guest(port) as guest:
        assert soon(guest.lease)["ip"] == address_of(port)
        move = {"port": {"fixed_ips": [{"ip_address": "192.0.2.101"}]}}
        moved = cloud.rest.send("PUT", f"ports/{port['id']}", move)[1]
        soon(lambda: (guest.lease(tries=2) or {}).get("ip") == address_of(moved))
    # The stock agent's lease does not wait for our agent's record.
    soon(lambda: address_of(moved) in cloud.agent.ipam(subnet["id"]))
    soon(lambda: elsewhere["mac_address"] in cloud.nsx.hosts(elsewhere["network_id"]))
    cloud.rest.delete("port", port)
    cloud.rest.delete("network", {"id": network_id})
    soon(lambda: second_agent.casts[-1][0] == "network.delete.end")
    soon(lambda: not cloud.stock.serves(network_id))

    def heard(resource_id):
        return [name for name, payload in second_agent.casts if resource_id in str(payload)]

    assert heard(port["id"]) == ["port.create.end", "port.update.end", "port.delete.end"]
    assert [name for name in heard(network_id) if not name.startswith("port")] == [
        "network.create.end",
        "subnet.create.end",
        "subnet.delete.end",
        "network.delete.end",
    ]
    assert heard(elsewhere["network_id"]) == []


def test_legacy_agents_hear_each_event_once_from_the_server(cloud, second_agent):
    assert_legacy_agents_hear_each_event_once(cloud, second_agent)


# The tests below restart the server with other settings, so they come last.


def test_legacy_agents_hear_each_event_once_through_our_agent(cloud, second_agent):
    cloud.restart_server_and_agent("dhcp_agents_per_network = 2\ndhcp_agent_notification = false")
    assert_legacy_agents_hear_each_event_once(cloud, second_agent)


def test_failover_keeps_each_network_on_its_own_side(cloud, second_agent):
    cloud.restart_server_and_agent()
    legacy = cloud.add_network(legacy=True)
    cloud.rest.send(
        "POST",
        f"agents/{cloud.dhcp_agent(second_agent.host)['id']}/dhcp-networks",
        {"network_id": legacy},
    )
    cloud.add_subnet(legacy)
    second_agent.take_port(legacy)
    served = cloud.add_subnet(cloud.add_network(legacy=False))["network_id"]
    lsn_port = soon(lambda: cloud.nsx.plugged_port(served))
    cloud.agent.stop()
    cloud.sql("UPDATE agents SET started_at = '2020-01-01'")
    cloud.neutron.keep_l2_agents_alive()
    cloud.restart_server("agent_down_time = 8", periodic=True)
    soon(lambda: cloud.hosts(legacy) == [STOCK_HOST])
    cloud.rest.create("port", network_id=served, **INSTANCE)
    assert cloud.hosts(served) == ["lsn-1"]  # It has no successor.

    cloud.start_agent()
    soon(lambda: cloud.nsx.hosts(served))
    assert cloud.hosts(served) == ["lsn-1"]
    assert cloud.nsx.plugged_port(served)["uuid"] == lsn_port["uuid"]
    status, error = cloud.migrate(legacy)
    assert status == 409
    assert "network-2 is dead" in error["message"]


def test_agentless_schedules_no_dhcp_agent_and_still_reports(cloud):
    cloud.agent.stop()
    cloud.restart_server("dhcp_agents_per_network = 2\n[lsn]\nagent_mode = agentless")
    cloud.start_agent("agentless")
    subnet = cloud.add_subnet(cloud.add_network(legacy=True))
    network_id, port = subnet["network_id"], cloud.add_instance(subnet)
    soon(lambda: cloud.nsx.hosts(network_id))
    assert_on_lsn(cloud, network_id, port)
    by_hand = f"agents/{cloud.dhcp_agent(STOCK_HOST)['id']}/dhcp-networks"
    status, error = cloud.rest.send("POST", by_hand, {"network_id": network_id})
    assert status == 409
    assert "not supported in agentless mode" in error["message"]
    for status, error in (cloud.migrate(network_id), cloud.roll_back(network_id)):
        assert status == 400
        assert "not in combined mode" in error["message"]

    # Back in combined mode, it is still known to be on an LSN.
    cloud.restart_server()
    assert cloud.report(network_id)["type"] == "lsn"
    cloud.stop_agent_at_once()
    cloud.start_agent()
