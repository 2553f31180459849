"""Helpers for the conformance tests."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..contract import IPAMDriver, IPAMSubnet
from ..errors import IPAMError
from ..subnet_requests import SpecificSubnetRequest, SubnetPool

T = TypeVar("T")


def new_id() -> str:
    return str(uuid.uuid4())


def subnet_request(cidr: str = "192.0.2.0/24", **fields: Any) -> SpecificSubnetRequest:
    """A request for a subnet, by default on a new network."""
    ids: dict[str, Any] = {"subnet_id": new_id(), "network_id": new_id()}
    return SpecificSubnetRequest(cidr=cidr, **(ids | fields))


def add_subnet(driver: IPAMDriver, cidr: str = "192.0.2.0/24", **fields: Any) -> IPAMSubnet:
    return driver.allocate_subnet(subnet_request(cidr, **fields))


def with_pool(driver: IPAMDriver, *prefixes: str) -> IPAMDriver:
    return driver.get_instance(driver.context, SubnetPool(new_id(), prefixes))


def held(subnet: IPAMSubnet) -> list[str]:
    return [record.ip_address for record in subnet.list_addresses()]


def at_once(*calls: Callable[[], T]) -> list[T | IPAMError]:
    """Start the calls concurrently, and return the result or IPAMError of each."""
    start = threading.Barrier(len(calls))

    def outcome(call: Callable[[], T]) -> T | IPAMError:
        start.wait()
        try:
            return call()
        except IPAMError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(outcome, calls))
