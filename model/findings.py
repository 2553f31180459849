"""What `port-report` finds at each link of the chain from a Neutron port to its guest's lease."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from .lsn import Identity
from .resources import Port


class Link(enum.StrEnum):
    """In the order of the chain: a link that fails explains the failure of later ones."""

    PORT = "port"
    SUBNET = "subnet"
    NETWORK = "network"
    AGENT = "agent"
    IPAM = "ipam"
    DHCP = "dhcp"
    OPTIONS = "options"
    METADATA = "metadata"
    #: Neutron's provisioning block for DHCP.
    READY = "ready"
    #: The port's binding, and the provisioning block of its L2 agent.
    BINDING = "binding"
    GUEST = "guest"


class State(enum.StrEnum):
    OK = "ok"
    #: It holds, and the detail may still explain a complaint.
    NOTE = "note"
    #: The port does not need this link.
    SKIPPED = "skipped"
    BROKEN = "broken"
    #: It cannot be seen.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Finding:
    link: Link
    state: State
    detail: str
    remedy: str = ""

    @property
    def fails(self) -> bool:
        return self.state in (State.BROKEN, State.UNKNOWN)

    def as_dict(self) -> dict[str, str]:
        return {name: str(value) for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, body: Mapping[str, str]) -> Self:
        return cls(Link(body["link"]), State(body["state"]), body["detail"], body["remedy"])


#: The links that only the back end can show.
IN_THE_BACK_END = (Link.DHCP, Link.OPTIONS, Link.METADATA)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Link).index(finding.link))


def unseen(links: Iterable[Link], why: str, remedy: str = "") -> list[Finding]:
    return [Finding(link, State.UNKNOWN, why, remedy) for link in links]


def identity_finding(
    server: str, port: Port, address: str, wanted: Identity | None, held: Identity | None
) -> Finding:
    """Compare the identity that a server holds for an address with the one that Neutron implies."""
    if held is None and wanted is None and port.device_id:
        remedy = "Remove the cause that the row `agent` reports, such as an unfit device_id."
        return Finding(
            Link.METADATA, State.BROKEN, f"{address} cannot be given an identity", remedy
        )
    if held is None and wanted is None:
        return Finding(Link.METADATA, State.SKIPPED, f"{address} belongs to no instance yet")
    if held is None:
        return Finding(Link.METADATA, State.BROKEN, f"{server} has no identity for {address}")
    named = f"{server} names {address} instance {held.instance_id} of project {held.project_id}"
    if held != wanted:
        return Finding(Link.METADATA, State.BROKEN, f"{named}, which is not what Neutron says")
    return Finding(Link.METADATA, State.OK, named)
