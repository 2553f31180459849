"""The reader of Neutron's ports: many in a few statements, with the API's fields that we use.

Neutron's own listing builds every object that hangs on a port, and costs far more.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from ...model.messages.fields import Fields, canonical_id
from ...model.messages.parsing import parse_ports
from ...model.resources import CLAIM_PREFIX, Port
from ...model.rules.port_chain import READY_BLOCKS
from ..database import Database
from .blocks import blocks as _blocks
from .schema import allocations, bindings, port_dns, standard_attributes, table
from .schema import ports as _ports

Json = dict[str, Any]

_options = table("extradhcpopts", "port_id opt_name opt_value ip_version")

_port, _attribute, _binding = _ports.c, standard_attributes.c, bindings.c
_bound_ports = _ports.outerjoin(
    bindings, (_binding.port_id == _port.id) & (_binding.status == "ACTIVE")
)
_block = sa.exists().where(_blocks.c.standard_attr_id == _port.standard_attr_id)
_is_blocked = _block.where(_blocks.c.entity.in_(READY_BLOCKS))
#: A server that dies after lifting a port's last block leaves it so. A stopped instance's port
#: looks the same, so a read does not count this as blocked.
_may_be_unfinished = sa.and_(_port.status == "DOWN", _binding.host != "", ~_block)


class DescribedPort(NamedTuple):
    id: str
    network_id: str
    device_id: str
    device_owner: str
    description: str


class NeutronPorts:
    def __init__(self, database: Database, dns_domain: str | None = None) -> None:
        """`dns_domain` is neutron-server's option of that name. With None, no DNS name is read."""
        self._database = database
        self._dns_domain = dns_domain

    def counts(self, network_ids: Collection[str]) -> dict[str, int]:
        """Networks without ports are left out."""
        query = sa.select(_port.network_id, sa.func.count()).group_by(_port.network_id)
        query = query.where(_port.network_id.in_(list(network_ids)))
        rows = self._database.run(lambda db: db.execute(query).all())
        return {canonical_id(network_id): count for network_id, count in rows}

    def on_networks(self, network_ids: Collection[str]) -> dict[str, list[Json]]:
        condition, by_network = _port.network_id.in_(list(network_ids)), defaultdict(list)
        for port in self._database.run(lambda db: self._read(db, condition)):
            by_network[port["network_id"]].append(port)
        return by_network

    def parsed(self, db: sa.Connection, network_id: str) -> dict[str, Port]:
        """One network's ports as the agent sees them, read in the caller's transaction."""
        bodies = self._read(db, _port.network_id == network_id)
        return parse_ports(Fields({"ports": bodies}, "network"), network_id)

    def owned_by(self, *device_owners: str, network_id: str = "") -> list[DescribedPort]:
        """The ports with these device owners, on one network or on all, in one statement."""
        query = (
            sa.select(_ports, _attribute.description)
            .join_from(_ports, standard_attributes, _attribute.id == _port.standard_attr_id)
            .where(_port.device_owner.in_(device_owners))
        )
        if network_id:
            query = query.where(_port.network_id == canonical_id(network_id))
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

    def by_id(self, port_ids: Collection[str]) -> list[Json]:
        return self._database.run(lambda db: self._read(db, _port.id.in_(list(port_ids))))

    def after(self, network_id: str, marker: str, limit: int) -> list[Json]:
        """The next ports of one network by id. Fewer than `limit` means that there are no more."""
        rest = (_port.network_id == network_id) & (_port.id > marker)
        page = sa.select(_port.id).where(rest).order_by(_port.id).limit(limit).subquery()
        return self._database.run(lambda db: self._read(db, rest, page))

    def waiting(self, port_ids: Collection[str]) -> list[str]:
        """Those of the ports for which a ready report may change anything."""
        return self._those(port_ids, _is_blocked | _may_be_unfinished)

    def unfinished(self, port_ids: Collection[str]) -> list[str]:
        """Those of the ports that have a host and no block, and are not ACTIVE yet."""
        return self._those(
            port_ids, sa.and_(_port.status != "ACTIVE", _binding.host != "", ~_block)
        )

    def _those(self, port_ids: Collection[str], condition: sa.ColumnElement[bool]) -> list[str]:
        query = sa.select(_port.id).select_from(_bound_ports)
        query = query.where(_port.id.in_(list(port_ids)), condition)
        return self._database.run(lambda db: list(db.scalars(query)))

    def blocks(self, port_id: str) -> list[str]:
        """The entities, such as DHCP and L2, for which the port still waits."""
        query = sa.select(_blocks.c.entity).where(
            _blocks.c.standard_attr_id == _port.standard_attr_id, _port.id == port_id
        )
        return self._database.run(lambda db: list(db.scalars(query)))

    def _read(
        self, db: sa.Connection, condition: sa.ColumnElement[bool], page: sa.Subquery | None = None
    ) -> list[Json]:
        # One statement, so that a port, its addresses and its block belong together.
        query = (
            sa.select(
                *(_port.id, _port.name, _port.network_id, _port.project_id, _port.mac_address),
                *(_port.device_id, _port.device_owner, _port.status),
                *(_attribute.revision_number, _attribute.description),
                *(_binding.host, _binding.vnic_type),
                *(port_dns.c.dns_name, port_dns.c.dns_domain, port_dns.c.current_dns_domain),
                sa.case((_is_blocked, 1), else_=0).label("is_blocked"),
                *(allocations.c.subnet_id, allocations.c.ip_address),
            )
            .select_from(_bound_ports)
            .join(standard_attributes, _attribute.id == _port.standard_attr_id)
            .outerjoin(port_dns, port_dns.c.port_id == _port.id)
            .outerjoin(allocations, allocations.c.port_id == _port.id)
            .where(condition)
            .order_by(_port.id, allocations.c.ip_address, allocations.c.subnet_id)
        )
        if page is not None:
            query = query.join(page, page.c.id == _port.id)
        ports: dict[str, Json] = {}
        for row in db.execute(query):
            if row.id not in ports:
                ports[row.id] = self._body(row)
            if row.ip_address:
                fixed = {"subnet_id": row.subnet_id, "ip_address": row.ip_address}
                ports[row.id]["fixed_ips"].append(fixed)
        if page is not None and ports:
            condition &= _port.id <= next(reversed(ports))
        options = sa.select(_options).join(_ports, _options.c.port_id == _port.id)
        options = options.where(condition).order_by(_options.c.opt_name, _options.c.ip_version)
        for option in map(dict, db.execute(options).mappings()):
            if port := ports.get(canonical_id(option.pop("port_id"))):
                port.setdefault("extra_dhcp_opts", []).append(option)
        return list(ports.values())

    def _body(self, row: Any) -> Json:
        body = {
            "id": row.id,
            "name": row.name or "",
            "network_id": canonical_id(row.network_id),
            "project_id": row.project_id,
            "mac_address": row.mac_address,
            "fixed_ips": [],
            "device_id": row.device_id,
            "device_owner": row.device_owner,
            "status": row.status,
            "revision_number": row.revision_number,
            "binding:host_id": row.host or "",
            "binding:vnic_type": row.vnic_type,
            "is_blocked": bool(row.is_blocked),
        }
        if row.dns_name and self._dns_domain is not None:
            fqdn = f"{row.dns_name}.{row.current_dns_domain or self._dns_domain}"
            body |= {"dns_name": row.dns_name, "dns_domain": row.dns_domain}
            body["dns_assignment"] = [{"fqdn": fqdn}]
        if (row.description or "").startswith(CLAIM_PREFIX):
            body["description"] = row.description
        return body
