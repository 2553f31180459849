"""What LSN agents may ask of the plugin."""

import dataclasses
from typing import Any

import oslo_messaging
from neutron_lib.plugins import directory
from oslo_config import cfg

from ..model.fields import canonical_id
from ..rpc.neutron import CloudFacts, PluginSettings, RegisteredAgent
from . import agents, capabilities
from .settings import agent_mode, runs_ovn


class AgentEndpoint:
    target = oslo_messaging.Target(version="1.0")

    def describe(self, context: Any) -> dict[str, Any]:
        conf = cfg.CONF
        settings = PluginSettings(
            agent_mode().value,
            conf.network_scheduler_driver,
            conf.ipam_driver,
            conf.agent_down_time,
        )
        return dataclasses.asdict(settings)

    def describe_cloud(self, context: Any) -> dict[str, Any]:
        registered = [
            RegisteredAgent(agent.host, agents.is_lsn_agent(agent))
            for agent in agents.registered(context)
        ]
        conf = cfg.CONF
        facts = CloudFacts(runs_ovn(), conf.dns_domain or "", conf.dhcp_lease_duration, registered)
        return dataclasses.asdict(facts)

    def claim_networks(self, context: Any, host: str) -> None:
        directory.get_plugin().auto_schedule_networks(context, host)

    def is_passive(self, context: Any, host: str) -> bool:
        found = agents.registered(context, host=[host])
        return any(capabilities.is_passive(context, agent) for agent in found)

    def get_placements(self, context: Any, network_ids: list[str]) -> dict[str, dict[str, Any]]:
        """Each network's side, and its LSN agent if it has one."""
        sides = agents.sides(context, network_ids)
        if on_agents := [key for key, side in sides.items() if side.is_on_agents]:
            agents.adopt(context, on_agents)
            sides |= agents.sides(context, on_agents)
        placements = {key: {"side": side.value} for key, side in sides.items()}
        hosting = agents.lsn_agents_of(context, network_ids)
        return {k: side | _host(hosting.get(canonical_id(k))) for k, side in placements.items()}


def _host(agent: agents.Agent | None) -> dict[str, Any]:
    return {"host": agent.host, "enabled": agents.is_enabled(agent)} if agent else {}
