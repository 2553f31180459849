"""The ML2 mechanism driver `lsn`: what must happen inside ML2's own transactions."""

from typing import Any

from neutron_lib.api.definitions import portbindings
from neutron_lib.plugins import directory
from neutron_lib.plugins.ml2 import api

from ..db.side_records import SideRecords
from ..model.eligibility import why_unservable
from ..model.resources import DHCP_OWNER, Subnet
from ..model.sides import Side
from . import agents, snapshots
from .database import RequestDatabase
from .exceptions import LsnCannotServe
from .settings import agent_mode, new_networks_get_lsns


class LsnMechanismDriver(api.MechanismDriver):
    def initialize(self) -> None:
        agent_mode()  # A wrong value stops the start, rather than the first request.

    def create_network_precommit(self, context: Any) -> None:
        # No LSN serves an external network, so that stays with DHCP agents while there are any.
        if new_networks_get_lsns() and not context.current.get("router:external"):
            _records(context).add(context.current["id"], Side.LSN)

    def update_network_precommit(self, context: Any) -> None:
        if context.current.get("router:external") and not context.original.get("router:external"):
            subnets = snapshots.subnets(context.plugin_context.elevated(), context.current["id"])
            for subnet in subnets:
                _refuse_unservable(context.plugin_context, subnet, external=True)

    def delete_network_precommit(self, context: Any) -> None:
        _records(context).remove(context.current["id"])

    def create_subnet_precommit(self, context: Any) -> None:
        external = bool(context.network.current.get("router:external"))
        _refuse_unservable(context.plugin_context, snapshots.subnet(context.current), external)

    def update_subnet_precommit(self, context: Any) -> None:
        # What a forced migration left unserved can still be edited.
        if not context.original["enable_dhcp"]:
            self.create_subnet_precommit(context)

    def bind_port(self, context: Any) -> None:
        """Nothing has to be wired for an LSN's DHCP port. Unbound, it is logged as a fault."""
        if context.current["device_owner"] != DHCP_OWNER or not context.segments_to_bind:
            return
        filters = {"host": [context.host], "agent_type": ["DHCP agent"]}
        on_host = directory.get_plugin().get_agent_objects(
            context.plugin_context.elevated(), filters
        )
        if any(map(agents.is_lsn_agent, on_host)):
            context.set_binding(context.segments_to_bind[0]["id"], portbindings.VIF_TYPE_OTHER, {})

    def filter_hosts_with_segment_access(
        self, context: Any, segments: Any, candidate_hosts: set[str], agent_getter: Any
    ) -> set[str]:
        """We vouch for no host. Without this method, ML2 would stop filtering for every agent."""
        return set()

    def check_vlan_transparency(self, context: Any) -> bool:
        """ML2 wants every driver's consent, and we carry no tenant traffic."""
        return True

    check_vlan_qinq = check_vlan_transparency


def _records(context: Any) -> SideRecords:
    return SideRecords(RequestDatabase(context.plugin_context))


def _refuse_unservable(context: Any, subnet: Subnet, external: bool) -> None:
    if subnet.needs_dhcp and agents.side_of(context, subnet.network_id).takes_lsn_agent:
        others = snapshots.subnets(context.elevated(), subnet.network_id)
        if reason := why_unservable(subnet, others, external):
            raise LsnCannotServe(network=subnet.network_id, cidr=subnet.cidr, reason=reason)
