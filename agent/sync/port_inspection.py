"""The agent's part of `port-report`: what IPAM and the back end hold for one port."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...ipam_drivers.errors import SubnetNotFound
from ...model.findings import IN_THE_BACK_END, Finding, Link, State, unseen
from ...model.lsn import Scope, Unserved
from ...model.resources import Port
from ...model.snapshot import Snapshot
from ...rpc.deadline import in_background
from ...rpc.lsn_api import INSPECTION_SECONDS
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..runtime.errors import EXPECTED_ERRORS
from .drift import Inspector

LOG = logging.getLogger(__name__)

#: Once for neutron-server, and once for IPAM and the back end together.
_PATIENCE_SECONDS = INSPECTION_SECONDS / 2
_CHECK = "On the agent's machine, run: neutron-nsx-manage check"


@dataclass(frozen=True)
class PortInspection:
    neutron: NeutronClient
    cache: NetworkCache
    #: Gives one with the settings that hold now.
    inspector: Callable[[], Inspector]

    def run(self, network_id: str, port_id: str, *, with_backend: bool) -> list[Finding]:
        """It writes nothing. A part that fails, or is silent, yields a finding that says so."""
        links = (Link.IPAM, *IN_THE_BACK_END * with_backend)
        known = self.cache.known_ports(network_id)
        # Not from the cache: if an event was lost, that is as wrong as the back end.
        reading = in_background(lambda: self.neutron.read_network(network_id, None, known))
        try:
            snapshot = reading.result(_PATIENCE_SECONDS)
        except (TimeoutError, *EXPECTED_ERRORS) as error:
            why = f"the agent cannot read the network: {str(error) or 'neutron-server is silent'}"
            remedy = "Check that neutron-rpc-server runs, and read its log."
            return [Finding(Link.AGENT, State.BROKEN, why, remedy), *unseen(links, why, remedy)]
        if snapshot is None or (port := snapshot.ports.get(port_id)) is None:
            why, remedy = "neutron-server does not show the port to the agent", "Try again."
            return unseen(links, why, remedy)
        parts = [_Part("IPAM", [Link.IPAM], lambda: self._in_ipam(port))]
        if with_backend:
            name, inspect = self.inspector().backend.name, self.inspector().inspect_port
            parts.append(_Part(name, IN_THE_BACK_END, lambda: inspect(snapshot, port)))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        found = [finding for part in parts for finding in part.findings(deadline)]
        waiting, unserved = self._left_undone(snapshot, port)
        cause = waiting or next((each.reason for each in unserved if each.fault), "")
        found = [_with_a_remedy(each, port, cause) for each in found]
        if not with_backend:
            return found
        unusual = [each for each in unserved if not each.routine]
        # What a back end has declined to serve is no drift, so reading it back may not show that.
        declined = next((each for each in unusual if each.scope is Scope.PORT), None)
        if declined and not any(each.fails for each in found):
            remedy = "Remove that cause, or roll the network back."
            found.append(Finding(Link.DHCP, State.BROKEN, str(declined), remedy))
        notes = [f"the network waits: {waiting}"] if waiting else []
        notes += map(str, unusual)
        return [Finding(Link.AGENT, State.NOTE, f"it reports: {each}") for each in notes] + found

    def _in_ipam(self, port: Port) -> Iterator[Finding]:
        for fixed in port.fixed_ips:
            address, record, remedy = fixed.ip_address, None, ""
            with contextlib.suppress(SubnetNotFound):
                subnet = self.inspector().driver.get_subnet(fixed.subnet_id)
                record = subnet.find_address(address)
                if subnet.details.server_allocates:  # Then the agent adds no record.
                    remedy = "neutron-nsx-manage ipam-sync"
            if record and record.owner.port_id in (port.id, ""):
                yield Finding(Link.IPAM, State.OK, f"{address} is recorded for this port")
            elif why := self._rejection(port):
                remedy = "Free the address in the IPAM system, or give the port another."
                yield Finding(Link.IPAM, State.BROKEN, f"IPAM refuses {address}: {why}", remedy)
            elif record:
                detail = f"{address} is recorded for another port, {record.owner.port_id}"
                yield Finding(Link.IPAM, State.BROKEN, detail, remedy)
            else:
                yield Finding(Link.IPAM, State.BROKEN, f"{address} has no record", remedy)

    def _rejection(self, port: Port) -> str | None:
        cached = self.cache.get(port.network_id)
        return cached.state.ipam_rejections.get(port.id) if cached else None

    def _left_undone(self, snapshot: Snapshot, port: Port) -> tuple[str | None, list[Unserved]]:
        """Why the last pass failed, if it did, and what it left unserved that concerns the port."""
        if (cached := self.cache.get(port.network_id)) is None:
            return None, []
        subnets = [s for f in port.fixed_ips if (s := snapshot.subnets.get(f.subnet_id))]
        state = cached.state
        return state.waiting, [each for each in state.unserved if each.concerns(port, subnets)]


def _with_a_remedy(finding: Finding, port: Port, cause: str) -> Finding:
    """`cause` is why the last pass has not served the port, if that is known."""
    if finding.remedy or not finding.fails:
        return finding
    if finding.state is State.UNKNOWN:
        remedy = _CHECK
    elif cause:  # A repair would meet the same obstacle.
        remedy = f"Remove the cause, and the agent serves it at its next pass: {cause}"
    else:
        remedy = f"On the agent's machine, run: neutron-nsx-manage net-sync {port.network_id}"
    return replace(finding, remedy=remedy)


class _Part:
    """Looks in the background. What it has found by the deadline counts, even if it then hangs."""

    def __init__(
        self, name: str, links: Sequence[Link], look: Callable[[], Iterable[Finding]]
    ) -> None:
        self._name, self._links = name, links
        self._found: list[Finding] = []
        self._looking = in_background(lambda: self._found.extend(look()))

    def findings(self, deadline: float) -> list[Finding]:
        try:
            self._looking.result(max(0, deadline - time.monotonic()))
            return self._found
        except TimeoutError:
            why = f"{self._name} has not answered in {_PATIENCE_SECONDS:g} s"
        except EXPECTED_ERRORS as error:
            why = str(error)
        except Exception as error:
            LOG.exception("Inspecting a port in %s failed", self._name)
            why = f"reading {self._name} failed with {error!r}"
        found = self._found.copy()
        missed = [link for link in self._links if all(each.link is not link for each in found)]
        return found + unseen(missed or self._links[-1:], why)
