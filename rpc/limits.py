"""How large and how deep a message may be. A real one has a few kB for each port."""

import bz2
import json
import zlib
from collections.abc import Callable
from typing import Any

LARGEST_BYTES = 16 * 2**20
DEEPEST_LEVEL = 64

_DECOMPRESSORS: dict[object, Callable[[], Any]] = {
    "application/x-gzip": zlib.decompressobj,
    "application/x-bz2": bz2.BZ2Decompressor,
}


def objection(body: bytes | str, compression: object = None) -> str | None:
    """Why the message is refused, if it is."""
    content = body.encode() if isinstance(body, str) else bytes(body)
    try:
        if compression in _DECOMPRESSORS:
            content = _DECOMPRESSORS[compression]().decompress(content, LARGEST_BYTES + 1)
        if len(content) > LARGEST_BYTES:
            return f"it is larger than {LARGEST_BYTES // 2**20} MiB"
        # Counting is enough for nearly every message.
        if content.count(b"{") + content.count(b"[") <= DEEPEST_LEVEL or _is_shallow(content):
            return None
    except RecursionError:
        pass
    except (ValueError, TypeError, OSError, zlib.error):
        return "it cannot be decoded"
    return f"it is nested deeper than {DEEPEST_LEVEL} levels"


def _is_shallow(content: bytes) -> bool:
    envelope = json.loads(content)
    wrapped = envelope.get("oslo.message") if isinstance(envelope, dict) else None
    level = [json.loads(wrapped) if wrapped else envelope]
    for _ in range(DEEPEST_LEVEL):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return not level
