"""The back end against the control sockets of real Kea daemons, with no guests."""

import contextlib
import json
import re

import oslo_messaging
import pytest
import trustme

from neutron_lsn.backend.errors import BackendRefused, BackendUnreachable
from neutron_lsn.conf import loading
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.rpc.plugin_api import UPGRADE_BOTH
from tests.support.agent.fake_server import server_on
from tests.support.clouds.kea_cloud import MANUAL
from tests.support.kea.suite import KeaSuite
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.neutron.fake_neutron import PLUGIN, AsPlugin
from tools.lab.processes import free_port, is_listening


class TestKea(KeaSuite):
    @pytest.fixture
    def daemons(self):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(KeaDaemon(version)).start() for version in (4, 4, 6, 6)]


@pytest.fixture
def kea():
    with KeaDaemon(4) as daemon:
        yield daemon


@pytest.fixture
def check(tmp_path):
    def with_options(url, more=""):
        (file := tmp_path / "agent.conf").write_text(
            f"[kea]\ndhcp4_urls = {url}\nphysical_networks = rack1\n{more}"
        )
        return KeaBackend.from_config(loading.load([f"--config-file={file}"]), None).check()

    return with_options


def test_check_names_each_missing_hook(kea, check):
    kea.configure(hooks_libraries=kea.configuration["hooks-libraries"][1:3]).start()
    with pytest.raises(
        BackendRefused, match=r"add libdhcp_subnet_cmds\.so, libdhcp_class_cmds\.so"
    ):
        check(kea.url)


def test_check_names_a_server_of_the_other_ip_version(check):
    with KeaDaemon(6) as kea, pytest.raises(BackendRefused, match="is no kea-dhcp4") as raised:
        check(kea.start().url)
    assert raised.value.option == "[kea] dhcp4_urls"


def test_check_names_the_ha_hook_and_what_would_reach_guests(kea, check):
    peers = [
        {"name": name, "url": f"http://127.0.0.1:{port}/", "role": name}
        for name, port in (("primary", free_port()), ("backup", free_port()))
    ]
    relationship = {"this-server-name": "primary", "mode": "passive-backup", "peers": peers}
    hook = {"library": "libdhcp_ha.so", "parameters": {"high-availability": [relationship]}}
    option = [{"name": "ntp-servers", "data": "192.0.2.123"}]
    kea.configure(
        hooks_libraries=[*kea.configuration["hooks-libraries"], hook],
        option_data=option,
        next_server="192.0.2.9",
        host_reservation_identifiers=["hw-address"],
        client_classes=[{"name": "pxe", "test": "option[93].exists", "boot-file-name": "a.efi"}],
    ).start()
    warnings = " ".join(check(kea.url).warnings)
    for named in ("HA hook", "global option ntp-servers, next-server", "pxe the boot-file-name"):
        assert named in warnings
    assert "no guest by its client-id" in warnings


def test_a_server_whose_dhcp_is_disabled_is_degraded(kea, check):
    assert check(kea.start().url).degraded is None
    kea.ask("dhcp-disable")
    assert "send it dhcp-enable" in check(kea.url).degraded


def test_the_manuals_tls_and_login(kea, check):
    authority, folder = trustme.CA(), kea.folder
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, subject in (("kea", "127.0.0.1"), ("agent", "agent.example.org")):
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "agent-login").write_text("neutron-lsn:secret")
    [block] = re.findall(r"^```json\n(.*?)^```", MANUAL, re.M | re.S)
    block = block.replace("/etc/kea", str(folder)).replace("192.0.2.2", "127.0.0.1")
    sockets = json.loads("{" + block.replace("8004", str(kea.port)) + "}")["control-sockets"]
    kea.configure(control_sockets=sockets).start(lambda: is_listening(kea.port))

    url = kea.url.replace("http:", "https:")
    trust, login = f"ca_file = {folder}/ca.pem\n", "username = neutron-lsn\npassword = secret\n"
    own = f"cert_file = {folder}/agent.pem\nkey_file = {folder}/agent.key\n"
    assert "is kea-dhcp4 3." in check(url, trust + own + login).summary
    assert "is kea-dhcp4 3." in check(url, f"insecure = true\n{own}{login}").summary
    for more, complaint in (
        (own + login, "certificate verify failed"),
        (trust + own, "check .kea. username and password"),
        (trust + own + login.replace("secret", "other"), "refuses the login"),
    ):
        with pytest.raises(BackendRefused, match=complaint):
            check(url, more)
    with pytest.raises(BackendRefused, match="mismatch"):
        check(url.replace("127.0.0.1", "localhost"), trust + own + login)
    with pytest.raises((BackendRefused, BackendUnreachable), match="cert_file"):
        check(url, trust + login)


def kea_options(kea):
    return f"[lsn]\nbackend = kea\n[kea]\ndhcp4_urls = {kea.url}\nphysical_networks = a"


def test_the_agent_waits_for_a_plugin_that_starts_late_or_is_of_another_release(
    kea, transport_url, tmp_path
):
    with (
        server_on(transport_url) as (neutron, _),
        AgentProcess(tmp_path, transport_url, "", kea_options(kea.start())) as agent,
    ):
        neutron.plugin = PLUGIN
        agent.wait_for_log("[lsn] backend: kea needs our plugin")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(AsPlugin, "target", oslo_messaging.Target(version="1.0"))
            with server_on(transport_url, neutron, ["lsn_plugin"]):
                agent.wait_for_log(UPGRADE_BOTH)
                assert UPGRADE_BOTH in manage(*agent.config_arguments, "check").stdout
        assert neutron.reports == []
        with server_on(transport_url, neutron, ["lsn_plugin"]):
            agent.wait_for_log("Read 0 networks")
            assert agent.stop() == 0
    assert "Traceback" not in agent.log
