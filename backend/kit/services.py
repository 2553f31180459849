"""A back end that is made of services, such as DHCP and metadata.

A service has one object for all networks, and an `Lsn` for each network. Both may add those methods
of `backend.optional` that the classes here pass on.
"""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ...model.findings import Finding
from ...model.lsn import Unserved
from ...model.resources import Port
from ..contract import Backend, Checked, Desired, Drift, Lsn, Result
from ..errors import BackendError
from ..optional import Caching, Contested, Metadata, Recording, Reporting, Running, Surveying, call

LOG = logging.getLogger(__name__)


class Service(Protocol):
    def check(self) -> Checked:
        """As `Backend.check`. Raise only if the whole back end cannot serve."""

    def network_ids(self) -> set[str]:
        """As `Backend.network_ids`."""


class ServiceBackend(Backend):
    """A subclass sets `services`, and has `lsn` return a `ServiceLsn`."""

    services: Sequence[Service]

    def check(self) -> Checked:
        found = [service.check() for service in self.services]
        return Checked(
            "; ".join(each.summary for each in found if each.summary),
            [warning for each in found for warning in each.warnings],
            "; ".join(each.degraded for each in found if each.degraded) or None,
        )

    def network_ids(self) -> set[str]:
        return self._union(Service.network_ids)

    def recorded_network_ids(self) -> set[str]:
        return self._union(Recording.recorded_network_ids)

    def remnant_network_ids(self) -> set[str]:
        return self._union(Surveying.remnant_network_ids)

    def unstamped_network_ids(self) -> set[str]:
        return self._union(Surveying.unstamped_network_ids)

    def start(self) -> None:
        _tell(self.services, Running.start)

    def stop(self) -> None:
        _tell(reversed(self.services), Running.stop)

    def take_over(self) -> None:
        _tell(self.services, Running.take_over)

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        counts = (Counter(call(each, Running.request_counts)) for each in self.services)
        return sum(counts, Counter())

    def _union(self, method: Callable[[Any], set[str]]) -> set[str]:
        return {key for service in self.services for key in call(service, method)}


class ServiceLsn(Lsn, Caching, Metadata, Reporting):
    """Its parts are applied in order, so each may rely on the earlier ones, and removed in reverse.

    The first part gives guests their addresses.
    """

    def __init__(self, *parts: Lsn) -> None:
        self.parts = parts

    def apply(self, desired: Desired) -> Result:
        results, failures = [], []
        for part in self.parts:
            try:
                results.append(part.apply(desired))
            except BackendError as failure:  # Metadata must withdraw identities even if DHCP fails.
                failures.append(failure)
        for later in failures[1:]:
            LOG.warning("Another service fails too: %s", later)
        if failures:
            raise failures[0]
        return combined(results)

    def diff(self, desired: Desired | None) -> Iterator[Drift]:
        for part in self.parts:
            yield from part.diff(desired)

    def remove(self) -> bool:
        """Every part is tried: a proxy that is cut off must not leave DHCP answering."""
        existed: list[bool] = []
        with contextlib.ExitStack() as in_reverse:
            for part in self.parts:
                in_reverse.callback(lambda each: existed.append(each.remove()), part)
        return any(existed)

    def invalidate(self) -> None:
        _tell(self.parts, Caching.invalidate)

    def prefetch(self, *, create: bool) -> None:
        for part in self.parts:
            call(part, Contested.prefetch, create=create)

    def may_exist(self) -> bool:
        return any(call(part, Caching.may_exist) for part in self.parts)

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        return call(self.parts[0], Caching.may_be_running, ports)

    def withdraw_identities(self) -> None:
        _tell(self.parts, Metadata.withdraw_identities)

    def invalidate_identities(self) -> None:
        _tell(self.parts, Metadata.invalidate_identities)

    def inspect_port(self, desired: Desired, port: Port) -> Iterator[Finding]:
        for part in self.parts:  # The default would pass a part's drift off as DHCP's.
            if part is self.parts[0] or hasattr(part, "inspect_port"):
                yield from call(part, Reporting.inspect_port, desired, port)

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        for part in self.parts:
            yield from call(part, Reporting.losses, desired)

    def guests(self) -> Collection[str] | None:
        return call(self.parts[0], Reporting.guests)


def combined(results: Sequence[Result]) -> Result:
    """A port is served if all results say so."""
    tests = [each.is_served for each in results if each.is_served]
    return Result(
        (lambda port: all(test(port) for test in tests)) if len(tests) == len(results) else None,
        [unserved for each in results for unserved in each.unserved],
        [correction for each in results for correction in each.corrected],
        next((each.retry for each in results if each.retry), None),
    )


def holding_back(ports: Sequence[Unserved]) -> Result:
    """For `combined`: every port is served, except these."""
    ids = {each.resource for each in ports}
    return Result(lambda port: port.id not in ids, ports)


def summary(server: str, faults: Sequence[object]) -> str:
    """One line of `Result.corrected`, however much was wrong on the server."""
    return f"{server}: {faults[0]}" + (f", and {len(faults) - 1} more" if faults[1:] else "")


def _tell(targets: Iterable[object], method: Callable[[Any], None]) -> None:
    for target in targets:
        call(target, method)
