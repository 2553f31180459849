import io
import json
import socket

import pytest

from neutron_lsn.cli.app import ManageApp
from tests.support.payloads import mac, network, port, subnet


@pytest.fixture
def manage(caplog):
    def run(*arguments):
        app = ManageApp()
        app.stdout = io.StringIO()
        app.configure_logging = lambda: None  # caplog takes the messages.
        return app.run(list(map(str, arguments))), app.stdout.getvalue()

    return run


def line(kind, body):
    return json.dumps({"channel": "rpc", "method": f"{kind}_create_end", "payload": {kind: body}})


def test_a_windows_file_replays_with_the_configured_options_and_nothing_real(
    manage, tmp_path, caplog
):
    lines = [
        line("network", network(name="web\nlsn       forged")),
        "",
        line("subnet", subnet()),
        line("port", port("B", mac_address="nonsense")),
        line("port", port("A")),
    ]
    (tmp_path / "day.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    (tmp_path / "real.conf").write_text(
        f"[nsx_dhcp]\ndomain_name = example.org\n[database]\nconnection = sqlite:///{tmp_path}/real"
    )
    status, output = manage(
        "--config-file", tmp_path / "real.conf", "replay", tmp_path / "day.jsonl"
    )
    assert status == 0
    assert f"hosts     192.0.2.10       {mac('A')}\n" in output
    assert "domain_name = example.org" in output
    assert "name      web\\nlsn       forged\n" in output
    assert "line 4: malformed port_create_end: payload.port.mac_address" in caplog.text
    assert not (tmp_path / "real").exists()


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (b'{"channel": "rpc",', "it is not JSON"),
        (b"[1]", "it is not a JSON object"),
        (b'{"channel": "rpc", "payload": {}}', "it has no 'method'"),
        (b'{"channel": "mail", "method": "x", "payload": {}}', "the channel 'mail'"),
        (b'{"channel": "rpc", "method": "port.create.end", "payload": {}}', "'port.create.end' is"),
        (b'{"step": "caf\xe9"}', "it is not UTF-8"),
        (b"[" * 100_000, "it is nested too deeply"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_by_its_number(manage, tmp_path, caplog, bad, problem):
    (tmp_path / "day.jsonl").write_bytes(line("network", network()).encode() + b"\n\n" + bad)
    assert manage("replay", tmp_path / "day.jsonl") == (1, "")
    assert f"day.jsonl, line 3: {problem}" in caplog.text


def test_it_opens_no_port_beside_the_agent_whose_file_it_reads(manage, tmp_path):
    (tmp_path / "day.jsonl").write_text(line("subnet", subnet()))
    with socket.create_server(("127.0.0.1", 0)) as agent:
        (tmp_path / "agent.conf").write_text(
            f"[monitoring]\nenabled = true\nbind_port = {agent.getsockname()[1]}"
        )
        arguments = "--config-file", tmp_path / "agent.conf", "replay", tmp_path / "day.jsonl"
        assert manage(*arguments)[0] == 0


def test_ids_in_upper_case_name_the_same_resources(manage, tmp_path):
    net, sub, gone = (f"abcdef00-0000-4000-8000-00000000000{digit}" for digit in "abc")
    typed = {"network_id": net.upper(), "subnet_id": sub.upper()}
    deletion = {"channel": "rpc", "method": "port_delete_end", "payload": {"port_id": gone}}
    lines = [
        line("network", network(net)),
        line("subnet", subnet(sub, net.upper())),
        line("port", port("A", **typed)),
        line("port", port(gone.upper(), "192.0.2.11", **typed)),
        json.dumps(deletion),
    ]
    (tmp_path / "day.jsonl").write_text("\n".join(lines))
    status, output = manage("replay", tmp_path / "day.jsonl", "-f", "json")
    [row] = json.loads(output)
    assert (status, row["network"]) == (0, net)
    assert row["hosts"] == [{"ip_address": "192.0.2.10", "mac_address": mac("A")}]
