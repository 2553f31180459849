"""Reading a recording: one JSON object a line, with step, channel, method and payload."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CASTS = {
    f"{resource}_{action}_end"
    for resource in ("network", "subnet", "port")
    for action in ("create", "update", "delete")
} | {"agent_updated"}


class BadRecording(Exception):
    pass


@dataclass(frozen=True)
class Message:
    line: int
    #: The user action that caused the message. Replay waits for the agent to go idle between steps.
    step: str
    is_cast: bool
    method: str
    payload: Any

    @property
    def event_type(self) -> str:
        """The method in the dotted form that notifications use."""
        return self.method.replace("_", ".") if self.is_cast else self.method


def read_recording(path: Path) -> list[Message]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadRecording(f"cannot read {path}: {error.strerror}") from None
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise BadRecording(f"{path}, line {number}: it is not UTF-8 text") from None
    messages = []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            if line.strip():
                messages.append(_parse(number, line.strip()))
        except ValueError as error:
            raise BadRecording(f"{path}, line {number}: {error}") from None
    if not messages:
        raise BadRecording(f"{path} holds no events")
    return messages


def _parse(number: int, line: str) -> Message:
    try:
        entry = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at column {error.colno})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    for key in ("channel", "method", "payload"):
        if key not in entry:
            raise ValueError(f"it has no {key!r}")
    channel, method = entry["channel"], entry["method"]
    if channel not in ("rpc", "notification"):
        raise ValueError(f"the channel {channel!r} is neither 'rpc' nor 'notification'")
    if not isinstance(method, str):
        raise ValueError(f"the method {method!r} is not text")
    if channel == "rpc" and method not in _CASTS:
        raise ValueError(f"{method!r} is not a cast that a DHCP agent takes")
    return Message(number, str(entry.get("step", "")), channel == "rpc", method, entry["payload"])
