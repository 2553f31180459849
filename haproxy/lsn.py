"""One network's metadata, behind the contract."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from ..backend.contract import Desired, Drift, Lsn, Mode, Result
from ..backend.kit.identities import Coverage
from ..backend.kit.services import holding_back
from ..model.findings import Finding
from ..model.lsn import Unserved
from ..model.resources import Port
from ..model.snapshot import Snapshot
from . import unserved
from .fleet import Fleet
from .identities import Identities
from .port_report import on_proxies


class MetadataLsn(Lsn):
    def __init__(
        self, network_id: str, fleet: Fleet, coverage: Callable[[Desired], Coverage]
    ) -> None:
        """`coverage` is asked after the DHCP service has had the same call."""
        self._fleet = fleet
        self._coverage = coverage
        self._identities = Identities(network_id, fleet)

    def apply(self, desired: Desired) -> Result:
        fleet, snapshot = self._fleet, desired.snapshot
        if desired.mode is Mode.IDENTITIES_ONLY and not fleet.proxies:
            return Result()
        coverage = self._coverage(desired)
        at_risk, corrected = self._identities.apply(desired, coverage)
        is_waiting = any(snapshot.has_guest(address, "") for address in at_risk)
        retry = fleet.why_waiting() if is_waiting else None
        if desired.mode is not Mode.ACTIVE:
            return Result(corrected=corrected, retry=retry)
        held = holding_back(self._at_risk(snapshot, at_risk))
        lacks = unserved.of_network(desired, coverage.refused, fleet.backend.capabilities)
        return replace(held, unserved=[*lacks, *held.unserved], corrected=corrected, retry=retry)

    def diff(self, desired: Desired | None) -> Iterator[Drift]:
        if desired and desired.mode is Mode.IDENTITIES_ONLY:
            return
        self.invalidate()
        yield from self._identities.diff(
            desired, self._coverage(desired) if desired else Coverage()
        )

    def remove(self) -> bool:
        return self._identities.remove()

    def invalidate(self) -> None:
        self._identities.invalidate()

    def may_exist(self) -> bool:
        return self._identities.may_exist()

    def withdraw_identities(self) -> None:
        self._identities.withdraw_stale()

    def invalidate_identities(self) -> None:
        self._identities.disown()

    def inspect_port(self, desired: Desired, port: Port) -> Iterator[Finding]:
        return on_proxies(self._fleet, desired, port, self._coverage(desired).subnets)

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        refused, capabilities = self._coverage(desired).refused, self._fleet.backend.capabilities
        failures = [proxy.failure or proxy.nova_failure for proxy in self._fleet.proxies]
        return unserved.losses(desired, refused, capabilities, failures)

    def _at_risk(self, snapshot: Snapshot, proxy_by_address: Mapping[str, str]) -> list[Unserved]:
        """The ports whose guest could get an earlier guest's identity."""
        reasons = {
            port.id: f"{proxy} cannot be reached, and may hold an old identity for {address}"
            for address, proxy in sorted(proxy_by_address.items())
            for subnet_id in snapshot.index.holders
            if (port := snapshot.index.holders[subnet_id].get(address)) and port.is_guest
        }
        fault = self._fleet.backend.name
        return [
            Unserved.of_port(port_id, f"it is not reported ready, since {why}", fault=fault)
            for port_id, why in reasons.items()
        ]
