"""What differs between two transcripts of a row."""

from typing import NamedTuple

from tests.dhcp_table.cloud import LEASE_SECONDS
from tests.dhcp_table.guest import is_granted


class Difference(NamedTuple):
    row: str
    step: str
    #: An option's code, or the name of a field. If "kind" differs, nothing else is listed.
    field: int | str
    #: The whole replies. That of silence has only its "kind".
    dnsmasq: dict
    ours: dict

    @property
    def old(self):
        return self.dnsmasq.get(self.field)

    @property
    def new(self):
        return self.ours.get(self.field)

    def __repr__(self):
        return f"<{self.step}, {self.field}: dnsmasq gives {self.old!r}, and we {self.new!r}>"


def differences(row, reference, ours):
    """Both are what `run.transcripts` gives, the first for dnsmasq."""
    reference, ours = reference[row.name], ours[row.name]
    refused = {step for step, seen in reference.items() if not is_granted(seen)}
    assert reference
    assert refused <= set(row.refused), f"dnsmasq refuses {refused}"
    found, reference = [], reference | {step: reference[other] for step, other in row.like.items()}
    for step in reference | ours:
        old, new = (_reply(each, step) for each in (reference, ours))
        fields = ["kind"] if old["kind"] != new["kind"] else old | new
        found += [
            Difference(row.name, step, f, old, new)
            for f in fields
            if not _is_alike(f, old.get(f), new.get(f))
        ]
    return found


def _is_alike(field, old, new):
    """At a renewal, dnsmasq takes a random part of the lease time off its timers."""
    if old and new and field in (58, 59) and len(old) == len(new) == 4:
        old, new = int.from_bytes(old), int.from_bytes(new)
    elif not (old and new and str(field).startswith(("T1", "T2"))):
        return old == new
    return 0 <= new - old <= LEASE_SECONDS / 16


def _reply(transcript, step):
    return transcript.get(step, {"kind": "not asked"}) or {"kind": "silence"}
