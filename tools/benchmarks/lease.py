"""A new port on a real neutron-server, until it is served: beside dnsmasq, and beside OVN."""

import contextlib
import functools
import logging
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.lab import usage
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.kea.lab import KeaLab

from .setups.clouds import PORTS, Cloud, KeaCloud, OvnCloud, StockCloud
from .tables import heading, judge, ratios, row, spread

ROUNDS, PORTS_A_ROUND = 3, 11
STOCK, TUNED, OURS, OVN = "Stock", "Tuned", "Ours, with Kea", "OVN"
#: By column, the unit and the scale.
COLUMNS = {
    "The API's answer": (" ms", 1000),
    "From the request": (" ms", 1000),
    "From the cast": (" ms", 1000),
    "CPU for a port": (" ms", 1000),
    "Memory": (" MB", 1),
}

#: By contender and column, one figure for each round.
Results = defaultdict[str, defaultdict[str, list[float]]]


def measure(cloud: Cloud, figures: defaultdict[str, list[float]]) -> None:
    _await_calm()
    samples, cpu_before = [], usage.cpu_seconds(*cloud.pids())
    for _ in range(PORTS_A_ROUND):
        samples.append(cloud.time_a_port())
        time.sleep(random.uniform(0.5, 1.5))  # The tuned agent reloads by the clock.
    cpu = (usage.cpu_seconds(*cloud.pids()) - cpu_before) / PORTS_A_ROUND
    medians = [
        statistics.median(each) if all(each) else None for each in zip(*samples, strict=True)
    ]
    for column, value in zip(COLUMNS, (*medians, cpu, usage.megabytes(*cloud.pids())), strict=True):
        figures[column] += [] if value is None else [value]


def _await_calm() -> None:
    """An agent that has just started keeps neutron-server busy with its ready reports."""
    for _ in range(600):
        before = usage.busy_seconds()
        time.sleep(1)
        if usage.busy_seconds() - before < 0.25:
            return


def main() -> bool:
    results: Results = defaultdict(lambda: defaultdict(list))
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = stack.enter_context(KeaLab(directory)).start(
            functools.partial(KeaDaemon, prepared=True)
        )
        stock, ours, ovn = clouds = [
            stack.enter_context(kind(directory / kind.__name__))
            for kind in (StockCloud, KeaCloud, OvnCloud)
        ]
        for cloud in clouds:
            cloud.start(lab)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Cloud.fill, clouds))
        for _ in range(ROUNDS):
            for name, more in ((STOCK, ""), (TUNED, "bulk_reload_interval = 1")):
                with stock.with_agent(more):
                    measure(stock, results[name])
            measure(ours, results[OURS])
            measure(ovn, results[OVN])
    heading(f"A new port on a network of {PORTS:,}", *COLUMNS)
    for name, figures in results.items():
        cells = (
            spread(figures[key], *unit) if figures[key] else "" for key, unit in COLUMNS.items()
        )
        row(f"{name} {ovn.release}" if name == OVN else name, *cells)

    def ratio(column: str, above: str) -> list[float]:
        return ratios(results[above][column], results[OURS][column])

    at_least = [
        ("From the cast: stock / ours", ratio("From the cast", STOCK), 5),
        ("From the request: OVN / ours", ratio("From the request", OVN), 1.5),
    ]
    return judge(at_least, at_most=[])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
