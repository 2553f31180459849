"""What LSN agents may ask of the plugin."""

from typing import Any

import oslo_messaging
from neutron_lib.db import api as db_api
from neutron_lib.plugins import directory
from oslo_config import cfg

from ...db.cloud_records import CloudRecords
from ...db.neutron.tables import NeutronTables
from ...model.messages.fields import canonical_id
from ...model.sides import Side
from ...rpc.network_pages import Json, Pager
from ...rpc.plugin_api import VERSION, CloudFacts, RegisteredAgent
from ..placement import agents, writers
from ..placement.cloud import CloudReader
from ..placement.picture import Agent
from ..server import providers
from ..server.database import ReadingDatabase, SeparateDatabase
from ..server.settings import agent_mode, ovn_leaves_baremetal, runs_ovn
from . import blocks
from .network_source import NetworkSource


class AgentEndpoint:
    target = oslo_messaging.Target(version=VERSION)

    def describe(self, context: Any) -> dict[str, Any]:
        conf = cfg.CONF
        with db_api.CONTEXT_READER.using(context):
            cloud_id = CloudRecords(ReadingDatabase(context)).read()
            registered = list(map(_registered, agents.registered(context)))
        return CloudFacts(
            cloud_id or CloudRecords(SeparateDatabase()).get(),
            agent_mode().value,
            conf.network_scheduler_driver,
            conf.ipam_driver,
            conf.agent_down_time,
            runs_ovn(),
            conf.dns_domain or "",
            conf.dhcp_lease_duration,
            registered,
        ).as_dict()

    def claim_networks(self, context: Any, host: str) -> None:
        directory.get_plugin().auto_schedule_networks(context, host)

    @db_api.retry_db_errors  # type: ignore[untyped-decorator]
    def hold_writer(
        self, context: Any, host: str, writer_group: str, seconds: int, is_writing: bool
    ) -> bool:
        """Whether `host` alone may write to the group's servers for the next `seconds`.

        An agent that is refused stops writing, and asks again at once with `is_writing` false. Only
        then may its row go to another before its time is up.
        """
        return writers.hold(context, host, writer_group, seconds, is_writing=is_writing)

    def is_disabled(self, context: Any, host: str) -> bool:
        return not all(map(agents.is_enabled, agents.registered(context, host=[host])))

    def get_network_ids(self, context: Any) -> list[str]:
        return list(NeutronTables(ReadingDatabase(context)).network_ids())

    def read_networks(
        self, context: Any, host: str, digests: dict[str, str | None]
    ) -> dict[str, Json | None]:
        with db_api.CONTEXT_READER.using(context):
            return Pager(NetworkSource(context, host)).read_networks(digests)

    def read_more_ports(self, context: Any, network_id: str, marker: str, digest: str) -> Json:
        return Pager(NetworkSource(context)).read_more_ports(network_id, marker, digest)

    @db_api.retry_db_errors  # type: ignore[untyped-decorator]
    def lift_blocks(self, context: Any, versions: dict[str, str]) -> list[Json]:
        """`versions` has `Port.version` by port id. Returns the ports that wait in another one."""
        source = NetworkSource(context)
        return blocks.lift(context, versions, source.ports_by_id)

    def get_placements(self, context: Any, network_ids: list[str]) -> dict[str, dict[str, Any]]:
        """Each network's side, its LSN agent if it has one, and which ports OVN leaves to that."""
        sides = agents.sides(context, network_ids)
        if on_agents := [key for key, side in sides.items() if side.is_on_agents]:
            agents.adopt(context, on_agents)
            sides |= agents.sides(context, on_agents)
        ovn = {"ovn_leaves_baremetal": ovn_leaves_baremetal()} if runs_ovn() else {}
        placements: dict[str, dict[str, Any]] = {
            key: {"side": side.value, **ovn} for key, side in sides.items()
        }
        with db_api.CONTEXT_READER.using(context):
            hosting = agents.hosting(context, network_ids)
            provider_ids = providers.among(context, network_ids)
        cloud = CloudReader(context)
        for key, side in sides.items():
            if canonical_id(key) in provider_ids:
                placements[key]["is_provider"] = True
            if ours := [agent for agent in hosting[canonical_id(key)] if agent.is_lsn_agent]:
                # If another scheduler has bound two, every reply names the same one.
                placements[key] |= {"host": ours[-1].host, "enabled": agents.is_enabled(ours[-1])}
            elif side is Side.MIGRATING:  # Or every back end would build an LSN for it.
                placements[key]["candidates"] = _candidates(cloud, key)
        return placements


def _registered(agent: Agent) -> RegisteredAgent:
    told = agent.configurations if agent.is_lsn_agent else {}
    return RegisteredAgent(agent.host, agent.is_lsn_agent, told)


def _candidates(cloud: CloudReader, network_id: str) -> list[str]:
    found = directory.get_plugin().get_networks(cloud.context, {"id": [network_id]})
    return [a.host for body in found for a in cloud.network(network_id, body).choice.eligible]
