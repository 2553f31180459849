"""Writing a record even if NetBox refuses one of its labels, as a custom validator may."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..errors import IPAMRefused
from . import lookups, marks
from .api.client import Client, Kind, Record
from .api.races import until_settled
from .api.transport import Rejected

LOG = logging.getLogger(__name__)

T = TypeVar("T")
#: The fields that a write leaves out.
Omitted = frozenset[str]

_DISPENSABLE = (
    *("dns_name", "tenant", "nat_inside", "vlan"),
    *(marks.PORT_NAME, marks.MAC, marks.NETWORK_NAME, marks.SUBNET_NAME, "description"),
)
#: Omitting it leaves a new record as bare as one in a NetBox without the fields for labels.
_ALL_LABELS = frozenset([*_DISPENSABLE, marks.MEMO]) - {"description"}


def despite_refusals(
    write: Callable[[Omitted], T], bodies: Callable[[], Iterable[Record]], subject: str
) -> T:
    """Try `write` whole, then without each label in `bodies`, and then without any."""
    try:
        return write(frozenset())
    except IPAMRefused as refusal:
        for omitted in _concessions(bodies(), str(refusal)) if _may_be_a_label(refusal) else ():
            try:
                result = write(omitted)
            except IPAMRefused as again:
                if not _may_be_a_label(again):
                    raise
            else:
                names = next(iter(omitted)) if len(omitted) == 1 else "its labels"
                _warn_once(f"{subject} is written without {names}: {refusal}")
                if "tenant" in omitted:  # It may have been deleted.
                    lookups.forget_tenants()
                return result
        raise


def rewrite(
    client: Client, kind: Kind, record_id: int, plan: Callable[[Record, Omitted], Record]
) -> Record:
    """Make the changes that `plan` finds for the record as it is now, and return the result."""

    def step() -> Record:
        record, etag = client.get(kind, record_id)

        def write(omitted: Omitted) -> Record:
            changes = plan(record, omitted)
            return client.change(kind, record_id, changes, etag) if changes else record

        return despite_refusals(write, lambda: [plan(record, frozenset())], record["display"])

    return until_settled(step)


@contextlib.contextmanager
def logging_a_refusal(subject: str) -> Iterator[None]:
    """NetBox refuses any change to a record that breaks a later rule. It must hold up no other."""
    try:
        yield
    except Rejected as rejection:
        if rejection.status != 400:
            raise
        _warn_once(f"{subject} stays as it is: {rejection}")


def _may_be_a_label(refusal: IPAMRefused) -> bool:
    return not isinstance(refusal, Rejected) or refusal.status == 400


def _concessions(bodies: Iterable[Record], complaint: str) -> list[Omitted]:
    sent = {name for body in bodies for name in (*body, *body.get("custom_fields", ()))}
    # NetBox translates its messages, but not the names of fields in them.
    suspects = sorted(filter(sent.__contains__, _DISPENSABLE), key=lambda n: n not in complaint)
    singles = [frozenset([name]) for name in suspects]
    return [*singles, _ALL_LABELS, _ALL_LABELS | {"description"}] if singles else []


@functools.lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    LOG.warning(message)
