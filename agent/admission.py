"""Whether this agent may serve this cloud at all. Each refusal is a ConfigError."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

from oslo_config import cfg

from ..backend.contract import Backend
from ..conf import sources
from ..conf.loading import ConfigError
from ..model.capabilities import Capabilities
from ..model.rules.eligibility import NO_LSN_UNDER_OVN
from ..model.sides import AgentMode
from ..rpc.bus import Bus
from ..rpc.errors import NeutronUnreachable
from ..rpc.lsn_api import CONTROL_TOPIC, AgentFailed, LsnAgentClient
from ..rpc.neutron import DHCP_AGENT_TOPIC, NeutronClient, short_host
from ..rpc.plugin_api import CloudFacts

#: Takes an LSN agent's host. Returns what its heartbeats carry, or None if it does not serve.
Registration = Callable[[str], Mapping[str, Any] | None]


class PluginAbsent(ConfigError):
    """The agent waits: a server that starts opens its own queues before our plugin's."""


def require_no_ovn(
    conf: cfg.ConfigOpts, capabilities: Capabilities, facts: CloudFacts | None = None
) -> None:
    """Unless the back end can serve beside it."""
    runs_ovn = "ovn" in conf.ml2.mechanism_drivers or (facts and facts.runs_ovn)
    if runs_ovn and not capabilities.beside_ovn:
        option = sources.as_spelled(conf, "lsn", "agent_mode")
        remedy = "under OVN, use agent mode, or a back end that can serve beside it"
        raise ConfigError(f"{option}: {NO_LSN_UNDER_OVN}; {remedy}")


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


def require_same_setup_as_peers(
    ask: Registration, host: str, ours: Capabilities, database_id: str, facts: CloudFacts
) -> None:
    """An agent that takes over must know which prefixes and identities the last one has served."""
    told = {a.host: a.configurations for a in facts.dhcp_agents if "database" in a.configurations}
    last_database = told.pop(host, {}).get("database")
    for other, registered in sorted(told.items()):
        if not _shares_servers(ours, Capabilities.from_dict(registered.get("capabilities"))):
            continue
        # A peer that is starting too may have been given other options since it registered.
        running = ask(other)
        theirs = Capabilities.from_dict((running or registered).get("capabilities"))
        database = (running or registered)["database"]
        has_new_id = database == last_database and database_id == facts.cloud_id.value
        was_admitted = last_database == database_id or has_new_id
        if not _shares_servers(ours, theirs):
            continue
        if database != database_id and (running or not was_admitted):
            raise ConfigError(
                f"[database] connection: the agent on {other} writes to the same servers, and has "
                "another database. Give both one MariaDB, MySQL or PostgreSQL database, or stop "
                "that agent and run: openstack network agent delete"
            )
        # One server may have another URL on each machine, if the group is named.
        is_alike = len(ours.servers) == len(theirs.servers) and ours.proxies == theirs.proxies
        if running and not (ours.writer_group == theirs.writer_group and is_alike):
            raise ConfigError(
                f"[lsn] backend: the agent on {other} writes to some of the same servers, and "
                "lists other servers or proxies. Give both the same ones, and stop both to change "
                "them. A proxy at a path counts as another one on each machine"
            )


def _shares_servers(ours: Capabilities, theirs: Capabilities) -> bool:
    in_common = {*ours.servers, *ours.proxies} & {*theirs.servers, *theirs.proxies}
    return bool(in_common) or ours.writer_group == theirs.writer_group != ""


def _registration(bus: Bus, host: str) -> Mapping[str, Any] | None:
    if bus.consumers(f"{CONTROL_TOPIC}.{host}"):
        with contextlib.suppress(AgentFailed):  # What is left of a killed agent counts too.
            return LsnAgentClient(bus.rpc_transport).registration(host)
    return None


def admit(
    conf: cfg.ConfigOpts, bus: Bus, neutron: NeutronClient, backend: Backend, database_id: str
) -> CloudFacts | None:
    """Run every check, and return the plugin's facts. Raises NeutronError during an outage."""
    neutron.ping()  # Otherwise a server that is down would look like one without our plugin.
    facts, needs_plugin = None, backend.capabilities.needs_plugin
    try:
        facts = neutron.cloud_facts()
    except NeutronUnreachable:  # A plugin that was removed leaves its queue behind.
        if needs_plugin or neutron.mode is AgentMode.COMBINED:
            raise
    if needs_plugin and not facts:
        problem = f"{backend.name} needs our plugin; add lsn to neutron-server's service_plugins"
        raise PluginAbsent(f"[lsn] backend: {problem}")
    require_no_ovn(conf, backend.capabilities, facts)
    require_own_host(bus, conf.host, facts)
    if facts:
        ask = functools.partial(_registration, bus)
        require_same_setup_as_peers(ask, conf.host, backend.capabilities, database_id, facts)
    return facts
