"""TLS to a real RabbitMQ and a real MariaDB, set up in the ways that Neutron's files do it."""

import pytest
import trustme

from tests.support import payloads
from tests.support.agent.fake_server import l2_agent_on, server_on
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, write_config
from tools.lab.private_servers import PrivateBroker, PrivateDatabase
from tools.lab.processes import free_port, is_listening
from tools.lab.waiting import soon


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with ca, the server's and a client's certificate, and a stranger's authority."""
    directory, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "stranger")
    for name in ("server", "client"):
        issued = authority.issue_cert("127.0.0.1", "localhost", common_name=name)
        issued.cert_chain_pems[0].write_to_path(directory / name)
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
    return directory


@pytest.fixture(scope="module")
def broker(tmp_path_factory, pem):
    port = free_port()
    listener = f"""\
listeners.ssl.1 = 127.0.0.1:{port}
ssl_options.cacertfile = {pem}/ca
ssl_options.certfile = {pem}/server
ssl_options.keyfile = {pem}/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false"""
    with PrivateBroker(tmp_path_factory.mktemp("broker") / "data", listener) as broker:
        soon(lambda: is_listening(port))
        broker.tls_url = broker.url.replace(f":{broker.port}", f":{port}")
        yield broker


@pytest.fixture(scope="module")
def database(tmp_path_factory, pem):
    tls = f"--ssl-ca={pem}/ca", f"--ssl-cert={pem}/server", f"--ssl-key={pem}/server.key"
    with PrivateDatabase(tmp_path_factory.mktemp("database") / "data", *tls) as database:
        database.run("GRANT ALL ON test.* TO lsn@localhost IDENTIFIED BY 'hunter2' REQUIRE X509")
        database.tls_url = database.url.replace("root@", "lsn:hunter2@")
        yield database


def assert_a_port_is_served(directory, broker, nsx, more, concurrency):
    port = free_port()
    more += f"\n[monitoring]\nenabled = true\nbind_port = {port}"
    with server_on(broker.url) as (neutron, client), l2_agent_on(broker.url):
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        with AgentProcess(directory, broker.url, nsx.url, more, concurrency) as agent:
            agent.wait_for_log("Read 1 networks")
            check = manage(*agent.config_arguments, "check")  # Before a cast without notification.
            assert check.returncode == 0, check.stdout
            neutron.learn("port.create.end", body := {"port": payloads.port("A")})
            client.prepare(server="lsn-1").cast({}, "port_create_end", payload=body)
            agent.wait_until(lambda: "A" in neutron.ready)
            agent.monitoring_url = f"http://127.0.0.1:{port}"
            agent.wait_until(lambda: agent.unwell() == {})
            assert agent.stop() == 0
    assert "Traceback" not in agent.log


def refusal(directory, broker, nsx, more):
    """The agent's last line, which `check` must give too."""
    with AgentProcess(directory, broker.url, nsx.url, more) as agent:
        assert agent.wait() == 1
    line = agent.log.splitlines()[-1].removeprefix("neutron-lsn-agent: ")
    assert line.endswith(f"(set in {agent.config_file})")
    assert line.partition(": ")[0] in manage(*agent.config_arguments, "check").stdout
    assert "hunter2" not in agent.log
    return line


@pytest.mark.parametrize(
    ("more", "concurrency"),
    [
        (
            "transport_url = {url}?ssl=1\n[oslo_messaging_rabbit]\nssl_ca_file = {pem}/ca",
            "eventlet",
        ),
        ("transport_url = {url}?ssl=1&ssl_version=TLSv1_2&ssl_ca_file={pem}/ca", "threading"),
        (
            "transport_url = {url}\n[oslo_messaging_rabbit]\nssl = true\nssl_ca_file = {pem}/ca\n"
            "ssl_cert_file = {pem}/client\nssl_key_file = {pem}/client.key",
            "eventlet",
        ),
    ],
    ids=["ssl=1", "all in the URL", "in the section, with a client certificate"],
)
def test_the_agent_its_health_and_check_all_reach_the_broker(
    broker, pem, nsx, tmp_path, more, concurrency
):
    more = more.format(url=broker.tls_url, pem=pem)
    assert_a_port_is_served(tmp_path, broker, nsx, more, concurrency)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{tls}?ssl=1&ssl_ca_file={pem}/stranger", "certificate verify failed"),
        ("{tls}", "it expects TLS, and ssl is off"),
        ("{plain}?ssl=1", "TLS fails"),
    ],
    ids=["a stranger's authority", "plain to TLS", "TLS to plain"],
)
def test_a_mismatch_with_the_broker_ends_the_start(broker, pem, nsx, tmp_path, url, cause):
    url = url.format(tls=broker.tls_url, plain=broker.url, pem=pem)
    line = refusal(tmp_path, broker, nsx, f"transport_url = {url}")
    assert line.startswith("transport_url or [oslo_messaging_rabbit] ssl")
    assert cause in line


@pytest.mark.parametrize(
    ("separator", "concurrency"),
    [("?", "threading"), ("\nconnection_parameters = ", "eventlet")],
    ids=["in the URL", "connection_parameters"],
)
def test_an_account_that_requires_tls_works(
    broker, database, pem, nsx, tmp_path, separator, concurrency
):
    parameters = f"ssl_ca={pem}/ca&ssl_cert={pem}/client&ssl_key={pem}/client.key"
    more = f"[database]\nconnection = {database.tls_url}{separator}{parameters}"
    config_file = write_config(tmp_path, broker.url, nsx.url, more)
    assert manage("--config-file", config_file, "db-sync").returncode == 0
    assert_a_port_is_served(tmp_path, broker, nsx, more, concurrency)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("", "Access denied"),
        ("ssl_ca={pem}/stranger", "certificate verify failed"),
        ("ssl_ca={pem}/missing", "a certificate or key file that it names cannot be used"),
    ],
    ids=["no certificate", "a stranger's authority", "a missing file"],
)
def test_a_mismatch_with_the_database_ends_the_start(
    broker, database, pem, nsx, tmp_path, parameters, cause
):
    more = f"[database]\nconnection = {database.tls_url}\nconnection_parameters = {parameters}"
    line = refusal(tmp_path, broker, nsx, more.format(pem=pem))
    assert line.startswith("[database] connection")
    assert cause in line


def test_a_database_without_tls_is_not_used_in_the_clear(broker, pem, nsx, tmp_path):
    with PrivateDatabase(tmp_path / "data") as plain:
        more = f"[database]\nconnection = {plain.url}\nconnection_parameters = ssl_ca={pem}/ca"
        line = refusal(tmp_path, broker, nsx, more)
    assert line.startswith("[database] connection or connection_parameters")
    assert "SSL" in line
