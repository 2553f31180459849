"""The DHCP agent's RPC calls to neutron-server, with replies parsed into our model types."""

import contextlib
import datetime
import functools
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.fields import Fields, MalformedPayload, as_bool, as_id, as_int, as_text
from ..model.parsing import parse_network, parse_port, parse_snapshot
from ..model.resources import CLAIM_PREFIX, Network, Port, Subnet
from ..model.sides import AgentMode, NetworkOwner, Side
from ..model.snapshot import KnownPorts, Snapshot
from .bulk_calls import BulkCalls, Contents
from .caller import Caller
from .errors import NeutronRefused, NeutronUnreachable, NoSuchQueue

LOG = logging.getLogger(__name__)

AGENT_BINARY = "neutron-lsn-agent"
LSN_PLUGIN_TOPIC = "lsn_plugin"
DHCP_AGENT_TOPIC = "dhcp_agent"
PLUGIN_TOPIC = "q-plugin"
REPORTS_TOPIC = "q-reports-plugin"

_NETWORK_FIELDS = [
    "id",
    "name",
    "project_id",
    "tenant_id",
    "admin_state_up",
    "mtu",
    "router:external",
    "ipv4_address_scope",
    "ipv6_address_scope",
    "dns_domain",
    "provider:network_type",
    "provider:physical_network",
    "provider:segmentation_id",
    "segments",
]


@dataclass(frozen=True)
class AgentState:
    availability_zone: str
    configurations: Mapping[str, object]
    starting: bool


@dataclass(frozen=True)
class PluginSettings:
    """neutron-server's configuration, as our plugin reports it."""

    agent_mode: str
    scheduler: str
    ipam_driver: str
    agent_down_time: int


@dataclass(frozen=True)
class RegisteredAgent:
    host: str
    is_lsn_agent: bool


@dataclass(frozen=True)
class CloudFacts:
    """What the plugin knows of the cloud. Add new facts here: agents ignore unknown keys.

    A released agent fails on an unknown key in `PluginSettings`.
    """

    runs_ovn: bool
    dns_domain: str
    dhcp_lease_duration: int
    #: Stock DHCP agents and LSN agents, alive or not.
    dhcp_agents: Sequence[RegisteredAgent]


class NeutronClient:
    def __init__(self, caller: Caller, host: str, *, side: Side | None = Side.LSN) -> None:
        """`side` applies to every network. If None, each read asks our plugin for the side."""
        self._caller = caller
        self.side = side
        self.host = host
        self._port_description = f"{CLAIM_PREFIX}{host}"[:255]
        #: Whether our plugin is loaded, and so reports which agent hosts each network.
        self.has_plugin = side is None
        self.bulk = BulkCalls(self._call_plugin, host)

    @property
    def mode(self) -> AgentMode:
        return next(mode for mode in AgentMode if mode.side is self.side)

    @property
    def _uses_bulk_calls(self) -> bool:
        return self.has_plugin and self.bulk.are_known

    def plugin_settings(self) -> PluginSettings | None:
        """The server's settings, or None if the server has never loaded our plugin."""
        try:
            reply = self._call_plugin("describe")
        except NoSuchQueue:
            return None
        return PluginSettings(**reply) if reply else None

    def cloud_facts(self) -> CloudFacts | None:
        """Facts about the cloud, or None if our plugin is absent or predates this call."""
        try:
            reply = self._call_plugin("describe_cloud")
        except NeutronUnreachable as error:
            # If the plugin is optional, a timeout may mean that it was removed and left its queue.
            if isinstance(error, NoSuchQueue) or self.mode is not AgentMode.COMBINED:
                return None
            raise
        except NeutronRefused as error:
            if error.is_unknown_method:
                return None
            raise
        return _cloud_facts(Fields(reply, "describe_cloud")) if reply else None

    def look_for_plugin(self) -> None:
        """Detect whether our plugin is loaded. That varies and matters only in agentless mode."""
        if self.mode is AgentMode.AGENTLESS:
            # A timeout proves nothing: the server may be busy, or a removed plugin left its queue.
            with contextlib.suppress(NeutronUnreachable):
                self.has_plugin = self.plugin_settings() is not None

    def report_state(self, state: AgentState) -> str | None:
        """Send a heartbeat. Returns new, alive or revived; None if the server found it stale."""
        report = {
            "binary": AGENT_BINARY,
            "host": self.host,
            "topic": DHCP_AGENT_TOPIC,
            "agent_type": "DHCP agent",
            "availability_zone": state.availability_zone,
            "configurations": dict(state.configurations),
            "start_flag": state.starting,
        }
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
        status: str | None = self._caller.call(
            REPORTS_TOPIC, "1.0", "report_state", agent_state={"agent_state": report}, time=now
        )
        return status

    def networks(self, network_id: str | None = None) -> dict[str, Network]:
        """Every network of the cloud, or just one, without subnets and ports.

        A malformed network is listed with its `defect`, so that it is not mistaken for deleted.
        """
        filters = {"id": [network_id]} if network_id else None
        reply = self._call("1.7", "get_networks", filters=filters, fields=_NETWORK_FIELDS)
        networks = list(map(_listed_network, reply.children("reply", required=True)))
        if not (self.has_plugin and networks):
            return {net.id: replace(net, side=self.side or net.side) for net in networks}
        reply = Fields(
            self._call_plugin("get_placements", network_ids=[net.id for net in networks]),
            "get_placements",
        )
        return {net.id: self._with_side_and_owner(net, reply) for net in networks}

    def network_ids(self) -> set[str]:
        found = self.bulk.network_ids() if self._uses_bulk_calls else None
        return set(self.networks()) if found is None else found

    def read_network(
        self, network_id: str, network: Network | None = None, known: KnownPorts | None = None
    ) -> Snapshot | None:
        """Read a network; None if it is gone. Passing a freshly listed `network` saves a call."""
        paged = dict(self.bulk.read({network_id: known})) if self._uses_bulk_calls else {}
        contents = paged[network_id] if paged else self._get_network_info(network_id)
        if contents is None:
            return None
        network = network or self.networks(network_id).get(network_id)
        if network is None:
            if self.has_plugin:
                raise NeutronUnreachable("neutron-server does not say which side serves it")
            network = Network(network_id, side=self.side or Side.LSN)
        return _snapshot(contents.info, network, contents.ports)

    def read_networks(
        self, listed: Mapping[str, Network], known: Mapping[str, KnownPorts | None]
    ) -> Iterator[tuple[str, Snapshot | None]]:
        """Read the networks that `known` names, many in a call. None is one gone or malformed.

        This yields nothing without our plugin, or with one that predates the call.
        """
        for network_id, contents in self.bulk.read(known) if self.has_plugin else ():
            snapshot = None
            with contextlib.suppress(MalformedPayload):
                snapshot = contents and _snapshot(contents.info, listed[network_id], contents.ports)
            yield network_id, snapshot

    def claim_networks(self) -> None:
        """Ask our plugin to schedule to this agent the networks that have no agent."""
        self._call_plugin("claim_networks", host=self.host)

    def is_passive(self) -> bool:
        """Whether our plugin has made another agent the only writer of our back end."""
        return bool(self._call_plugin("is_passive", host=self.host))

    def is_disabled(self) -> bool | None:
        """Whether an operator has disabled this agent. Only this release's plugin can tell."""
        try:
            return bool(self._call_plugin("is_disabled", host=self.host))
        except NeutronRefused as error:
            if error.is_unknown_method:
                return None
            raise

    def hosted_networks(self, networks: Mapping[str, Network]) -> dict[str, Snapshot | None]:
        """The networks scheduled to this agent. The call also auto-schedules unhosted networks.

        A network that is malformed or missing from `networks` maps to None, and needs a read.
        """
        reply = self._call(
            "1.1", "get_active_networks_info", host=self.host, enable_dhcp_filter=False
        )
        hosted: dict[str, Snapshot | None] = {}
        for info in reply.children("reply", required=True):
            network_id = info.required("id", as_id)
            hosted[network_id] = None
            try:
                if network_id in networks:
                    snapshot = _snapshot(info, networks[network_id])
                    hosted[network_id] = replace(snapshot, may_lack_ports=True)
            except MalformedPayload as error:
                LOG.warning("Network %s is malformed in the listing: %s", network_id, error)
        return hosted

    def dhcp_device_id(self, network_id: str) -> str:
        return dhcp_device_id(self.host, network_id)

    def create_dhcp_port(self, network: Network, subnet: Subnet) -> Port | None:
        """Create our DHCP port. Returns None if the network or the subnet changed meanwhile."""
        port = {
            "name": "",
            "description": self._port_description,
            "admin_state_up": True,
            "device_id": self.dhcp_device_id(network.id),
            "network_id": network.id,
            "project_id": network.project_id,
            "tenant_id": network.project_id,
            "fixed_ips": [{"subnet_id": subnet.id}],
        }
        return _port(self._call("1.1", "create_dhcp_port", host=self.host, port={"port": port}))

    def claim_dhcp_port(self, port: Port, subnet: Subnet) -> Port | None:
        """Take over a reserved DHCP port, with an address on `subnet`. None if we lost a race."""
        changes: dict[str, object] = {
            "network_id": port.network_id,
            "device_id": self.dhcp_device_id(port.network_id),
            "description": self._port_description,
        }
        if not port.addresses_on(subnet.id):
            changes["fixed_ips"] = [{"subnet_id": subnet.id}]
        reply = self._call(
            "1.1", "update_dhcp_port", host=self.host, port_id=port.id, port={"port": changes}
        )
        return _port(reply)

    def release_dhcp_port(self, network_id: str) -> None:
        device_id = self.dhcp_device_id(network_id)
        self._call(
            "1.0", "release_dhcp_port", host=self.host, network_id=network_id, device_id=device_id
        )

    def report_ready(self, port_ids: Sequence[str]) -> None:
        self._call("1.5", "dhcp_ready_on_ports", port_ids=list(port_ids))

    def _get_network_info(self, network_id: str) -> Contents | None:
        reply = self._call(
            "1.0", "get_network_info", host=self.host, network_id=network_id, enable_dhcp=None
        )
        return Contents(reply.child("reply"), None) if reply.has("reply") else None

    def _with_side_and_owner(self, network: Network, placements: Fields) -> Network:
        try:
            placement = placements.child(network.id)
            host = placement.optional("host", as_text)
            if host == self.host:
                owner = (
                    NetworkOwner.OURS
                    if placement.required("enabled", as_bool)
                    else NetworkOwner.NOBODY
                )
            else:
                owner = NetworkOwner.PEER if host else NetworkOwner.NOBODY
            side = self.side or placement.required("side", Side)
            is_theirs = placement.has("candidates")
            is_theirs &= self.host not in placement.each("candidates", as_text)
            leaves_baremetal = placement.optional("ovn_leaves_baremetal", as_bool)
        except MalformedPayload as error:
            return replace(network, defect=str(error))
        return replace(
            network,
            side=side,
            custody=owner,
            agent_host=host,
            is_meant_for_others=is_theirs,
            runs_ovn=leaves_baremetal is not None,
            ovn_leaves_baremetal=bool(leaves_baremetal),
        )

    def _call_plugin(self, method: str, /, **arguments: object) -> Any:
        return self._caller.call(LSN_PLUGIN_TOPIC, "1.0", method, **arguments)

    def _call(self, version: str, method: str, /, **arguments: object) -> Fields:
        reply = self._caller.call(PLUGIN_TOPIC, version, method, **arguments)
        return Fields({"reply": reply}, method)


def dhcp_device_id(host: str, network_id: str) -> str:
    """The `device_id` by which the server knows an agent's DHCP port."""
    return f"{_device_id_prefix(host)}-{network_id}"


@functools.lru_cache(maxsize=256)  # Each pass asks several times.
def _device_id_prefix(host: str) -> str:
    return f"dhcp{uuid.uuid5(uuid.NAMESPACE_DNS, short_host(host))}"


def short_host(host: str) -> str:
    return host.partition(".")[0]


def _cloud_facts(reply: Fields) -> CloudFacts:
    return CloudFacts(
        runs_ovn=reply.required("runs_ovn", as_bool),
        dns_domain=reply.required("dns_domain", as_text),
        dhcp_lease_duration=reply.required("dhcp_lease_duration", as_int),
        dhcp_agents=[
            RegisteredAgent(each.required("host", as_text), each.required("is_lsn_agent", as_bool))
            for each in reply.children("dhcp_agents")
        ],
    )


def _listed_network(body: Fields) -> Network:
    try:
        return parse_network(body)
    except MalformedPayload as error:
        return Network(body.required("id", as_id), defect=str(error))


def _snapshot(info: Fields, listed: Network, ports: KnownPorts | None = None) -> Snapshot:
    """Merge `info` into `listed`. `info` is newer, but lacks many of the network's fields."""
    if listed.defect:
        field, _, problem = listed.defect.partition(" ")
        raise MalformedPayload(field, problem)
    later = parse_network(info)
    network = replace(
        listed, project_id=later.project_id, admin_state_up=later.admin_state_up, mtu=later.mtu
    )
    return parse_snapshot(info, network, ports)


def _port(reply: Fields) -> Port | None:
    return parse_port(reply.child("reply")) if reply.has("reply") else None
