"""What the sandbox needs of Kea or of the simulator."""

import dataclasses
from typing import Any, Protocol

from tools.lab.processes import Process

Resource = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Attachment:
    """A port, and what decides who answers it. The sandbox looks again when any of it changes."""

    port_id: str
    name: str
    network_id: str
    mac_address: str
    address: str
    cidr: str
    gateway: str | None
    on_lsn: bool
    #: The hosts of the network's enabled agents.
    agents: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Finding:
    text: str
    #: Whether it agrees with Neutron, so that there is no reason to look again.
    settled: bool


class Backend(Protocol):
    #: Tells the user what is real and what to expect.
    introduction: str

    def start(self) -> str:
        """Returns the agent's settings for it."""

    def start_stock_agent(self, transport_url: str) -> Process: ...

    def stock_agent_serves(self, port: Resource) -> bool: ...

    def look_at(self, port: Attachment) -> Finding:
        """May take seconds. It is called on a thread for each port."""

    def forget(self, port_id: str) -> None: ...
