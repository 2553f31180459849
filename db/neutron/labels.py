"""Names, VLANs and floating IPs from neutron-server's tables, for drivers that show them."""

from dataclasses import replace

import sqlalchemy as sa

from ...model.messages.fields import as_address, canonical_id
from ...model.resources import FloatingIp, Network, Subnet, Vlan
from ...model.snapshot import Snapshot
from ..database import Database
from .schema import segments, table
from .tables import NeutronTables, Providers

_networks = table("networks", "id name")
_domains = table("networkdnsdomains", "network_id dns_domain")
_subnets = table("subnets", "id name network_id segment_id")
_floating_ips = table(
    "floatingips",
    "id project_id floating_network_id floating_ip_address fixed_port_id fixed_ip_address",
)


class NeutronLabels:
    def __init__(
        self, database: Database, dns_domain: str = "", providers: Providers | None = None
    ) -> None:
        """`dns_domain` is neutron-server's option of that name, if it is known."""
        self._database = database
        self._tables = NeutronTables(database, providers, dns_domain)

    def read_network(self, network_id: str) -> Snapshot | None:
        """As `NeutronTables.read_network`, with the network's and its subnets' labels."""
        if (bare := self._tables.read_network(network_id)) is None:
            return None
        vlans = self.vlans(bare.network.id)
        network = replace(self.network(bare.network), vlans=tuple(vlans.values()))
        return Snapshot(network, self._subnets(bare, vlans), bare.ports)

    def network(self, bare: Network) -> Network:
        """With its name and its DNS domain."""
        query = sa.select(_networks.c.name, _domains.c.dns_domain).where(_networks.c.id == bare.id)
        query = query.outerjoin_from(_networks, _domains, _domains.c.network_id == _networks.c.id)
        name, domain = self._database.run(lambda db: db.execute(query).first()) or ("", "")
        return replace(bare, name=name or "", dns_domain=domain or "")

    def vlans(self, network_id: str) -> dict[str, Vlan]:
        """By segment id. A dynamic segment is left out, as it is from the network in the API."""
        query = sa.select(segments).where(
            segments.c.network_id == network_id, segments.c.network_type == "vlan"
        )
        return {
            row.id: Vlan(row.physical_network, row.segmentation_id)
            for row in self._database.run(lambda db: db.execute(query).all())
            if not row.is_dynamic
        }

    def floating_ips(self, network_id: str) -> list[FloatingIp]:
        query = sa.select(_floating_ips).where(_floating_ips.c.floating_network_id == network_id)
        return [
            FloatingIp(
                id=row.id,
                network_id=canonical_id(row.floating_network_id),
                ip_address=as_address(row.floating_ip_address),
                project_id=row.project_id or "",
                fixed_port_id=canonical_id(row.fixed_port_id or ""),
                fixed_ip_address=as_address(row.fixed_ip_address) if row.fixed_ip_address else "",
            )
            for row in self._database.run(lambda db: db.execute(query).all())
        ]

    def _subnets(self, bare: Snapshot, vlans: dict[str, Vlan]) -> dict[str, Subnet]:
        query = sa.select(_subnets).where(_subnets.c.network_id == bare.network.id)
        rows = self._database.run(lambda db: db.execute(query).all())
        subnets = dict(bare.subnets)
        for row in (row for row in rows if row.id in subnets):
            segment_id = row.segment_id and canonical_id(row.segment_id)
            subnets[row.id] = replace(
                subnets[row.id],
                name=row.name or "",
                segment_id=segment_id,
                vlans=tuple(vlan for key, vlan in vlans.items() if key == segment_id),
            )
        return subnets
