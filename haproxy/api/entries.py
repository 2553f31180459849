"""The entries of a proxy's map, as etc/neutron-lsn-haproxy.cfg reads them. No I/O."""

import hashlib
import hmac
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from ...model.lsn import Identity
from ...model.sharded_map import TrackedMap, not_in


class Entry(NamedTuple):
    identity: Identity
    #: Nova's proof that the instance id comes from a proxy. Never log it.
    signature: str
    #: The proxy serves the entry only while an agent vouches for this network.
    network_id: str

    @classmethod
    def signed(cls, identity: Identity, network_id: str, secret: str) -> Self:
        signature = hmac.digest(secret.encode(), identity.instance_id.encode(), hashlib.sha256)
        return cls(identity, signature.hex(), network_id)

    @classmethod
    def parse(cls, value: str) -> Self | None:
        if len(parts := value.split(":")) != 4 or not all(parts):
            return None
        instance_id, project_id, signature, network_id = map(unquote, parts)
        return cls(Identity(instance_id, project_id), signature, network_id)

    def as_value(self) -> str:
        """A tenant chooses the instance id. Unencoded, a semicolon would start a command."""
        parts = (*self.identity, self.signature, self.network_id)
        return ":".join(quote(part, safe="") for part in parts)


#: By address.
Entries = Mapping[str, Entry]


@dataclass(frozen=True)
class Changes:
    """In the order in which they are made."""

    removals: Collection[str] = ()
    additions: Entries = field(default_factory=dict)
    #: The network whose entries are then all true.
    vouch_for: str | None = None


@dataclass
class Holdings:
    """What one proxy's map holds."""

    by_network: dict[str, TrackedMap[str, Entry]] = field(default_factory=dict)
    network_at: dict[str, str] = field(default_factory=dict)
    #: The keys that are there twice, or whose value is no entry; once for each row.
    junk: list[str] = field(default_factory=list)
    #: By network id and subnet id, addresses at which no other network was found to have an entry.
    cleared: dict[str, Mapping[str, Mapping[str, object]]] = field(default_factory=dict)

    @classmethod
    def parse(cls, pairs: Collection[tuple[str, str]]) -> Self:
        holdings, counts = cls(), Counter(key for key, _ in pairs)
        for key, value in dict(pairs).items():
            if counts[key] == 1 and (entry := Entry.parse(value)):
                holdings.put(key, entry)
            else:
                holdings.junk += [key] * counts[key]
        return holdings

    def of(self, network_id: str) -> Entries:
        return self.by_network.get(network_id, {})

    def put(self, address: str, entry: Entry) -> None:
        if entry.network_id not in self.by_network:
            self.by_network[entry.network_id] = TrackedMap()
        self.by_network[entry.network_id][address] = entry
        self.network_at[address] = entry.network_id

    def discard(self, address: str) -> None:
        if network_id := self.network_at.pop(address, None):
            del self.by_network[network_id][address]
            if not self.by_network[network_id]:
                del self.by_network[network_id]

    def compare(self, network_id: str, wanted: Entries, addresses: Iterable[str] = ()) -> Changes:
        """At `addresses`, no other network may have an entry either."""
        held = self.by_network.get(network_id) or TrackedMap()
        additions = {address: wanted[address] for address in held.missing(wanted)}
        removals = held.stale(wanted) | self._of_others(network_id, (*addresses, *additions))
        return Changes(sorted(removals), additions)

    def inherited(self, network_id: str, in_use: Mapping[str, Mapping[str, object]]) -> set[str]:
        """Other networks' entries at these addresses, which are by subnet id.

        No network adds an entry in another's prefix, so an address is looked at only once.
        """
        cleared = self.cleared.pop(network_id, {})
        new = (a for key in in_use for a in not_in(in_use[key], cleared.get(key, {})))
        found = self._of_others(network_id, new)
        if in_use and not found:
            self.cleared[network_id] = in_use
        return found

    def _of_others(self, network_id: str, addresses: Iterable[str]) -> set[str]:
        return {a for a in addresses if self.network_at.get(a, network_id) != network_id}
