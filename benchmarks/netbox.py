"""Address allocation: the driver `netbox` beside a bare pynetbox call, on one real NetBox."""

import contextlib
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

from .tables import heading, ratios, row, spread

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
    bare, ours = zip(*pairs, strict=True)
    row(cidr, spread(bare, " ms", 1000), spread(ours, " ms", 1000), spread(ratios(ours, bare), "x"))


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        netbox_server(Path(directory)) as netbox,
        contextlib.closing(EngineDatabase(f"sqlite:///{directory}/ipam.sqlite")) as database,
    ):
        schema.upgrade(database)
        driver = open_driver(Path(directory), database, url=netbox.url, token=netbox.least_token)
        driver.prepare()
        heading("Subnet", "pynetbox", "`netbox`", "Ratio")
        for cidr in ("10.1.0.0/16", "2001:db8::/64"):
            compare(netbox, driver, cidr)


if __name__ == "__main__":
    main()
