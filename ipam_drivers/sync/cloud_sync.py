"""The work of `ipam-sync`: comparing a driver with every network of the cloud."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from ...model.messages.fields import MalformedPayload, canonical_id
from ...model.resources import FloatingIp
from ...model.rules.deletions import needs_confirmation
from ..contract import IPAMDriver
from ..errors import InvalidSubnetRequest, RecordRefused, SubnetNotFound
from ..labels import SubnetLabels, labels_by_address
from ..subnet_requests import SpecificSubnetRequest
from .differences import Action, Difference, SyncResult
from .spelling import misspelt, respell
from .subnet_sync import Audit, Cloud, Sync, as_unstamped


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
    move_misplaced: bool = False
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
        stored = self.driver.list_subnets()
        held = {canonical_id(subnet.details.network_id) for subnet in stored} - {""}
        cloud, network_ids = open_cloud()
        sync = Sync(
            self.driver,
            cloud,
            self.grace_seconds,
            adopt=self.adopt,
            deletes_unstamped=self.confirm_deletions,
        )
        total = SyncResult([], [])
        ours = (
            subnet.details
            for subnet in stored
            if subnet.is_stamped or canonical_id(subnet.details.network_id) in network_ids
        )
        still_misspelt = self._respell(ours, total)
        audits = {}
        # Networks that are gone come first: a new subnet may need the place of a stale one.
        for key in self.progress([*sorted(held - network_ids), *sorted(network_ids)]):
            with self._skipping(key):
                audits[key] = sync.audit(key)
        # The strays of a subnet that Neutron still has become its addresses again.
        wanted = {subnet_id for audit in audits.values() for subnet_id in audit.wanted}
        strays = [stray for stray in sync.strays() if stray.subnet_id not in wanted]
        may_write = self._may_delete(audits.values(), len(strays)) and not self.dry_run
        for key in self.progress(audits):
            with self._skipping(key):
                result = self._repair(sync, key, audits[key], may_write)
                total.mended.extend(result.mended)
                total.foreign.extend(result.foreign)
                # A search by network may miss a misspelt subnet, which is not missing for that.
                total.left.extend(
                    difference
                    for difference in result.left
                    if difference.kind != "missing" or difference.subnet_id not in still_misspelt
                )
        self._list_leftovers(total, may_write)
        if not self.skipped:  # A network that was skipped may need its stray addresses.
            if may_write:  # The repairs have shown which of the wanted ones still have no subnet.
                settled = (wanted | {s.subnet_id for s in strays}) - {
                    d.subnet_id for d in total.left
                }
                strays = [stray for stray in sync.strays() if stray.subnet_id in settled]
            self._remove_strays(strays, total, may_write)
            unstamped = [s for s in sync.strays(are_stamped=False) if s.subnet_id not in wanted]
            if self.confirm_deletions:
                self._remove_strays(unstamped, total, may_write)
            else:
                total.left.extend(map(as_unstamped, unstamped))
        self.too_young = len(sync.too_young)
        if may_write and self.driver.keeps_labels:
            self._label(cloud, sorted(network_ids - self.skipped))
        return total

    @contextlib.contextmanager
    def _skipping(self, network_id: str) -> Iterator[None]:
        try:
            yield
        except (InvalidSubnetRequest, MalformedPayload, RecordRefused) as error:
            self.complain(f"Skipped network {network_id}: {error}")
            self.skipped.add(network_id)

    def _repair(self, sync: Sync, network_id: str, audit: Audit, may_write: bool) -> SyncResult:
        misplaced = list(self._misplaced(audit))
        moved = misplaced if self.move_misplaced and may_write else []
        if may_write:
            for subnet, _ in audit.subnets:
                if audit.network:
                    subnet.confirm(audit.network)
            for difference in moved:  # The repair records it anew.
                self.driver.remove_subnet(difference.subnet_id)
        is_due = may_write and (audit.differences or moved)
        result = sync.repair(network_id) if is_due else sync.plan(network_id, audit)
        # Unless a member has made the network external, the operator's options may have changed.
        is_a_fault = self.move_misplaced or (audit.network and audit.network.external)
        (result.mended if moved else result.left if is_a_fault else result.foreign).extend(
            misplaced
        )
        return result

    def _misplaced(self, audit: Audit) -> Iterator[Difference]:
        action = Action.MOVE if self.move_misplaced else Action.LEAVE_UNLESS_MOVING
        for subnet, _ in audit.subnets:
            wanted = audit.wanted.get(subnet.details.subnet_id)
            if wanted and (place := subnet.find_misplacement(wanted)):
                detail = (
                    f"subnet {wanted.cidr} of project {wanted.project_id} is in {place}, but its "
                    "network is neither external for all projects nor a provider network"
                )
                yield Difference("misplaced", wanted.subnet_id, None, detail, instead=action)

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

    def _remove_strays(self, strays: list[Difference], total: SyncResult, may_write: bool) -> None:
        for subnet_id in {stray.subnet_id for stray in strays} if may_write else ():
            self.driver.remove_strays(subnet_id)
        (total.mended if may_write else total.left).extend(strays)

    def _may_delete(self, audits: Iterable[Audit], strays: int) -> bool:
        """A dry run may not delete, but it too says whether a real run would ask first."""
        doomed = held = strays
        for audit in audits:
            # A subnet without addresses counts as one, or an empty Neutron could delete them all.
            sizes = {
                subnet.details.subnet_id: max(size, 1)
                for subnet, size in audit.subnets
                if subnet.is_stamped or audit.network
            }
            held += sum(sizes.values())
            for difference in audit.differences:
                if difference.ip_address:  # Giving it to another port also ends a port's record.
                    doomed += difference.kind in ("stale", "conflicting")
                elif difference.kind == "stale":
                    doomed += sizes.get(difference.subnet_id, 0)
        if self.confirm_deletions or not needs_confirmation(doomed, held):
            return True
        self.complain(
            f"Not deleting: Neutron does not know {doomed} of the {held} addresses in IPAM, so its "
            "database may be old or empty. Nothing is repaired. If they are really gone, run "
            "neutron-nsx-manage ipam-sync --confirm-deletions"
        )
        return False
