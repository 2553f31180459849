"""The agent on neutron-server's own files: what it takes from them, and what it refuses."""

import os
import subprocess

import pytest

from neutron_lsn.agent import settings
from neutron_lsn.agent.service import Service
from neutron_lsn.backend.null import NullBackend
from neutron_lsn.conf.loading import ConfigError, load, naming_the_file
from tools.lab.commands import manage
from tools.lab.neutron.fake_neutron import cloud_facts
from tools.lab.processes import installed

OURS = """\
[DEFAULT]
host = lsn-1
nsx_controllers = 127.0.0.1:1
default_service_cluster_uuid = cluster
[nsx]
agent_mode = agentless
[nsx_metadata]
metadata_server_address = 203.0.113.5
"""


@pytest.fixture
def arguments_for(tmp_path):
    def write(neutron_conf, ours=""):
        files = tmp_path / "neutron.conf", tmp_path / "agent.conf"
        files[0].write_text(f"[database]\nconnection = sqlite://\n[DEFAULT]\n{neutron_conf}\n")
        files[1].write_text(f"{OURS}[DEFAULT]\n{ours}\n")
        return [f"--config-file={file}" for file in files]

    return write


@pytest.fixture
def conf_of(arguments_for):
    return lambda *texts: load(arguments_for(*texts), "neutron-lsn-agent")


@pytest.mark.parametrize(
    ("neutron_conf", "ours", "domain", "lease_time"),
    [
        ("", "", "openstacklocal", 43200),
        (
            "dns_domain = cloud.example.org.\ndhcp_lease_duration = 600",
            "",
            "cloud.example.org",
            600,
        ),
        ("dns_domain =\ndhcp_lease_duration = -1", "", "", 2**32 - 1),
        ("dhcp_lease_duration = 30", "", "openstacklocal", 120),
        (
            "dns_domain = example.org\ndhcp_lease_duration = 600",
            "[nsx_dhcp]\ndomain_name = openstacklocal\n[NVP_DHCP]\ndefault_lease_time = 43200",
            "openstacklocal",
            43200,
        ),
    ],
    ids=["neither", "Neutron's", "none and for ever", "dnsmasq's least", "ours, at the defaults"],
)
def test_neutrons_domain_and_lease_count_unless_ours_are_set(
    conf_of, neutron_conf, ours, domain, lease_time
):
    conf = conf_of(neutron_conf, ours)
    dhcp = settings.service_settings(conf).dhcp
    assert (dhcp.domain_name, dhcp.default_lease_time) == (domain, lease_time)
    assert len(list(settings.config_warnings(conf))) == (2 if ours else 0)


@pytest.mark.parametrize("in_file", ["", "dns_domain = stale.example\ndhcp_lease_duration = 900"])
def test_guests_get_the_servers_domain_and_lease_time(conf_of, in_file):
    server = cloud_facts(dns_domain="cloud.example.org.", dhcp_lease_duration=600)
    dhcp = settings.service_settings(conf_of(in_file), server).dhcp
    assert (dhcp.domain_name, dhcp.default_lease_time) == ("cloud.example.org", 600)
    assert settings.differences_from_server(conf_of(in_file), server) == []


def test_our_own_domain_and_lease_time_win_and_are_warned_of(conf_of):
    server = cloud_facts(dns_domain="cloud.example.org.", dhcp_lease_duration=600)
    conf = conf_of("[lsn_dhcp]\ndomain_name = ours.example\ndefault_lease_time = 300")
    domain, lease = settings.differences_from_server(conf, server)
    assert "'cloud.example.org', and LSNs give 'ours.example'" in domain
    assert "600 s, and LSNs give 300 s" in lease


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("[NSX]\nreplication_mode = source", "[nsx] replication_mode, in {file}, is ignored"),
        ("[NSX]\nnsx_gen_timeout = 5", "[nsx] nsx_gen_timeout, in {file}, is ignored"),
        ("[nsx_dhcp]\ndomainname = a", "[nsx_dhcp] domainname, in {file}, is ignored"),
        ("req_timeout = 30", "[default] req_timeout, in {file}, is ignored"),
        ("resync_interval = 5", "resync_interval is 5 s"),
        ("force_metadata = true", "force_metadata gives metadata to networks without a router"),
    ],
)
def test_a_setting_that_works_otherwise_here_is_warned_of(conf_of, tmp_path, lines, warning):
    [warning] = settings.config_warnings(conf_of(lines))
    assert warning.format(file=tmp_path / "neutron.conf") in warning


@pytest.mark.parametrize(
    ("lines", "option"),
    [
        ("debug = maybe", "debug"),
        ("dns_domain = a,routers=192.0.2.66", "dns_domain"),
        ("dhcp_lease_duration = 1d", "dhcp_lease_duration"),
        ("log_dir = $nothing/log", "log_dir"),
        ("debug = true\n  transport_url = rabbit://u:hunter2@mq/", "debug"),
        ("transport_url = rabbit://u:hunter2@127.0.0.1/?ssl=perhaps", "transport_url"),
        ("[agent]\navailability_zone = " + "z" * 256, "availability_zone"),
        ("[database]\nmax_pool_size = many", "max_pool_size"),
        ("[database]\nconnection = mysql://u:hunter2@127.0.0.1/n?plugin=dbcounter", "plugin="),
        ("[oslo_messaging_rabbit]\nrabbit_stream_fanout = true", "rabbit_stream_fanout"),
        ("[oslo_messaging_rabbit]\nssl = true\nssl_ca_file = /no/such.pem", "ssl_ca_file"),
        ("[oslo_messaging_notifications]\ntransport_url = x://u:hunter2@mq/", "notifications"),
        ("[oslo_messaging_notifications]\nretry = always", "retry"),
        ("[oslo_concurrency]\ndisable_process_locking = maybe", "disable_process_locking"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_option_and_file(conf_of, tmp_path, lines, option):
    def start():
        conf = conf_of(lines, "[nsx]\nagent_mode = agent")
        with naming_the_file(conf):
            Service(conf).start()

    with pytest.raises(ConfigError) as caught:
        start()
    assert option in str(caught.value)
    assert str(caught.value).endswith(f"(set in {tmp_path}/neutron.conf)")
    assert "hunter2" not in str(caught.value)


def test_a_host_that_neutron_would_refuse_is_refused(conf_of):
    with pytest.raises(ConfigError, match=r"^host: .*agent\.conf\)$"):
        conf_of("", "host = lsn 1")


def test_a_variable_that_overrides_the_files_is_named_instead(conf_of, monkeypatch):
    monkeypatch.setenv("OS_DEFAULT__DHCP_LEASE_DURATION", "long")
    with pytest.raises(ConfigError, match="set in the variable OS_DEFAULT__DHCP_LEASE_DURATION"):
        conf_of("dhcp_lease_duration = 600")


def test_nsx_is_refused_under_ovn_and_agent_mode_is_not(conf_of):
    ovn = "[ml2]\nmechanism_drivers = ovn,lsn"
    with pytest.raises(ConfigError, match=r"agent_mode: OVN answers .* use agent mode"):
        Service(conf_of(ovn))
    assert isinstance(Service(conf_of(ovn, "[nsx]\nagent_mode = agent")).backend, NullBackend)


def test_neutrons_lock_path_is_used_only_if_we_can_write_to_it(conf_of, tmp_path):
    lines = f"state_path = {tmp_path}\n[oslo_concurrency]\nlock_path = $state_path/lock"
    fallback = conf_of(lines).oslo_concurrency.lock_path
    assert (os.access(fallback, os.W_OK), (tmp_path / "lock").exists()) == (True, False)
    (tmp_path / "lock").mkdir()
    assert conf_of(lines).oslo_concurrency.lock_path == f"{tmp_path}/lock"


def test_the_queue_manager_never_gives_us_neutrons_reply_queue(conf_of):
    conf = conf_of("[oslo_messaging_rabbit]\nprocessname = neutron-server")
    assert conf.oslo_messaging_rabbit.processname == "neutron-lsn-agent.lsn-1"


def test_check_without_a_file_says_where_it_looked_and_tries_nothing(tmp_path):
    result = manage("check", HOME=str(tmp_path))
    first, *others = result.stdout.splitlines()
    assert (result.returncode, first.split()[0]) == (1, "FAILED")
    assert "neutron-lsn.conf" in first
    assert "/etc/neutron-lsn" in first
    assert {line.split()[0] for line in others} == {"skipped"}


@pytest.mark.parametrize("misplaced", ["[nsx]\nnsx_controllers = a", "[DEFAULT]\nnsx_user = a"])
def test_check_does_not_take_an_agents_faulty_files_for_the_servers(tmp_path, misplaced):
    text = f"[DEFAULT]\ncore_plugin = ml2\n[nsx]\nagent_mode = combined\n{misplaced}"
    (tmp_path / "a.conf").write_text(text)
    first = manage("--config-file", tmp_path / "a.conf", "check").stdout.splitlines()[0]
    assert first.startswith("FAILED  configuration   nsx_controllers: it is required")


def test_a_log_folder_that_only_neutron_has_is_refused_with_the_way_out(arguments_for, tmp_path):
    command = [installed("neutron-lsn-agent"), *arguments_for("log_dir = /no/such/folder")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (
        1,
        "neutron-lsn-agent: log_dir or log_file: /no/such/folder does not exist, or cannot be "
        "written to; leave both empty in a later file to log to the journal "
        f"(set in {tmp_path}/neutron.conf)\n",
    )
