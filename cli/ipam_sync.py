"""`ipam-sync`."""

import argparse
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from ..conf.loading import ConfigError
from ..db import internal_ipam
from ..ipam_drivers.errors import InvalidSubnetRequest
from ..ipam_drivers.spelling import misspelt, respell
from ..ipam_drivers.subnet_requests import SpecificSubnetRequest
from ..ipam_drivers.sync import Cloud, Difference, Sync, SyncResult
from ..model.deletions import needs_confirmation
from ..model.fields import MalformedPayload, canonical_id
from ..rpc.bus import Bus
from ..rpc.neutron import NeutronClient
from .ipam_command import IpamCommand

_COLUMNS = ("problem", "subnet_id", "ip_address", "detail", "mended")


class IpamSync(IpamCommand):
    """Make the IPAM driver's records equal to Neutron's, and list what differed."""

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
            help="delete the records of networks and subnets that Neutron lacks, however many",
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
        return _COLUMNS, [
            (d.kind, d.subnet_id, d.ip_address or "", d.detail, mended)
            for mended, differences in ((False, result.left), (True, result.mended))
            for d in differences
        ]

    def _to_driver(self, arguments: argparse.Namespace) -> SyncResult:
        stored = [subnet.details for subnet in self.driver.list_subnets()]
        held = {canonical_id(details.network_id) for details in stored} - {""}
        cloud, network_ids = self._cloud()
        sync, total = Sync(self.driver, cloud, arguments.grace), SyncResult([], [])
        still_misspelt = self._respell(stored, total, arguments.dry_run)
        gone = sorted(held - network_ids)
        doomed = [network_id for network_id in gone if _has_stale(sync.compare(network_id))]
        may_write = self._may_delete(len(doomed), len(held), "networks", arguments)
        # Networks that are gone come first: a new subnet may need the place of a stale one.
        for network_id in self.progress([*gone, *sorted(network_ids)]):
            try:
                result = (
                    sync.mend(network_id) if may_write else SyncResult([], sync.compare(network_id))
                )
            except (InvalidSubnetRequest, MalformedPayload) as error:
                self.app.LOG.error("Skipped network %s: %s", network_id, error)
                self.failed = True
            else:
                total.mended.extend(result.mended)
                # A search by network may miss a misspelt subnet, which is not missing for that.
                total.left.extend(
                    difference
                    for difference in result.left
                    if difference.kind != "missing" or difference.subnet_id not in still_misspelt
                )
        if not self.failed:  # A network that was skipped may need its strays.
            self._sweep_strays(sync, total, len(stored), arguments, may_write)
        if sync.too_young:
            self.app.LOG.info(
                "%d records differ, but are younger than --grace and were not judged",
                len(sync.too_young),
            )
        return total

    def _respell(
        self, stored: Iterable[SpecificSubnetRequest], total: SyncResult, dry_run: bool
    ) -> set[str]:
        """Returns the subnets that are left as they were."""
        subnet_ids = sorted(details.subnet_id for details in misspelt(stored))
        for subnet_id in subnet_ids:
            if not dry_run:
                respell(self.driver, subnet_id)
            difference = Difference("conflicting", subnet_id, None, "IPAM has an id in upper case")
            (total.left if dry_run else total.mended).append(difference)
        return set(subnet_ids) if dry_run else set()

    def _sweep_strays(
        self,
        sync: Sync,
        total: SyncResult,
        subnet_count: int,
        arguments: argparse.Namespace,
        may_write: bool,
    ) -> None:
        still_wanted = {difference.subnet_id for difference in total.left}
        strays = [stray for stray in sync.strays() if stray.subnet_id not in still_wanted]
        doomed = {stray.subnet_id for stray in strays}
        may_write &= self._may_delete(len(doomed), subnet_count + len(doomed), "subnets", arguments)
        if may_write:
            for subnet_id in doomed:
                self.driver.remove_strays(subnet_id)
        (total.mended if may_write else total.left).extend(strays)

    def _may_delete(self, doomed: int, held: int, what: str, arguments: argparse.Namespace) -> bool:
        """A dry run may not, but it too says whether a real one would ask."""
        if arguments.confirm_deletions or not needs_confirmation(doomed, held):
            return not arguments.dry_run
        self.app.LOG.error(
            "Not deleting: Neutron does not know %d of the %d %s in IPAM. If they are really "
            "gone, run neutron-nsx-manage ipam-sync --confirm-deletions",
            doomed,
            held,
            what,
        )
        return False

    def _cloud(self) -> tuple[Cloud, set[str]]:
        """Neutron's tables if we share them, else neutron-server itself."""
        if self.neutron_tables:
            return self.neutron_tables, self.neutron_tables.network_ids()
        conf = self.app.conf
        bus = Bus(conf, conf.host)
        bus.probe()
        neutron = NeutronClient(bus, conf.host)
        return neutron, set(neutron.networks())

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
        for subnet in self.driver.list_subnets():
            if subnet.details.server_allocates:
                self.driver.update_subnet(
                    dataclasses.replace(subnet.details, server_allocates=False)
                )
        self.app.LOG.info("The server's marks are removed from %s", type(self.driver).__name__)
        return SyncResult(differences, [])


def _has_stale(differences: Iterable[Difference]) -> bool:
    return any(difference.kind == "stale" for difference in differences)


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
