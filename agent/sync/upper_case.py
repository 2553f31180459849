"""What release 0.1.0 stored under ids in upper case. `check` finds it; `net-sync` corrects it."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...backend.contract import Backend, Drift
from ...ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ...ipam_drivers.sync import spelling
from ...model.messages.fields import canonical_id


class Misspelt(NamedTuple):
    #: In lower case.
    network_id: str
    drift: Drift
    correct: Callable[[], object]


def in_ipam(driver: IPAMDriver, subnets: Iterable[IPAMSubnet]) -> list[Misspelt]:
    return [
        Misspelt(
            canonical_id(details.network_id),
            Drift("ipam", f"{details.subnet_id} has an id in upper case"),
            functools.partial(spelling.respell, driver, details.subnet_id),
        )
        for details in spelling.misspelt(subnet.details for subnet in subnets)
    ]


def in_backend(backend: Backend, network_ids: Iterable[str]) -> list[Misspelt]:
    """An LSN cannot be given another id, so it is removed, and a pass builds the right one."""
    return [
        Misspelt(
            canonical_id(key),
            Drift(backend.name, f"an LSN is held under {key}, in upper case"),
            backend.lsn(key).remove,
        )
        for key in sorted(network_ids)
        if key != canonical_id(key)
    ]
