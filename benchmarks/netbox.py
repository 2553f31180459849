"""Address allocation: the driver `netbox` beside a bare pynetbox call, on one real NetBox."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pynetbox

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest, Owner
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, new_id
from neutron_lsn.ipam_drivers.contract import IPAMDriver
from tests.support.netbox_drivers import open_driver
from tests.support.netbox_server import NetBox, netbox_server

WARM_UP, SAMPLES = 10, 100


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(netbox: NetBox, driver: IPAMDriver, cidr: str) -> None:
    subnet_id = add_subnet(driver, cidr).details.subnet_id
    api = pynetbox.api(netbox.url, netbox.least_token)
    [pool] = api.ipam.ip_ranges.filter(cf_neutron_subnet=subnet_id)
    request = AnyAddressRequest(owner=Owner(new_id(), new_id(), new_id(), "compute:nova"))
    calls = (pool.available_ips.create, lambda: driver.get_subnet(subnet_id).allocate(request))
    pairs = [[seconds(call) for call in calls] for _ in range(WARM_UP + SAMPLES)][WARM_UP:]
    bare, ours = (1000 * statistics.median(column) for column in zip(*pairs, strict=True))
    print(f"| {cidr} | {bare:.0f} ms | {ours:.0f} ms | {ours / bare:.1f}x |", flush=True)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        netbox_server(Path(directory)) as netbox,
        contextlib.closing(EngineDatabase(f"sqlite:///{directory}/ipam.sqlite")) as database,
    ):
        schema.upgrade(database)
        driver = open_driver(Path(directory), database, url=netbox.url, token=netbox.least_token)
        driver.prepare()
        print("| Subnet | pynetbox | `netbox` | Ratio |\n|---|---|---|---|")
        for cidr in ("10.1.0.0/16", "2001:db8::/64"):
            compare(netbox, driver, cidr)


if __name__ == "__main__":
    main()
