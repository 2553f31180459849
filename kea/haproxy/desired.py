"""From a network to the entries that each proxy should hold for it. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ...backend.contract import Desired, Mode
from ...db.identity_records import IdentityRecord
from ...model.capabilities import Capabilities
from ...model.lsn import Identity
from ...model.metadata import why_no_identities
from ...model.resources import Subnet
from ...model.snapshot import Snapshot
from .entries import Entry
from .ledger import record_of


@dataclass(frozen=True)
class Wanted:
    #: By subnet id, the IPv4 prefixes that are the network's alone, with or without identities.
    cidrs: Mapping[str, str] = field(default_factory=dict)
    #: These two are by address.
    entries: Mapping[str, Entry] = field(default_factory=dict)
    records: Mapping[str, IdentityRecord] = field(default_factory=dict)
    secret: str = field(default="", repr=False)


def wanted_entries(
    desired: Desired, subnets: Iterable[Subnet], capabilities: Capabilities, last: Wanted
) -> Wanted:
    """`subnets` are those that overlap no other network's. `last` spares signing anew."""
    snapshot, secret = desired.snapshot, desired.settings.proxy.secret
    ipv4 = [subnet for subnet in subnets if subnet.is_ipv4]
    served = (s.id for s in ipv4 if not why_no_identities(snapshot, s, capabilities))
    identities = {} if desired.mode is Mode.DISABLED else identities_on(snapshot, served)
    for fixed in (fixed for port in desired.left_out for fixed in port.fixed_ips):
        identities.pop(fixed.ip_address, None)
    known = last.entries if last.secret == secret else {}
    entries, records = {}, {}
    for address, identity in identities.items():
        if (entry := known.get(address)) and entry.identity == identity:
            entries[address], records[address] = entry, last.records[address]
        else:
            entries[address] = Entry.signed(identity, snapshot.network.id, secret)
            records[address] = record_of(address, entries[address])
    return Wanted({subnet.id: subnet.cidr for subnet in ipv4}, entries, records, secret)


def identities_on(snapshot: Snapshot, subnet_ids: Iterable[str]) -> dict[str, Identity]:
    found: dict[str, Identity] = {}
    for subnet_id in subnet_ids:
        found |= snapshot.index.identities[subnet_id]
    return found
