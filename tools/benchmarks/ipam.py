"""Address allocation: `lsn_sql` beside Neutron's `internal` driver and the floor, on MariaDB."""

import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from neutron_lib.db import api as db_api

from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import NeutronServer, neutron_server

from .setups.loaded_neutron import LoadedNeutron
from .tables import heading, ratios, row, spread, verdict

ROUNDS = 5
DRIVERS = ("internal", "lsn_sql")
_POOL_OF_A_16 = 65_533
Subnet = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    cidr: str
    held: int
    #: How many times faster than `internal`. Without it: within 2x of ourselves when empty.
    speed_up: int | None = None
    #: `internal` fills a pool from the bottom; `lsn_sql` leaves its holes scattered.
    scattered: bool = False

    def offsets(self) -> Sequence[int]:
        if self.scattered:
            return random.Random(0).sample(range(_POOL_OF_A_16), self.held)
        return range(self.held)


CASES = (
    Case("/16, empty", "10.1.0.0/16", 0, 3),
    Case("/16, 1,000", "10.2.0.0/16", 1_000, 15),
    Case("/16, 10,000", "10.3.0.0/16", 10_000, 100),
    Case("/16, 50,000", "10.4.0.0/16", 50_000),
    Case("/16, 99% full", "10.5.0.0/16", 64_878),
    Case("/16, 99% full, scattered", "10.6.0.0/16", 64_878, scattered=True),
    Case("IPv6 /64, 50,000", "2001:db8::/64", 50_000),
)


def mean_of(measure: Callable[[], float], most: int = 100, seconds: float = 1) -> float:
    """The mean, since a search's cost has a tail that a median would hide."""
    samples = [measure()]
    while len(samples) < most and sum(samples) < seconds:
        samples.append(measure())
    return statistics.mean(samples)


def single_allocations(neutron: LoadedNeutron, subnets: dict[Case, Subnet]) -> bool:
    def timed(name: str, case: Case) -> float:
        neutron.use(name)
        subnet_id, taken = subnets[case]["id"], []

        def allocate() -> float:
            seconds, address = neutron.allocate(subnet_id)
            taken.append(address)
            return seconds

        mean = mean_of(allocate)
        for address in taken:  # Only now, or the same hole would be found each time.
            neutron.release(subnet_id, address)
        return mean

    heading("Addresses held", "`internal`", "`lsn_sql`", "Faster", "Against empty", "Target")
    all_met, floors = True, []
    for case in CASES:
        rounds = [
            (timed("internal", case), timed("lsn_sql", case), timed("lsn_sql", CASES[0]))
            for _ in range(ROUNDS)
        ]
        floors.append(mean_of(neutron.time_floor))
        stock, ours, empty = zip(*rounds, strict=True)
        faster, growth = ratios(stock, ours), ratios(ours, empty)
        if case.speed_up:
            target, met = f"{case.speed_up}x faster", statistics.median(faster) >= case.speed_up
        else:
            target, met = "within 2x of empty", statistics.median(growth) <= 2
        all_met &= met
        times = (spread(stock, " ms", 1000), spread(ours, " ms", 1000))
        row(case.name, *times, spread(faster, "x"), spread(growth, "x"), verdict(target, met))
    print(f"\nThe floor, one INSERT and COMMIT: {spread(floors, ' ms', 1000)}")
    return all_met


def _allocate_many(neutron: LoadedNeutron, subnet_id: str, count: int, inserts: Any) -> None:
    neutron.engine.dispose(close=False)  # The parent's connections are not ours.

    @sa.event.listens_for(neutron.engine, "before_cursor_execute")
    def count_inserts(connection: object, cursor: object, statement: str, *rest: object) -> None:
        with inserts.get_lock():
            inserts.value += statement.startswith("INSERT")

    for _ in range(count):
        db_api.retry_db_errors(neutron.allocate)(subnet_id)


def concurrent_allocations(neutron: LoadedNeutron, subnets: dict[str, Subnet]) -> None:
    fork, each = multiprocessing.get_context("fork"), 125
    heading("Eight processes fill a /22", "Addresses a second", "Retries")
    for name, subnet in subnets.items():
        neutron.use(name)
        inserts = fork.Value("i", 0)
        arguments = (neutron, subnet["id"], each, inserts)
        processes = [fork.Process(target=_allocate_many, args=arguments) for _ in range(8)]
        start = time.perf_counter()
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode for process in processes):
            sys.exit(f"an allocator failed with {name}")
        row(
            f"`{name}`", f"{8 * each / (time.perf_counter() - start):.0f}", inserts.value - 8 * each
        )


def whole_requests(server: NeutronServer, subnets: dict[Case, Subnet]) -> None:
    def create_port(rest: Rest, subnet: Subnet) -> float:
        start = time.perf_counter()
        port = rest.add_port(subnet)
        seconds = time.perf_counter() - start
        rest.delete("port", port)
        return seconds

    (server.directory / "twin").mkdir()
    twin = server.twin(server.directory / "twin")
    heading("`POST /v2.0/ports`", "`internal`", "`lsn_sql`", "Faster")
    try:
        server.use_ipam_driver("internal")
        twin.use_ipam_driver("lsn_sql")
        for case in (CASES[0], CASES[2]):
            pairs = [
                [create_port(Rest(each.url), subnets[case]) for each in (server, twin)]
                for _ in range(25)
            ]
            stock, ours = zip(*pairs[5:], strict=True)  # The first ones warm the servers up.
            times = (spread(stock, " ms", 1000), spread(ours, " ms", 1000))
            row(case.name, *times, spread(ratios(stock, ours), "x"))
    finally:
        twin.stop()


def main() -> int:
    with tempfile.TemporaryDirectory() as directory, neutron_server(Path(directory)) as server:
        server.manage("db-sync").check_returncode()
        server.use_ipam_driver("internal")
        rest = Rest(server.url)
        subnets = {case: rest.add_subnet(case.cidr) for case in CASES}
        contested = {name: rest.add_subnet("10.0.0.0/22") for name in DRIVERS}
        server.stop()

        neutron = LoadedNeutron(server.config_file)
        for case, subnet in subnets.items():
            neutron.fill(subnet, case.offsets())
        neutron.fill(contested["lsn_sql"], ())
        all_met = single_allocations(neutron, subnets)
        concurrent_allocations(neutron, contested)
        whole_requests(server, subnets)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
