"""Working out the changes to a record whose fields we share with people. Nothing here does I/O.

A shared field is ours while it is empty, or holds what we last wrote. Anything else is a person's.
We remember digests, so that no tenant's text gets into a field that we search.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from .api.client import Record
from .marks import OUR_STEM

_TEXTS = ("description", "dns_name")
_LINKS = ("tenant", "vlan", "nat_inside")


class Draft:
    """A record's built-in fields and our custom fields, by name. Links are ids; empty is None."""

    def __init__(
        self, record: Record, written: Mapping[str, str], omitted: frozenset[str] = frozenset()
    ) -> None:
        """The fields `omitted` keep their values, whatever is set or offered."""
        custom = {k: v for k, v in record["custom_fields"].items() if k.startswith(OUR_STEM)}
        links = {name: (record.get(name) or {}).get("id") for name in _LINKS}
        texts = {name: record.get(name) for name in _TEXTS}
        status = {"status": (record.get("status") or {}).get("value")}
        self._before = {name: v or None for name, v in (custom | links | texts | status).items()}
        self._values = dict(self._before)
        self._omitted = omitted
        #: The digest of what we last wrote, by shared field.
        self.written = dict(written)

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def can_set(self, name: str) -> bool:
        return name in self._values and name not in self._omitted

    def set(self, name: str, value: object) -> None:
        """Set a field that is ours alone."""
        if self.can_set(name):
            self._values[name] = value or None

    def offer(self, name: str, value: object) -> None:
        """Set a shared field, unless it is a person's."""
        if self.can_set(name) and (not self[name] or self.written.get(name) == _digest(self[name])):
            self.set(name, value)
            self.recognise(name)

    def recognise(self, name: str) -> None:
        """Take the present value of a shared field for our own."""
        if self[name]:
            self.written[name] = _digest(self[name])
        else:
            self.written.pop(name, None)

    def own_fields(self) -> frozenset[str]:
        """The shared fields that hold what we wrote."""
        return frozenset(k for k, digest in self.written.items() if digest == _digest(self[k]))

    def withdraw(self) -> None:
        """Empty the shared fields that hold what we wrote."""
        for name in list(self.written):
            self.offer(name, None)

    def changes(self) -> Record:
        """The body of a write. It is empty if nothing differs."""
        body: Record = {}
        for name, value in self._values.items():
            if value != self._before[name]:
                part = body.setdefault("custom_fields", {}) if name.startswith(OUR_STEM) else body
                part[name] = value or "" if name in _TEXTS else value
        return body


def written(**values: object) -> dict[str, str]:
    """`Draft.written`, for a write that is made without a draft."""
    return {name: _digest(value) for name, value in values.items()}


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode(errors="replace")).hexdigest()[:12]
