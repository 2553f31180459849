"""Cutting an oversized message short while it arrives.

The AMQP client buffers a whole body, and copies it once, before we can inspect it. RabbitMQ 3
accepts messages of up to 128 MiB.
"""

import struct
from collections.abc import Callable, Container

#: An AMQP frame: its type, channel and content.
Frame = tuple[int, int, bytes]

_HEADER, _BODY = 2, 3
#: The class, the weight and the length of the body, with which a content header begins.
_HEADER_START = struct.Struct(">HHQ")


class Truncator:
    """Wraps a connection's frame handler, which then sees at most `most` bytes of a body."""

    def __init__(
        self, handle: Callable[[Frame], bool], channels: Container[int], most: int
    ) -> None:
        self._handle = handle
        self._channels = channels
        self._most = most
        #: For each channel with a body being truncated, how many more bytes to pass on.
        self._room: dict[int, int] = {}

    def __call__(self, frame: Frame) -> bool:
        """Returns whether a whole method or message has been handled."""
        kind, channel, content = frame
        if kind == _HEADER and channel in self._channels:
            self._room.pop(channel, None)
            class_id, weight, length = _HEADER_START.unpack_from(content)
            if length > self._most:
                self._room[channel] = self._most
                start = _HEADER_START.pack(class_id, weight, self._most)
                content = start + content[_HEADER_START.size :]
        elif kind == _BODY and channel in self._room:
            content = content[: self._room[channel]]
            if not content:
                return False
            self._room[channel] -= len(content)
        return self._handle((kind, channel, content))
