"""Servers that are stricter than Debian's: MySQL 9, and a RabbitMQ with a limit on messages."""

from tests.support import payloads
from tests.support.agent.fake_server import server_on
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, write_config
from tools.lab.private_servers import PrivateBroker, PrivateDatabase, PrivateMysql


def test_a_port_is_served_and_recorded_on_mysql_9(transport_url, nsx, tmp_path):
    with PrivateMysql(tmp_path / "data") as mysql, server_on(transport_url) as (neutron, _):
        more = f"[database]\nconnection = {mysql.url}"
        config_file = write_config(tmp_path, transport_url, nsx.url, more)
        result = manage("--config-file", config_file, "db-sync")
        assert result.returncode == 0, result.stderr
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        neutron.learn("port.create.end", {"port": payloads.port("A")})
        with AgentProcess(tmp_path, transport_url, nsx.url, more) as agent:
            agent.wait_until(lambda: "A" in neutron.ready)
            assert "instance-A" in agent.ipam(payloads.SUBNET)["192.0.2.10"]


def test_a_host_that_the_database_does_not_allow_ends_the_start(transport_url, nsx, tmp_path):
    with PrivateDatabase(tmp_path / "data", "--skip-name-resolve") as database:
        database.run("DELETE FROM mysql.global_priv WHERE host = '127.0.0.1'", "FLUSH PRIVILEGES")
        more = f"[database]\nconnection = {database.url}"
        with AgentProcess(tmp_path, transport_url, nsx.url, more) as agent:
            assert agent.wait() == 1
    assert agent.log.splitlines()[-1].startswith("neutron-lsn-agent: [database] connection: ")
    assert "is not allowed to connect" in agent.log


def test_a_reply_beyond_the_brokers_limit_is_named_with_the_remedies(nsx, tmp_path):
    """RabbitMQ 4's limit of 16 MiB is scaled down, and so is the cloud."""
    with (
        PrivateBroker(tmp_path / "broker", "max_message_size = 32768") as broker,
        server_on(broker.url) as (neutron, _),
    ):
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        for number in range(10, 200):
            port = payloads.port(f"port-{number}", f"192.0.2.{number}")
            neutron.learn("port.create.end", {"port": port})
        with AgentProcess(tmp_path, broker.url, nsx.url, "rpc_response_timeout = 3") as agent:
            agent.wait_for_log("may exceed RabbitMQ's max_message_size")
            agent.kill()
    assert "raise that, or load our plugin" in agent.log
    assert "larger than configured max size" in next(tmp_path.glob("broker/*st.log")).read_text()
