"""From a network to the entries that each proxy should hold for it. No I/O."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..backend.contract import Desired, Mode
from ..model.capabilities import Capabilities
from ..model.guest.identities import without_ports
from ..model.lsn import Identity
from ..model.metadata import why_no_identities
from ..model.resources import Subnet
from ..model.sharded_map import ShardedMap, not_in, without
from ..model.snapshot import Snapshot
from .api.entries import Entry
from .ledger import Records, record_of

#: By subnet id, and then by address.
Tables = Mapping[str, Mapping[str, Identity]]


@dataclass(frozen=True)
class Wanted:
    #: By subnet id, the IPv4 prefixes that are the network's alone, with or without identities.
    cidrs: Mapping[str, str] = field(default_factory=dict)
    #: What the entries were made from.
    identities: Tables = field(default_factory=dict)
    #: By address.
    entries: Mapping[str, Entry] = field(default_factory=dict)
    records: Records = field(default_factory=dict)
    secret: str = field(default="", repr=False)

    def still_true(self, latest: Tables) -> Mapping[str, Entry]:
        """The entries whose identity has not changed since."""
        ended = (not_in(table, latest.get(key, {})) for key, table in self.identities.items())
        return without(self.entries, itertools.chain.from_iterable(ended))


def wanted_entries(
    desired: Desired, subnets: Iterable[Subnet], capabilities: Capabilities, last: Wanted
) -> Wanted:
    """`subnets` are those that overlap no other network's. Only what differs from `last` is new."""
    snapshot, secret = desired.snapshot, desired.settings.proxy.secret
    ipv4 = [subnet for subnet in subnets if subnet.is_ipv4]
    identities = {
        subnet.id: without_ports(snapshot.index.identities[subnet.id], desired.left_out)
        for subnet in ipv4
        if desired.mode is not Mode.DISABLED
        and not why_no_identities(snapshot, subnet, capabilities)
    }
    last = last if last.secret == secret else Wanted()
    entries, records = ShardedMap(last.entries), ShardedMap(last.records)
    for key, table in last.identities.items():
        for address in not_in(table, identities.get(key, {})):
            if entry := entries.pop(address, None):
                del records[record_of(address, entry)]
    for key, table in identities.items():
        for address in not_in(table, last.identities.get(key, {})):
            entries[address] = entry = Entry.signed(table[address], snapshot.network.id, secret)
            records[record_of(address, entry)] = None
    cidrs = {subnet.id: subnet.cidr for subnet in ipv4}
    return Wanted(cidrs, identities, entries, records, secret)


def identities_on(snapshot: Snapshot, subnet_ids: Iterable[str]) -> Tables:
    return {subnet_id: snapshot.index.identities[subnet_id] for subnet_id in subnet_ids}
