"""Users' text in commands and logs, ids as operators type them, and ipam-sync's guard."""

import csv
import dataclasses
import io
import json
import logging
import types

import pytest
import yaml
from cliff import lister
from oslo_config import cfg
from oslo_log import formatters, log

from neutron_lsn.agent.sync.net_sync import _network_id
from neutron_lsn.cli.app import ManageApp
from neutron_lsn.cli.commands import net_move, net_report
from neutron_lsn.cli.commands.ipam_sync import IpamSync
from neutron_lsn.cli.ipam_command import IpamCommand
from neutron_lsn.cli.listing import ListCommand
from neutron_lsn.cli.neutron_api import NetworkRef, NeutronApi
from neutron_lsn.cli.output import csv_field, plain
from neutron_lsn.conf.loading import ConfigError
from neutron_lsn.conf.log_escaping import escape_log_lines
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.ipam_drivers.sync.recording import subnet_request
from neutron_lsn.model.resources import Network, Subnet
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support import payloads
from tools.lab.neutron.fake_neutron import FakeNeutron

UUID = "abcdef00-0000-4000-8000-00000000000a"
OTHER = "abcdef00-0000-4000-8000-00000000000b"
NASTY = "vm\nforged row\r\x1b[2J\x9b\u2028\u202e"
SHOWN = r"vm\nforged row\r\x1b[2J\x9b\u2028\u202e"


@pytest.fixture
def root_handlers(monkeypatch):
    """A root logger with no handlers, for one test."""
    level = logging.root.level
    yield lambda: monkeypatch.setattr(logging.root, "handlers", [])
    logging.root.setLevel(level)


@pytest.fixture
def neutron():
    return FakeNeutron()


@pytest.fixture
def manage(monkeypatch, root_handlers, driver, neutron):
    """Runs a command on `driver` and `neutron`, and gives its status, output and messages."""
    client = NeutronClient(neutron, "host")
    monkeypatch.setattr(IpamCommand, "driver", driver)
    monkeypatch.setattr(IpamCommand, "neutron", client)
    monkeypatch.setattr(IpamCommand, "neutron_tables", None)

    def run(*arguments):
        root_handlers()
        app = ManageApp()
        app.stdout, app.stderr = io.StringIO(), io.StringIO()
        return app.run(list(arguments)), app.stdout.getvalue(), app.stderr.getvalue()

    return run


def record(driver, subnet_id, network_id):
    subnet = Subnet(subnet_id, network_id, "192.0.2.0/24")
    return driver.allocate_subnet(subnet_request(subnet, Network(network_id)))


@pytest.fixture
def nasty_owner(driver):
    owner = Owner("A", device_id=NASTY, device_owner="=1+1")
    record(driver, UUID, OTHER).allocate(SpecificAddressRequest("192.0.2.10", owner=owner))


def test_every_command_that_lists_passes_the_one_gate():
    commands = [entry.load() for _, entry in ManageApp().command_manager]
    listers = [command for command in commands if issubclass(command, lister.Lister)]
    assert len(listers) >= 8
    assert {command.produce_output for command in listers} == {ListCommand.produce_output}


@pytest.mark.parametrize(("form", "lines"), [("table", 5), ("value", 1), ("csv", 2)])
def test_text_forges_no_row_and_steers_no_terminal(manage, nasty_owner, form, lines):
    output = manage("ipam-list", "--long", "-f", form)[1]
    assert len(output.splitlines()) == lines
    assert output.replace("\n", "").isprintable()
    assert form == "csv" or SHOWN in output


def test_csv_holds_no_formula(manage, nasty_owner):
    [row] = csv.DictReader(io.StringIO(manage("ipam-list", "--long", "-f", "csv")[1]))
    assert (row["device_owner"], row["owner"][:5]) == ("'=1+1", "'=1+1")
    shown = map(csv_field, [" @x", "a;+1", "a-b", ["x", "-y"], -1])
    assert list(shown) == ["' @x", "a;'+1", "a-b", "x;' -y", -1]


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_json_and_yaml_keep_the_exact_text(manage, nasty_owner, form):
    output = manage("ipam-list", "--long", "-f", form)[1]
    [row] = json.loads(output) if form == "json" else yaml.safe_load(output)
    assert (row["device_id"], row["device_owner"]) == (NASTY, "=1+1")
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("form", ["table", "value", "csv"])
@pytest.mark.parametrize("command", ["net-report", "net-report web", "net-migrate --dry-run web"])
def test_a_networks_name_and_report_are_plain_text(manage, monkeypatch, command, form):
    network = NetworkRef(UUID, "web\n\x1b[2J", False)
    report = dict.fromkeys((*net_report._SUMMARY, *net_report._DETAIL), ()) | {"type": "agent"}
    report = json.loads(json.dumps(report | {"warnings": ["one", "two"]}))
    api = types.SimpleNamespace(
        reports=lambda: [(network, report)], find=lambda text: network, report=lambda ref: report
    )
    for module in (net_report, net_move):
        monkeypatch.setattr(module, "NeutronApi", lambda cloud: api)
    status, output, _ = manage(*command.split(), "-f", form)
    assert (status, output.replace("\n", "").isprintable()) == (0, True)
    assert r"web\n\x1b[2J" in output.replace("\\\\", "\\")  # CSV doubles a backslash.
    assert form == "table" or "one; two" in output


def test_lists_are_plain_text():
    values = ["a", "b"], {"mtu": "1450"}, [{"ip": "192.0.2.1", "mac": "m"}], []
    assert list(map(plain, values)) == ["a; b", "mtu = 1450", "192.0.2.1 m", ""]


def test_an_error_message_is_one_harmless_line(manage):
    status, _, messages = manage("ipam-list", "--subnet", NASTY)
    assert (status, messages.count("\n")) == (1, 1)
    assert SHOWN in messages


def test_the_log_is_escaped_and_a_traceback_stays_readable(root_handlers):
    conf, stream = cfg.ConfigOpts(), io.StringIO()
    log.register_options(conf)
    conf([])
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatters.ContextFormatter(config=conf))
    root_handlers()
    logging.root.addHandler(handler)
    escape_log_lines()
    try:
        raise ValueError(f"\x1b[0m{NASTY}")
    except ValueError:
        logging.root.warning("Port %s is 100%% bad", NASTY)
        logging.root.exception("It failed")
    first, *rest = stream.getvalue().splitlines()
    assert f"Port {SHOWN} is 100% bad" in first
    assert "".join([first, *rest]).isprintable()
    assert rest[1] == "Traceback (most recent call last):"
    assert rest[-2] == r"ValueError: \x1b[0mvm"
    assert rest[-1].startswith("    | forged row")


@pytest.mark.parametrize("scope", [("--subnet", UUID.upper()), ("--network", OTHER.upper())])
def test_ipam_list_takes_ids_in_upper_case(manage, nasty_owner, scope):
    assert manage("ipam-list", *scope, "-f", "value", "-c", "ip_address")[1] == "192.0.2.10\n"


@pytest.mark.parametrize("flag", ["--network", "--subnet"])
def test_ipam_list_takes_names_and_refuses_what_fits_none_or_several(manage, driver, neutron, flag):
    for n, name in enumerate(["web", "twin", "twin"]):
        neutron.learn("network.update.end", {"network": payloads.network(f"net-{n}", name=name)})
        subnet = payloads.subnet(f"subnet-{n}", f"net-{n}", name=name)
        neutron.learn("subnet.update.end", {"subnet": subnet})
        record(driver, f"subnet-{n}", f"net-{n}").allocate(SpecificAddressRequest(f"192.0.2.1{n}"))
    assert manage("ipam-list", flag, "web", "-f", "value", "-c", "ip_address")[:2] == (
        0,
        "192.0.2.10\n",
    )
    for wanted, message in (("twin", "Several"), ("wbe", "No "), (UUID, "No "), ("", "No ")):
        status, output, messages = manage("ipam-list", flag, wanted)
        assert (status, output, message in messages) == (1, "", True), wanted


def test_progress_is_shown_only_on_a_terminal():
    app = ManageApp()
    for is_terminal in (False, True):
        app.stderr = type("Stream", (io.StringIO,), {"isatty": lambda _, t=is_terminal: t})()
        assert list(IpamSync(app, None).progress(range(3))) == [0, 1, 2]
        assert bool(app.stderr.getvalue()) == is_terminal


def test_files_and_directories_are_read_in_the_order_in_which_they_are_named(tmp_path):
    (tmp_path / "conf.d").mkdir()
    for name in ("conf.d/10.conf", "conf.d/20.conf", "conf.d/30.bak", "file.conf"):
        (tmp_path / name).write_text(f"[DEFAULT]\nhost = {name[-7:]}")
    file, folder = f"--config-file={tmp_path}/file.conf", f"--config-dir={tmp_path}/conf.d"

    def host(*arguments):
        app = ManageApp()
        app.options = app.parser.parse_args(arguments)
        return app.conf.host

    assert [host(folder), host(file, folder), host(folder, file)] == ["20.conf"] * 2 + ["le.conf"]
    assert host("--config", f"{tmp_path}/file.conf") == "le.conf"
    with pytest.raises(ConfigError, match="absent"):
        host(f"--config-dir={tmp_path}/absent")


def test_an_id_is_folded_and_a_name_that_looks_like_one_is_not():
    refs = [NetworkRef(UUID, OTHER.upper(), False), NetworkRef("net-2", OTHER, False)]
    api = types.SimpleNamespace(
        networks=lambda **wanted: [ref for ref in refs if wanted.items() <= vars(ref).items()],
    )
    networks = {ref.id: Network(ref.id, name=ref.name) for ref in refs}
    for typed in (UUID.upper(), OTHER.upper()):
        assert NeutronApi.find(api, typed).id == _network_id(typed, networks, networks) == UUID


def test_ipam_sync_deletes_nothing_on_the_word_of_an_empty_neutron(manage, driver):
    for number in range(4):
        record(driver, f"subnet-{number}", f"net-{number}")
    assert manage("ipam-sync")[0] == 0  # They are too young to be judged.
    status, output, messages = manage("ipam-sync", "--grace", "0", "-f", "value", "-c", "mended")
    assert (status, output, len(driver.list_subnets())) == (1, "False\n" * 4, 4)
    assert "4 of the 4 addresses" in messages
    assert manage("ipam-sync", "--grace", "0", "--confirm-deletions", "--dry-run")[0] == 1
    assert manage("ipam-sync", "--grace", "0", "--confirm-deletions")[0] == 0
    assert driver.list_subnets() == []


def test_ipam_sync_guards_strays_too(manage, driver):
    strays = {f"subnet-{number}": ["192.0.2.10"] for number in range(4)}
    driver.list_strays, driver.remove_strays = strays.copy, strays.pop
    status, _, messages = manage("ipam-sync")
    assert (status, len(strays), "4 of the 4 addresses" in messages) == (1, 4, True)
    assert (manage("ipam-sync", "--confirm-deletions")[0], strays) == (0, {})


def test_ipam_sync_respells_a_subnet_and_keeps_its_addresses(manage, driver, neutron):
    neutron.learn("subnet.create.end", {"subnet": payloads.subnet(network_id=UUID)})
    neutron.learn("port.create.end", {"port": payloads.port("A", network_id=UUID)})
    assert manage("ipam-sync")[0] == 0
    [subnet] = driver.list_subnets()
    records = subnet.list_addresses()
    driver.update_subnet(dataclasses.replace(subnet.details, network_id=UUID.upper()))
    for flags, status, mended in ((["--dry-run"], 1, False), ([], 0, True)):
        result = manage("ipam-sync", "--grace", "0", "-f", "json", *flags)
        rows = [(row["problem"], row["mended"]) for row in json.loads(result[1])]
        assert (result[0], rows) == (status, [("conflicting", mended)])
    assert [found.list_addresses() for found in driver.list_subnets(UUID)] == [records]


def test_a_dry_run_of_all_asks_once_more_for_each_listed_report(manage, monkeypatch):
    network, asked = NetworkRef(UUID, "web", False), []
    report = {"type": "agent", "qualifies": True, "can_force": True, "why_not": [], "warnings": []}
    api = types.SimpleNamespace(
        reports=lambda: [(network, report)],
        report=lambda ref: asked.append(ref) or report | {"why_not": ["a new obstacle"]},
    )
    monkeypatch.setattr(net_move, "NeutronApi", lambda cloud: api)
    [row] = json.loads(manage("net-migrate", "--all", "--dry-run", "-f", "json")[1])
    assert (row["result"], row["detail"], asked) == ("refused", "a new obstacle", [network])
