"""What /health looks at."""

from ...db.database import EngineDatabase
from ...rpc.bus import Bus
from ..core import Agent
from ..status import MustWait
from .health import Probe


def probes(agent: Agent, bus: Bus, database: EngineDatabase) -> dict[str, Probe]:
    found: dict[str, Probe] = {
        "broker": bus.probe,
        "database": database.ping,
        "ipam": agent.ipam.driver.ping,
    }
    if lsns := agent.lsns:

        def probe_nsx() -> None:
            lsns.check()
            # One that is read-only passes that, and shows only in what waits for it.
            for network_id in agent.status.waiting_for_nsx.copy():
                raise MustWait(
                    f"network {network_id} waits: {agent.status.waiting.get(network_id)}"
                )

        def probe_server() -> None:
            if not agent.lease.is_confirmed:
                raise MustWait("it does not answer our heartbeats")

        found |= {"nsx": probe_nsx, "neutron-server": probe_server}
    return found
