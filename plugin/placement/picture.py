"""What placement knows of the cloud and of one network, as plain values. `cloud` reads them."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...conf.lsn_options import DEFAULT_BACKEND
from ...model.capabilities import Capabilities, Segment
from ...model.serving import ServiceSettings
from ...model.sides import AgentMode, Side
from ...model.snapshot import Snapshot


@dataclass(frozen=True)
class Agent:
    """An LSN agent or a stock DHCP agent, as Neutron had it when it was read."""

    id: str
    host: str
    is_lsn_agent: bool = True
    zone: str | None = None
    is_alive: bool = True
    admin_state_up: bool = True
    #: What its last heartbeat carried, which may be of an earlier release.
    configurations: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: Neutron's own object, for the calls that take one.
    original: object = field(default=None, compare=False, repr=False)

    @property
    def is_available(self) -> bool:
        return self.is_alive and self.admin_state_up

    @property
    def backend(self) -> str:
        return str(self.configurations.get("backend") or DEFAULT_BACKEND)

    @functools.cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities.from_dict(self.configurations.get("capabilities"))

    @property
    def settings(self) -> ServiceSettings:
        """As much of an LSN agent's settings as its heartbeat reports."""
        isolated = self.configurations.get("enable_isolated_metadata")
        return ServiceSettings(isolated_metadata=bool(isolated))

    def is_in(self, zones: Collection[str]) -> bool:
        return not zones or self.zone in zones


#: For a network that no registered agent may have. Its default capabilities are NSX's.
UNKNOWN_AGENT = Agent("", "", is_alive=False)


@dataclass(frozen=True)
class CloudPicture:
    #: Of both kinds, including dead and disabled ones.
    agents: Sequence[Agent]
    mode: AgentMode = AgentMode.COMBINED
    runs_ovn: bool = False
    #: By `writer_group`, the host that may write to the group's servers now.
    writers: Mapping[str, str] = field(default_factory=dict)
    #: By id, how many networks an LSN agent has. Empty if there is no choice of agents.
    loads: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class NetworkPicture:
    #: Gives its subnets and ports. That is costly, so it is called only to compare back ends.
    snapshot: Callable[[], Snapshot]
    side: Side = Side.LSN
    segments: Sequence[Segment] = ()
    #: The availability zones that its agents must be in. With none, any will do.
    zones: Sequence[str] = ()
    is_external: bool = False
    #: Empty until it first gets an LSN agent.
    backend: str = ""
    #: Whether an administrator has named its physical network, or has migrated it.
    is_admin_approved: bool = False
    #: The ids of the LSN agents that it is bound to.
    hosted_by: Collection[str] = ()
