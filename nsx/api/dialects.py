"""The two dialects of the LSN API: NSX 4.1, and 4.2 or later.

The readers raise MalformedPayload, for `replies.configuration` to handle.
"""

from collections.abc import Mapping

from ...model.messages.fields import Fields, as_text
from ..client import Json
from ..errors import UnsupportedVersion


class Nsx41:
    """Options are `name=value` strings."""

    cluster_collection = "service-cluster"
    cluster_field = "service_cluster_uuid"

    def write_dhcp_options(self, options: Mapping[str, str]) -> Json:
        return {"options": {"options": self._joined(options)}}

    def read_dhcp_options(self, body: Fields) -> dict[str, str]:
        holder = Fields(body.unchecked().get("options") or {}, "reply.options")
        return self._split(holder, "options")

    def write_proxy_options(self, options: Mapping[str, str]) -> Json:
        return {"misc_options": self._joined(options)}

    def read_proxy_options(self, body: Fields) -> dict[str, str]:
        return self._split(body, "misc_options")

    @staticmethod
    def _joined(options: Mapping[str, str]) -> list[str]:
        return [f"{name}={value}" for name, value in options.items()]

    @staticmethod
    def _split(holder: Fields, key: str) -> dict[str, str]:
        options = holder.each(key, as_text)
        return {name: value for name, _, value in (option.partition("=") for option in options)}


class Nsx42:
    """Options are name/value objects, for both DHCP and the metadata proxy."""

    cluster_collection = "edge-cluster"
    cluster_field = "edge_cluster_uuid"

    def write_dhcp_options(self, options: Mapping[str, str]) -> Json:
        return {"options": [{"name": name, "value": value} for name, value in options.items()]}

    def read_dhcp_options(self, body: Fields) -> dict[str, str]:
        options = body.children("options")
        return {
            each.required("name", as_text): each.required("value", _as_value) for each in options
        }

    write_proxy_options = write_dhcp_options
    read_proxy_options = read_dhcp_options


Dialect = Nsx41 | Nsx42


def _as_value(value: object) -> str:
    return str(value) if isinstance(value, int) else as_text(value)


def dialect_for(version: tuple[int, int]) -> Dialect:
    if version < (4, 1):
        major, minor = version
        raise UnsupportedVersion(f"NSX is version {major}.{minor}, and LSNs need 4.1 or later")
    return Nsx41() if version == (4, 1) else Nsx42()


def other_than(dialect: Dialect) -> Dialect:
    return Nsx42() if isinstance(dialect, Nsx41) else Nsx41()
