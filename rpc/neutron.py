"""The DHCP agent's RPC calls to neutron-server, with replies parsed into our model types."""

import contextlib
import datetime
import functools
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.messages.fields import Fields, MalformedPayload, as_bool, as_id, as_text
from ..model.messages.parsing import parse_network, parse_port, parse_snapshot
from ..model.resources import CLAIM_PREFIX, Network, Port, Subnet
from ..model.sides import AgentMode, NetworkOwner, Placement, Side
from ..model.snapshot import KnownPorts, Snapshot
from .bulk_calls import BulkCalls, Contents
from .caller import Caller
from .errors import NeutronRefused, NeutronUnreachable, NoSuchQueue, PluginMismatch
from .plugin_api import UPGRADE_BOTH, VERSION, CloudFacts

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
    "shared",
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


class NeutronClient:
    def __init__(self, caller: Caller, host: str, *, side: Side | None = Side.LSN) -> None:
        """`side` applies to every network. If None, each read asks our plugin for the side."""
        self._caller = caller
        self.side = side
        self.host = host
        self._unreported = Placement(side or Side.LSN)
        self._port_description = f"{CLAIM_PREFIX}{host}"[:255]
        #: Whether our plugin is loaded, and so reports which agent hosts each network.
        self.has_plugin = side is None
        self.bulk = BulkCalls(self._call_plugin, host)

    @property
    def mode(self) -> AgentMode:
        return next(mode for mode in AgentMode if mode.side is self.side)

    def ping(self) -> None:
        """Raises NeutronError unless the server answers, with or without our plugin."""
        self.networks(str(uuid.uuid4()))

    def cloud_facts(self) -> CloudFacts | None:
        """None if the server has never loaded our plugin. Raises PluginMismatch."""
        try:
            reply = self._call_plugin("describe")
        except NoSuchQueue:
            return None
        return CloudFacts.parse(Fields(reply, "describe")) if reply else None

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

    def networks(self, *network_ids: str) -> dict[str, Network]:
        """Every network of the cloud, or just these, without subnets and ports.

        A malformed network is listed with its `defect`, so that it is not mistaken for deleted.
        """
        filters = {"id": list(network_ids)} if network_ids else None
        reply = self._call("1.7", "get_networks", filters=filters, fields=_NETWORK_FIELDS)
        networks = list(map(_listed_network, reply.children("reply", required=True)))
        if external := [network.id for network in networks if network.external]:
            for_all = self._visible_to_all(external)
            networks = [replace(net, is_external_for_all=net.id in for_all) for net in networks]
        if not (self.has_plugin and networks):
            return {net.id: replace(net, placement=self._unreported) for net in networks}
        reply = Fields(
            self._call_plugin("get_placements", network_ids=[net.id for net in networks]),
            "get_placements",
        )
        return {net.id: self._placed(net, reply) for net in networks}

    def network_ids(self) -> set[str]:
        return self.bulk.network_ids() if self.has_plugin else set(self.networks())

    def read_network(
        self, network_id: str, network: Network | None = None, known: KnownPorts | None = None
    ) -> Snapshot | None:
        """Read a network; None if it is gone. Passing a freshly listed `network` saves a call."""
        if self.has_plugin:
            [(_, contents)] = self.bulk.read({network_id: known})
        else:
            contents = self._get_network_info(network_id)
        if contents is None:
            return None
        network = network or self.networks(network_id).get(network_id)
        if network is None:
            if self.has_plugin:
                raise NeutronUnreachable("neutron-server does not say which side serves it")
            network = Network(network_id, placement=self._unreported)
        return _snapshot(contents.info, network, contents.ports)

    def read_networks(
        self, listed: Mapping[str, Network], known: Mapping[str, KnownPorts | None]
    ) -> Iterator[tuple[str, Snapshot | None]]:
        """Read the networks that `known` names, many in a call. None is one gone or malformed.

        This yields nothing without our plugin.
        """
        for network_id, contents in self.bulk.read(known) if self.has_plugin else ():
            snapshot = None
            with contextlib.suppress(MalformedPayload):
                snapshot = contents and _snapshot(contents.info, listed[network_id], contents.ports)
            yield network_id, snapshot

    def claim_networks(self) -> None:
        """Ask our plugin to schedule to this agent the networks that have no agent."""
        self._call_plugin("claim_networks", host=self.host)

    def hold_writer(self, writer_group: str, seconds: int, *, is_writing: bool) -> bool:
        """Ask to be the group's only writer for `seconds` from now."""
        arguments = {"writer_group": writer_group, "seconds": seconds, "is_writing": is_writing}
        return bool(self._call_plugin("hold_writer", host=self.host, **arguments))

    def is_disabled(self) -> bool:
        """Whether an operator has disabled this agent. Only our plugin can tell."""
        return bool(self._call_plugin("is_disabled", host=self.host))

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

    def report_ready(self, ports: Sequence[Port]) -> list[Port]:
        """Returns the present versions of those that have changed. Only our plugin compares."""
        if self.has_plugin:
            return self.bulk.lift_blocks(ports)
        self._call("1.5", "dhcp_ready_on_ports", port_ids=[port.id for port in ports])
        return []

    def _visible_to_all(self, network_ids: list[str]) -> set[str]:
        """Only an administrator can let every project see a network, by an RBAC entry for `*`."""
        arguments = {"filters": {"id": network_ids}, "fields": ["id"]}
        reply = self._caller.call(
            PLUGIN_TOPIC, "1.7", "get_networks", as_stranger=True, **arguments
        )
        listed = Fields({"reply": reply}, "get_networks").children("reply", required=True)
        return {network.required("id", as_id) for network in listed}

    def _get_network_info(self, network_id: str) -> Contents | None:
        reply = self._call(
            "1.0", "get_network_info", host=self.host, network_id=network_id, enable_dhcp=None
        )
        return Contents(reply.child("reply"), None) if reply.has("reply") else None

    def _placed(self, network: Network, placements: Fields) -> Network:
        try:
            told = placements.child(network.id)
            placement = self._placement(told)
        except MalformedPayload as error:
            return replace(network, defect=str(error))
        return replace(network, placement=placement, is_provider=told.has("is_provider"))

    def _placement(self, told: Fields) -> Placement:
        host = told.optional("host", as_text)
        if host == self.host:
            owner = NetworkOwner.OURS if told.required("enabled", as_bool) else NetworkOwner.NOBODY
        else:
            owner = NetworkOwner.PEER if host else NetworkOwner.NOBODY
        is_candidate = self.host in told.each("candidates", as_text)
        return Placement(
            self.side or told.required("side", Side),
            owner,
            agent_host=host,
            is_meant_for_others=told.has("candidates") and not is_candidate,
            runs_ovn=told.has("ovn_leaves_baremetal"),
            ovn_leaves_baremetal=bool(told.optional("ovn_leaves_baremetal", as_bool)),
        )

    def _call_plugin(self, method: str, /, **arguments: object) -> Any:
        try:
            return self._caller.call(LSN_PLUGIN_TOPIC, VERSION, method, **arguments)
        except NeutronRefused as error:
            if error.kind == "UnsupportedVersion":
                problem = f"neutron-server's plugin lacks version {VERSION} of our calls"
                raise PluginMismatch(f"{problem}; {UPGRADE_BOTH}") from error
            raise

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


def _listed_network(body: Fields) -> Network:
    try:
        network, kind = parse_network(body), body.optional("provider:network_type", str)
        is_shared = body.optional("shared", as_bool) and all(network.physical_networks)
        return replace(network, is_provider=kind == "flat" or bool(is_shared))
    except MalformedPayload as error:
        return Network(body.required("id", as_id), defect=str(error))


def _snapshot(info: Fields, listed: Network, ports: KnownPorts | None = None) -> Snapshot:
    """Merge `info` into `listed`. `info` is newer, but lacks many of the network's fields."""
    if listed.defect:
        raise MalformedPayload("the network", f"is malformed: {listed.defect}")
    later = parse_network(info)
    network = replace(
        listed, project_id=later.project_id, admin_state_up=later.admin_state_up, mtu=later.mtu
    )
    return parse_snapshot(info, network, ports)


def _port(reply: Fields) -> Port | None:
    return parse_port(reply.child("reply")) if reply.has("reply") else None
