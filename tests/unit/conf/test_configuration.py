"""Operators' files load as they are, and a wrong one stops the start with one line."""

import codecs
import os
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_lsn.agent import settings
from neutron_lsn.agent.service import Service
from neutron_lsn.conf.loading import ConfigError, load
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.from_config import connection_settings
from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID, Cluster
from tools import CLONE

OLD_NSX_INI = """\
[default]
nvp_user = operator
nvp_password = pa$$word
nvp_controllers = nsx-1, nsx-2:8443, http://[::1]:8080/,
default_service_cluster_uuid = cluster
req_timeout = 30
[NVP]
agent_mode = agentless
[NVP_DHCP]
extra_domain_name_servers = 198.51.100.1, 198.51.100.2
[NSX_METADATA]
metadata_shared_secret = sécret
[nvp_lsn]
sync_on_missing_data = True
"""


@pytest.fixture
def load_bytes(tmp_path):
    def load_file(content):
        (tmp_path / "nsx.ini").write_bytes(content)
        return load(["--config-file", str(tmp_path / "nsx.ini")])

    return load_file


@pytest.fixture
def start(load_bytes, make_controller):
    """Start the service on a good configuration with more lines after it."""

    def start_service(more, version="4.1"):
        good = f"""\
[DEFAULT]
transport_url = fake:
nsx_controllers = {make_controller(Cluster(version)).url}
default_service_cluster_uuid = {DEFAULT_CLUSTER_ID}
[nsx]
agent_mode = agentless
[database]
connection = sqlite://
[DEFAULT]
"""
        Service(load_bytes(f"{good}{more}\n".encode())).start()

    return start_service


@pytest.mark.parametrize(
    "content",
    [
        OLD_NSX_INI.encode(),
        codecs.BOM_UTF8 + OLD_NSX_INI.replace("\n", "\r\n").encode(),
        OLD_NSX_INI.replace("\n", "\r\n").encode("utf-16"),
        OLD_NSX_INI.replace("\n", " \t\n").encode(),
    ],
    ids=["plain", "byte-order mark and CRLF", "UTF-16", "trailing spaces"],
)
def test_an_old_nsx_ini_works_however_it_was_saved(load_bytes, content):
    conf = load_bytes(content)
    connection, services = connection_settings(conf), settings.service_settings(conf)
    assert (connection.user, connection.password) == ("operator", "pa$word")
    assert connection.controllers == ("https://nsx-1", "https://nsx-2:8443", "http://[::1]:8080")
    assert connection.verify is True
    assert services.dhcp.extra_name_servers == ("198.51.100.1", "198.51.100.2")
    assert services.proxy.secret == "sécret"
    assert (conf.lsn.agent_mode, conf.nsx_lsn.sync_on_missing_data) == ("agentless", True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("[nsx]\nagent_mode = agentles", r"\[nsx\] agent_mode: .*agentless.*'agentles'"),
        ("ipam_driver = infoblox", "ipam_driver: 'infoblox' .* lsn_sql"),
        ("default_service_cluster_uuid =", "default_service_cluster_uuid: it is required"),
        ("default_service_cluster_uuid = x", "default_service_cluster_uuid: NSX has no service-"),
        ("nsx_controllers =", "nsx_controllers: it is required"),
        ("nsx_controllers = nsx:https", "nsx_controllers: 'nsx:https'"),
        ("nsx_controllers = nsx-1 nsx-2", "nsx_controllers: 'nsx-1 nsx-2'"),
        ("nsx_controllers = https://admin:hunter2@nsx", "nsx_controllers: put the account"),
        ("nsx_password = hunter2", "nsx_user or nsx_password: .* refuses the login"),
        ("nsx_password = my$hunter2", r"nsx_password: .* write \$\$"),
        ("nsx_password hunter2", "nsx.ini, line 10: No ':' or '='"),
        ("nsx_user = admin\n  nsx_password = hunter2", "nsx_user: the line below it is indented"),
        ("nsx_controllers = a,\n  nsx_password=hunter2", "nsx_controllers: the line below it is"),
        ("nsx_controllers =\n  nsx_password: hunter2", "nsx_controllers: the line below it is"),
        ("nsx_ca_file = /no/such.pem", "nsx_ca_file: cannot use /no/such.pem"),
        ("resync_interval = soon", "resync_interval: .*'soon'"),
        ("http_timeout =", "http_timeout: it has no value"),
        ("transport_url = rabit://u:hunter2@127.0.0.1/", "transport_url: "),
        ("transport_url = rabbit://u:hunter2@127.0.0.1:port/", "transport_url: "),
        ("transport_url = rabbit://u:$hunter2@127.0.0.1/", r"transport_url: .* write \$\$"),
        ("rpc_response_timeout = abc", "rpc_response_timeout: .*'abc'"),
        ("[oslo_messaging_rabbit]\nrabbit_quorum_queue = maybe", "rabbit_quorum_queue: .*'maybe'"),
        ("[nsx_dhcp]\ndomain_name = a,routers=6.6.6.6", r"\[nsx_dhcp\] domain_name: "),
        ("[nsx_dhcp]\nextra_domain_name_servers = dns", "extra_domain_name_servers: 'dns'"),
        ("[nsx_metadata]\nmetadata_server_address = nova", "metadata_server_address: nova"),
        ("[database]\nconnection = hunter2", r"\[database\] connection: it is not a database URL"),
        ("[database]\nconnection = oracle://u:hunter2@db", "connection: oracle is not one of"),
        ("[database]\nconnection = mysql://u:x@hunter2@db", "connection: an @ in the password"),
        ("[database]\nconnection = sqlite:////no/such/dir/x", "connection: .*unable to open"),
    ],
)
def test_a_wrong_option_is_named_in_one_line_without_secrets(start, lines, message):
    with pytest.raises(ConfigError, match=message) as caught:
        start(lines)
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_an_old_nsx_stops_the_start(start):
    with pytest.raises(
        ConfigError, match=r"nsx_controllers: NSX is version 4\.0, .* 4\.1 or later"
    ):
        start("", version="4.0")


def test_text_in_another_encoding_is_named_by_its_line(load_bytes):
    with pytest.raises(ConfigError, match="line 12: it is not UTF-8"):
        load_bytes(OLD_NSX_INI.encode("latin-1"))


def test_values_that_are_probably_not_meant_are_warned_of(load_bytes):
    [mode] = settings.config_warnings(load_bytes(b"[nsx]\nmetadata_mode = access_network"))
    assert "metadata_mode has no effect" in mode


def test_the_defaults_with_which_nsx_serves_no_metadata_are_faults(load_bytes):
    address, secret = NsxBackend.config_faults(load_bytes(b""))
    assert "127.0.0.1, which NSX cannot reach" in address
    assert "metadata_shared_secret is empty" in secret
    right = b"[lsn_metadata]\nmetadata_server_address = 192.0.2.7\nmetadata_shared_secret = s"
    assert list(NsxBackend.config_faults(load_bytes(right))) == []


@pytest.mark.parametrize(
    ("concurrency", "message"),
    [
        ("eventlet", "Failed to find some config files: /no/such.conf"),
        ("gevent", "NEUTRON_LSN_CONCURRENCY: 'gevent' is neither eventlet nor threading"),
    ],
)
def test_the_command_prints_one_line_and_exits_1(concurrency, message):
    result = subprocess.run(
        [Path(sys.executable).with_name("neutron-lsn-agent"), "--config-file", "/no/such.conf"],
        env=os.environ | {"NEUTRON_LSN_CONCURRENCY": concurrency},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, f"neutron-lsn-agent: {message}\n")


def test_the_sample_loads_and_is_what_the_options_generate(tmp_path):
    sample = CLONE / "etc/neutron-lsn.conf.sample"
    assert load(["--config-file", str(sample)]).lsn.agent_mode == "agent"
    generator = Path(sys.executable).with_name("oslo-config-generator")
    arguments = ["--namespace=neutron_lsn", "--wrap-width=99"]
    generated = subprocess.run([generator, *arguments], capture_output=True, text=True, check=True)
    # Only our own options: the libraries' change with their versions.
    paragraphs = [text.strip() for text in generated.stdout.split("\n\n")]
    assert len(paragraphs) > 30
    assert [text for text in paragraphs if text not in sample.read_text()] == []


def test_all_options_are_known_without_loading_a_back_end_or_pynetbox():
    program = (
        "import sys; from neutron_lsn.conf.options import list_opts;"
        "print(*(group for group, _ in list_opts()), *sys.modules)"
    )
    found = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert {"haproxy", "kea", "netbox", "nsx", "nsx_lsn"} <= found
    assert not {"pynetbox", "neutron_lsn.kea.backend", "neutron_lsn.nsx.backend"} & found


def test_another_back_ends_options_are_known_and_its_typing_errors_named(load_bytes):
    conf = load_bytes(b"[lsn]\nbackend = nsx\n[kea]\npersist = true\npresist = true")
    [warning] = settings.config_warnings(conf)
    assert warning.startswith("[kea] presist, in ")


@pytest.mark.parametrize(
    ("proxied", "is_warned"), [((), True), (("a",), True), (("a", "b"), False)]
)
def test_force_metadata_is_warned_of_unless_proxies_serve_every_network(
    load_bytes, proxied, is_warned
):
    capabilities = Capabilities(physical_networks=("a", "b"), metadata_physical_networks=proxied)
    conf = load_bytes(b"[DEFAULT]\nforce_metadata = true")
    assert len(list(settings.config_warnings(conf, capabilities))) == is_warned
