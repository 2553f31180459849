"""Whether this agent may serve this cloud at all. Each refusal is a ConfigError."""

import uuid

from oslo_config import cfg

from ..backend.contract import Backend
from ..conf import sources
from ..conf.loading import ConfigError
from ..model.capabilities import Capabilities
from ..model.eligibility import NO_LSN_UNDER_OVN
from ..rpc.bus import Bus
from ..rpc.lsn_api import CONTROL_TOPIC
from ..rpc.neutron import DHCP_AGENT_TOPIC, NeutronClient, short_host
from ..rpc.plugin_api import CloudFacts


def require_no_ovn(
    conf: cfg.ConfigOpts, capabilities: Capabilities, facts: CloudFacts | None = None
) -> None:
    """Unless the back end can serve beside it."""
    runs_ovn = "ovn" in conf.ml2.mechanism_drivers or (facts and facts.runs_ovn)
    if runs_ovn and not capabilities.beside_ovn:
        option = sources.as_spelled(conf, "lsn", "agent_mode")
        raise ConfigError(f"{option}: {NO_LSN_UNDER_OVN}; under OVN, use agent mode, or Kea")


def require_own_host(bus: Bus, host: str, facts: CloudFacts | None = None) -> None:
    """Agents whose hosts agree up to the first dot take each other's DHCP ports for their own.

    The plugin lists every agent. Without it, only the broker's queues show who is running.
    """
    registered = facts.dhcp_agents if facts else ()
    alike = [agent for agent in registered if short_host(agent.host) == short_host(host)]
    dhcp_agent_hosts = {agent.host for agent in alike if not agent.is_lsn_agent}
    for other in sorted({short_host(host), *(agent.host for agent in alike)} - {host}):
        if other in dhcp_agent_hosts or bus.consumers(f"{DHCP_AGENT_TOPIC}.{other}"):
            raise ConfigError(
                f"host: Neutron cuts hosts at the first dot, so we would share DHCP ports with the "
                f"agent on {other}; choose a host such as {short_host(host)}-lsn"
            )
    # An LSN agent reads both queues. What is left of a killed one can skew the counts for a
    # minute, so they prove a DHCP agent only if we never ran here, or the server lists one.
    ours = bus.consumers(f"{CONTROL_TOPIC}.{host}")
    everyone = bus.consumers(f"{DHCP_AGENT_TOPIC}.{host}") or 0
    if everyone > (ours or 0) and (ours is None or host in dhcp_agent_hosts):
        raise ConfigError(
            f"host: a DHCP agent runs as {host}, and we would take its events; "
            f"stop it, or choose a host such as {short_host(host)}-lsn"
        )


def admit(
    conf: cfg.ConfigOpts, bus: Bus, neutron: NeutronClient, backend: Backend
) -> CloudFacts | None:
    """Run every check, and return the plugin's facts. Raises NeutronError during an outage."""
    neutron.networks(str(uuid.uuid4()))  # Or a server that is down would pass for a stock one.
    facts = neutron.cloud_facts()
    if backend.capabilities.needs_plugin and not facts:
        problem = f"{backend.name} needs our plugin; add lsn to neutron-server's service_plugins"
        raise ConfigError(f"[lsn] backend: {problem}")
    require_no_ovn(conf, backend.capabilities, facts)
    require_own_host(bus, conf.host, facts)
    return facts
