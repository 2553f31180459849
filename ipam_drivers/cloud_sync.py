"""The work of `ipam-sync`: comparing a driver with every network of the cloud."""

import contextlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from ..model.deletions import needs_confirmation
from ..model.fields import MalformedPayload, canonical_id
from ..model.resources import FloatingIp
from .contract import IPAMDriver
from .differences import Action
from .errors import InvalidSubnetRequest, RecordRefused, SubnetNotFound
from .labels import SubnetLabels, labels_by_address
from .spelling import misspelt, respell
from .subnet_requests import SpecificSubnetRequest
from .sync import Cloud, Difference, Sync, SyncResult


@dataclass
class CloudSync:
    driver: IPAMDriver
    grace_seconds: float
    dry_run: bool
    confirm_deletions: bool
    #: Is told why a network is skipped, or why nothing is deleted.
    complain: Callable[[str], None]
    progress: Callable[[Collection[str]], Iterable[str]]
    adopt: bool = False
    remove_leftovers: bool = False
    #: Those of one network. It is called only for a driver that keeps labels.
    read_floating_ips: Callable[[str], Collection[FloatingIp]] = lambda network_id: ()
    #: The networks that could not be compared.
    skipped: set[str] = field(default_factory=set, init=False)
    #: How many records differ, but are too young to judge.
    too_young: int = field(default=0, init=False)
    #: How many records have had their labels changed.
    labelled: int = field(default=0, init=False)

    def run(self, open_cloud: Callable[[], tuple[Cloud, set[str]]]) -> SyncResult:
        """`open_cloud` lists the networks. It is called second, or a new one would seem gone."""
        stored = [subnet.details for subnet in self.driver.list_subnets()]
        held = {canonical_id(details.network_id) for details in stored} - {""}
        cloud, network_ids = open_cloud()
        sync = Sync(self.driver, cloud, self.grace_seconds, adopt=self.adopt)
        total = SyncResult([], [])
        still_misspelt = self._respell(stored, total)
        gone = sorted(held - network_ids)
        stale = [key for key in gone if any(d.kind == "stale" for d in sync.compare(key))]
        may_write = self._may_delete(len(stale), len(held), "networks")
        self._list_leftovers(total, may_write)
        # Networks that are gone come first: a new subnet may need the place of a stale one.
        for key in self.progress([*gone, *sorted(network_ids)]):
            try:
                result = sync.mend(key) if may_write else sync.plan(key)
            except (InvalidSubnetRequest, MalformedPayload, RecordRefused) as error:
                self.complain(f"Skipped network {key}: {error}")
                self.skipped.add(key)
                continue
            total.mended.extend(result.mended)
            total.foreign.extend(result.foreign)
            # A search by network may miss a misspelt subnet, which is not missing for that.
            total.left.extend(
                difference
                for difference in result.left
                if difference.kind != "missing" or difference.subnet_id not in still_misspelt
            )
        if not self.skipped:  # A network that was skipped may need its stray addresses.
            self._remove_strays(sync, total, len(stored), may_write)
        self.too_young = len(sync.too_young)
        if may_write and self.driver.keeps_labels:
            self._label(cloud, sorted(network_ids - self.skipped))
        return total

    def _label(self, cloud: Cloud, network_ids: Collection[str]) -> None:
        """This comes last, since a floating IP links to the record of its fixed address."""
        for key in self.progress(network_ids):
            stored = self.driver.list_subnets(key)
            if not (stored and (snapshot := cloud.read_network(key))):
                continue
            floating = self.read_floating_ips(key) if snapshot.network.external else ()
            for held in (s for s in stored if s.details.subnet_id in snapshot.subnets):
                subnet, network = snapshot.subnets[held.details.subnet_id], snapshot.network
                holders = snapshot.index.holders[subnet.id]
                labels = labels_by_address(holders, holders, network, floating)
                with contextlib.suppress(SubnetNotFound):
                    self.labelled += held.set_subnet_labels(SubnetLabels.of(subnet, network))
                    self.labelled += held.set_address_labels(labels)

    def _list_leftovers(self, total: SyncResult, may_write: bool) -> None:
        action = Action.REMOVE if self.remove_leftovers else Action.LEAVE
        for copy in self.driver.list_leftovers():
            detail = f"a copy of subnet {copy.cidr} that is not kept up; see --remove-leftovers"
            leftover = Difference("leftover", copy.subnet_id, None, detail, instead=action)
            is_removed = self.remove_leftovers and may_write
            if is_removed:
                self.driver.remove_leftover(copy.subnet_id)
            (total.mended if is_removed else total.left).append(leftover)

    def _respell(self, stored: Iterable[SpecificSubnetRequest], total: SyncResult) -> set[str]:
        """Returns the subnets that are left as they were."""
        subnet_ids = sorted(details.subnet_id for details in misspelt(stored))
        for subnet_id in subnet_ids:
            if not self.dry_run:
                respell(self.driver, subnet_id)
            difference = Difference("conflicting", subnet_id, None, "IPAM has an id in upper case")
            (total.left if self.dry_run else total.mended).append(difference)
        return set(subnet_ids) if self.dry_run else set()

    def _remove_strays(self, sync: Sync, total: SyncResult, subnets: int, may_write: bool) -> None:
        still_wanted = {difference.subnet_id for difference in total.left}
        strays = [stray for stray in sync.strays() if stray.subnet_id not in still_wanted]
        gone = {stray.subnet_id for stray in strays}
        may_write &= self._may_delete(len(gone), subnets + len(gone), "subnets")
        for subnet_id in gone if may_write else ():
            self.driver.remove_strays(subnet_id)
        (total.mended if may_write else total.left).extend(strays)

    def _may_delete(self, gone: int, held: int, what: str) -> bool:
        """A dry run may not delete, but it too says whether a real run would ask first."""
        if self.confirm_deletions or not needs_confirmation(gone, held):
            return not self.dry_run
        self.complain(
            f"Not deleting: Neutron does not know {gone} of the {held} {what} in IPAM. If they are "
            "really gone, run neutron-nsx-manage ipam-sync --confirm-deletions"
        )
        return False
