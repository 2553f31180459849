"""DHCP and metadata options, in the two dialects."""

from collections.abc import Mapping
from typing import Any

from .. import checks
from ..checks import Check, Json

SECRET = "metadata_proxy_shared_secret"


def _addresses(value: str) -> str:
    for address in value.split(","):
        checks.ipv4(address)
    return value


def _routes(value: str) -> str:
    parts = value.split(",")
    if len(parts) % 2:
        raise ValueError("expected pairs of destination and next hop")
    for destination, nexthop in zip(parts[::2], parts[1::2], strict=True):
        checks.cidr(destination)
        checks.ipv4(nexthop)
    return value


_number = checks.text(r"[1-9]\d{0,9}", "a positive number")
_DHCP_OPTIONS: dict[str, Check] = {
    "domain_name": checks.text(r"[\w.-]{1,253}", "a domain name"),
    "default_lease_time": _number,
    "routers": _addresses,
    "domain_name_servers": _addresses,
    "classless_static_routes": _routes,
}


class Dialect:
    def __init__(self, version: tuple[int, ...]) -> None:
        self._is_old = version < (4, 2)
        self.cluster_path = "service-cluster" if self._is_old else "edge-cluster"
        self.cluster_field = "service_cluster_uuid" if self._is_old else "edge_cluster_uuid"
        self.proxy_options_field = "misc_options" if self._is_old else "options"

    def parse_dhcp_options(self, value: object, *, knows_mtu: bool) -> dict[str, str]:
        if self._is_old:
            value = checks.shape({"options": lambda inner: inner})(value)["options"]
        known = _DHCP_OPTIONS | ({"interface_mtu": _number} if knows_mtu else {})
        return self._parse(value, known)

    def parse_proxy_options(self, value: object) -> dict[str, str]:
        return self._parse(value, {SECRET: checks.line})

    def show_dhcp_options(self, options: Mapping[str, str]) -> Json | list[Any]:
        return (
            {"options": self.show_options(options)} if self._is_old else self.show_options(options)
        )

    def show_options(self, options: Mapping[str, str]) -> list[Any]:
        if self._is_old:
            return [f"{name}={value}" for name, value in options.items()]
        return [{"name": name, "value": value} for name, value in options.items()]

    def _parse(self, value: object, known: Mapping[str, Check]) -> dict[str, str]:
        if self._is_old:
            entries = checks.list_of(checks.text(r"\w+=.*", "name=value"))(value)
            pairs = [tuple(entry.split("=", 1)) for entry in entries]
        else:
            entry = checks.shape({"name": checks.line, "value": checks.line})
            pairs = [(option["name"], option["value"]) for option in checks.list_of(entry)(value)]
        if len(dict(pairs)) < len(pairs):
            raise ValueError("an option is given twice")
        options: dict[str, str] = checks.shape({}, known)(dict(pairs))
        return options
