"""The agent's CPU time for one port's events, on a small network and on a large one."""

import logging
import statistics
import sys
import time
from collections.abc import Callable

from tools.lab import usage

from .setups.contenders import Contender, Run, kea_and_haproxy, ours, running
from .tables import heading, judge, ratios, row, spread

SIZES = (10, 50_000)
ROUNDS, PORTS_A_ROUND = 5, 7


def measure(contender: Contender) -> dict[str, list[list[float]]]:
    """For each kind of event and each size, the median of each round."""
    with running(contender, SIZES, plugin=True) as run:
        time.sleep(5)  # For the search for orphans.
        events = {
            "A new port": lambda network: run.server.time_new_ports([network]),
            "A deleted port": run.server.delete_a_port,
        }
        return {
            name: list(map(list, zip(*(_round(run, event) for _ in range(ROUNDS)), strict=True)))
            for name, event in events.items()
        }


def _round(run: Run, event: Callable[[object], object]) -> list[float]:
    def cpu_seconds(network: object) -> float:
        before = usage.cpu_seconds(run.process.pid)
        event(network)
        spent = -1.0
        while (now := usage.cpu_seconds(run.process.pid) - before) > spent + 0.002:
            spent = now
            time.sleep(0.1)
        return now

    samples = [list(map(cpu_seconds, run.server.networks)) for _ in range(PORTS_A_ROUND)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def main() -> bool:
    heading("Back end", "Event", *(f"On {size:,} ports" for size in SIZES))
    growth = []
    for backend, contender in (("NSX", ours), ("Kea and HAProxy", kea_and_haproxy)):
        for event, (small, large) in measure(contender).items():
            row(backend, event, spread(small, " ms", 1000), spread(large, " ms", 1000))
            growth.append((f"{backend}, {event.lower()}: large / small", ratios(large, small), 2))
    return judge(at_least=[], at_most=growth)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
