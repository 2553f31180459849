import pytest

from neutron_lsn.conf import loading, lsn_options, our_lines
from neutron_lsn.kea import settings

GOOD = "dhcp4_urls = http://kea-1:8004, HTTP://Kea-2:8004/,\nphysical_networks = rack1\n"


@pytest.fixture
def load(tmp_path):
    def with_lines(text):
        (file := tmp_path / "agent.conf").write_text(f"[kea]\n{GOOD}{text}\n")
        return loading.load([f"--config-file={file}"])

    return with_lines


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("dhcp4_urls =", "dhcp4_urls: it is required"),
        ("physical_networks = ,", "physical_networks: it is required"),
        ("dhcp4_urls = kea-1:8004", "is not a URL"),
        ("dhcp6_urls = http://kea-1:port/", "is not a URL"),
        ("dhcp4_urls = http://a:hunter2@kea-1/", "put the login in username"),
        ("dhcp4_urls = http://a:hunter2@kea-1/ http://kea-2/", "put commas between"),
        ("physical_networks = rack1 rack2", "put commas between"),
        ("physical_networks = rack1; rack2", "put commas between"),
        ('physical_networks = "rack1", "rack2"', "no quotes"),
        ("physical_networks = rack1  # the first", "no comment"),
        ("physical_networks = rack1:100:199", "without a bridge or a range"),
        ("allowed_prefixes = 10.0.0.1/8", "is not a prefix"),
        ("allowed_prefixes = 10.0.0.0", "is not a prefix"),
        ("password = hunter2", "it needs username"),
        ("username = a\npassword = hunter2é", "use only ASCII"),
        pytest.param(
            "physical_networks = " + ",".join(f"rack-{n}" for n in range(400)),
            "too long",
            id="many",
        ),
        ("last_subnet_id = 5", "below first_subnet_id"),
        ("ca_file = /nowhere", "ca_file: cannot use /nowhere"),
        ("cert_file = /nowhere", "cert_file: cannot use /nowhere"),
    ],
)
def test_a_wrong_option_is_named(load, line, complaint):
    with pytest.raises(loading.ConfigError, match=complaint) as raised:
        settings.from_config(load(line))
    assert "hunter2" not in str(raised.value)


def test_agents_that_list_the_same_servers_name_the_same_set(load, monkeypatch):
    def name(line, machine="one"):
        monkeypatch.setattr("socket.gethostname", lambda: machine)
        return settings.from_config(load(line)).server_set

    assert name("") == name("dhcp4_urls = http://kea-2:8004/, http://kea-1:8004/", "two")
    assert name("") != name("dhcp4_urls = http://kea-3:8004/")
    own = "dhcp4_urls = http://127.0.0.1:8004/"
    assert name(own) != name(own, "two")
    assert name(f"{own}\nserver_set = pair") == name("server_set = pair", "two")


def test_a_misspelt_option_is_warned_of_and_a_remote_server_without_tls_is_a_fault(load):
    conf = load("presist = true\ndhcp6_urls = http://[::1]:8006/")
    assert [line.name for line in our_lines.ignored(conf)] == ["presist"]
    assert [fault.split()[0] for fault in settings.config_faults(conf)] == [
        "http://kea-1:8004/",
        "http://kea-2:8004/",
    ]


@pytest.mark.parametrize(
    ("value", "projects"),
    [("all", None), ("None", set()), (f"{'A1' * 16},\n  {'b2' * 16},", {"a1" * 16, "b2" * 16})],
)
def test_the_pilot_lists_projects(load, value, projects):
    assert lsn_options.pilot_projects(load(f"[lsn]\nnew_networks = {value}")) == projects


@pytest.mark.parametrize("value", ["", "one two", f"all, {'a1' * 16}"])
def test_a_pilot_that_is_no_list_of_ids_is_refused(load, value):
    with pytest.raises(ValueError, match="is no project's id"):
        lsn_options.pilot_projects(load(f"[lsn]\nnew_networks = {value}"))


def test_a_projects_name_in_the_pilot_is_warned_of(load):
    [warning] = lsn_options.pilot_warnings(load(f"[lsn]\nnew_networks = demo, {'a1' * 16}"))
    assert "'demo' does not look like one" in warning
