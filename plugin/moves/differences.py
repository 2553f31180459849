"""How the domain and the lease time would differ for guests. The operator has chosen that."""

from collections.abc import Iterator, Sequence
from typing import Any

from neutron_lib.plugins import directory
from oslo_config import cfg

from ...model.dhcp_options import DhcpSettings, differences_from_neutron
from ..placement import agents
from ..placement.agents import Agent
from ..server import snapshots


def for_guests(
    context: Any, network_id: str, lsn_agent: Agent, dhcp_agents: Sequence[Agent]
) -> Iterator[str]:
    if not any(s.is_ipv4 and s.enable_dhcp for s in snapshots.subnets(context, network_id)):
        return
    told = agents.configurations_of(lsn_agent)
    if "domain_name" not in told:  # The stored heartbeat may be from before an upgrade.
        return
    ours = DhcpSettings(told["domain_name"], told["default_lease_time"])
    # dhcp_agent.ini may override the server's duration, and its heartbeat reports that.
    told_by = directory.get_plugin().get_configuration_dict
    reported = (told_by(agent).get("dhcp_lease_duration") for agent in dhcp_agents)
    duration = next((d for d in reported if d is not None), cfg.CONF.dhcp_lease_duration)
    yield from differences_from_neutron(ours, cfg.CONF.dns_domain or "", duration)
