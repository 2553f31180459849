"""What our agent costs a real neutron-server, and how one tenant's ports delay another's."""

import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tools.lab.neutron.counted_cloud import CountedCloud
from tools.lab.waiting import eventually

from .tables import heading, row, spread, verdict

NETWORKS, PORTS_A_NETWORK = 200, 10
UNBOUND = 60
BOOTS = 5
_OTHER_PROJECT = "b2" * 16
_PATIENCE_SECONDS = 300


def fairness(cloud: CountedCloud, name: str) -> bool:
    ours, theirs = cloud.add_network(1), cloud.add_network(1)
    cloud.settle()
    quiet = [cloud.time_a_boot(ours) for _ in range(BOOTS)]
    unbound = cloud.add_instances(theirs, UNBOUND, project_id=_OTHER_PROJECT)
    began, ids = time.monotonic(), {port["id"] for port in unbound}
    busy = [cloud.time_a_boot(ours) for _ in range(BOOTS)]

    def is_over() -> bool:
        return not ids & cloud.blocked() or time.monotonic() > began + _PATIENCE_SECONDS

    eventually(is_over, timeout=2 * _PATIENCE_SECONDS, pause=0.5)
    seconds, left = time.monotonic() - began, len(ids & cloud.blocked())
    slower = max(busy) / statistics.median(quiet)
    row(
        *(name, spread(quiet, " s"), spread(busy, " s")),
        f"{slower:.1f}x; {verdict('at most 3x', slower <= 3)}",
        f"{left} are left" if left else f"within {seconds:.0f} s",
        verdict(f"within {_PATIENCE_SECONDS} s", not left),
    )
    return slower <= 3 and not left


def load(cloud: CountedCloud) -> bool:
    for _ in range(NETWORKS):
        cloud.add_network(PORTS_A_NETWORK)
    heading("Work", "Time", "Calls", "Server's CPU", "SQL statements", "Target")
    all_met = True
    for name, work, most in (
        ("Restarting the agent", cloud.restart_agent, 300),
        ("A resync with nothing changed", cloud.resync, 100),
    ):
        with cloud.costing() as cost:
            work()
        statements = cost.statements.total()
        all_met &= statements <= most
        row(
            *(name, f"{cost.seconds:.1f} s", f"{cost.calls.total():,}"),
            *(f"{cost.server_cpu_seconds:.1f} s", f"{statements:,}"),
            verdict(f"at most {most}", statements <= most),
        )
    return all_met


def main() -> bool:
    with tempfile.TemporaryDirectory() as directory, CountedCloud(Path(directory)) as cloud:
        all_met = load(cloud.start())
    heading(
        *("Server", "A boot, when quiet", f"Behind {UNBOUND} unbound ports", "Slowest / quiet"),
        *(f"All {UNBOUND} unblocked", "Target"),
    )
    for name, plugin in (("With our plugin", True), ("Stock", False)):
        with tempfile.TemporaryDirectory() as d, CountedCloud(Path(d), plugin=plugin) as cloud:
            all_met &= fairness(cloud.start(), name)
    return all_met


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
