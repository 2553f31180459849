"""The ML2 mechanism driver `lsn`: what must happen inside ML2's own transactions."""

from typing import Any

from neutron_lib.api.definitions import portbindings, provider_net
from neutron_lib.plugins import directory
from neutron_lib.plugins.ml2 import api

from ..db.side_records import SideRecords
from ..model.resources import DHCP_OWNER
from .exceptions import PortOfAnotherDriver
from .feed import blocks
from .guards import member_subnets, rights, served_networks
from .placement import agents, cloud, new_networks
from .server.database import RequestDatabase
from .server.settings import agent_mode, check_the_pilot


class LsnMechanismDriver(api.MechanismDriver):
    def initialize(self) -> None:
        agent_mode()  # A wrong value stops the start, rather than the first request.
        check_the_pilot()
        new_networks.watch_for_provider_networks()

    def create_network_precommit(self, context: Any) -> None:
        new_networks.choose_side(context.plugin_context.elevated(), context.current)

    def update_network_precommit(self, context: Any) -> None:
        new, old = context.current, context.original
        rights.check_network(context.plugin_context, new, old)
        if new.get("router:external") and not old.get("router:external"):
            served_networks.check_external(context.plugin_context.elevated(), new["id"])
        if new.get(provider_net.SEGMENTATION_ID) != old.get(provider_net.SEGMENTATION_ID):
            _refuse_for_other_drivers(context.plugin_context.elevated(), new["id"])

    def delete_network_precommit(self, context: Any) -> None:
        SideRecords(RequestDatabase(context.plugin_context)).remove(context.current["id"])
        cloud.records(context.plugin_context).remove(context.current["id"])
        member_subnets.forget(context.plugin_context, context.current["id"])

    def create_subnet_precommit(self, context: Any) -> None:
        self._check_subnet(context, None)
        member_subnets.note(context.plugin_context, context.network.current, context.current)

    def delete_subnet_precommit(self, context: Any) -> None:
        subnet = context.current
        member_subnets.forget(context.plugin_context, subnet["network_id"], subnet["id"])

    def update_subnet_precommit(self, context: Any) -> None:
        self._check_subnet(context, context.original)

    def _check_subnet(self, context: Any, before: Any) -> None:
        rights.check_subnet(context.plugin_context, context.current, before)
        served_networks.check_subnet(context.plugin_context.elevated(), context.current, before)

    def create_port_precommit(self, context: Any) -> None:
        caller, port = context.plugin_context, context.current
        rights.check_port(caller, context.network.current, port, None)
        if port["device_owner"] == DHCP_OWNER:
            served_networks.check_dhcp_port(caller.elevated(), port)
        blocks.follow(caller.elevated(), port)

    def update_port_precommit(self, context: Any) -> None:
        caller, port = context.plugin_context, context.current
        rights.check_port(caller, context.network.current, port, context.original)
        context.lsn_is_unblocked = blocks.follow(caller.elevated(), port, context.original)

    def update_port_postcommit(self, context: Any) -> None:
        if getattr(context, "lsn_is_unblocked", False):
            blocks.finish(context.plugin_context.elevated(), [context.current["id"]])

    def delete_port_precommit(self, context: Any) -> None:
        rights.check_port(context.plugin_context, context.network.current, None, context.current)

    def bind_port(self, context: Any) -> None:
        """Bind an LSN's DHCP port. It needs no wiring, but ML2 would log a failed binding."""
        if context.current["device_owner"] != DHCP_OWNER or not context.segments_to_bind:
            return
        on_host = agents.registered(context.plugin_context.elevated(), host=[context.host])
        if any(map(agents.is_lsn_agent, on_host)):
            context.set_binding(context.segments_to_bind[0]["id"], portbindings.VIF_TYPE_OTHER, {})

    @staticmethod
    def provider_network_attribute_updates_supported() -> list[str]:
        """No LSN depends on its network's segmentation id."""
        return [provider_net.SEGMENTATION_ID]

    def get_supported_vif_types(self) -> set[str]:
        """ML2 changes a segmentation id only if some driver vouches for each port's VIF type."""
        return {portbindings.VIF_TYPE_OTHER}

    def filter_hosts_with_segment_access(
        self, context: Any, segments: Any, candidate_hosts: set[str], agent_getter: Any
    ) -> set[str]:
        """We vouch for no host. Without this method, ML2 would stop filtering for every agent."""
        return set()

    def check_vlan_transparency(self, context: Any) -> bool:
        """ML2 wants every driver's consent, and we carry no tenant traffic."""
        return True

    check_vlan_qinq = check_vlan_transparency


def _refuse_for_other_drivers(context: Any, network_id: str) -> None:
    """Bare-metal drivers use our VIF type too, and we cannot vouch for their ports."""
    for port in directory.get_plugin().get_ports(context, {"network_id": [network_id]}):
        has_our_type = port[portbindings.VIF_TYPE] == portbindings.VIF_TYPE_OTHER
        if has_our_type and port["device_owner"] != DHCP_OWNER:
            raise PortOfAnotherDriver(
                error_message=f"{provider_net.SEGMENTATION_ID} cannot be updated while port "
                f"{port['id']} is bound with the VIF type {portbindings.VIF_TYPE_OTHER}"
            )
