"""The differences between DHCP agents and an LSN that guests notice, but that stop no move."""

from collections.abc import Iterator, Sequence
from typing import Any

from neutron_lib.plugins import directory
from oslo_config import cfg

from ..model.dhcp_options import DhcpSettings, differences_from_neutron
from ..model.metadata import why_no_metadata
from ..model.serving import has_router, is_all_ovns
from . import capabilities, snapshots
from .agents import Agent, settings_of
from .settings import runs_ovn

_PORTS_NAMED = 3


def for_guests(
    context: Any, network_id: str, lsn_agent: Agent, dhcp_agents: Sequence[Agent]
) -> list[str]:
    if not any(s.is_ipv4 and s.enable_dhcp for s in snapshots.subnets(context, network_id)):
        return []
    names = [] if capabilities.of(lsn_agent).host_names else _host_names(context, network_id)
    metadata = _metadata(context, network_id, lsn_agent) if dhcp_agents else ()
    return [*_options(lsn_agent, dhcp_agents), *names, *metadata]


def _metadata(context: Any, network_id: str, lsn_agent: Agent) -> Iterator[str]:
    """DHCP agents do not report whether they serve metadata. If ours should, it is an obstacle."""
    abilities = capabilities.of(lsn_agent)
    if abilities.has_metadata_on_every_link:
        return
    snapshot = snapshots.snapshot(context, network_id)
    for subnet in sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr):
        if not (subnet.is_ipv4 and subnet.enable_dhcp) or is_all_ovns(snapshot, subnet):
            continue
        why = why_no_metadata(snapshot, subnet, abilities)
        if why is None and (runs_ovn() or has_router(snapshot, subnet)):
            continue  # The route is the one that DHCP agents give.
        if why is None:
            yield (
                f"running guests of {subnet.cidr} would lack metadata until they get their next "
                "lease, if DHCP agents have routed it to themselves"
            )
        elif not settings_of(lsn_agent).isolated_metadata:
            yield (
                f"guests of {subnet.cidr} would lose metadata, if DHCP agents give it to them "
                f"(enable_isolated_metadata or force_metadata), since {why}"
            )


def _options(lsn_agent: Agent, dhcp_agents: Sequence[Agent]) -> Iterator[str]:
    told = lsn_agent.configurations
    ours = DhcpSettings(told["domain_name"], told["default_lease_time"])
    # dhcp_agent.ini may override the server's duration, and its heartbeat reports that.
    told_by = directory.get_plugin().get_configuration_dict
    reported = (told_by(agent).get("dhcp_lease_duration") for agent in dhcp_agents)
    duration = next((d for d in reported if d is not None), cfg.CONF.dhcp_lease_duration)
    yield from differences_from_neutron(ours, cfg.CONF.dns_domain or "", duration)


def _host_names(context: Any, network_id: str) -> Iterator[str]:
    core = directory.get_plugin()
    if "dns-integration" not in core.supported_extension_aliases:
        return
    ports = core.get_ports(context, {"network_id": [network_id]}, ["id", "dns_name"])
    if named := sorted(port["id"] for port in ports if port.get("dns_name")):
        more = f" and {len(named) - _PORTS_NAMED} more" if len(named) > _PORTS_NAMED else ""
        listed = ", ".join(named[:_PORTS_NAMED]) + more
        yield f"DHCP agents give these ports their dns_name as host name, and LSNs do not: {listed}"
