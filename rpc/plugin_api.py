"""The version of the calls between our plugin and the agent, and the reply to `describe`."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ..model.cloud_id import CloudId
from ..model.messages.fields import Fields, as_bool, as_int, as_text

#: Of every call and cast in either direction. A minor version only adds to its major one.
#:   1.0 - Releases up to 0.2.0, which did not check it.
#:   2.0 - `describe` tells the cloud's facts, and `lift_blocks` names each port's version.
VERSION = "2.0"
UPGRADE_BOTH = "install the same release on the controllers and the agents, as CHANGELOG.md says"


@dataclass(frozen=True)
class RegisteredAgent:
    host: str
    is_lsn_agent: bool
    #: What the last heartbeat of an LSN agent carried.
    configurations: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CloudFacts:
    """neutron-server's configuration, and what else the plugin knows of the cloud."""

    cloud_id: CloudId
    agent_mode: str
    scheduler: str
    ipam_driver: str
    agent_down_time: int
    runs_ovn: bool
    dns_domain: str
    dhcp_lease_duration: int
    #: Stock DHCP agents and LSN agents, alive or not.
    dhcp_agents: Sequence[RegisteredAgent]

    def as_dict(self) -> dict[str, Any]:
        cloud = {"cloud_id": self.cloud_id.value, "is_clone": self.cloud_id.is_clone}
        return dataclasses.asdict(self) | cloud

    @classmethod
    def parse(cls, reply: Fields) -> Self:
        return cls(
            CloudId(reply.required("cloud_id", as_text), reply.required("is_clone", as_bool)),
            reply.required("agent_mode", as_text),
            reply.required("scheduler", as_text),
            reply.required("ipam_driver", as_text),
            reply.required("agent_down_time", as_int),
            reply.required("runs_ovn", as_bool),
            reply.required("dns_domain", as_text),
            reply.required("dhcp_lease_duration", as_int),
            [
                RegisteredAgent(
                    each.required("host", as_text),
                    each.required("is_lsn_agent", as_bool),
                    each.child("configurations").unchecked(),
                )
                for each in reply.children("dhcp_agents")
            ],
        )
