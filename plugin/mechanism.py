"""The ML2 mechanism driver `lsn`: what must happen inside ML2's own transactions."""

from typing import Any

from neutron_lib.api.definitions import portbindings, provider_net
from neutron_lib.plugins.ml2 import api

from ..db.side_records import SideRecords
from ..model.resources import DHCP_OWNER
from .feed import blocks
from .guards import member_subnets, refusals, rights, served_networks
from .placement import agents, new_networks
from .placement.cloud import NetworkReader, read_network, records
from .server.database import RequestDatabase
from .server.settings import agent_mode, check_the_pilot


class LsnMechanismDriver(api.MechanismDriver):
    def initialize(self) -> None:
        agent_mode()  # A wrong value stops the start, rather than the first request.
        check_the_pilot()
        new_networks.watch_for_provider_networks()
        rights.watch_port_deletions()

    def create_network_precommit(self, context: Any) -> None:
        new_networks.choose_side(_read(context))

    def update_network_precommit(self, context: Any) -> None:
        network = _read(context)
        with refusals.at_commit(context.plugin_context):
            rights.check_network(context.plugin_context, network, context.original)
            served_networks.check_network(network, context.original)

    def delete_network_precommit(self, context: Any) -> None:
        SideRecords(RequestDatabase(context.plugin_context)).remove(context.current["id"])
        records(context.plugin_context).remove(context.current["id"])
        member_subnets.forget(context.plugin_context, context.current["id"])

    def create_subnet_precommit(self, context: Any) -> None:
        _check_subnet(context, _read(context.network), None)
        member_subnets.note(context.plugin_context, context.network.current, context.current)

    def delete_subnet_precommit(self, context: Any) -> None:
        subnet = context.current
        member_subnets.forget(context.plugin_context, subnet["network_id"], subnet["id"])

    def update_subnet_precommit(self, context: Any) -> None:
        network = read_network(context.plugin_context.elevated(), context.current["network_id"])
        _check_subnet(context, network, context.original)

    def create_port_precommit(self, context: Any) -> None:
        network, port = _read(context.network), context.current
        with refusals.at_commit(context.plugin_context):
            rights.check_port(context.plugin_context, network, port, None)
            served_networks.check_dhcp_port(network, port)
        blocks.follow(network, port)

    def update_port_precommit(self, context: Any) -> None:
        network, port = _read(context.network), context.current
        with refusals.at_commit(context.plugin_context):
            rights.check_port(context.plugin_context, network, port, context.original)
        context.lsn_is_unblocked = blocks.follow(network, port, context.original)

    def update_port_postcommit(self, context: Any) -> None:
        if getattr(context, "lsn_is_unblocked", False):
            blocks.finish(context.plugin_context.elevated(), [context.current["id"]])

    def bind_port(self, context: Any) -> None:
        """Bind an LSN's DHCP port. It needs no wiring, but ML2 would log a failed binding."""
        if context.current["device_owner"] != DHCP_OWNER or not context.segments_to_bind:
            return
        on_host = agents.registered(context.plugin_context.elevated(), host=[context.host])
        if any(agent.is_lsn_agent for agent in on_host):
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


def _read(network: Any) -> NetworkReader:
    """From ML2's `NetworkContext`."""
    return read_network(network.plugin_context.elevated(), network.current["id"], network.current)


def _check_subnet(context: Any, network: NetworkReader, before: Any) -> None:
    with refusals.at_commit(context.plugin_context):
        rights.check_subnet(context.plugin_context, network, context.current, before)
        served_networks.check_subnet(network, context.current, before)
