"""The entries of a proxy's map, as etc/neutron-lsn-haproxy.cfg reads them. No I/O."""

import hashlib
import hmac
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from ...model.lsn import Identity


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

    by_network: dict[str, dict[str, Entry]] = field(default_factory=dict)
    network_at: dict[str, str] = field(default_factory=dict)
    #: The keys that are there twice, or whose value is no entry.
    junk: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, pairs: Collection[tuple[str, str]]) -> Self:
        holdings, counts = cls(), Counter(key for key, _ in pairs)
        for key, value in dict(pairs).items():
            if counts[key] == 1 and (entry := Entry.parse(value)):
                holdings.put(key, entry)
            else:
                holdings.junk.append(key)
        return holdings

    def of(self, network_id: str) -> Entries:
        return self.by_network.get(network_id, {})

    def put(self, address: str, entry: Entry) -> None:
        self.by_network.setdefault(entry.network_id, {})[address] = entry
        self.network_at[address] = entry.network_id

    def discard(self, address: str) -> None:
        if network_id := self.network_at.pop(address, None):
            del self.by_network[network_id][address]
            if not self.by_network[network_id]:
                del self.by_network[network_id]

    def compare(self, network_id: str, wanted: Entries, addresses: Iterable[str]) -> Changes:
        """`addresses` are those of the network's ports. Another network may have had them."""
        held = self.of(network_id)
        removals = {address for address, entry in held.items() if wanted.get(address) != entry}
        removals.update(a for a in addresses if self.network_at.get(a, network_id) != network_id)
        additions = {key: entry for key, entry in wanted.items() if held.get(key) != entry}
        return Changes(sorted(removals), additions)
