"""The `ipam-list` command."""

import argparse
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from ...ipam_drivers.address_requests import Owner
from ...ipam_drivers.contract import IPAMSubnet
from ...ipam_drivers.errors import SubnetNotFound
from ...model.messages.fields import canonical_id
from ...model.rules.names import id_of
from ..ipam_command import IpamCommand


class IpamList(IpamCommand):
    """List the addresses that the IPAM driver holds."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        scope = parser.add_mutually_exclusive_group()
        scope.add_argument("--subnet", metavar="SUBNET", help="only this one; an id or a name")
        scope.add_argument("--network", metavar="NETWORK", help="only this one; an id or a name")
        parser.add_argument("--long", action="store_true", help="add the owner's parts as columns")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        parts = [field.name for field in dataclasses.fields(Owner)] if parsed_args.long else []
        if parsed_args.subnet is not None:
            subnets = [self._subnet(parsed_args.subnet)]
        elif parsed_args.network is not None:
            subnets = self._subnets_of(parsed_args.network)
        else:
            subnets = self.driver.list_subnets()
        rows = []
        for subnet in subnets:
            with contextlib.suppress(SubnetNotFound):  # Deleted since it was listed.
                for record in subnet.list_addresses():
                    owner = [str(record.owner), *(getattr(record.owner, part) for part in parts)]
                    rows.append((subnet.details.subnet_id, record.ip_address, *owner))
        return ["subnet_id", "ip_address", "owner", *parts], rows

    def _subnet(self, id_or_name: str) -> IPAMSubnet:
        """An id that the driver knows needs no word with Neutron, here and below."""
        with contextlib.suppress(SubnetNotFound):
            return self.driver.get_subnet(canonical_id(id_or_name))
        return self.driver.get_subnet(id_of("subnet", id_or_name, self._subnet_names()))

    def _subnets_of(self, id_or_name: str) -> list[IPAMSubnet]:
        if id_or_name and (subnets := self.driver.list_subnets(canonical_id(id_or_name))):
            return subnets
        return self.driver.list_subnets(id_of("network", id_or_name, self._network_names()))

    def _network_names(self) -> dict[str, str]:
        if tables := self.neutron_tables:
            return tables.network_names()
        return {key: network.name for key, network in self.neutron.networks().items()}

    def _subnet_names(self) -> dict[str, str]:
        if tables := self.neutron_tables:
            return tables.subnet_names()
        # No RPC call lists subnets, so each network is read.
        listed = self.progress(self.neutron.networks().items())
        snapshots = filter(None, (self.neutron.read_network(*each) for each in listed))
        return {key: subnet.name for each in snapshots for key, subnet in each.subnets.items()}
