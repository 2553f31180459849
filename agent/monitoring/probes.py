"""What /health looks at."""

from ...backend.errors import RetryLater
from ...db.database import EngineDatabase
from ...model.sides import AgentMode
from ...rpc.bus import Bus
from ..core import Agent
from .health import Probe


def probes(agent: Agent, bus: Bus, database: EngineDatabase) -> dict[str, Probe]:
    def probe_backend() -> None:
        if degraded := agent.backend.check().degraded:
            raise RetryLater(f"degraded: {degraded}")
        # A back end that is read-only passes its check, and shows only in what waits for it.
        for state in agent.status.states():
            if state.waits_for_backend:
                raise RetryLater(f"network {state.network_id} waits: {state.waiting}")

    def probe_server() -> None:
        if not agent.fence.is_confirmed:
            raise RetryLater("it does not answer our heartbeats")
        if agent.is_disabled:
            raise RetryLater("it has this agent disabled, so it serves no new port")

    always = {"broker": bus.probe, "database": database.ping, "ipam": agent.ipam.driver.ping}
    if agent.mode is AgentMode.AGENT:
        return dict(always)
    return {**always, agent.backend.name: probe_backend, "neutron-server": probe_server}
