"""Values that describe an LSN to the agent, to its tables and to any back end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Self

from .resources import Port, Subnet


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


class Scope(Enum):
    """What an `Unserved` is about. Each value is how its subject begins."""

    NETWORK = "whole network"
    SUBNET = "subnet "
    PORT = "port "


@dataclass(frozen=True, slots=True)
class Unserved:
    """Something that Neutron asks for and an LSN cannot give.

    `subject` and `reason` are for people. Code goes by `scope` and `resource`.
    """

    subject: str
    reason: str
    #: Whether this is part of normal operation, and so no cause for a warning.
    routine: bool = False
    #: For a port that is left out, who is at fault: "neutron", "ipam", or the back end's name.
    fault: str | None = None
    scope: Scope | None = None
    #: The id of the port or subnet. A subnet that was given only as a subject has its CIDR here.
    resource: str = ""

    def __post_init__(self) -> None:
        """A back end may give only a subject: "port <id>", "subnet <cidr>" or "whole network"."""
        for scope in () if self.scope else Scope:
            if self.subject.startswith(scope.value):
                object.__setattr__(self, "scope", scope)
                object.__setattr__(self, "resource", self.subject.removeprefix(scope.value))

    @classmethod
    def of_network(cls, reason: str, *, routine: bool = False) -> Self:
        return cls(Scope.NETWORK.value, reason, routine, scope=Scope.NETWORK)

    @classmethod
    def of_subnet(cls, subnet: Subnet, reason: str, *, routine: bool = False) -> Self:
        subject = Scope.SUBNET.value + subnet.cidr
        return cls(subject, reason, routine, scope=Scope.SUBNET, resource=subnet.id)

    @classmethod
    def of_port(
        cls, port_id: str, reason: str, *, routine: bool = False, fault: str | None = None
    ) -> Self:
        return cls(Scope.PORT.value + port_id, reason, routine, fault, Scope.PORT, port_id)

    def concerns(self, port: Port, subnets: Iterable[Subnet]) -> bool:
        """Whether it is about the port, one of the port's `subnets`, or the whole network."""
        if self.scope is Scope.SUBNET:
            return any(self.resource in (subnet.id, subnet.cidr) for subnet in subnets)
        return self.scope is Scope.NETWORK or self.resource == port.id

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"
