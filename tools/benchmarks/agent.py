"""Bursts, cold starts and memory: our agent beside neutron-dhcp-agent and the floor."""

import logging
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

from .setups.contenders import Contender, Run, floor, kea, ours, running, stock, tuned
from .tables import heading, judge, ratios, row, spread, verdict

ROUNDS = 3
CONTENDERS = (stock, tuned, ours, kea, floor)
BURST = 500
ONE_NETWORK = f"{BURST} new ports on one network of 1,000"
MANY_NETWORKS = f"{BURST} new ports over 50 networks"
COLD_START = "Cold start, 50 networks of 20 ports"
MEMORY = "Memory then, all processes (PSS)"

#: By work and contender, one figure for each round.
Results = defaultdict[str, defaultdict[Contender, list[float]]]


def measure(contender: Contender, results: Results, *, bursts: bool) -> None:
    if bursts:
        with running(contender, [1_000]) as run:
            results[ONE_NETWORK][contender].append(_burst(run, run.server.networks))
    with running(contender, [20] * 50) as run:
        results[COLD_START][contender] += run.starts
        time.sleep(2)
        results[MEMORY][contender].append(run.megabytes())
        if bursts:
            results[MANY_NETWORKS][contender].append(_burst(run, run.server.networks))


def _burst(run: Run, networks: Sequence[object]) -> float:
    time.sleep(2)
    return run.server.time_new_ports(list(networks) * (BURST // len(networks)))


def _print_figures(results: Results) -> None:
    heading("Work", "Stock", "Tuned", "Ours, with NSX", "Ours, with Kea", "Floor")
    for work, figures in results.items():
        unit = " MB" if work == MEMORY else " s"
        if work in (MEMORY, COLD_START):
            del figures[floor]
        row(work, *(spread(figures[c], unit) if figures[c] else "" for c in CONTENDERS))


def _print_targets(results: Results) -> bool:
    def ratio(work: str, above: Contender, below: Contender) -> list[float]:
        return ratios(results[work][above], results[work][below])

    at_least = [
        (f"{ONE_NETWORK}: tuned / ours with NSX", ratio(ONE_NETWORK, tuned, ours), 50),
        (f"{ONE_NETWORK}: tuned / ours with Kea", ratio(ONE_NETWORK, tuned, kea), 50),
        (f"{MANY_NETWORKS}: tuned / ours with NSX", ratio(MANY_NETWORKS, tuned, ours), 25),
        ("Cold start: stock / ours with NSX", ratio(COLD_START, stock, ours), 5),
        ("Memory: stock / ours with NSX", ratio(MEMORY, stock, ours), 3),
    ]
    return judge(
        at_least, [(f"{ONE_NETWORK}: ours with NSX / floor", ratio(ONE_NETWORK, ours, floor), 4)]
    )


def slow_nsx() -> bool:
    heading("With 20 ms for each NSX request", "Time", "NSX requests", "For each event", "Target")
    all_met = True
    for work, sizes in ((ONE_NETWORK, [1_000]), (MANY_NETWORKS, [20] * 50)):
        seconds, requests = [], []
        for _ in range(ROUNDS):
            with running(ours, sizes) as run:
                time.sleep(2)
                run.nsx.behave(delay=0.02)
                before = run.nsx_requests()
                seconds.append(_burst(run, run.server.networks))
                requests.append(run.nsx_requests() - before)
        all_met &= (is_met := statistics.median(requests) <= BURST / 2)
        shares = spread(requests, "", 1 / BURST)
        row(
            work,
            spread(seconds, " s"),
            spread(requests, ""),
            shares,
            verdict("at most 0.5", is_met),
        )
    return all_met


def main() -> bool:
    results: Results = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for contender in CONTENDERS:
            # The untuned peer's bursts take minutes, and no target rests on them.
            measure(contender, results, bursts=contender is not stock)
    _print_figures(results)
    return _print_targets(results) & slow_nsx()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
