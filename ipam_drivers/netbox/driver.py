"""The driver `netbox`: each subnet is kept either in NetBox or by the reference driver.

Operations on only the reference driver's subnets send no request to NetBox.
"""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping

from ...db.neutron.offline_providers import OfflineProviders
from ...db.neutron.tables import NeutronTables
from ...model.messages.fields import canonical_id
from .. import errors
from ..address_requests import Owner
from ..contract import DriverContext, IPAMDriver, IPAMSubnet
from ..foreign import ForeignRecord, PlannedSubnets
from ..sql.driver import NeutronIPAM
from ..subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest
from ..sync.recording import held_owners, record_addresses
from .address import strays
from .admin import checks, foreign_records, overlaps, provisioning
from .api.client import Client
from .mapping import is_placeholder
from .marks import Cloud
from .placements import Place, Placements
from .settings import Settings
from .store import NetBoxStore


class NetBoxIPAM(IPAMDriver):
    needs_schema = True
    keeps_labels = True

    def __init__(self, context: DriverContext, pool: SubnetPool | None = None) -> None:
        super().__init__(context, pool)
        settings = Settings.read(context.conf)
        self._url = settings.connection.url
        self._mapping = settings.mapping
        client = Client(settings.connection, settings.custom_fields)
        self._cloud = Cloud(client, settings.deployment_id, settings.labelling, context.cloud_id)
        self._placements = Placements(context.database)
        self._netbox = NetBoxStore(self._cloud, self._mapping, self._placements, pool)
        self._sql = NeutronIPAM.get_instance(context, pool)
        #: Network ids by subnet id, from the last full listing of NetBox. Our database does not
        #: record the store of a subnet that was created by a process with another database, or just
        #: before a crash.
        self._listed: dict[str, str] = {}

    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        chosen = self._placements.of(request.subnet_id)
        place = chosen or self._choose(request)
        store = self._store(place)
        try:
            subnet = store.allocate_subnet(request)
        except errors.SubnetExists:
            if chosen:
                raise
            # Only our row is missing: lsn_sql, or a process with another database, created it.
            subnet = store.get_subnet(request.subnet_id)
            if isinstance(request, SpecificSubnetRequest) and not subnet.details.server_allocates:
                subnet = store.update_subnet(request)
        self._placements.add(request, place)
        return subnet

    def get_subnet(self, subnet_id: str) -> IPAMSubnet:
        if place := self._placements.of(subnet_id):
            return self._store(place).get_subnet(subnet_id)
        if not self._may_be_in_netbox(subnet_id):
            raise errors.SubnetNotFound(subnet_id)
        subnet = self._netbox.get_subnet(subnet_id)
        self._placements.add(subnet.details, Place.NETBOX)
        return subnet

    def update_subnet(self, request: SpecificSubnetRequest) -> IPAMSubnet:
        subnet_id = request.subnet_id
        stored = self.get_subnet(subnet_id).details
        old = new = self._placements.of(subnet_id) or Place.NETBOX
        if stored.network_id != request.network_id:
            self._placements.set_network(request)
        is_taken_over = request.server_allocates and not stored.server_allocates
        if is_placeholder(stored) != is_placeholder(request):  # A prefix was delegated, or lost.
            new = self._choose(request)
        elif is_taken_over and old is Place.NETBOX and not self._mapping.sends(request):
            # That an agent has followed the subnet into NetBox does not bind the server.
            return self._move_to_sql(request)
        if new is old:
            return self._store(old).update_subnet(request)
        try:
            subnet = self._store(new).allocate_subnet(request)
        except errors.SubnetExists:  # An earlier move between the stores was interrupted.
            subnet = self._store(new).update_subnet(request)
        self._placements.change(subnet_id, new)
        self._store(old).remove_subnet(subnet_id)
        return subnet

    def remove_subnet(self, subnet_id: str) -> None:
        place, was_there = self._placements.of(subnet_id), False
        if place is not Place.SQL and (place or self._may_be_in_netbox(subnet_id)):
            self._placements.change(subnet_id, Place.LEAVING)
            try:
                self._netbox.remove_subnet(subnet_id)
                was_there = True
            except errors.SubnetNotFound:
                pass
            except errors.IPAMError:
                self._placements.change(subnet_id, Place.NETBOX)
                raise
        # Do this for NetBox subnets too. After a switch from lsn_sql, the old SQL copy would keep
        # the prefix allocated.
        with contextlib.suppress(errors.SubnetNotFound):
            self._sql.remove_subnet(subnet_id)
            was_there = True
        self._placements.forget(subnet_id)
        self._listed.pop(subnet_id, None)
        if not was_there:
            raise errors.SubnetNotFound(subnet_id)

    def list_subnets(self, network_id: str | None = None) -> list[IPAMSubnet]:
        places = self._placements.on(network_id)
        in_sql = {subnet_id for subnet_id, place in places.items() if place is Place.SQL}
        subnets = [s for s in self._sql.list_subnets(network_id) if s.details.subnet_id in in_sql]
        if (
            network_id is None
            or self._mapping.sends_everything
            or places.keys() - in_sql
            or network_id in self._listed.values()
        ):
            found = [
                s
                for s in self._netbox.list_subnets(network_id)
                if self._is_kept_in_netbox(s.details, places)
            ]
            if network_id is None:
                self._listed = {
                    s.details.subnet_id: canonical_id(s.details.network_id) for s in found
                }
            subnets += [s for s in found if s.is_listed or network_id]
        return subnets

    def list_subnet_pools(self) -> list[SubnetPool]:
        return self._sql.list_subnet_pools()

    def list_strays(self) -> dict[str, list[str]]:
        return strays.find(self._cloud, are_stamped=True)

    def list_unstamped_strays(self) -> dict[str, list[str]]:
        return strays.find(self._cloud, are_stamped=False)

    def remove_strays(self, subnet_id: str) -> None:
        strays.remove(self._cloud, subnet_id)

    def list_foreign_records(
        self, subnet: SpecificSubnetRequest, wanted: Mapping[str, Owner], planned: PlannedSubnets
    ) -> list[ForeignRecord]:
        if (self._placements.of(subnet.subnet_id) or self._choose(subnet)) is Place.SQL:
            return []
        return list(foreign_records.find(self._cloud, self._mapping, subnet, wanted, planned))

    def list_leftovers(self) -> list[SpecificSubnetRequest]:
        subnets = self._netbox.list_subnets()
        places = self._placements.on(None)
        found = [s.details for s in subnets if s.is_stamped or s.details.subnet_id in places]
        return [details for details in found if not self._is_kept_in_netbox(details, places)]

    def remove_leftover(self, subnet_id: str) -> None:
        if self._placements.of(subnet_id) in (None, Place.SQL):
            with contextlib.suppress(errors.SubnetNotFound):
                self._netbox.remove_subnet(subnet_id)

    def prepare(self) -> list[str]:
        return provisioning.prepare(self._cloud)

    def check(self) -> str:
        limits = checks.require_allocation(self._cloud, self._mapping)
        ready = f"NetBox at {self._url} is ready for the cloud '{self._cloud.deployment_id}'"
        overlapping = overlaps.find(self._cloud, self._mapping, self._providers_among)
        return "; but ".join([ready, *limits, *checks.shortcomings(self._cloud), *overlapping])

    def ping(self) -> None:
        self._netbox.list_subnets("no such network")

    def _providers_among(self, network_ids: Collection[str]) -> set[str]:
        """A claim says so only once an agent or `ipam-sync` has confirmed its subnet."""
        database = self.context.database
        return OfflineProviders(database)(network_ids) if NeutronTables(database).exist() else set()

    def _move_to_sql(self, request: SpecificSubnetRequest) -> IPAMSubnet:
        """The copy in NetBox stays as a leftover: people may rely on it, and deleting is slow."""
        subnet_id = request.subnet_id
        with contextlib.suppress(errors.SubnetExists):  # Another worker is moving it too.
            self._sql.allocate_subnet(dataclasses.replace(request, server_allocates=False))
        owners = held_owners(self._netbox.get_subnet(subnet_id))
        record_addresses(self._sql.get_subnet(subnet_id), owners)
        self._placements.change(subnet_id, Place.SQL)
        return self._sql.update_subnet(request)

    def _is_kept_in_netbox(self, copy: SpecificSubnetRequest, places: dict[str, Place]) -> bool:
        """Without a row, a copy may be that of an agent that followed under other options."""
        if place := places.get(copy.subnet_id):
            return place is not Place.SQL
        return copy.server_allocates or self._mapping.sends(copy)

    def _choose(self, request: SubnetRequest) -> Place:
        was_listed = request.subnet_id in self._listed and not is_placeholder(request)
        return Place.NETBOX if was_listed or self._mapping.sends(request) else Place.SQL

    def _may_be_in_netbox(self, subnet_id: str) -> bool:
        return self._mapping.sends_everything or subnet_id in self._listed

    def _store(self, place: Place) -> NeutronIPAM | NetBoxStore:
        return self._sql if place is Place.SQL else self._netbox
