"""Values that describe an LSN to the agent, to its tables and to any back end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Identity(NamedTuple):
    """The instance that the metadata proxy names to Nova for requests from one address."""

    instance_id: str
    project_id: str


def fits_a_header(text: str) -> bool:
    """Tenants choose `device_id` freely, and the proxy puts it into an HTTP header."""
    return bool(text) and text.isascii() and text.isprintable() and text == text.strip()


#: Guests' identities by address.
MetadataHosts = Mapping[str, Identity]


@dataclass(frozen=True, slots=True)
class MetadataProxy:
    """The default is a proxy that is off."""

    enabled: bool = False
    server_address: str = ""
    server_port: int = 0
    secret: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class PortSpec:
    """What an LSN port is made with. None of it can be changed afterwards."""

    subnet_id: str
    cidr: str
    mac_address: str


@dataclass(frozen=True, slots=True)
class LsnPort:
    id: str
    lsn_id: str
    spec: PortSpec


@dataclass(frozen=True, slots=True)
class Unserved:
    """Something that Neutron asks for and an LSN cannot give."""

    subject: str
    reason: str
    #: Whether this is part of normal operation, and so no cause for a warning.
    routine: bool = False
    #: For a port that is left out, who is at fault: "neutron", "ipam", or the back end's name.
    fault: str | None = None

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"
