"""Neutron loaded into this process, allocating as its own port code does."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import netaddr
import sqlalchemy as sa
from neutron import manager
from neutron.common import config
from neutron.ipam import driver
from neutron_lib import context
from neutron_lib.db import api as db_api
from oslo_config import cfg

from neutron_lsn.db.tables import ipam_address
from neutron_lsn.ipam_drivers.sql.search import sort_key


class LoadedNeutron:
    def __init__(self, config_file: Path) -> None:
        config.register_common_config_options()
        config.init(["--config-file", str(config_file)])
        manager.init()
        self.engine: sa.Engine = db_api.CONTEXT_WRITER.get_engine()
        with self.engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE floor (id VARCHAR(36) PRIMARY KEY)")

    def use(self, driver_name: str) -> None:
        cfg.CONF.set_override("ipam_driver", driver_name)

    def allocate(self, subnet_id: str) -> tuple[float, str]:
        """Get the allocator, allocate any address, commit. Returns the seconds and the address."""
        request_context = context.get_admin_context()
        port = {"id": str(uuid.uuid4()), "device_owner": "compute:nova"}
        start = time.perf_counter()
        with db_api.CONTEXT_WRITER.using(request_context):
            pool = driver.Pool.get_instance(None, request_context)
            factory = pool.get_address_request_factory()
            request = factory.get_request(request_context, port, {"subnet_id": subnet_id})
            address, _ = pool.get_allocator([subnet_id]).allocate(request)
        return time.perf_counter() - start, address

    def release(self, subnet_id: str, address: str) -> None:
        request_context = context.get_admin_context()
        with db_api.CONTEXT_WRITER.using(request_context):
            pool = driver.Pool.get_instance(None, request_context)
            pool.get_subnet(subnet_id).deallocate(address)

    def time_floor(self) -> float:
        with self.engine.connect() as connection:
            start = time.perf_counter()
            connection.exec_driver_sql("INSERT INTO floor VALUES (%s)", (str(uuid.uuid4()),))
            connection.commit()
            return time.perf_counter() - start

    def fill(self, subnet: dict[str, Any], offsets: Sequence[int]) -> None:
        """Write the addresses at these places in the pool straight into both drivers' tables."""
        self.use("lsn_sql")
        # Its first use would drop records that have no port.
        self.release(subnet["id"], self.allocate(subnet["id"])[1])
        if not offsets:
            return
        first = netaddr.IPAddress(subnet["allocation_pools"][0]["start"])
        addresses = [first + offset for offset in offsets]
        blank = dict.fromkeys(("port_id", "project_id", "device_id", "device_owner"), "")
        blank_row = {**blank, "subnet_id": subnet["id"], "allocated_at": 0}
        with self.engine.begin() as connection:
            connection.execute(
                sa.insert(ipam_address),
                [
                    blank_row | {"sort_key": sort_key(int(a)), "ip_address": str(a)}
                    for a in addresses
                ],
            )
            own_id = connection.exec_driver_sql(
                "SELECT id FROM ipamsubnets WHERE neutron_subnet_id = %s", (subnet["id"],)
            ).scalar_one()
            connection.exec_driver_sql(
                "INSERT INTO ipamallocations (ip_address, status, ipam_subnet_id) "
                "VALUES (%s, %s, %s)",
                [(str(address), "ALLOCATED", own_id) for address in addresses],
            )
            connection.exec_driver_sql("ANALYZE TABLE ipamallocations, lsn_ipam_address")
