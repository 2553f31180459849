"""What an address record says as a port takes it, changes and goes. Nothing here does I/O."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ....model.messages.fields import canonical_id
from ...address_requests import Owner
from ...labels import AddressLabels
from .. import marks, texts
from ..api.client import Record
from ..drafts import Draft
from ..marks import Cloud
from .address_records import OWNER_FIELDS, Memo, is_ours

_FLOATING_IP = "Floating IP"
_VACANT_GATEWAY = "Gateway"
_KEPT = "Released by its port"
#: Descriptions by `device_owner` prefix. The first match wins.
_KINDS = {
    "compute:": "Instance",
    "baremetal:": "Bare-metal node",
    "network:floatingip_agent": "Router",
    "network:floatingip": _FLOATING_IP,
    "network:dhcp": "DHCP",
    "network:distributed": "Metadata",
    "network:router": "Router",
    "network:ha_router": "Router",
    "Octavia": "Load balancer",
    "": "Port",
}
#: Those that describe an address's holder and place.
_FIELDS = (*OWNER_FIELDS.values(), marks.NETWORK, marks.SUBNET, marks.GATEWAY, marks.REQUEST)
_FIELDS += (marks.PORT_NAME, marks.MAC)

#: Tenant ids by project id. That of a missing project is unknown; that of "" is the prefix's.
Tenants = Mapping[str, int | None]


@dataclass(frozen=True)
class Holding:
    """A port's hold on an address, as it is to be recorded."""

    owner: Owner
    labels: AddressLabels | None = None
    tenants: Tenants = field(default_factory=dict)
    #: None for a record that stays while no port holds it, such as the gateway's.
    key: str | None = field(default_factory=lambda: uuid.uuid4().hex)


def blank_record() -> Record:
    return {"tags": [], "custom_fields": dict.fromkeys((*_FIELDS, marks.MEMO))}


class AddressDraft(Draft):
    def __init__(self, cloud: Cloud, record: Record, omitted: frozenset[str] = frozenset()) -> None:
        self._cloud = cloud
        self._memo = Memo.on(record)
        super().__init__(record, self._memo.written, omitted)
        # A record without a memo has one of a few fixed descriptions, until a person edits it.
        is_our_own = is_ours(cloud, record) and not self._memo.borrower
        if is_our_own and not self.written and self["description"] == self._kind():
            self.recognise("description")

    def place(self, network_id: str, subnet_id: str) -> None:
        self.set(marks.NETWORK, network_id)
        self.set(marks.SUBNET, subnet_id)
        self.set(marks.CLOUD, self[marks.CLOUD] or self._cloud.stamp)

    def hold(self, holding: Holding, *, is_gateway: bool) -> None:
        owner = holding.owner
        if canonical_id(self[marks.PORT] or "") != owner.port_id or holding.key is None:
            self._forget_the_port()
        if self._memo.has_floating_project and not owner.project_id:
            owner = replace(owner, project_id=self[marks.PROJECT] or "")
        else:
            self._memo = replace(self._memo, has_floating_project=False)
        old, new = ("reserved", "active") if holding.key else ("active", "reserved")
        is_turning = bool(self[marks.REQUEST]) != bool(holding.key) and not self._memo.borrower
        if not self["status"] or (is_turning and self["status"] == old):
            self.set("status", new)
        for part, name in OWNER_FIELDS.items():
            self.set(name, texts.quoted(marks.storable(getattr(owner, part))))
        self.set(marks.REQUEST, holding.key)
        self.set(marks.GATEWAY, is_gateway)
        if not (holding.key or is_gateway):
            self._memo = replace(self._memo, was_kept=True)
        self.label(holding.labels, holding.tenants)

    def label(self, labels: AddressLabels | None, tenants: Tenants) -> None:
        """Without a memo we could not tell a label from a person's text later, so none is set."""
        if self.can_set(marks.MEMO):
            if labels and labels.port_id == canonical_id(self[marks.PORT] or ""):
                self._set_labels(labels)
            if (project_id := self[marks.PROJECT] or "") in tenants:
                self.offer("tenant", tenants[project_id])
            elif not self["tenant"]:
                self.offer("tenant", tenants.get(""))
        self.offer("description", self._description())

    def borrow(self, *, adopting: bool) -> None:
        """Mark a person's record as in our use. Call this before `hold`."""
        is_redeemed = not adopting and self["status"] == "reserved"
        if is_redeemed:
            self.set("status", "active")
        self.set(marks.CLOUD, None)  # Another cloud may have adopted it once.
        self.written = {}
        self._memo = Memo({}, False, self._cloud.deployment_id, adopting, is_redeemed)

    def give_back(self, *, for_good: bool) -> None:
        """Take out all that we wrote. An adopted record stays marked, unless `for_good`."""
        memo = self._memo
        if (memo.was_reserved or not memo.borrower) and self["status"] == "active":
            self.set("status", "reserved")
        self.withdraw()
        is_remembered = memo.is_adopted and not for_good
        for name in (*_FIELDS, marks.CLOUD):
            if not (is_remembered and name in (marks.NETWORK, marks.SUBNET, marks.CLOUD)):
                self.set(name, None)
        self.written = {}
        self._memo = Memo(borrower=memo.borrower, is_adopted=True) if is_remembered else Memo()

    def own_fields(self) -> frozenset[str]:
        is_usual = self["status"] == ("active" if self[marks.REQUEST] else "reserved")
        return super().own_fields() | ({"status"} if is_usual else set())

    def changes(self) -> Record:
        if not (changes := super().changes()):  # The memo alone is not worth a change log entry.
            return {}
        memo = replace(self._memo, written=self.written).as_json() or None
        # Only a new record can do without its memo. On any other, it must stay true.
        if memo != self[marks.MEMO] and (self.can_set(marks.MEMO) or self._must_keep_memo()):
            changes.setdefault("custom_fields", {})[marks.MEMO] = memo
        return changes

    def _must_keep_memo(self) -> bool:
        return bool(self[marks.MEMO] or self._memo.borrower)

    def _set_labels(self, labels: AddressLabels) -> None:
        if labels.name is not None:
            self.set(marks.PORT_NAME, texts.one_line(labels.name))
        if labels.mac_address is not None:
            self.set(marks.MAC, labels.mac_address)
        if labels.dns_name is not None:
            domains = self._cloud.labelling.dns_domains
            self.offer("dns_name", texts.dns_name_under(domains, labels.dns_name))
        if labels.floating_ip and (self._memo.has_floating_project or not self[marks.PROJECT]):
            self.set(marks.PROJECT, marks.storable(labels.floating_ip.project_id))
            self._memo = replace(self._memo, has_floating_project=True)

    def _forget_the_port(self) -> None:
        self._memo = replace(self._memo, has_floating_project=False)
        self.set(marks.PORT_NAME, None)
        self.set(marks.MAC, None)
        self.offer("dns_name", None)
        self.offer("nat_inside", None)

    def _kind(self) -> str:
        if not self[marks.REQUEST]:
            return _VACANT_GATEWAY if self[marks.GATEWAY] else _KEPT
        owner = self[marks.KIND] or ""
        kind = next(text for start, text in _KINDS.items() if owner.startswith(start))
        return f"{kind}, the gateway" if self[marks.GATEWAY] else kind

    def _description(self) -> str:
        """It repeats the name and the MAC, since the search box of a list ignores custom fields."""
        kind, name, mac = self._kind(), self[marks.PORT_NAME], self[marks.MAC]
        text = f"{kind}: {texts.shortened(name)}" if name else kind
        return f"{text} ({mac})" if mac and kind != _FLOATING_IP else text
