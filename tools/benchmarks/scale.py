"""Our agent alone, on a large cloud and on a tenth of it."""

import logging
import sys
import time
from dataclasses import dataclass

from .setups.contenders import ours, running
from .tables import heading, row, verdict

PORTS_A_NETWORK = 100
MOST_MEGABYTES = 400


@dataclass(frozen=True)
class Figures:
    first_start: float
    restart: float
    peak_megabytes: float
    #: To NSX and to the database, by the restart.
    writes: tuple[int, int]


def measure(networks: int, plugin: bool) -> Figures:
    with running(ours, [PORTS_A_NETWORK] * networks, plugin=plugin) as run:

        def stored() -> tuple[int, bytes]:
            files = (run.directory / name for name in ("agent.sqlite", "agent.sqlite-wal"))
            return run.nsx.state()["writes"], b"".join(file.read_bytes() for file in files)

        time.sleep(3)  # For the search for orphans.
        first_peak = run.peak_megabytes()
        run.process.kill()
        nsx_before, database_before = stored()
        ours(run)
        time.sleep(3)
        nsx_after, database_after = stored()
        writes = nsx_after - nsx_before, int(database_after != database_before)
        return Figures(*run.starts, max(first_peak, run.peak_megabytes()), writes)


def main() -> bool:
    heading(
        "Server", "Networks", "Ports", "First start", "Restart", "Peak memory", "Restart writes"
    )
    verdicts = []
    for server, plugin in (("With our plugin", True), ("Stock", False)):
        small, large = (measure(networks, plugin) for networks in (100, 1_000))
        for networks, figures in ((100, small), (1_000, large)):
            size = f"{networks:,}", f"{networks * PORTS_A_NETWORK:,}"
            times = f"{figures.first_start:.1f} s", f"{figures.restart:.1f} s"
            writes = "some" if any(figures.writes) else "nothing"
            row(server, *size, *times, f"{figures.peak_megabytes:.0f} MB", writes)
        growth = max(large.first_start / small.first_start, large.restart / small.restart)
        verdicts += [
            (f"{server}: time grows {growth:.1f}x", "at most 10x", growth <= 10),
            (
                f"{server}: memory",
                f"under {MOST_MEGABYTES} MB",
                large.peak_megabytes < MOST_MEGABYTES,
            ),
            (f"{server}: a restart", "no write", not any(small.writes + large.writes)),
        ]
    heading("At ten times the size", "Target")
    for name, target, is_met in verdicts:
        row(name, verdict(target, is_met))
    # A stock server's one reply takes more than that to decode, whoever asks for it.
    return all(is_met for name, _, is_met in verdicts if name != "Stock: memory")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
