"""Allocating from separate processes. They are spawned, so this must be importable."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.errors import PoolExhausted
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM


def _allocate(url, subnet_id, attempts, start):
    subnet = NeutronIPAM(DriverContext(None, EngineDatabase(url))).get_subnet(subnet_id)
    addresses = []
    start.wait(60)
    for _ in range(attempts):
        try:
            addresses.append(subnet.allocate(AnyAddressRequest()))
        except PoolExhausted:
            return addresses, len(subnet.list_addresses())
    return addresses, None


def allocate_in_processes(urls, subnet_id, attempts):
    """One process for each URL. Each gives its addresses, and how many were held when it was
    told that the pool is full (None if it never was)."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(len(urls), spawn) as processes:
        start = manager.Barrier(len(urls))
        futures = [processes.submit(_allocate, url, subnet_id, attempts, start) for url in urls]
        return [future.result() for future in futures]
