"""The back end against real proxies on the shipped configuration, with no cloud."""

import contextlib
import re
import time

import pytest
import trustme

from neutron_lsn.backend.conformance.harness import is_served
from neutron_lsn.conf import loading
from neutron_lsn.kea import settings
from neutron_lsn.kea.backend import KeaBackend
from tests.support import last_release
from tests.support.haproxy.suite import A, HaproxySuite, identity, watch
from tests.support.kea.model import KeaModel
from tools.lab.haproxy import MANUAL, SHIPPED, HaproxyDaemon, signature_of
from tools.lab.processes import free_port


class TestHaproxy(HaproxySuite):
    @pytest.fixture
    def proxies(self):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(HaproxyDaemon()).start() for _ in range(2)]

    def test_nova_hears_only_the_proxys_headers(self, network, servers):
        port = network.add_port(A)
        network.apply()
        names = ["X-Instance-ID", "x_instance_id", "X.Tenant.ID", "X-Tenant-ID", "X-Forwarded-For"]
        names += ["X-Metadata-Provider", "X-Metadata-Provider-Signature", "Forwarded", "Upgrade"]
        forged = dict.fromkeys(names, "forged") | {
            "X-Instance-ID-Signature": signature_of("forged")
        }
        with servers.first.connect(A) as guest:
            heard = guest.headers_at_nova(headers=forged)
            assert guest.headers_at_nova("PUT") == 405
        assert [pair for pair in heard if pair[0] not in ("host", "accept-encoding")] == [
            ("x-instance-id", port.device_id),
            ("x-tenant-id", port.project_id),
            ("x-instance-id-signature", signature_of(port.device_id)),
            ("x-forwarded-for", A),
            ("connection", "close"),
        ]

    def test_an_open_connection_gets_no_old_identity_with_or_without_a_reload(
        self, network, servers
    ):
        port = network.add_port(A)
        network.apply()
        # A reload closes a connection that is idle between requests, and keeps an unused one.
        with servers.first.connect(A) as unused, servers.second.connect(A) as used:
            assert servers.first.ask(A) == used.identity() == identity(port)
            servers.first.reload()
            network.delete(port)
            new = network.add_port(A)
            assert is_served(network.apply(), new)
            assert (unused.identity(), used.identity()) == (503, identity(new))
        assert servers.first.ask(A) == identity(new)

    def test_a_proxy_that_hangs_costs_one_timeout(self, backend, network, servers):
        old = network.add_port(A)
        network.apply()
        with servers.first.process.paused():
            network.delete(old)
            network.lsn.withdraw_identities()
            began, new = time.monotonic(), network.add_port(A)
            assert not is_served(network.apply(), new)
            assert time.monotonic() - began < 1
        watch(backend)
        assert servers.answers(A) == [identity(new)] * 2


@pytest.fixture
def proxy():
    """On loopback, where the agent can reach its TLS listener."""
    with HaproxyDaemon(namespace="") as daemon:
        daemon.variables["LSN_LISTEN"] = f"127.0.0.1:{free_port()}"
        yield daemon


@pytest.fixture
def check(tmp_path):
    def with_lines(text):
        kea = KeaModel(4, "http://127.0.0.1:8004/")
        (file := tmp_path / "agent.conf").write_text(
            f"[kea]\ndhcp4_urls = {kea.url}\nphysical_networks = rack1\n[haproxy]\n{text}"
        )
        options = settings.from_config(loading.load([f"--config-file={file}"]))
        return KeaBackend(options, None, lambda *_: kea).check()

    return with_lines


def edit(proxy, old, new):
    text = SHIPPED.read_text()
    assert old in text
    proxy.file = proxy.folder / "edited.cfg"
    proxy.file.write_text(text.replace(old, new))


@pytest.fixture
def tls(proxy):
    """Sets the proxy up as the manual does, and gives the agent's lines."""
    authority, folder, address = trustme.CA(), proxy.folder, f"127.0.0.1:{free_port()}"
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "proxy.pem"
    )
    for name, issuer in (("agent", authority), ("stranger", trustme.CA())):
        issued = issuer.issue_cert("agent.example.org")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    text = MANUAL.replace("192.0.2.3:8005", address).replace("192.0.2.2:8005", proxy.name)
    text = re.sub("/etc/(haproxy|neutron-lsn)", str(folder), text)
    proxy.variables |= dict(re.findall(r"^(LSN_ADMIN_\w+)=(.*)", text, re.M))
    lines = re.findall(r"^```ini\n(.*?)^```", text, re.M | re.S)[1]
    assert f"sockets = {proxy.name}, {address}\n" in lines  # No address of the manual is left.
    return lines


def test_the_manuals_tls(proxy, tls, check):
    proxy.variables["LSN_USER"] = "daemon"
    proxy.folder.chmod(0o755)
    proxy.start()
    checked = check(tls)
    assert (checked.degraded, checked.summary.count("is HAProxy")) == (None, 2)
    for old, new, complaint in (
        ("/agent.", "/stranger.", "fails at TLS|hangs up"),
        ("ca_file", "#", "certificate verify failed"),
        ("127.0.0.1", "localhost", "mismatch"),
    ):
        assert re.search(complaint, check(tls.replace(old, new)).degraded)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("verify required", "verify optional"),
        (' ssl crt "${LSN_ADMIN_CERT-unset}" ca-file "${LSN_ADMIN_CA-unset}" verify required', ""),
        ("listen lsn_admin\n    mode tcp\n    bind", "global\n    stats socket"),
    ],
    ids=["optional", "plain", "on a stats socket"],
)
def test_check_fails_if_the_socket_answers_without_a_certificate(proxy, tls, check, old, new):
    edit(proxy, old, new)
    if "stats socket" in new:
        text = proxy.file.read_text().replace("verify required", "verify required level admin")
        proxy.file.write_text(re.sub("    server socket .*", "", text))
    proxy.start()
    assert "answers clients that have no certificate" in check(tls).degraded


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("level admin", "level operator", "lacks the level admin"),
        ("lsn_deadlines", "other", "lacks the table lsn_deadlines"),
        ("${LSN_MAP}", "/dev/null", "does not use the map"),
        ("global\n", "global\n    unsetenv LSN_MAP\n", "lacks the variable LSN_MAP"),
    ],
)
def test_check_names_what_an_edited_configuration_lacks(proxy, check, old, new, complaint):
    edit(proxy, old, new)
    if "unsetenv" in new:
        proxy.file.write_text(proxy.file.read_text().replace("${LSN_MAP}", proxy.map))
    assert complaint in check(f"sockets = {proxy.start().name}").degraded


def test_check_writes_nothing_and_names_a_proxy_that_is_down(proxy, check):
    assert f"{proxy.name} cannot be reached" in check(f"sockets = {proxy.name}").degraded
    assert check(f"sockets = {proxy.start().name}").degraded is None
    assert proxy.admin(f"show map {proxy.map}").strip() == ""


def test_check_names_a_nova_that_is_down(proxy, check):
    with proxy.start().without_nova():
        degraded = check(f"sockets = {proxy.name}").degraded
    assert f"from Nova: {proxy.variables['LSN_NOVA']} is down (" in degraded
    assert "Server lsn_nova/nova is DOWN" in proxy.process.log


def test_check_asks_for_the_new_file_and_passes_on_the_last_releases(proxy, check, tmp_path):
    def reminders():
        checked = check(f"sockets = {proxy.name}")
        assert checked.degraded is None
        return sum("install this release's file" in each for each in checked.warnings)

    proxy.start()
    assert reminders() == 0
    proxy.file = last_release.unpack(tmp_path, "2b724cb") / "etc" / SHIPPED.name
    proxy.restart()
    assert reminders() == 1
