"""Address allocation: the driver `netbox` beside a bare pynetbox call, on one real NetBox."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pynetbox

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest, Owner
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, new_id
from neutron_lsn.ipam_drivers.contract import IPAMDriver
from neutron_lsn.ipam_drivers.labels import AddressLabels
from neutron_lsn.ipam_drivers.netbox import marks
from tools.lab.netbox.accounts import add_tenant
from tools.lab.netbox.drivers import open_driver
from tools.lab.netbox.server import NetBox, netbox_server

from .tables import heading, ratios, row, spread

WARM_UP, SAMPLES = 10, 100
PROJECT = uuid.uuid4().hex
OTHER_ADDRESSES = 200_000


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def body_like(record: Any) -> dict[str, Any]:
    """All that the driver has written to the record, with a request key of its own."""
    fields = {name: value for name, value in dict(record)["custom_fields"].items() if value}
    return {
        "status": "active",
        "description": record.description,
        "dns_name": record.dns_name,
        "tenant": record.tenant.id,
        "tags": [{"slug": tag.slug} for tag in record.tags],
        "custom_fields": fields | {marks.REQUEST: uuid.uuid4().hex},
    }


def compare(netbox: NetBox, driver: IPAMDriver, title: str, cidr: str) -> None:
    subnet_id, port_id = add_subnet(driver, cidr, external=True).details.subnet_id, new_id()
    api = pynetbox.api(netbox.url, netbox.least_token)
    [pool] = api.ipam.ip_ranges.filter(cf_neutron_subnet=subnet_id)
    request = AnyAddressRequest(
        owner=Owner(port_id, PROJECT, new_id(), "compute:nova"),
        labels=AddressLabels(port_id, "web-1", "fa:16:3e:00:00:01", "web-1.example.org"),
    )

    def allocate() -> str:
        return driver.get_subnet(subnet_id).allocate(request)

    first = api.ipam.ip_addresses.get(address=allocate())
    bodies = [body_like(first) for _ in range(WARM_UP + SAMPLES)]
    calls = (lambda: pool.available_ips.create(bodies.pop()), allocate)
    pairs = [[seconds(call) for call in calls] for _ in range(WARM_UP + SAMPLES)][WARM_UP:]
    bare, ours = zip(*pairs, strict=True)
    times = spread(bare, " ms", 1000), spread(ours, " ms", 1000)
    row(title, *times, spread(ratios(ours, bare), "x"))


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        netbox_server(Path(directory)) as netbox,
        contextlib.closing(EngineDatabase(f"sqlite:///{directory}/ipam.sqlite")) as database,
    ):
        schema.upgrade(database)
        account = {"url": netbox.url, "token": netbox.least_token}
        driver = open_driver(Path(directory), database, dns_domains="example.org", **account)
        driver.prepare()
        add_tenant(netbox.api, PROJECT)
        heading("Case", "pynetbox", "`netbox`", "Ratio")
        compare(netbox, driver, "IPv4 /16", "10.1.0.0/16")
        compare(netbox, driver, "IPv6 /64", "2001:db8::/64")
        netbox.add_addresses(OTHER_ADDRESSES)
        compare(netbox, driver, f"IPv4, beside {OTHER_ADDRESSES:,} addresses", "10.2.0.0/16")
        key = netbox.api.extras.custom_fields.get(name=marks.REQUEST)
        key.update({"unique": True})
        compare(netbox, driver, "The same, with a unique request key", "10.3.0.0/16")
        key.update({"unique": False})
        with netbox.configured(GRAPHQL_ENABLED=False):
            compare(netbox, driver, "The same, without GraphQL instead", "10.4.0.0/16")


if __name__ == "__main__":
    main()
