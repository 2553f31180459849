import pytest

from neutron_lsn.conf import loading, our_lines
from neutron_lsn.kea import settings

GOOD = """\
[kea]
dhcp4_urls = http://127.0.0.1:8004/
physical_networks = rack1, rack2
[lsn_metadata]
metadata_shared_secret = SECRET
[haproxy]
sockets = /run/haproxy/lsn.sock
physical_networks = rack1
"""


@pytest.fixture
def load(tmp_path):
    def with_lines(text):
        (file := tmp_path / "agent.conf").write_text(f"{GOOD}{text}\n")
        return loading.load([f"--config-file={file}"])

    return with_lines


def test_two_lists_are_enough(load):
    conf = load("sockets = /run/a.sock,\n  /run/b.sock, /run/a.sock,")
    found = settings.from_config(conf)
    assert found.haproxy.sockets == ("/run/a.sock", "/run/b.sock")
    assert (found.haproxy.identity_ttl, list(settings.config_warnings(conf))) == (600, [])
    assert found.capabilities.metadata_physical_networks == ("rack1",)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("sockets =", "physical_networks: it needs sockets"),
        ("sockets = lsn.sock", "neither a path"),
        ("sockets = unix:///run/lsn.sock", "neither a path"),
        ("sockets = unix@/run/lsn.sock", "neither a path"),
        ("sockets = https://proxy:8005/", "neither a path"),
        ("sockets = proxy:80005", "neither a path"),
        ("sockets = 2001:db8::2:8005", "neither a path"),
        ("sockets = /run/a.sock /run/b.sock", "put commas between"),
        ("sockets = [2001:db8::2]:8005", "needs TLS, and so cert_file"),
        ("sockets = proxy:8005\ncert_file = /nowhere", "cert_file: cannot use /nowhere"),
        ("physical_networks = rack1:br-1", "without a bridge"),
        ("identity_ttl = 2", "at least 3 seconds"),
    ],
)
def test_a_wrong_option_is_named(load, line, complaint):
    with pytest.raises(loading.ConfigError, match=rf"^\[haproxy\] .*{complaint}"):
        settings.from_config(load(line))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("physical_networks =", "no guest gets metadata"),
        ("physical_networks = rack3", "[kea] physical_networks lacks it"),
        ("identity_ttl = 60", "during a failover"),
    ],
)
def test_what_would_cost_guests_their_metadata_is_warned_of(load, line, words):
    [warning] = settings.config_warnings(load(line))
    assert words in warning


def test_an_empty_secret_is_a_fault(load):
    faults = settings.config_faults(load("[lsn_metadata]\nmetadata_shared_secret ="))
    assert any("metadata_shared_secret is empty" in fault for fault in faults)
    assert not any("secret" in fault for fault in settings.config_faults(load("")))


def test_a_misspelt_option_is_warned_of(load):
    assert [line.name for line in our_lines.ignored(load("socket = /run/a"))] == ["socket"]
