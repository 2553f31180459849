import bz2
import gc
import json
import weakref
import zlib

import pytest

from neutron_lsn.rpc.broker.limits import DEEPEST_LEVEL, LARGEST_BYTES, heading, objection
from neutron_lsn.rpc.broker.screen import Screen, Verdict
from tests.support.agent.messages import cast, notification
from tests.support.payloads import port


def envelope(message):
    return json.dumps({"oslo.version": "2.0", "oslo.message": message}).encode()


def nested(levels):
    return envelope("[" * levels + "]" * levels)


def test_a_bulk_request_for_thousands_of_ports_passes():
    assert objection(envelope(json.dumps({"ports": [port("A")] * 5000}))) is None


def test_brackets_in_a_name_are_no_nesting():
    assert objection(envelope(json.dumps({"port": port("A", name="[{" * 100)}))) is None


def test_the_deepest_level_passes():
    assert objection(nested(DEEPEST_LEVEL)) is None


@pytest.mark.parametrize("levels", [DEEPEST_LEVEL + 1, 1_000_000])
def test_deeper_is_refused(levels):
    assert objection(nested(levels)) == "it is nested deeper than 64 levels"


@pytest.mark.parametrize(
    ("compress", "header"),
    [(bytes, None), (zlib.compress, "application/x-gzip"), (bz2.compress, "application/x-bz2")],
)
def test_size_is_judged_unpacked(compress, header):
    assert Screen().judge(compress(envelope("{}")), header).is_delivered
    verdict = Screen().judge(compress(b" " * (LARGEST_BYTES + 1)), header)
    assert verdict.refusal == "it is larger than 16 MiB"


@pytest.mark.parametrize("body", [b"[" * 70 + b"\xff", envelope(5) + b"[" * 70])
def test_garbage_is_refused(body):
    assert objection(body) == "it cannot be decoded"


def test_countless_small_values_are_refused_even_behind_escapes():
    body = envelope("[" + "[]," * 160_000 + "[]]")
    hidden = body.replace(b"[", rb"\u005b").replace(b"],", rb"]\u002c")
    assert objection(body) == objection(hidden) == "it holds more than 300,000 values"


@pytest.mark.parametrize("wrapped", [True, False], ids=["messagingv2", "messaging"])
def test_an_unused_notification_is_dropped_unread_and_is_no_refusal(wrapped):
    for payload in ("[" * 70 + "]" * 70, "[" * LARGEST_BYTES, "not JSON"):
        assert Screen().judge(notification("port.create.start", payload, wrapped)) == Verdict()
    packed = zlib.compress(notification("port.create.start", "[" * 70, wrapped))
    assert Screen().judge(packed, "application/x-gzip") == Verdict()


@pytest.mark.parametrize("wrapped", [True, False], ids=["messagingv2", "messaging"])
@pytest.mark.parametrize(
    ("real", "forged"),
    [("port.create.start", "port.create.end"), ("port.create.end", "port.create.start")],
)
def test_a_payload_cannot_pass_for_the_event_type(real, forged, wrapped):
    for payload in ({"event_type": forged, "x": 1}, f'", "event_type": "{forged}", "x": "'):
        body = notification(real, json.dumps(payload), wrapped)
        assert heading(body)["event_type"] == real
        assert Screen().judge(body).is_delivered == real.endswith(".end")
        payload_first = json.dumps({"payload": payload, "event_type": real})
        assert Screen().judge(envelope(payload_first)).is_delivered


def test_only_the_first_redelivered_message_is_suspected():
    screen, body = Screen(), notification("port.create.end", "{}")
    assert screen.judge(cast("port_create_end", "{}"), redelivered=True).is_delivered
    assert "last stopped" in screen.judge(body, redelivered=True).refusal
    assert screen.judge(body, redelivered=True).is_delivered


def test_what_piles_up_before_handling_begins_is_bounded():
    screen, body = Screen(), cast("port_create_end", json.dumps("x" * 9 * 2**20))
    assert screen.judge(body, piling_up=True).is_delivered
    assert screen.judge(body, piling_up=True).refusal == "the backlog is larger than 16 MiB"
    assert screen.judge(cast("port_create_end", "{}"), piling_up=True).is_delivered
    assert "backlog" in screen.judge(body).refusal  # It is read before the pile is handled.
    assert screen.judge(body).is_delivered


@pytest.mark.parametrize(("length", "is_reclaimed"), [(2**10, False), (2**20, True)])
def test_earlier_messages_are_reclaimed_before_a_large_one_is_decoded(length, is_reclaimed):
    class Message:
        pass

    earlier = Message()
    earlier.cycle = earlier
    watched = weakref.ref(earlier)
    gc.collect()  # That makes it old, so that no routine collection frees it.
    del earlier
    assert Screen().judge(cast("port_create_end", json.dumps("x" * length))).is_delivered
    assert (watched() is None) == is_reclaimed
