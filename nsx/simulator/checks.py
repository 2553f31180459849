"""Strict checks of request bodies. A check returns its value, or raises ValueError."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
Check = Callable[[Any], Any]


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def shape(required: Mapping[str, Check], optional: Mapping[str, Check] | None = None) -> Check:
    """An object with exactly these fields."""
    checks = {**required, **(optional or {})}

    def check(body: object) -> Json:
        if not isinstance(body, dict):
            raise ValueError("expected an object")
        if missing := required.keys() - body.keys():
            raise ValueError(f"missing field {min(missing)}")
        if unknown := body.keys() - checks.keys():
            raise ValueError(f"unknown field {min(unknown)}")
        checked = {}
        for name, value in body.items():
            try:
                checked[name] = checks[name](value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return checked

    return check


def list_of(item: Check) -> Check:
    def check(values: object) -> list[Any]:
        if not isinstance(values, list):
            raise ValueError("expected a list")
        return [item(value) for value in values]

    return check


def text(pattern: str, description: str) -> Callable[[object], str]:
    compiled = re.compile(pattern, re.ASCII)

    def check(value: object) -> str:
        if not isinstance(value, str) or not compiled.fullmatch(value):
            raise ValueError(f"expected {description}")
        return value

    return check


def one_of(*choices: str) -> Check:
    return text("|".join(map(re.escape, choices)), " or ".join(choices))


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected true or false")
    return value


def port_number(value: object) -> int:
    if type(value) is not int or not 0 < value < 65536:
        raise ValueError("expected a port number")
    return value


def ipv4(value: object) -> str:
    return str(ipaddress.IPv4Address(line(value)))


def cidr(value: object) -> str:
    return str(ipaddress.IPv4Network(text(r".+/\d+", "a CIDR")(value)))


line = text(r"[^\x00-\x1f\x7f]*", "one line of text")
header_value = text(r"[!-~]([ -~]*[!-~])?", "printable ASCII")
label = text(r"[^\x00-\x1f]{0,40}", "at most 40 characters")
mac = text(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", "a MAC address")
uuid = text(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a UUID")
tags = list_of(shape({"scope": label, "tag": label}))
