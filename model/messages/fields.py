"""Typed access to an untrusted JSON object, with errors that name the field."""

import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import netaddr

T = TypeVar("T")

_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,35}", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE | re.ASCII)
# Neutron nearly always sends these forms, and matching them is much faster than netaddr.
_CANONICAL_IPV4 = re.compile(r"\.".join([r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"] * 4), re.ASCII)
_CANONICAL_MAC = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")


class MalformedPayload(ValueError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field, self.problem = field, problem


class Fields:
    """A JSON object at a dotted path. Null counts as absent; unknown keys are ignored."""

    def __init__(self, data: object, path: str) -> None:
        if not isinstance(data, Mapping):
            raise MalformedPayload(path, f"is not an object: {reprlib.repr(data)}")
        self._data: Mapping[str, Any] = data
        self.path = path

    def has(self, key: str) -> bool:
        return self._data.get(key) is not None

    def unchecked(self) -> dict[str, Any]:
        """The object as it came, for a reader that does its own checks."""
        return dict(self._data)

    def required(self, key: str, convert: Callable[[Any], T]) -> T:
        if not self.has(key):
            raise MalformedPayload(f"{self.path}.{key}", "is missing")
        return self._convert(key, self._data[key], convert)

    def optional(self, key: str, convert: Callable[[Any], T]) -> T | None:
        return self.required(key, convert) if self.has(key) else None

    def each(self, key: str, convert: Callable[[Any], T]) -> tuple[T, ...]:
        items = enumerate(self.optional(key, as_list) or ())
        return tuple(self._convert(f"{key}[{index}]", item, convert) for index, item in items)

    def child(self, key: str) -> "Fields":
        return Fields(self.required(key, lambda value: value), f"{self.path}.{key}")

    def children(self, key: str, *, required: bool = False) -> list["Fields"]:
        items = self.required(key, as_list) if required else self.optional(key, as_list) or []
        return [Fields(item, f"{self.path}.{key}[{index}]") for index, item in enumerate(items)]

    def _convert(self, key: str, value: object, convert: Callable[[Any], T]) -> T:
        try:
            return convert(value)
        except ValueError as error:
            raise MalformedPayload(
                f"{self.path}.{key}", f"{error}: {reprlib.repr(value)}"
            ) from None


def _typed(kind: type[T], description: str) -> Callable[[object], T]:
    def convert(value: object) -> T:
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise ValueError(f"is not {description}")
        return value

    return convert


as_text = _typed(str, "text")
as_bool = _typed(bool, "true or false")
as_int = _typed(int, "a whole number")
as_list = _typed(list, "a list")


def canonical_id(text: str) -> str:
    """A UUID in lower case; any other text as it is.

    Neutron on MySQL finds a resource by its id in either case, then stores and echoes the id as
    the caller spelled it. Unless it is folded, one network would pass for two.
    """
    return text.lower() if _UUID.fullmatch(text) else text


def as_id(value: object) -> str:
    text = as_text(value)
    if not _ID.fullmatch(text):
        raise ValueError("is not an id")
    return canonical_id(text)


def as_address(value: object) -> str:
    if isinstance(value, str) and _CANONICAL_IPV4.fullmatch(value):
        return value
    try:
        return str(netaddr.IPAddress(as_text(value)))
    except (netaddr.AddrFormatError, ValueError):
        raise ValueError("is not an IP address") from None


def as_cidr(value: object) -> str:
    try:
        return str(netaddr.IPNetwork(as_text(value)).cidr)
    except (netaddr.AddrFormatError, ValueError):
        raise ValueError("is not a CIDR") from None


def as_mac(value: object) -> str:
    text = as_text(value)
    if _CANONICAL_MAC.fullmatch(text):
        return text
    try:
        return str(netaddr.EUI(text, version=48, dialect=netaddr.mac_unix_expanded))
    except netaddr.AddrFormatError:
        raise ValueError("is not a MAC address") from None
