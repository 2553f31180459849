"""Limits on a message's size and nesting. A legitimate message has a few kB for each port."""

import bz2
import json
import re
import zlib
from collections.abc import Callable
from typing import Any

from ...model.messages.json_size import JsonSize

LARGEST_BYTES = 16 * 2**20
DEEPEST_LEVEL = 64
LARGEST = JsonSize(LARGEST_BYTES, values=300_000)
#: What one of our queues may hold while the agent is down. The resync at its start finds the rest.
QUEUE_BYTES = 256 * 2**20
BOUND_ARGUMENT = "x-max-length-bytes"
QUEUE_BOUND = {BOUND_ARGUMENT: QUEUE_BYTES}

_TOO_DEEP = f"it is nested deeper than {DEEPEST_LEVEL} levels"
_DECOMPRESSORS: dict[object, Callable[[], Any]] = {
    "application/x-gzip": zlib.decompressobj,
    "application/x-bz2": bz2.BZ2Decompressor,
}

_HEAD_BYTES = 1024
_ENVELOPE = re.compile(rb'\{"oslo\.version": ?"2\.0", ?"oslo\.message": ?"')
# Both allow no quote or backslash in a name or value, so a match cannot end inside a string.
_MEMBER = re.compile(rb'"(\w+)": ?(?:"([^"\\]*)"|null), ?')
_WRAPPED_MEMBER = re.compile(rb'\\"(\w+)\\": ?(?:\\"([^"\\]*)\\"|null), ?')


def unpack(body: bytes | str, compression: object, most: int = LARGEST_BYTES + 1) -> bytes:
    """Decompress the body, and return at most its first `most` bytes. Raises ValueError."""
    content = body.encode() if isinstance(body, str) else bytes(body)
    if not compression or len(content) > LARGEST_BYTES:  # The latter was truncated on arrival.
        return content[:most]
    try:
        return bytes(_DECOMPRESSORS[compression]().decompress(content, most))
    except (KeyError, TypeError, OSError, zlib.error) as error:
        raise ValueError("it cannot be unpacked") from error


def heading(body: bytes | str, compression: object = None) -> dict[str, str]:
    """The string and null JSON members that begin the message, such as `event_type` or `method`.

    oslo.messaging writes these before the payload. Parsing goes member by member from the first
    byte and stops at any other kind of value, so payload text is never mistaken for a member.
    """
    try:
        head = unpack(body, compression, _HEAD_BYTES)
    except ValueError:
        return {}
    envelope = _ENVELOPE.match(head)
    pattern, position = (_WRAPPED_MEMBER, envelope.end()) if envelope else (_MEMBER, 0)
    members: dict[str, str] = {}
    if head.startswith(b"{", position):
        position += 1
        while member := pattern.match(head, position):
            members[member[1].decode()] = (member[2] or b"").decode(errors="replace")
            position = member.end()
    return members


def objection(content: bytes) -> str | None:
    """The reason to refuse an unpacked message, or None if it is acceptable."""
    try:
        if reason := _oversize(content):
            return reason
        # Counting brackets settles nearly every message, unless a Unicode escape could hide one.
        if content.count(b"{") + content.count(b"[") <= DEEPEST_LEVEL and b"\\u" not in content:
            return None
        message = json.loads(content)
        if isinstance(message, dict) and (wrapped := message.get("oslo.message")):
            if reason := _oversize(str.encode(wrapped)):
                return reason
            message = json.loads(wrapped)
    except RecursionError:
        return _TOO_DEEP
    except (ValueError, TypeError):
        return "it cannot be decoded"
    return None if _is_shallow(message) else _TOO_DEEP


def _oversize(content: bytes) -> str | None:
    excess = JsonSize.of(content).excess_over(LARGEST)
    if excess is None:
        return None
    # The message is too large to parse, but a run of brackets shows deep nesting anyway.
    return _TOO_DEEP if b"[" * (DEEPEST_LEVEL + 1) in content else f"it {excess}"


def _is_shallow(message: object) -> bool:
    level = [message] if isinstance(message, dict | list) else []
    for _ in range(DEEPEST_LEVEL):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return not level
