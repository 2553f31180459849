"""Casting the changes for which the stock server sends no cast."""

from typing import Any

from neutron_lib import constants
from neutron_lib import rpc as neutron_rpc
from neutron_lib.api.definitions import portbindings
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from oslo_config import cfg

from ...rpc.lsn_api import DhcpAgentsClient, LsnAgentClient
from ..placement import agents
from ..placement.cloud import read_network
from ..placement.picture import Agent
from ..server.ids import with_canonical_ids
from ..server.settings import runs_ovn

#: The stock server casts an update of a port only if one of these changed.
_CAST_FIELDS = (
    "fixed_ips",
    "mac_address",
    "extra_dhcp_opts",
    "dns_name",
    "dns_assignment",
    "dns_domain",
)
_DEVICE_FIELDS = ("device_id", "device_owner")
#: An IPAM driver may show this.
_LABEL_FIELDS = ("name",)
_FLOATING_IP_FIELDS = (
    *("id", "project_id", "tenant_id", "floating_network_id", "floating_ip_address"),
    *("port_id", "fixed_ip_address"),
)
#: This decides whether OVN answers a port itself.
_OVN_FIELDS = (portbindings.VNIC_TYPE,)


class Announcer:
    """An LSN agent hears of every change. A DHCP agent hears of its networks' changes just once.

    With `dhcp_agent_notification`, the server casts to the hosting agents itself, and we only
    fill in. Without it we also schedule, and an LSN agent casts on to the DHCP agents.
    """

    def __init__(self) -> None:
        for resource in (resources.NETWORK, resources.SUBNET, resources.PORT):
            for event in (events.AFTER_CREATE, events.AFTER_UPDATE, events.AFTER_DELETE):
                registry.subscribe(self._after_change, resource, event)
        registry.subscribe(self._remember_hosts, resources.NETWORK, events.BEFORE_DELETE)
        for event in (events.AFTER_CREATE, events.AFTER_DELETE):
            registry.subscribe(self._after_segment_change, resources.SEGMENT, event)
        for event in (events.AFTER_CREATE, events.AFTER_UPDATE):
            registry.subscribe(self._after_floating_ip_change, resources.FLOATING_IP, event)

    def _after_floating_ip_change(
        self, resource: str, event: str, trigger: Any, payload: Any
    ) -> None:
        """A new one is announced as an update too: its port has had events of its own."""
        body = {name: payload.latest_state.get(name) for name in _FLOATING_IP_FIELDS}
        LsnAgentClient(neutron_rpc.TRANSPORT).tell_all(
            _origin(payload.context), "floatingip.update.end", {"floatingip": body}
        )

    def _after_segment_change(self, resource: str, event: str, trigger: Any, payload: Any) -> None:
        """A network's physical networks decide whether its guests may have metadata."""
        if payload.metadata.get("for_net_delete"):  # That transaction is still open.
            return
        context, network_id = payload.context.elevated(), payload.latest_state["network_id"]
        if ours := read_network(context, network_id).lsn_agents:
            message = {"network": {"id": network_id}}
            self._send(context, "network.update.end", message, ours, server_has_cast=False)

    def _remember_hosts(self, resource: str, event: str, trigger: Any, payload: Any) -> None:
        # The bindings are deleted along with the network.
        network = read_network(payload.context.elevated(), payload.resource_id)
        payload.context.lsn_last_hosts = network.hosting

    def _after_change(self, resource: str, event: str, trigger: Any, payload: Any) -> None:
        context, body = payload.context.elevated(), with_canonical_ids(payload.latest_state)
        name = f"{resource}.{event.removeprefix('after_')}.end"
        server_casts = cfg.CONF.dhcp_agent_notification
        if name == "port.update.end" and not _changed(payload, _CAST_FIELDS):
            if not _changed(payload, _DEVICE_FIELDS + _LABEL_FIELDS + _OVN_FIELDS * runs_ovn()):
                return
            server_has_cast = False
        else:
            server_has_cast = server_casts
        # The server tells only the hosts of a subnet's segment, and an LSN agent need not be one.
        if resource == resources.SUBNET and body.get("segment_id") and "delete" not in name:
            server_has_cast = False
        network_id = body["id" if resource == resources.NETWORK else "network_id"]
        if name == "network.create.end":
            self._announce_network(context, network_id)
            return
        if not server_casts and _calls_for_scheduling(name, body):
            self._schedule(context, network_id)
        if name == "network.delete.end":
            hosting = getattr(payload.context, "lsn_last_hosts", [])
        else:
            hosting = read_network(context, network_id).hosting
        self._send(context, name, _message(resource, name, body), hosting, server_has_cast)

    def _announce_network(self, context: Any, network_id: str) -> None:
        # Schedule at once: Neutron blocks a port for DHCP only if its network has an agent.
        if read_network(context, network_id).side.takes_lsn_agent:
            self._schedule(context, network_id)

    def _schedule(self, context: Any, network_id: str) -> None:
        core = directory.get_plugin()
        if bound := core.schedule_network(context, core.get_network(context, network_id)):
            message = {"network": {"id": network_id}}
            hosting = list(map(agents.parse, bound))
            self._send(context, "network.create.end", message, hosting, server_has_cast=False)

    def _send(
        self, context: Any, name: str, message: object, hosting: list[Agent], server_has_cast: bool
    ) -> None:
        origin = _origin(context)
        hosting = list(filter(agents.is_enabled, hosting))
        ours = [agent.host for agent in hosting if agent.is_lsn_agent]
        legacy = [agent.host for agent in hosting if not agent.is_lsn_agent]
        if not server_has_cast:
            for host in ours:
                DhcpAgentsClient(neutron_rpc.TRANSPORT).cast(origin, host, name, message)
        if legacy and not cfg.CONF.dhcp_agent_notification:
            LsnAgentClient(neutron_rpc.TRANSPORT).relay(origin, name, message, legacy)
        if not ours:
            LsnAgentClient(neutron_rpc.TRANSPORT).tell_all(origin, name, message)


def _origin(context: Any) -> dict[str, object]:
    return {"request_id": context.request_id, "is_admin": True}


def _changed(payload: Any, fields: tuple[str, ...]) -> bool:
    before, after = payload.states[0] or {}, payload.latest_state
    return any(before.get(field) != after.get(field) for field in fields)


def _calls_for_scheduling(name: str, body: Any) -> bool:
    is_reserved = body.get("device_id") == constants.DEVICE_ID_RESERVED_DHCP_PORT
    return name in ("subnet.create.end", "port.create.end") and not is_reserved


def _message(resource: str, name: str, body: Any) -> dict[str, Any]:
    """The payload, in the shape of the server's own casts."""
    if not name.endswith(".delete.end"):
        return {resource: body}
    kept = {key: body[key] for key in ("network_id", "fixed_ips") if key in body}
    return {f"{resource}_id": body["id"], **kept}
