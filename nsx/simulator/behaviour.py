"""The simulator's switches: alternatives where NSX's behaviour is unknown, and injected faults."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass
class Behaviour:
    #: Whether a PUT of a port's DHCP keeps the part that it leaves out.
    put_merges: bool = False
    #: The answer to a GET of dhcp, metadata-proxy and attachment: 200, 404 or 405.
    read_status: int = 200
    #: The answer to adding a present host or removing an absent one: 200, 400, 404 or 409.
    repeat_status: int = 409
    #: Whether plugging in a port that is plugged in gets 409.
    replug_conflicts: bool = False
    #: Whether the DHCP option interface_mtu is accepted.
    knows_mtu: bool = True
    #: The most results on one page.
    page_length: int = 1000

    #: Faults affect only requests whose "METHOD /path?query body" matches this regular expression.
    match: str = ""
    #: Seconds before a request is carried out.
    delay: float = 0
    #: How many more requests get 503. -1 is all of them.
    busy: int = 0
    #: How many more writes are carried out and then get no reply. -1 is all of them.
    lost_replies: int = 0
    #: Whether writes get 403, as during maintenance.
    read_only: bool = False
    #: Writes whose body matches this regular expression get 400, regardless of `match`. Empty turns
    #: this off.
    refuse: str = ""
    #: The URL of a controller to which the other controllers redirect.
    redirect_to: str = ""

    def update(self, changes: Mapping[str, object]) -> None:
        """Raises ValueError, and changes nothing, if a name or a value is wrong."""
        kinds = {field.name: field.type for field in dataclasses.fields(self)}
        for name, value in changes.items():
            if name not in kinds:
                raise ValueError(f"{name!r} is not one of {', '.join(kinds)}")
            kind = kinds[name]
            if type(value) is not kind and not (kind is float and type(value) is int):
                raise ValueError(f"{name} takes a value of type {getattr(kind, '__name__', kind)}")
        dataclasses.replace(self, **changes)._check()  # type: ignore[arg-type]
        for name, value in changes.items():
            setattr(self, name, value)

    def spend(self, counter: str) -> bool:
        """Whether the fault named `counter` applies to this request. If so, count it down."""
        left: int = getattr(self, counter)
        if left > 0:
            setattr(self, counter, left - 1)
        return left != 0

    def _check(self) -> None:
        if self.read_status not in (200, 404, 405):
            raise ValueError("read_status is 200, 404 or 405")
        if self.repeat_status not in (200, 400, 404, 409):
            raise ValueError("repeat_status is 200, 400, 404 or 409")
        if self.page_length < 1 or self.delay < 0:
            raise ValueError("page_length is at least 1, and delay at least 0")
        for name in ("match", "refuse"):
            try:
                re.compile(getattr(self, name))
            except re.error as error:
                raise ValueError(f"{name} is not a regular expression: {error}") from None
