"""The base class of the `ipam-*` commands."""

import functools

from ..agent.startup import open_ipam
from ..db import schema
from ..db.neutron.tables import NeutronTables
from ..ipam_drivers.contract import IPAMDriver
from ..rpc.bus import Bus
from ..rpc.neutron import NeutronClient
from .listing import ListCommand


class IpamCommand(ListCommand):
    @functools.cached_property
    def driver(self) -> IPAMDriver:
        driver = open_ipam(self.app.conf, self.database)
        if driver.needs_schema:
            schema.require_current(self.database)
        return driver

    @functools.cached_property
    def neutron_tables(self) -> NeutronTables | None:
        """Neutron's tables, or None if `[database] connection` is not Neutron's database."""
        tables = NeutronTables(self.database)
        return tables if not self.database.is_sqlite and tables.exist() else None

    @functools.cached_property
    def neutron(self) -> NeutronClient:
        """neutron-server itself, for when we do not share its tables."""
        conf = self.app.conf
        bus = Bus(conf, conf.host)
        bus.probe()
        return NeutronClient(bus, conf.host)
