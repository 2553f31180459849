"""The agent's process on a real broker: its queues, its start and its end."""

import functools
import json
import subprocess
import time

import pytest

from neutron_lsn.notifiers.base import NO_NOTIFICATIONS
from neutron_lsn.nsx.client import path
from neutron_lsn.rpc.broker.limits import QUEUE_BOUND, QUEUE_BYTES
from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.errors import CallFailed, NeutronRefused
from tests.support import payloads
from tests.support.agent.fake_server import l2_agent_on, server_on
from tests.support.agent.messages import notification
from tests.support.deployment_tools import remove_queue_counters
from tools import CLONE
from tools.lab import servers
from tools.lab.commands import manage
from tools.lab.deployment import SLOW_HEARTBEAT, AgentProcess, Simulator, write_config
from tools.lab.neutron.fake_neutron import PLUGIN, FakeNeutron
from tools.lab.neutron.server import transport_for
from tools.lab.nsx import client_for
from tools.lab.processes import Process, free_port, installed, is_listening
from tools.lab.waiting import eventually

UNIT = CLONE / "etc/neutron-lsn-agent.service"


def end_polling(agent, transport_url):
    """An agent that has heard no notification finds any change by itself within 15 s."""
    body = notification("port.delete.end", json.dumps({"port_id": "unknown"}))
    with servers.broker(transport_url) as connection:
        connection.Producer().publish(
            body, "neutron-lsn.lsn-1", content_type="application/json", content_encoding="utf-8"
        )
    agent.wait_for_log("PortDeleted")


@pytest.mark.parametrize(
    ("settings", "route"),
    [
        ("", {"fanout": True}),
        ("amqp_durable_queues = true", {"server": "lsn-1"}),
        ("rabbit_quorum_queue = true", {"server": "lsn-1"}),
    ],
    ids=["fanout", "durable", "quorum"],
)
def test_every_cast_is_consumed(transport_url, nsx, tmp_path, settings, route):
    more = f"[oslo_messaging_rabbit]\n{settings}"
    with (
        server_on(f"{transport_url}?{settings.replace(' ', '')}") as (neutron, client),
        AgentProcess(tmp_path, transport_url, nsx.url, more) as agent,
    ):
        agent.wait_for_log("Read 0 networks")

        def cast(method, **payload):
            neutron.learn(method.replace("_", "."), payload)
            client.prepare(**route).cast({"auth_token": "hunter2"}, method, payload=payload)

        def lsn_port():
            return nsx.plugged_port(payloads.NET) or {"dhcp_options": {}}

        cast("network_create_end", network=payloads.network())
        eventually(lambda: nsx.lsn(payloads.NET))
        cast("subnet_create_end", subnet=payloads.subnet())
        eventually(lambda: lsn_port()["dhcp_options"])
        cast("network_update_end", network=payloads.network(mtu=1300))
        eventually(lambda: lsn_port()["dhcp_options"]["interface_mtu"] == "1300")
        cast("subnet_update_end", subnet=payloads.subnet(gateway_ip=None))
        eventually(lambda: "routers" not in lsn_port()["dhcp_options"])
        client.prepare(**route).cast({}, "port_create_end", payload={"port": {"id": "X"}})
        agent.wait_for_log("Malformed port.create.end")
        cast("port_create_end", port=payloads.port("A"))
        eventually(lambda: "A" in neutron.ready)
        cast("port_update_end", port=payloads.port("A", "192.0.2.11", revision=2))
        eventually(lambda: nsx.hosts(payloads.NET) == {payloads.mac("A"): "192.0.2.11"})
        cast("port_delete_end", port_id="A")
        eventually(lambda: nsx.hosts(payloads.NET) == {})
        neutron.learn("port.create.end", {"port": payloads.port("B")})
        cast("agent_updated", admin_state_up=True)
        eventually(lambda: "B" in neutron.ready)
        cast("subnet_delete_end", subnet_id=payloads.SUBNET)
        eventually(lambda: nsx.lsn(payloads.NET)["ports"] == [])
        cast("network_delete_end", network_id=payloads.NET)
        eventually(lambda: nsx.lsn(payloads.NET) is None)
        eventually(lambda: neutron.reports[-1]["configurations"]["malformed_events"] == 1)
        assert agent.stop() == 0
        assert "hunter2" not in agent.log


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
def test_sigterm_finishes_the_work_in_hand(transport_url, nsx, tmp_path, concurrency):
    with server_on(transport_url) as (neutron, client):
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        with AgentProcess(tmp_path, transport_url, nsx.url, concurrency=concurrency) as agent:
            agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
            nsx.behave(delay=4)
            payload = {"port": payloads.port("A")}
            neutron.learn("port.create.end", payload)
            client.prepare(server="lsn-1").cast({}, "port_create_end", payload=payload)
            agent.wait_for_log("PortChanged")
            assert agent.stop() == 0
        assert "A" in neutron.ready
        assert nsx.hosts(payloads.NET) == {payloads.mac("A"): "192.0.2.10"}


@pytest.mark.parametrize("arguments", [None, {"x-queue-type": "quorum"}], ids=["durable", "quorum"])
def test_queues_of_another_kind_are_named_and_left_alone(transport_url, nsx, tmp_path, arguments):
    with servers.broker(transport_url) as connection:
        channel = connection.default_channel
        channel.queue_declare("dhcp_agent", durable=True, auto_delete=False, arguments=arguments)
        connection.Producer(channel).publish("for a DHCP agent", routing_key="dhcp_agent")
        with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
            assert agent.wait() == 1
        last_line = agent.log.splitlines()[-1]
        assert "amqp_durable_queues" in last_line
        assert "rabbit_quorum_queue" in last_line
        assert "Traceback" not in agent.log
        assert channel.queue_declare("dhcp_agent", passive=True).message_count == 1


def test_a_wrong_broker_password_or_virtual_host_stops_the_start(transport_url, nsx, tmp_path):
    for wrong in (transport_url.replace("broker-", "wrong-"), f"{transport_url}-not"):
        with AgentProcess(tmp_path, wrong, nsx.url) as agent:
            assert agent.wait() == 1
        assert agent.log.splitlines()[-1].startswith("neutron-lsn-agent: transport_url: ")
        assert "Traceback" not in agent.log
        assert "hunter2" not in agent.log


def test_a_missing_cluster_stops_the_start_with_one_line(nsx, tmp_path):
    more = "debug = false\ndefault_service_cluster_uuid = gone"
    with AgentProcess(tmp_path, f"rabbit://127.0.0.1:{free_port()}/", nsx.url, more) as agent:
        assert agent.wait() == 1
    assert agent.log == (
        "neutron-lsn-agent: default_service_cluster_uuid: NSX has no service-cluster gone "
        f"(set in {agent.config_file})\n"
    )


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
def test_an_nsx_and_a_broker_that_are_down_are_waited_for(transport_url, tmp_path, concurrency):
    nsx_port, broker_port = free_port(), free_port()
    urls = transport_url.replace(":5672", f":{broker_port}"), f"http://127.0.0.1:{nsx_port}"
    with AgentProcess(tmp_path, *urls, concurrency=concurrency) as agent:
        agent.wait_for_log("Waiting for NSX")
        with Simulator(tmp_path, "--no-data-plane", port=nsx_port):
            agent.wait_for_log("Waiting for the broker")
            assert not agent.is_ready()
            relay = [
                servers.program("socat", "socat"),
                f"TCP-LISTEN:{broker_port},bind=127.0.0.1,fork,reuseaddr",
            ]
            with Process([*relay, "TCP:127.0.0.1:5672"], tmp_path / "relay.log"):
                agent.wait_until_ready()
                assert agent.stop() == 0
    assert "hunter2" not in agent.log


def test_a_server_that_starts_after_the_agent_is_found_promptly(transport_url, nsx, tmp_path):
    with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until(lambda: "no neutron-server takes get_networks" in agent.log, timeout=30)
        with server_on(transport_url):
            agent.wait_until(lambda: "Read 0 networks" in agent.log, timeout=30)


def test_a_server_whose_plugin_opens_late_is_no_stock_server(transport_url, nsx, tmp_path):
    with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_for_log("no neutron-server takes get_networks")
        with server_on(transport_url) as (neutron, _):
            neutron.plugin = PLUGIN
            agent.wait_for_log("our plugin may follow")
            assert neutron.reports == []
            with server_on(transport_url, neutron, ["lsn_plugin"]):
                neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
                agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
    [lsn] = client_for(nsx.url).find(path("lservices-node"))
    assert {"scope": "neutron_lsn_cloud", "tag": PLUGIN["cloud_id"]} in lsn["tags"]


def test_the_wait_for_a_broker_holds_up_neither_the_boot_nor_sigterm(nsx, tmp_path):
    with AgentProcess(tmp_path, f"rabbit://u:hunter2@127.0.0.1:{free_port()}/", nsx.url) as agent:
        agent.wait_for_log("Waiting for the broker")
        agent.wait_until(lambda: b"READY=1" in agent.told_systemd(), timeout=30)
        assert agent.told_systemd()[0].startswith(b"STATUS=Waiting for")
        assert agent.stop() == 0


def test_the_queue_manager_works_where_neutrons_lock_path_is_read_only(transport_url, tmp_path):
    """As in the unit's sandbox. The mount exists only for this one process."""
    (locks := tmp_path / "lock").mkdir()
    more = (
        f"[nsx]\nagent_mode = agent\n[oslo_concurrency]\nlock_path = {locks}\n"
        "[oslo_messaging_rabbit]\nuse_queue_manager = true\n"
        f"hostname = {transport_url.rpartition('/')[2]}"
    )
    script = 'mount --bind --read-only "$0" "$0" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, locks, installed("neutron-lsn-agent")]
    command += ["--config-file", write_config(tmp_path, transport_url, "", more)]
    with server_on(transport_url), Process(command, tmp_path / "agent.log") as agent:
        agent.wait_for_log("Read 0 networks")
    remove_queue_counters(transport_url)
    assert "Traceback" not in agent.log


def test_our_own_error_in_a_call_is_not_blamed_on_the_server(transport_url):
    class Server(FakeNeutron):
        def get_networks(self, context, **_):
            raise KeyError("of the server")

    transport = transport_for(transport_url)
    with server_on(transport_url, Server()):
        call = functools.partial(BusCaller(transport).call, "q-plugin", "1.0", "get_networks")
        with pytest.raises(NeutronRefused, match=r"neutron-server refuses .* KeyError"):
            call()
        with pytest.raises(CallFailed, match="failed in neutron-lsn, not in neutron-server"):
            call(filters={("no", "JSON"): 1})
    transport.cleanup()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (lambda: "x" * 2**24, "it is larger than 16 MiB"),
        (lambda: json.loads("[" * 99 + "]" * 99), "it is nested deeper than 64"),
    ],
    ids=["large", "deep"],
)
def test_a_message_beyond_the_limits_is_refused_and_a_resync_follows(
    transport_url, nsx, tmp_path, name, reason
):
    with server_on(transport_url) as (neutron, _):
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
            agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
            end_polling(agent, transport_url)
            neutron.learn("port.create.end", {"port": payloads.port("A")})
            message = {"method": "port_create_end", "args": {"payload": {"name": name()}}}
            envelope = {"oslo.version": "2.0", "oslo.message": json.dumps(message)}
            with servers.broker(transport_url) as connection:
                connection.Producer().publish(envelope, routing_key="dhcp_agent.lsn-1")
            agent.wait_for_log(f"Refusing a message on dhcp_agent.lsn-1: {reason}")
            agent.wait_until(lambda: "A" in neutron.ready)
            assert "Malformed" not in agent.log


def test_the_watchdog_is_fed_only_while_work_progresses(transport_url, nsx, tmp_path):
    def is_fed():
        before = agent.told_systemd().count(b"WATCHDOG=1")
        time.sleep(0.5)
        return agent.told_systemd().count(b"WATCHDOG=1") > before

    with (
        server_on(transport_url) as (neutron, client),
        AgentProcess(tmp_path, transport_url, nsx.url, WATCHDOG_USEC="1000000") as agent,
    ):
        agent.wait_until(is_fed)
        nsx.behave(delay=4, match="^POST")
        neutron.learn("network.create.end", payload := {"network": payloads.network()})
        client.prepare(server="lsn-1").cast({}, "network_create_end", payload=payload)
        agent.wait_until(lambda: not is_fed())
        nsx.behave(delay=0)
        agent.wait_until(is_fed)


def test_monitoring_is_off_by_default_and_then_on_loopback(transport_url, tmp_path):
    port, no_nsx = free_port(), f"http://127.0.0.1:{free_port()}"
    more = f"[monitoring]\nbind_port = {port}\n"
    with AgentProcess(tmp_path, transport_url, no_nsx, more) as agent:
        agent.wait_for_log("Waiting for NSX")
        assert not is_listening(port)
    with AgentProcess(tmp_path, transport_url, no_nsx, f"{more}enabled = true") as agent:
        agent.monitoring_url = f"http://127.0.0.1:{port}"
        agent.wait_for_log("Waiting for NSX")
        agent.wait_until(lambda: agent.unwell().keys() == {"nsx", "neutron-server"})
        assert not is_listening(port, "127.0.0.2")
        (tmp_path / "second").mkdir()
        with AgentProcess(tmp_path / "second", transport_url, no_nsx, f"{more}enabled = 1") as twin:
            assert twin.wait() == 1
        assert "[monitoring] bind_host or bind_port: cannot listen on port" in twin.log


def test_check_names_each_fault_with_its_remedy_and_changes_nothing(transport_url, nsx, tmp_path):
    def check(more=""):
        result = manage(
            "--config-file", write_config(tmp_path, transport_url, nsx.url, more), "check"
        )
        lines = {line.split()[1]: line for line in result.stdout.splitlines()}
        failed = {name: line for name, line in lines.items() if line.startswith("FAILED")}
        assert (len(lines), result.returncode, result.stderr) == (6, bool(failed), "")
        assert "hunter2" not in result.stdout
        return failed

    assert "has no exchange 'neutron'" in check()["broker"]
    with server_on(transport_url):
        assert "Only our plugin can hold them" in check()["neutron-server"]
    with server_on(transport_url), l2_agent_on(transport_url):
        assert check() == {}
        failed = check("[oslo_messaging_notifications]\ndriver = noop")
        assert "messagingv2" in failed["neutron-server"]
        for line in ("metadata_shared_secret =", "metadata_server_address = 127.0.0.1"):
            assert line.split()[0] in check(f"[nsx_metadata]\n{line}")["nsx"]
        assert "retries" in check("retries = many")["configuration"]
        for fault, option in (
            ("transport_url = rabit://host/", "transport_url"),
            ("log_file = /no/such/folder/log", "log_file"),
            ("[database]\nconnection = sqlite:////no/such/folder/file", "[database] connection"),
            ("[oslo_messaging_rabbit]\nssl = true\nssl_ca_file = /no/such.pem", "ssl_ca_file"),
        ):
            assert option in check(fault)["configuration"]
        wrong_url = transport_url.replace("broker-", "wrong-")
        failed = check(f"[oslo_messaging_notifications]\ntransport_url = {wrong_url}")
        assert "[oslo_messaging_notifications] transport_url" in failed["broker"]
        assert "service_plugins" in check("[nsx]\nagent_mode = combined")["neutron-server"]
        with servers.empty_database("mariadb") as url:
            failed = check(
                f"nsx_password = wrong-hunter2\n[database]\nconnection = {url}\n"
                "[oslo_messaging_rabbit]\nrabbit_quorum_queue = true"
            )
        assert "rabbit_quorum_queue" in failed["broker"]
        assert "db-sync" in failed["schema"]
        assert "nsx_password" in failed["nsx"]
        failed = check(f"transport_url = {wrong_url}\ndefault_service_cluster_uuid = gone")
        assert "ACCESS_REFUSED" in failed["broker"]
        assert "has no service-cluster gone" in failed["nsx"]
    assert nsx.state()["writes"] == 0
    assert not list(tmp_path.glob("*.sqlite"))


def test_check_fails_once_the_agent_has_seen_casts_without_notifications(
    transport_url, nsx, tmp_path
):
    with (
        server_on(transport_url) as (neutron, client),
        l2_agent_on(transport_url),
        AgentProcess(tmp_path, transport_url, nsx.url) as agent,
    ):
        agent.wait_for_log("Read 0 networks")
        for kind in ("network", "subnet", "port"):
            payload = {kind: getattr(payloads, kind)(*["A"] * (kind == "port"))}
            neutron.learn(f"{kind}.create.end", payload)
            client.prepare(server="lsn-1").cast({}, f"{kind}_create_end", payload=payload)
        agent.wait_until(
            lambda: NO_NOTIFICATIONS in manage(*agent.config_arguments, "check").stdout
        )


@pytest.mark.parametrize("settings", ["", "rabbit_quorum_queue = true"], ids=["classic", "quorum"])
def test_the_queues_of_an_earlier_release_are_declared_anew_with_a_bound(
    transport_url, nsx, tmp_path, settings
):
    queues, more = ("dhcp_agent.lsn-1", "neutron-lsn.lsn-1"), f"[oslo_messaging_rabbit]\n{settings}"
    kind = {"durable": bool(settings), "auto_delete": False}
    arguments = {"x-queue-type": "quorum"} if settings else {}
    with (
        server_on(f"{transport_url}?{settings.replace(' ', '')}"),
        servers.broker(transport_url) as connection,
    ):
        declare = functools.partial(connection.default_channel.queue_declare, **kind)
        for queue in queues:
            declare(queue, arguments=arguments)
        for _ in range(2):
            with AgentProcess(tmp_path, transport_url, nsx.url, more) as agent:
                agent.wait_for_log("Read 0 networks")
            assert "PRECONDITION_FAILED" not in agent.log
        for queue in queues:  # The broker refuses a declaration that differs from the queue.
            assert declare(queue, arguments=arguments | QUEUE_BOUND).queue == queue


def test_a_backlog_that_may_have_overflowed_is_followed_by_a_resync(transport_url, nsx, tmp_path):
    message = {"method": "port_delete_end", "args": {"payload": {"port_id": "B", "x": "x" * 2**23}}}
    envelope = {"oslo.version": "2.0", "oslo.message": json.dumps(message)}
    with (
        server_on(transport_url) as (neutron, _),
        AgentProcess(tmp_path, transport_url, nsx.url, "resync_interval = 0") as agent,
        servers.broker(transport_url) as connection,
    ):
        agent.wait_for_log("Read 0 networks")
        end_polling(agent, transport_url)
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        for _ in range(QUEUE_BYTES // 4 // 2**23 + 1):
            connection.Producer().publish(envelope, routing_key="dhcp_agent.lsn-1")
        agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
        assert "Refusing" not in agent.log


def test_net_sync_takes_up_a_network_whose_events_were_all_lost(transport_url, nsx, tmp_path):
    config_file = write_config(tmp_path, transport_url, nsx.url)
    assert "no agent has made" in manage("--config-file", config_file, "net-sync").stderr
    with (
        server_on(transport_url) as (neutron, _),
        AgentProcess(tmp_path, transport_url, nsx.url, SLOW_HEARTBEAT) as agent,
    ):
        agent.wait_for_log("Read 0 networks")
        end_polling(agent, transport_url)
        neutron.learn("network.create.end", {"network": payloads.network(name="web")})
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        neutron.learn("port.create.end", {"port": payloads.port("A")})
        unknown = manage("--config-file", config_file, "net-sync", "db")
        assert (unknown.returncode, unknown.stderr) == (1, "No network has the id or name 'db'\n")
        result = manage("--config-file", config_file, "net-sync", "web")
        assert (result.returncode, "it has no LSN" in result.stdout) == (0, True), result.stderr
        assert nsx.hosts(payloads.NET) == {payloads.mac("A"): "192.0.2.10"}


def test_systemd_accepts_the_unit():
    verify = [servers.program("systemd-analyze", "systemd"), "verify", UNIT]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0
    assert UNIT.name not in result.stderr


def test_the_unit_stays_failed_after_a_wrong_option_and_ends_its_start_in_time():
    lines = UNIT.read_text().splitlines()
    assert {"Restart=on-failure", "RestartPreventExitStatus=1", "TimeoutStartSec=90"} <= set(lines)
