"""Our agent with a pair of real Kea servers, on 100,000 reservations and on a hundredth of that."""

import contextlib
import logging
import statistics
import sys
import time
from dataclasses import dataclass
from timeit import timeit

from neutron_lsn.kea.api.working_copy import SAVED
from tools.lab.kea.daemon import KeaDaemon

from .setups.contenders import Run, kea, running
from .tables import heading, row, verdict

PORTS_A_SUBNET = 100
NEW_PORTS = 11
_RETURN_SECONDS = 10
_POLLS_AND_SAVES = (
    *("status-get", "statistic-get", "network4-list", "subnet4-list", "class-get", "class-list"),
    *("network4-get", "config-write"),
)
_WRITES = (
    *("class-add", "network4-add", "subnet4-update", "subnet4-del"),
    *("reservation-add", "reservation-update", "reservation-del", "lease4-update", "lease4-del"),
)


@dataclass(frozen=True)
class Figures:
    fill: float
    restart: float
    restart_writes: int
    one_port: float
    requests_a_port: float
    refill: float
    save: float
    server_restart: float
    megabytes: float


def time_one_port(run: Run) -> float:
    samples = []
    for _ in range(NEW_PORTS):
        time.sleep(0.3)
        samples.append(run.server.time_new_ports(run.server.networks[:1]))
    return statistics.median(samples)


def has_begun_saving(server: KeaDaemon) -> bool:
    """The first save adds a mark, which would count as a write of the next agent."""
    return bool(server.ask("network4-get", {"name": SAVED}))


def restart_empty(server: KeaDaemon) -> None:
    server.stop()
    for saved in server.folder.glob(f"{server.working_file.name}*"):
        saved.unlink()
    server.start()


def measure(subnets: int) -> Figures:
    with contextlib.ExitStack() as stack:

        def requests(*commands: str) -> int:
            """By default all but the polls and saves, which come by the clock."""
            metric = run.process.metric
            if commands:
                return int(sum(metric("kea_requests_total", method=name) for name in commands))
            return int(metric("kea_requests_total")) - requests(*_POLLS_AND_SAVES)

        sizes = [PORTS_A_SUBNET] * subnets
        run = stack.enter_context(running(kea, sizes))
        time.sleep(3)  # For the search for orphans.
        run.process.wait_until(lambda: all(map(has_begun_saving, run.kea)))
        run.process.kill()
        kea(run)
        time.sleep(5)
        restart_writes, before = requests(*_WRITES), requests()
        one_port = time_one_port(run)
        per_port = (requests() - before) / NEW_PORTS

        added, began = requests("reservation-add"), time.monotonic()
        restart_empty(run.kea[0])
        while requests("reservation-add") < added + sum(sizes) + NEW_PORTS:
            if time.monotonic() > began + 1800:
                raise TimeoutError("the restarted server is not refilled")
            time.sleep(max(0.2, subnets / 500))
        refill = time.monotonic() - began
        assert len(run.kea[0].reservations()) == sum(sizes) + NEW_PORTS
        megabytes = run.peak_megabytes()

        run.process.kill()  # So that the server has only its save to come back with.
        server = run.kea[1]
        elsewhere = {"filename": str(server.folder / "timed.conf")}
        save = timeit(lambda: server.ask("config-write", elsewhere), number=1)
        back = timeit(server.restart, number=1)
        assert len(server.reservations()) >= sum(sizes)
        return Figures(
            *run.starts, restart_writes, one_port, per_port, refill, save, back, megabytes
        )


def main() -> bool:
    heading(
        *("Subnets", "Reservations", "Fill", "Agent's restart", "One port", "Its requests"),
        *("Refill of one server", "One save", "Server's restart", "Agent's memory"),
    )
    measured = []
    for subnets in (10, 1_000):
        measured.append(figures := measure(subnets))
        size = f"{subnets:,}", f"{subnets * PORTS_A_SUBNET:,}"
        starts = f"{figures.fill:.1f} s", f"{figures.restart:.1f} s"
        port = f"{figures.one_port * 1000:.1f} ms", f"{figures.requests_a_port:g}"
        server = (
            f"{figures.refill:.1f} s",
            f"{figures.save:.2f} s",
            f"{figures.server_restart:.1f} s",
        )
        row(*size, *starts, *port, *server, f"{figures.megabytes:.0f} MB")
    is_back_in_time = all(each.server_restart <= _RETURN_SECONDS for each in measured)
    verdicts = [
        ("A restart of the agent", "no write", not any(f.restart_writes for f in measured)),
        ("Requests for one port", "the same", len({f.requests_a_port for f in measured}) == 1),
        ("A restart of a server", f"within {_RETURN_SECONDS} s", is_back_in_time),
    ]
    heading("At either size", "Target")
    for name, target, is_met in verdicts:
        row(name, verdict(target, is_met))
    return all(is_met for *_, is_met in verdicts)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
