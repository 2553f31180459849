"""The objects that the controllers hold."""

import uuid
from dataclasses import dataclass, field

from .checks import Json


@dataclass
class Resource:
    #: The body of the create request, plus the uuid.
    body: Json

    def __post_init__(self) -> None:
        self.body = {"uuid": str(uuid.uuid4()), "tags": [], **self.body}
        self.set_tags(self.body["tags"])

    def set_tags(self, new: list[Json]) -> None:
        self.body["tags"] = new
        tags = [(tag["scope"], tag["tag"]) for tag in new]
        #: The (scope, tag) filters that match this resource. None stands for an omitted filter.
        self.found_by = {(s, t) for scope, tag in tags for s in (scope, None) for t in (tag, None)}

    @property
    def id(self) -> str:
        return str(self.body["uuid"])

    def tag(self, scope: str) -> str | None:
        return next((tag["tag"] for tag in self.body["tags"] if tag["scope"] == scope), None)


@dataclass
class Switch(Resource):
    ports: dict[str, Resource] = field(default_factory=dict)


@dataclass
class LsnPort(Resource):
    #: The switch and the switch port that this LSN port is patched to.
    switch_id: str | None = None
    peer_id: str | None = None
    dhcp_options: dict[str, str] = field(default_factory=dict)
    #: Host entries, by address.
    dhcp_hosts: dict[str, Json] = field(default_factory=dict)
    metadata_hosts: dict[str, Json] = field(default_factory=dict)


@dataclass
class Proxy:
    enabled: bool = False
    server_ip: str | None = None
    server_port: int | None = None
    options: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass
class Lsn(Resource):
    ports: dict[str, LsnPort] = field(default_factory=dict)
    dhcp_enabled: bool = False
    proxy: Proxy = field(default_factory=Proxy)


@dataclass
class State:
    switches: dict[str, Switch] = field(default_factory=dict)
    lsns: dict[str, Lsn] = field(default_factory=dict)

    def lsn_ports(self) -> list[LsnPort]:
        return [port for lsn in self.lsns.values() for port in lsn.ports.values()]
