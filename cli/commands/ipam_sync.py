"""`ipam-sync`."""

import argparse
import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from ...conf.loading import ConfigError
from ...db.neutron import internal_ipam
from ...db.neutron.labels import NeutronLabels
from ...db.neutron.offline_providers import OfflineProviders
from ...db.neutron.tables import NeutronTables
from ...ipam_drivers.sync.cloud_sync import CloudSync
from ...ipam_drivers.sync.differences import Difference, SyncResult
from ...ipam_drivers.sync.subnet_sync import Cloud
from ...model.resources import FloatingIp
from ..ipam_command import IpamCommand
from ..neutron_api import ApiError, list_floating_ips

_COLUMNS = ("problem", "subnet_id", "ip_address", "detail", "mended", "action")
_CREDENTIALS = ("OS_CLOUD", "OS_AUTH_URL", "OS_ENDPOINT")


class IpamSync(IpamCommand):
    """Make the IPAM driver's records equal to Neutron's, and list what differed."""

    _lacks_the_api = False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--dry-run", action="store_true", help="change nothing, and exit 1 if anything differs"
        )
        parser.add_argument(
            "--grace",
            type=_seconds,
            default=300,
            metavar="SECONDS",
            help="a younger record is not stale, since its request may still be running "
            "(default: %(default)s)",
        )
        parser.add_argument(
            "--confirm-deletions",
            action="store_true",
            help="delete the records that Neutron lacks, however many, and even those without the "
            "cloud's id",
        )
        parser.add_argument(
            "--adopt",
            action="store_true",
            help="use the records that people have made for Neutron's addresses; such a record is "
            "never deleted",
        )
        parser.add_argument(
            "--remove-leftovers",
            action="store_true",
            help="delete the copies of subnets that the driver's options now keep elsewhere",
        )
        parser.add_argument(
            "--move-misplaced",
            action="store_true",
            help="record the subnets that are listed as misplaced anew, where they belong",
        )
        parser.add_argument(
            "--to-internal",
            action="store_true",
            help="instead, rebuild the tables of Neutron's own driver; stop neutron-server first",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        if parsed_args.to_internal:
            result = self._to_internal(parsed_args.dry_run)
        else:
            result = self._to_driver(parsed_args)
        self.failed |= bool(result.left)
        self.app.LOG.info("%d differences mended, %d left", len(result.mended), len(result.left))
        parts = (False, result.left), (True, result.mended), (False, result.foreign)
        rows = [
            (d.kind, d.subnet_id, d.ip_address or "", d.detail, mended, d.action.value)
            for mended, differences in parts
            for d in differences
        ]
        if parsed_args.dry_run and rows:
            counts = sorted(Counter(row[-1] for row in rows).items())
            self.app.LOG.info("It would %s", ", ".join(f"{verb}: {n}" for verb, n in counts))
        return _COLUMNS, rows

    def _to_driver(self, arguments: argparse.Namespace) -> SyncResult:
        options = arguments.grace, arguments.dry_run, arguments.confirm_deletions
        sync = CloudSync(
            self.driver,
            *options,
            self.app.LOG.error,
            self.progress,
            adopt=arguments.adopt,
            remove_leftovers=arguments.remove_leftovers,
            move_misplaced=arguments.move_misplaced,
            read_floating_ips=self._floating_ips,
        )
        result = sync.run(self._cloud)
        self.failed |= bool(sync.skipped)
        if sync.labelled:
            self.app.LOG.info("%d records have new names, tenants or links", sync.labelled)
        if sync.too_young:
            self.app.LOG.info(
                "%d records differ, but are younger than --grace and were not judged",
                sync.too_young,
            )
        return result

    def _cloud(self) -> tuple[Cloud, set[str]]:
        """Neutron's tables if we share them, else neutron-server itself."""
        conf = self.app.conf
        if self.neutron_tables:
            # The plugin's records of named networks are among our tables.
            providers = OfflineProviders(self.database) if self.driver.needs_schema else None
            tables = NeutronTables(self.database, providers)
            labelled = NeutronLabels(self.database, conf.dns_domain or "", providers)
            return labelled if self.driver.keeps_labels else tables, tables.network_ids()
        return self.neutron, set(self.neutron.networks())

    def _floating_ips(self, network_id: str) -> list[FloatingIp]:
        """No RPC call shows them, so without Neutron's tables it takes the REST API."""
        if self.neutron_tables:
            return NeutronLabels(self.database).floating_ips(network_id)
        if self._lacks_the_api:
            return []
        cloud, skipped = self.app.options.os_cloud, "Floating IPs keep their tenants and links"
        try:
            if cloud or any(map(os.environ.get, _CREDENTIALS)):
                return list_floating_ips(cloud, network_id)
            self.app.LOG.info("%s: to read them, set OS_* or --os-cloud", skipped)
        except ApiError as error:
            self.app.LOG.error("%s: %s", skipped, error)
            self.failed = True
        self._lacks_the_api = True
        return []

    def _to_internal(self, dry_run: bool) -> SyncResult:
        if self.neutron_tables is None:
            raise ConfigError(
                "[database] connection: --to-internal needs neutron-server's database"
            )

        def rebuild(db: sa.Connection) -> list[Difference]:
            wanted, present = internal_ipam.wanted(db), internal_ipam.present(db)
            if wanted != present and not dry_run:
                internal_ipam.replace_with(db, wanted)
            return [*_only_in(wanted, present, "missing"), *_only_in(present, wanted, "stale")]

        differences = self.database.run(rebuild)
        if dry_run:
            return SyncResult([], differences)
        self.app.LOG.info("The tables of Neutron's own driver are rebuilt")
        # From now on the agent keeps these records, and a later return imports them afresh.
        ours = self.neutron_tables.subnet_ids()
        for subnet in self.driver.list_subnets():
            is_ours = subnet.is_stamped or subnet.details.subnet_id in ours
            if is_ours and subnet.details.server_allocates:
                self.driver.update_subnet(
                    dataclasses.replace(subnet.details, server_allocates=False)
                )
        self.app.LOG.info("The server's marks are removed from %s", type(self.driver).__name__)
        return SyncResult(differences, [])


def _only_in(
    has: internal_ipam.Contents, lacks: internal_ipam.Contents, kind: Literal["missing", "stale"]
) -> Iterator[Difference]:
    for (subnet_id,) in sorted(has.subnets - lacks.subnets):
        yield Difference(kind, subnet_id, None, "subnet")
    for subnet_id, first, last in sorted(has.pools - lacks.pools):
        yield Difference(kind, subnet_id, None, f"pool {first}-{last}")
    for subnet_id, address in sorted(has.addresses - lacks.addresses):
        yield Difference(kind, subnet_id, address, "address")


def _seconds(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)
