"""What `net-report` of a large cloud costs, on a real neutron-server with Kea behind the plugin."""

import logging
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from neutron_lsn.cli.neutron_api import NeutronApi
from tools.lab.neutron.counted_cloud import CountedCloud, provider_vlan
from tools.lab.neutron.rest import INSTANCE, RESOLVER
from tools.lab.neutron.server import PROJECT

from .tables import heading, row, verdict

NETWORKS = 1000
_BULK = 20
_MOST_REQUESTS = 10
#: A common timeout of a proxy in front of the API.
_LONGEST_SECONDS = 60


class TimedApi(NeutronApi):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        super().__init__(None)

    def _send(self, *arguments: Any, **options: Any) -> Any:
        began = time.monotonic()
        reply = super()._send(*arguments, **options)
        self.seconds.append(time.monotonic() - began)
        return reply


def populate(cloud: CountedCloud) -> None:
    """Every other network is on Kea. The rest have VLANs that Neutron picked, and could move."""

    def create(kind: str, bodies: list[dict[str, Any]]) -> list[dict[str, Any]]:
        request = {kind: [body | {"project_id": PROJECT} for body in bodies]}
        status, created = cloud.rest.send("POST", kind, request)
        assert status == 201, created
        return list(created)

    for first in range(1, NETWORKS, _BULK):
        numbers = range(first, first + _BULK)
        networks = create("networks", [provider_vlan(n) if n % 2 else {} for n in numbers])
        places = [{"network_id": network["id"]} for network in networks]
        cidrs = ({"cidr": f"10.{n // 256}.{n % 256}.0/24", "ip_version": 4} for n in numbers)
        create("subnets", [a | b | RESOLVER for a, b in zip(places, cidrs, strict=True)])
        create("ports", [place | INSTANCE for place in places])


def main() -> bool:
    with tempfile.TemporaryDirectory() as d, CountedCloud(Path(d), kea=True) as cloud:
        populate(cloud.start())
        cloud.settle()
        os.environ |= {"OS_AUTH_TYPE": "none", "OS_ENDPOINT": cloud.neutron.url}
        heading("Reports", "Requests", "Time", "Slowest request", "Target")
        began, api = time.monotonic(), TimedApi()
        assert len(list(api.reports())) == NETWORKS
        count = len(api.seconds) + 1  # The SDK lists the networks.
        is_met = count <= _MOST_REQUESTS and max(api.seconds) < _LONGEST_SECONDS
        target = verdict(f"at most {_MOST_REQUESTS} requests, each under 60 s", is_met)
        row(
            "Listed",
            count,
            f"{time.monotonic() - began:.0f} s",
            f"{max(api.seconds):.1f} s",
            target,
        )
        began, api = time.monotonic(), TimedApi()
        for network in api.networks():
            api.report(network)
        times = f"{time.monotonic() - began:.0f} s", f"{max(api.seconds):.1f} s"
        row("One by one", f"{len(api.seconds) + 1:,}", *times, "")
    return is_met


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(0 if main() else 1)
