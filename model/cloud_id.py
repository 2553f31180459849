"""The generated id that a cloud stamps on its objects, and whose objects a stamp marks."""

import re
import secrets
from dataclasses import dataclass
from typing import Self

#: Begins the id in an agent's own database. That may be lost, and then names no cloud any more.
_LOCAL = "local-"


@dataclass(frozen=True, slots=True)
class CloudId:
    """The default is that of a program that stamps nothing. A missing stamp is None or empty."""

    value: str = ""
    #: Its database is a copy of another cloud's, so it knows the ids of that cloud's networks.
    is_clone: bool = False

    @classmethod
    def generate(cls, *, is_local: bool, is_clone: bool = False) -> Self:
        return cls(_LOCAL * is_local + secrets.token_hex(16), is_clone)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(f"({_LOCAL})?[0-9a-f]{{32}}", value := text.strip().lower()):
            raise ValueError(f"{text!r} is no cloud's id, which has 32 hexadecimal digits")
        return cls(value)

    @property
    def is_local(self) -> bool:
        return self.value.startswith(_LOCAL)

    def owns(self, stamp: str | None) -> bool:
        """Only such an object may be deleted because Neutron lacks what it stands for."""
        return (stamp or "") == self.value

    def is_unsure(self, stamp: str | None) -> bool:
        """Whether it may be ours or another cloud's, so that it is never deleted unasked."""
        return not (stamp or self.owns(stamp) or self.is_clone)

    def may_adopt(self, stamp: str | None) -> bool:
        """Whether an object is ours, given that our Neutron confirms what it stands for."""
        if self.owns(stamp) or self.is_clone:
            return self.owns(stamp)
        return self.is_unsure(stamp) or self.is_local or (stamp or "").startswith(_LOCAL)
