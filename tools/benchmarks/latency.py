"""One new port, from its event to ready: our agent beside neutron-dhcp-agent and the floor."""

import logging
import statistics
import sys
import time

from .setups.contenders import Contender, floor, kea, ours, running, stock, tuned
from .tables import heading, judge, ratios, row, spread

ROUNDS = 3
SIZES = (10, 1_000, 5_000)


def measure(contender: Contender) -> list[float]:
    """For each size in turn, the median of eleven. The pauses let the last one's work end."""
    with running(contender, SIZES) as run:

        def one(network: object) -> float:
            time.sleep(0.3)
            return run.server.time_new_ports([network])

        time.sleep(2)
        samples = [[one(network) for network in run.server.networks] for _ in range(11)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def main() -> bool:
    contenders = (stock, tuned, ours, kea, floor)
    rounds = [{each: measure(each) for each in contenders} for _ in range(ROUNDS)]

    def seconds(contender: Contender, size: int) -> list[float]:
        return [figures[contender][SIZES.index(size)] for figures in rounds]

    heading("Ports on the network", "Stock", "Tuned", "Ours, with NSX", "Ours, with Kea", "Floor")
    for size in SIZES:
        row(f"{size:,}", *(spread(seconds(each, size), " ms", 1000) for each in contenders))

    def on_1000(above: Contender, below: Contender) -> list[float]:
        return ratios(seconds(above, 1_000), seconds(below, 1_000))

    return judge(
        at_least=[("On 1,000: stock / ours with NSX", on_1000(stock, ours), 20)],
        at_most=[
            ("With NSX: on 5,000 / on 10", ratios(seconds(ours, 5_000), seconds(ours, 10)), 1.5),
            ("On 1,000: ours with NSX / floor", on_1000(ours, floor), 2),
            ("On 1,000: ours with Kea / floor", on_1000(kea, floor), 2),
        ],
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
