"""What Neutron's tables say about who shares a network, a prefix or a physical network."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from ...model.messages.fields import canonical_id
from ...model.rules.prefixes import overlap
from ...model.rules.spoofing import AddressPair, Sender
from ..database import Database
from .schema import (
    allocations,
    bindings,
    networks,
    ports,
    rbac_entries,
    segments,
    subnet_pools,
    subnets,
    table,
)

_pool_rbacs = table("subnetpoolrbacs", "object_id target_project")
_pairs = table("allowedaddresspairs", "port_id ip_address mac_address")
_security = table("portsecuritybindings", "port_id port_security_enabled")
_router_ports = table("routerports", "port_id")
_routers = table("routers", "id")

_port = ports.c
#: Either action lets the other project see the network, and before Neutron 29 also use it.
_is_shared = sa.exists().where(
    rbac_entries.c.object_id == networks.c.id,
    rbac_entries.c.target_project != networks.c.project_id,
)


class Prefix(NamedTuple):
    network_id: str
    cidr: str
    project_id: str
    is_shared: bool


class NeutronSharing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def is_shared(self, network_id: str) -> bool:
        """Whether any project but its owner may use the network."""
        return self._exists(networks.c.id == network_id, _is_shared)

    def is_everyones_pool(self, pool_id: str, project_id: str) -> bool:
        """Only an administrator shares with all. A pool's own project could still add prefixes."""
        return self._exists(
            subnet_pools.c.id == pool_id,
            subnet_pools.c.project_id != project_id,
            _pool_rbacs.c.object_id == subnet_pools.c.id,
            _pool_rbacs.c.target_project == "*",
        )

    def is_router(self, device_id: str) -> bool:
        return self._exists(_routers.c.id == device_id)

    def has_pairs(self, network_id: str) -> bool:
        return self._exists(_port.network_id == network_id, _pairs.c.port_id == _port.id)

    def has_mac(self, network_ids: Collection[str], mac_address: str) -> bool:
        return self._exists(
            _port.network_id.in_(list(network_ids)), _port.mac_address == mac_address
        )

    def prefixes_on(self, physical_networks: Collection[str]) -> list[Prefix]:
        """Those of every network with a segment there, with or without DHCP.

        A gateway outside its subnet is a prefix of its own, since the link's relay is there.
        """
        is_there = sa.exists().where(
            segments.c.network_id == networks.c.id,
            segments.c.physical_network.in_(list(physical_networks)),
        )
        shared = sa.case((_is_shared, 1), else_=0)
        query = sa.select(
            networks.c.id, subnets.c.cidr, subnets.c.gateway_ip, networks.c.project_id, shared
        ).where(subnets.c.network_id == networks.c.id, is_there)
        rows = self._database.run(lambda db: db.execute(query).all())
        return [
            Prefix(key, each, project, bool(shared))
            for key, cidr, gateway, project, shared in rows
            for each in ([cidr, gateway] if gateway and not overlap(gateway, cidr) else [cidr])
        ]

    def cidrs(self, network_id: str) -> list[str]:
        query = sa.select(subnets.c.cidr).where(subnets.c.network_id == network_id)
        return self._database.run(lambda db: list(db.scalars(query)))

    def senders(self, network_id: str) -> list[Sender]:
        """Every port of the network."""
        on_network = _port.network_id == network_id
        query = (
            sa.select(
                *(_port.id, _port.project_id, _port.mac_address, _port.device_id),
                *(_port.device_owner, bindings.c.host, _security.c.port_security_enabled),
                _routers.c.id.label("router_id"),
                _router_ports.c.port_id.label("attached_id"),
            )
            .outerjoin(bindings, (bindings.c.port_id == _port.id) & (bindings.c.status == "ACTIVE"))
            .outerjoin(_security, _security.c.port_id == _port.id)
            .outerjoin(_routers, _routers.c.id == _port.device_id)
            .outerjoin(_router_ports, _router_ports.c.port_id == _port.id)
            .where(on_network)
            .order_by(_port.id)
        )

        def read(db: sa.Connection) -> list[Sender]:
            addresses, pairs = defaultdict(set), defaultdict(set)
            held = sa.select(allocations).where(allocations.c.network_id == network_id)
            for row in db.execute(held):
                addresses[canonical_id(row.port_id or "")].add(row.ip_address)
            for row in db.execute(
                sa.select(_pairs).where(_pairs.c.port_id == _port.id, on_network)
            ):
                pairs[canonical_id(row.port_id)].add(AddressPair(row.ip_address, row.mac_address))
            return [
                Sender(
                    *(row.id, row.project_id or "", row.mac_address),
                    *(row.device_id, row.device_owner, row.host or ""),
                    addresses=frozenset(addresses[row.id]),
                    pairs=frozenset(pairs[row.id]),
                    has_port_security=row.port_security_enabled in (None, True),
                    names_a_router=row.router_id is not None,
                    is_attached=row.attached_id is not None,
                )
                for row in db.execute(query)
            ]

        return self._database.run(read)

    def _exists(self, *conditions: sa.ColumnElement[bool]) -> bool:
        query = sa.select(sa.literal(1)).where(*conditions).limit(1)
        return self._database.run(lambda db: db.scalar(query)) is not None
