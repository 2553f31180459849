import bz2
import json
import zlib

import pytest

from neutron_lsn.rpc.limits import DEEPEST_LEVEL, LARGEST_BYTES, objection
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
    assert objection(compress(envelope("{}")), header) is None
    assert objection(compress(b" " * (LARGEST_BYTES + 1)), header) == "it is larger than 16 MiB"


@pytest.mark.parametrize("body", [b"[" * 70 + b"\xff", envelope(5) + b"[" * 70])
def test_garbage_is_refused(body):
    assert objection(body) == "it cannot be decoded"
