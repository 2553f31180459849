"""Our agent with real Kea servers and a real HAProxy, of each release that the manual names."""

import logging
import re
import statistics
import sys
import time

from tools.lab.haproxy import HaproxyDaemon
from tools.lab.kea.install import installed_haproxy
from tools.lab.waiting import eventually

from .kea import NEW_PORTS, PORTS_A_SUBNET, time_one_port
from .setups.contenders import Run, kea_and_haproxy, running
from .tables import heading, row, verdict

_NOTICE_SECONDS = 10


def measure(subnets: int) -> list[float]:
    """Prints a row for each release. Returns the seconds until each one served again."""
    with running(kea_and_haproxy, [PORTS_A_SUBNET] * subnets) as run:
        return [_restart_as(suite, run.proxy, run) for suite in ("trixie", "bookworm")]


def _restart_as(suite: str, proxy: HaproxyDaemon, run: Run) -> float:
    def await_vouching_for(networks: int) -> float:
        """The agent vouches for a network once the proxy has all its identities."""
        eventually(lambda: _deadlines(proxy) >= networks, timeout=1800, pause=0.05)
        return time.monotonic() - began

    proxy.command = installed_haproxy(suite)
    proxy.restart()
    began, networks = time.monotonic(), run.server.networks
    first, refill = await_vouching_for(1), await_vouching_for(len(networks))
    one_port = time_one_port(run)
    guests = sum(len(network.ports) - 1 for network in networks)
    assert proxy.admin(f"show map {proxy.map}").count("0x") == guests + 1  # With the agent's mark.
    row(
        proxy.admin("show version").partition("-")[0],
        f"{PORTS_A_SUBNET * len(networks):,}",
        *(f"{first:.1f} s", f"{refill:.1f} s", f"{one_port * 1000:.1f} ms"),
        *(f"{_time_one_removal(proxy, run) * 1000:.1f} ms", f"{run.peak_megabytes():.0f} MB"),
    )
    return first


def _time_one_removal(proxy: HaproxyDaemon, run: Run) -> float:
    samples = []
    for port in run.server.networks[-1].ports[-NEW_PORTS:]:
        began = time.perf_counter()
        proxy.admin(f"del map {proxy.map} {port['fixed_ips'][0]['ip_address']}")
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def _deadlines(proxy: HaproxyDaemon) -> int:
    [used] = re.findall(r"lsn_deadlines,.* used:(\d+)", proxy.admin("show table"))
    return int(used)


def main() -> bool:
    heading(
        *("HAProxy", "Identities", "First network", "Refill"),
        *("One port", "One removal", "Agent's memory"),
    )
    is_met = max(*measure(10), *measure(1_000)) <= _NOTICE_SECONDS
    heading("At either size", "Target")
    row("A restart is noticed", verdict(f"within {_NOTICE_SECONDS} s", is_met))
    return is_met


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
