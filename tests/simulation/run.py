"""One run: operations under faults, then calm, and the checks of each."""

import hashlib
import traceback
from dataclasses import dataclass

from tests.simulation.agreement import require
from tests.simulation.kea.world import KeaWorld
from tests.simulation.node import RESYNC_SECONDS
from tests.simulation.world import World

WORLDS = {"nsx": World, "kea": KeaWorld}
#: Seconds after an operation. Most fall into the agent's work on the one before.
_PAUSES = (0, 0, 0.005, 0.02, 0.05, 0.2, 1, 5, 40)


@dataclass(frozen=True)
class Result:
    seed: int
    failure: str | None
    steps: list[str]
    #: How often each invariant had something to judge.
    judged: dict[str, int]

    @property
    def fingerprint(self):
        return hashlib.sha256("\n".join(self.steps).encode()).hexdigest()[:12]


def run(seed, operations, backend="nsx"):
    with WORLDS[backend](seed) as world:
        try:
            _simulate(world, operations)
        except Exception as error:  # noqa: BLE001 (it is the result)
            is_verdict = type(error).__name__ == "Violation"
            failure = str(error) if is_verdict else "".join(traceback.format_exception(error))
        else:
            failure = None
        return Result(seed, failure, list(world.steps), dict(world.checks.judged))


def _simulate(world, count):
    operations, faults, agreement = (
        world.Operations(world),
        world.Faults(world),
        world.Agreement(world),
    )
    world.scheduler.run_for(1)
    for _ in range(count):
        operations.do_one()
        faults.maybe_strike()
        world.scheduler.run_for(world.chance.choice(_PAUSES))

    # Disabled agents, unfinished moves, malformed ports and an unreadable network stay for now.
    world.log("calm", "faults stop")
    _stop_faults(world)
    _resync(world, times=2, is_periodic=True)
    agreement.check()

    world.log("calm", "the operator mends the rest")
    world.neutron.malformed.clear()
    world.unreadable_network = None
    for host in world.nodes:
        operations.enable(host, True)
    for network_id in world.neutron.networks:
        if (side := world.neutron.sides[network_id]) in ("migrating", "leaving"):
            world.moves.start(network_id, to_lsn=side == "migrating")
    _wait_until(world, lambda: not world.moves.running, "a move does not end")
    world.scheduler.run_for(100)  # For the retries of the networks that have been waiting.
    _resync(world, times=2)
    agreement.check()

    world.log("calm", "an idle resync")
    before = _writes(world)
    _resync(world, times=1)
    require(_writes(world) == before, f"an idle resync writes: {before} to {_writes(world)}")

    world.log("calm", "neutron-server runs on an empty database")
    leases = world.leases()
    faults.empty_neutron(seconds=30)
    require(world.leases() == leases, f"an emptied Neutron costs {leases - world.leases()}")
    for network_id in filter(world.neutron.active_hosts, world.neutron.networks):
        served = world.checks.identities_served(network_id)
        require(not served, f"{network_id} keeps {served}, which Neutron does not confirm")
    _resync(world, times=1)
    agreement.check()
    agreement.check_recovery()


def _stop_faults(world):
    world.faults = []
    world.outages.clear()
    world.scheduler.run_for(1)  # A kill or a pause may be on its way.

    def is_calm():
        nodes = world.nodes.values()
        are_up = all(node.agent and node.process.paused_until < world.now for node in nodes)
        is_sent = not (world.in_flight or any(node.has_backlog() for node in nodes))
        return are_up and is_sent and not world.moves.running

    _wait_until(world, is_calm, "messages keep coming")


def _resync(world, times, is_periodic=False):
    """Waits for each agent's resyncs, and then for the retries of their work.

    Simulating the wait for a periodic one is slow, so they are usually asked for.
    """
    agents = [node.agent for node in world.nodes.values()]

    for number in range(times):
        goals = [(agent, agent.resyncs.completed + 1) for agent in agents]
        for agent in () if is_periodic and not number else agents:
            agent.triggers.resync.fire()
        with world.idling():
            _wait_until(
                world,
                lambda goals=goals: all(a.resyncs.completed >= n for a, n in goals),
                "no resync ends",
            )
        world.scheduler.run_for(10)
    with world.idling():
        world.scheduler.run_for(RESYNC_SECONDS / 2 - 10)

    held = [(node, node.agent.orphans.held_back) for node in world.nodes.values()]
    for node, network_ids in held:
        for network_id in sorted(network_ids - world.second_cloud):
            world.log("calm", f"the operator confirms {network_id} to {node.host}")
            node.ask(lambda control, key=network_id: control.sync(key, may_delete=True))
    # An unreadable network may occupy the only worker for a while.
    world.scheduler.run_for(RESYNC_SECONDS / 2 if world.unreadable_network else 15)


def _wait_until(world, condition, complaint):
    deadline = world.now + 5 * RESYNC_SECONDS
    while not condition():
        require(world.now < deadline, complaint)
        world.scheduler.run_for(1)


def _writes(world):
    rows = world.database.run(lambda db: db.exec_driver_sql("SELECT total_changes()").scalar())
    return {
        "back end": world.backend_writes(),
        "rows": rows,
        "ports": len(world.neutron.versions),
    }
