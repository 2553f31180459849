"""Whatever our parsers are given, they give a value or our own error.

The examples are the same in every run. To fuzz with new ones, for a few minutes:

    pytest tests/unit/test_any_input.py --hypothesis-profile=fuzz --timeout=0
"""

import contextlib
import itertools
import json
import uuid
import zlib
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from urllib3.response import HTTPHeaderDict

from neutron_lsn.cli.replay.recording import BadRecording, read_recording
from neutron_lsn.cli.replay.stand_in import StandInServer
from neutron_lsn.model.lsn import Identity, MetadataProxy, PortSpec
from neutron_lsn.model.messages import events
from neutron_lsn.model.messages.fields import MalformedPayload, canonical_id
from neutron_lsn.model.resources import Network
from neutron_lsn.nsx import client
from neutron_lsn.nsx.errors import NsxError
from neutron_lsn.nsx.manager import LsnManager
from neutron_lsn.nsx.simulator.cluster import Cluster
from neutron_lsn.nsx.state import DhcpConfig
from neutron_lsn.rpc.broker.screen import Screen, Verdict
from tests.support import payloads
from tests.support.agent.messages import notification
from tests.support.mutations import JSON, mutated, spliced
from tools import CLONE
from tools.lab.nsx import PLACEMENT, client_for

DAY = CLONE / "examples/tenant-day/events.jsonl"
LINES = [json.loads(line) for line in DAY.read_text().splitlines()]
#: The last recorded payload of each method, and made-up ones for what that day lacks.
PAYLOADS = {
    "network.update.end": {"network": payloads.network()},
    "router.update.end": {"router": {"id": "R", "external_gateway_info": {"network_id": "ext"}}},
    "router.delete.end": {"router_id": "R", "router": {"id": "R"}},
    "router.interface.delete": {"router_interface": {"id": "R", "subnet_id": "subnet-1"}},
    "floatingip.create.end": {"floatingip": {"id": "F", "floating_network_id": "ext"}},
    "floatingip.update.end": {"floatingip": payloads.floating_ip()},
    "floatingip.delete.end": {"floatingip_id": "F"},
} | {message.event_type: message.payload for message in read_recording(DAY)}
DAMAGES = st.sampled_from(["json"] * 4 + ["cursor", "bytes", "headers"])
METHODS = st.sampled_from(sorted(events._PARSERS))


def test_every_used_method_has_a_sound_payload_to_start_from():
    assert all(events.parse_events(method, PAYLOADS[method]) for method in events._PARSERS)


@given(METHODS, st.data())
def test_events(method, data):
    payload = data.draw(mutated(PAYLOADS[method]))
    ids = events.mentioned_ids(payload)
    with contextlib.suppress(MalformedPayload):
        ids |= {getattr(e, "network_id", None) or "" for e in events.parse_events(method, payload)}
    assert ids == set(map(canonical_id, ids))


@given(METHODS, st.booleans(), st.booleans(), st.data())
def test_events_at_the_screen(method, is_used, envelope, data):
    real, forged = (method, "port.create.start") if is_used else ("port.create.start", method)
    payload = data.draw(mutated({"event_type": forged, "text": f'", "event_type": "{forged}", "'}))
    body = notification(real, json.dumps(payload), envelope)
    assert Screen().judge(body) == Verdict(is_delivered=is_used)
    for content, compression in ((body, None), (zlib.compress(body), "application/x-gzip")):
        verdict = Screen().judge(data.draw(spliced(content)), compression or data.draw(JSON))
        assert not (verdict.is_delivered and verdict.refusal)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return tmp_path_factory.mktemp("recording") / "day.jsonl"


@given(st.integers(0, len(LINES) - 1), st.data())
def test_recordings(recording, start, data):
    lines = [json.dumps(data.draw(mutated(LINES[start])))]
    lines += map(json.dumps, LINES[start + 1 : start + 4])
    content = "\n".join(lines).encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    recording.write_bytes(data.draw(st.just(content) | spliced(content)))
    messages, complaint, server = [], "", StandInServer()
    try:
        messages = read_recording(recording)
    except BadRecording as error:
        complaint = str(error)
    assert messages or str(recording) in complaint
    for message in messages:
        with contextlib.suppress(MalformedPayload):
            server.learn(message.event_type, message.payload)
    assert len(server.get_active_networks_info({})) <= len(server.networks)


class DamagingController:
    """The simulator without a socket. `damage` may change each reply."""

    def __init__(self, url, cluster, damage):
        self.url, self._cluster, self._damage = url, cluster, damage
        login = cluster.handle(url, "POST", "/ws.v1/login", {}, "username=admin&password=admin")
        self._headers = {"cookie": login.headers["Set-Cookie"], "content-type": "application/json"}

    def send(self, method, target, body, headers):
        reply = self._cluster.handle(self.url, method, target, self._headers, json.dumps(body))
        headers = HTTPHeaderDict(reply.headers, Server=self._cluster.server_header)
        response = SimpleNamespace(status=reply.status, headers=headers)
        response.body = self._damage(response, reply.body)
        return response

    def close(self):
        pass


def life_of_an_lsn(manager):
    """Every reader and every creation, on objects that are new and on ones that are found."""
    manager.check()
    for _ in range(2):
        lsn_id = manager.create_lsn("net-1")
        port = manager.create_port(lsn_id, PortSpec("subnet-1", "192.0.2.0/24", payloads.mac("D")))
        manager.plug_port(Network("net-1"), port, "D")
    manager.set_dhcp(port, DhcpConfig({"routers": "192.0.2.1"}, {payloads.mac("A"): "192.0.2.10"}))
    manager.set_metadata_hosts(port, {"192.0.2.10": Identity("instance", "project")})
    manager.set_metadata_proxy(lsn_id, MetadataProxy(True, "203.0.113.5", 8775, "secret"))
    state, inventory = manager.read_network_lsn("net-1", lsn_id), manager.inventory()
    texts = [*inventory.with_lsn, *inventory.with_switch, *state.doubles]
    for held in state.ports:
        texts += [held.port.id, held.port.spec.mac_address]
        texts += [text for who in (held.metadata_hosts or {}).values() for text in who]
    assert all(isinstance(text, str) for text in texts)
    manager.delete_port("net-1", port)
    manager.delete_lsn("net-1")
    manager.delete_lsn("net-without-a-switch")


def run_against(version, damage):
    cluster, hosts = Cluster(version), set()

    def controller(url, settings):
        hosts.add(urlsplit(url).hostname)
        return DamagingController(url, cluster, damage)

    ids = (uuid.UUID(int=number) for number in itertools.count(0xA))  # The same in every example.
    with (
        mock.patch.object(client, "Controller", controller),
        mock.patch.object(uuid, "uuid4", ids.__next__),
    ):
        try:
            life_of_an_lsn(LsnManager(client_for("http://nsx.test", retry_wait=0), PLACEMENT))
        finally:
            assert hosts == {"nsx.test"}


def encoded(body):
    return b"" if body is None else json.dumps(body).encode()


@pytest.fixture(scope="module")
def reply_count():
    replies = []
    run_against("4.1", lambda response, body: replies.append(body) or encoded(body))
    return len(replies)


@settings(max_examples=max(100, settings().max_examples // 5))  # Each takes some 60 requests.
@given(st.sampled_from(["4.1", "4.2"]), st.data())
def test_nsx_replies(reply_count, version, data):
    victims = data.draw(st.sets(st.integers(0, reply_count - 1), min_size=1, max_size=3))
    numbers = itertools.count()

    def damage(response, body):
        kind = next(numbers) in victims and data.draw(DAMAGES)
        if kind == "json":
            return encoded(data.draw(mutated(body)))
        if kind == "cursor" and isinstance(body, dict):
            return encoded(body | {"page_cursor": data.draw(JSON)})
        if kind == "bytes":
            return data.draw(spliced(encoded(body)))
        if kind == "headers":
            response.status = data.draw(st.sampled_from([200, 307]) | st.integers(100, 999))
            starts = st.sampled_from(
                ["", "/", "//", "http://", "http://[", "http://nsx.test:", "a/"]
            )
            for name in ("Location", "Server", "X-Nvp-Config-Generation"):
                response.headers[name] = data.draw(starts) + str(data.draw(JSON))
        return encoded(body)

    with contextlib.suppress(NsxError):
        run_against(version, damage)
