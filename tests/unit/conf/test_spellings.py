"""The options of [lsn*], under each section that may set them."""

import pytest
from oslo_config import cfg

from neutron_lsn.agent import settings
from neutron_lsn.agent.service import Service
from neutron_lsn.backend.null import NullBackend
from neutron_lsn.conf import lsn_options
from neutron_lsn.conf.loading import ConfigError, load, naming_the_file

SECTIONS = ["lsn", "nsx", "NVP"]
EVERYTHING = """\
[DEFAULT]
fatal_deprecations = true
[{0}]
agent_mode = combined
concurrent_connections = 3
[{0}_dhcp]
domain_name = example.org
[{0}_metadata]
metadata_server_address = 203.0.113.10
"""


@pytest.fixture
def arguments(tmp_path):
    def write(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.conf").write_text(text)
        return [f"--config-file={tmp_path}/{number}.conf" for number in range(len(texts))]

    return write


@pytest.mark.parametrize("section", SECTIONS)
def test_each_spelling_works_without_a_warning(arguments, caplog, section):
    conf = load(arguments(EVERYTHING.format(section)))
    services = settings.service_settings(conf)
    assert (services.dhcp.domain_name, services.proxy.server_address) == (
        "example.org",
        "203.0.113.10",
    )
    assert conf.lsn.agent_mode == lsn_options.agent_mode(conf) == "combined"
    assert conf.lsn.concurrent_connections == 3
    assert (list(settings.config_warnings(conf)), caplog.text) == ([], "")


@pytest.mark.parametrize("section", SECTIONS)
def test_neutron_server_reads_each_spelling(arguments, caplog, section):
    conf = cfg.ConfigOpts()
    conf(arguments(EVERYTHING.format(section)))
    lsn_options.register_for_plugin(conf)
    assert (lsn_options.agent_mode(conf), caplog.text) == ("combined", "")


@pytest.mark.parametrize(("first", "second"), [("lsn", "nsx"), ("nsx", "lsn"), ("lsn", "NVP")])
def test_the_later_file_wins_in_any_spelling(arguments, first, second):
    files = f"[{first}]\nagent_mode = combined", f"[{second}]\nagent_mode = agentless"
    assert lsn_options.agent_mode(load(arguments(*files))) == "agentless"


@pytest.mark.parametrize("section", ["lsn", "nsx"])
def test_variables_and_overrides_beat_a_file_in_either_spelling(arguments, monkeypatch, section):
    monkeypatch.setenv(f"OS_{section.upper()}_DHCP__DOMAIN_NAME", "variable.example")
    conf = load(arguments(EVERYTHING.format("lsn")))
    assert settings.service_settings(conf).dhcp.domain_name == "variable.example"
    conf.set_override("domain_name", "override.example", "lsn_dhcp")
    assert settings.service_settings(conf).dhcp.domain_name == "override.example"


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize(
    "line",
    [
        "] agent_mode = agentles",
        "_dhcp] default_lease_time = soon",
        "_dhcp] extra_domain_name_servers = dns",
    ],
)
def test_an_error_uses_the_spelling_of_the_file(arguments, section, line):
    def start():
        conf = load(arguments(f"[{section}{line}".replace("] ", "]\n")))
        with naming_the_file(conf):
            Service(conf)

    with pytest.raises(ConfigError, match=r"\(set in .*/0.conf\)$") as caught:
        start()
    assert str(caught.value).startswith(f"[{section.lower()}{line.partition(' =')[0]}: ")


def test_within_one_file_lsn_wins_and_is_the_one_that_is_named(arguments):
    with pytest.raises(ConfigError, match=r"^\[lsn\] agent_mode: .*'wrong'"):
        load(arguments("[lsn]\nagent_mode = wrong\n[nsx]\nagent_mode = agent"))


def test_an_unknown_back_end_is_refused_unless_it_is_unused(arguments):
    assert isinstance(Service(load(arguments("[lsn]\nbackend = other"))).backend, NullBackend)
    with pytest.raises(ConfigError, match=r"\[lsn\] backend: 'other' .* ones are: kea, nsx"):
        Service(load(arguments("[lsn]\nbackend = other\nagent_mode = agentless")))


@pytest.mark.parametrize(
    ("section", "mark"), [("lsn", "east"), ("nsx", "east"), ("NVP", "default")]
)
def test_a_deployment_id_that_was_ignored_stays_so(arguments, section, mark):
    conf = load(arguments(f"[{section}]\ndeployment_id = east"))
    assert lsn_options.value(conf, "lsn", "deployment_id") == mark
    assert any("is ignored" in each for each in settings.config_warnings(conf)) == (mark != "east")


@pytest.mark.parametrize("in_file", ["lsn", "nsx"])
@pytest.mark.parametrize("in_variable", ["LSN", "NSX"])
def test_a_variable_hides_a_placeholder_and_is_checked_itself(
    arguments, monkeypatch, in_file, in_variable
):
    variable = f"OS_{in_variable}_DHCP__DEFAULT_LEASE_TIME"
    monkeypatch.setenv(variable, "600")
    conf = load(arguments(f"[{in_file}_dhcp]\ndefault_lease_time = @LEASE@"))
    assert settings.service_settings(conf).dhcp.default_lease_time == 600
    monkeypatch.setenv(variable, "soon")
    with pytest.raises(ConfigError, match=f"default_lease_time: .*soon.*{variable}"):
        load(arguments(f"[{in_file}_dhcp]\ndefault_lease_time = 600"))


def test_of_two_variables_the_documented_one_wins(arguments, monkeypatch):
    monkeypatch.setenv("OS_NSX__AGENT_MODE", "combined")
    monkeypatch.setenv("OS_LSN__AGENT_MODE", "agentless")
    assert load(arguments("")).lsn.agent_mode == "agentless"
