"""Reading neutron-server's own tables, where we share its database. Nothing here writes.

A column that refers to another resource holds the id as the API's caller spelled it, so each is
folded as it is read. A resource's own id is always the server's.
"""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from ..model.fields import as_address, as_cidr, canonical_id
from ..model.resources import FixedIp, Network, Port, Subnet
from ..model.snapshot import Snapshot
from .database import Database


def table(name: str, columns: str) -> sa.TableClause:
    """Only the columns that we use, so that Neutron's upgrades rarely concern us."""
    return sa.table(name, *map(sa.column, columns.split()))


networks = table("networks", "id project_id")
external_networks = table("externalnetworks", "network_id")
subnets = table("subnets", "id network_id project_id cidr gateway_ip subnetpool_id")
allocation_pools = table("ipallocationpools", "subnet_id first_ip last_ip")
allocations = table("ipallocations", "port_id subnet_id network_id ip_address")
ports = table("ports", "id project_id mac_address device_id device_owner")
subnet_pools = table("subnetpools", "id address_scope_id")
prefixes = table("subnetpoolprefixes", "subnetpool_id cidr")
_port_devices = table("ports", "id network_id device_id device_owner standard_attr_id")
_descriptions = table("standardattributes", "id description")

_PORT_HOLDING = sa.select(allocations.c.port_id).where(
    allocations.c.ip_address == sa.bindparam("ip_address"),
    allocations.c.subnet_id == sa.bindparam("subnet_id"),
)


class DescribedPort(NamedTuple):
    id: str
    network_id: str
    device_id: str
    device_owner: str
    description: str


class NeutronTables:
    def __init__(self, database: Database) -> None:
        self._database = database

    def exist(self) -> bool:
        return self._database.run(lambda db: sa.inspect(db).has_table(allocations.name))

    def network_ids(self) -> set[str]:
        return self._database.run(lambda db: set(db.scalars(sa.select(networks.c.id))))

    def network(self, network_id: str) -> Network | None:
        return self._database.run(lambda db: _network(db, canonical_id(network_id)))

    def subnet(self, subnet_id: str) -> Subnet | None:
        subnet_id = canonical_id(subnet_id)
        found = self._database.run(lambda db: _subnets(db, subnets.c.id == subnet_id))
        return found.get(subnet_id)

    def read_network(self, network_id: str) -> Snapshot | None:
        """As much as IPAM needs. Ports without an address are left out."""
        network_id = canonical_id(network_id)

        def read(db: sa.Connection) -> Snapshot | None:
            network = _network(db, network_id)
            if network is None:
                return None
            on_network = _subnets(db, subnets.c.network_id == network_id)
            return Snapshot(network, on_network, _ports(db, network_id))

        return self._database.run(read)

    def port_holding(self, subnet_id: str, address: str) -> str | None:
        values = {"subnet_id": subnet_id, "ip_address": address}
        port_id: str | None = self._database.run(lambda db: db.scalar(_PORT_HOLDING, values))
        return port_id and canonical_id(port_id)

    def ports_owned_by(self, *device_owners: str, network_id: str = "") -> list[DescribedPort]:
        """Of one network or of all, in one statement. Neutron's own listing takes many."""
        port = _port_devices.c
        query = (
            sa.select(_port_devices, _descriptions.c.description)
            .join_from(_port_devices, _descriptions, _descriptions.c.id == port.standard_attr_id)
            .where(port.device_owner.in_(device_owners))
        )
        if network_id:
            query = query.where(port.network_id == canonical_id(network_id))
        return [
            DescribedPort(
                row.id,
                canonical_id(row.network_id),
                row.device_id,
                row.device_owner,
                row.description or "",
            )
            for row in self._database.run(lambda db: db.execute(query).all())
        ]

    def subnet_ids(self) -> set[str]:
        return self._database.run(lambda db: set(db.scalars(sa.select(subnets.c.id))))

    def cidrs_in_pool(self, subnetpool_id: str) -> tuple[str, ...]:
        query = sa.select(subnets.c.cidr).where(subnets.c.subnetpool_id == subnetpool_id)
        return self._database.run(lambda db: tuple(db.scalars(query)))

    def pool_prefixes(self) -> dict[str, list[str]]:
        by_pool = defaultdict(list)
        for row in self._database.run(lambda db: db.execute(sa.select(prefixes)).all()):
            by_pool[canonical_id(row.subnetpool_id)].append(row.cidr)
        return dict(by_pool)


def _network(db: sa.Connection, network_id: str) -> Network | None:
    external = external_networks.c.network_id
    query = sa.select(networks, external).outerjoin(external_networks, external == networks.c.id)
    row = db.execute(query.where(networks.c.id == network_id)).first()
    return Network(row.id, row.project_id or "", external=bool(row.network_id)) if row else None


def _subnets(db: sa.Connection, condition: sa.ColumnElement[bool]) -> dict[str, Subnet]:
    # One statement, so that a subnet and its pools are of one moment.
    rows = db.execute(
        sa.select(subnets, subnet_pools.c.address_scope_id, allocation_pools)
        .outerjoin(subnet_pools, subnet_pools.c.id == subnets.c.subnetpool_id)
        .outerjoin(allocation_pools, allocation_pools.c.subnet_id == subnets.c.id)
        .where(condition)
    ).all()
    pools = defaultdict(list)
    for row in rows:
        if row.first_ip:
            pools[row.id].append((as_address(row.first_ip), as_address(row.last_ip)))
    return {
        row.id: Subnet(
            id=row.id,
            network_id=canonical_id(row.network_id),
            cidr=as_cidr(row.cidr),
            project_id=row.project_id or "",
            gateway_ip=as_address(row.gateway_ip) if row.gateway_ip else None,
            allocation_pools=tuple(pools[row.id]),
            subnetpool_id=row.subnetpool_id and canonical_id(row.subnetpool_id),
            address_scope_id=canonical_id(row.address_scope_id or ""),
        )
        for row in rows
    }


def _ports(db: sa.Connection, network_id: str) -> dict[str, Port]:
    rows = db.execute(
        sa.select(ports, allocations)
        .join_from(allocations, ports, ports.c.id == allocations.c.port_id)
        .where(allocations.c.network_id == network_id)
    ).all()
    addresses = defaultdict(list)
    for row in rows:
        addresses[row.id].append(FixedIp(canonical_id(row.subnet_id), as_address(row.ip_address)))
    return {
        row.id: Port(
            id=row.id,
            network_id=network_id,
            mac_address=row.mac_address,
            fixed_ips=tuple(addresses[row.id]),
            project_id=row.project_id or "",
            device_id=row.device_id,
            device_owner=row.device_owner,
        )
        for row in rows
    }
