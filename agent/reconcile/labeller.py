"""Keeping the labels in IPAM current. It runs beside the passes, so that no guest waits for it."""

import contextlib
import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...backend.errors import RetryLater
from ...ipam_drivers.contract import IPAMDriver
from ...ipam_drivers.errors import SubnetNotFound
from ...ipam_drivers.labels import SubnetLabels, labels_by_address
from ...model.resources import FloatingIp, Port, Subnet
from ...model.sharded_map import not_in
from ..cache.state import LabelledSubnet, NetworkState, View
from ..cache.store import NetworkCache
from ..runtime.workers import WorkResult, attempt

LOG = logging.getLogger(__name__)

#: For how long a floating IP waits for the records of its two ports. A peer may write those.
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Labeller:
    driver: IPAMDriver
    cache: NetworkCache

    def run(self, network_id: str) -> WorkResult:
        result = attempt(f"the labels of network {network_id}", lambda: self._label(network_id))
        if result.error and not isinstance(result.error, RetryLater):
            LOG.info("Network %s: its labels in IPAM wait: %s", network_id, result.problem)
        return result

    def _label(self, network_id: str) -> None:
        if (view := self.cache.view(network_id)) is None:
            return
        state, known = view.state, view.state.labelled
        heard = list(state.floating_ips.copy().values())
        floating = [each.floating_ip for each in heard]
        # No read confirms a floating IP, so it is forgotten once written. Kept, it could undo what
        # `ipam-sync` has written since.
        ready = {each.id for each in floating if self._is_ready(view, each)}
        for subnet_id in known.keys() - view.snapshot.subnets.keys():
            del known[subnet_id]
        for subnet in view.snapshot.subnets.values():
            with contextlib.suppress(SubnetNotFound):  # The pass that records it calls us again.
                known[subnet.id] = self._label_subnet(view, subnet, known.get(subnet.id), floating)
        now = time.monotonic()
        for each in heard:
            each.first_tried_at = each.first_tried_at or now
            if each.floating_ip.id in ready or now - each.first_tried_at > _PATIENCE_SECONDS:
                self.cache.forget_floating_ip(state, each)
        if any(each.first_tried_at for each in state.floating_ips.copy().values()):
            raise RetryLater("a floating IP's ports are not recorded yet")

    def _label_subnet(
        self,
        view: View,
        subnet: Subnet,
        last: LabelledSubnet | None,
        floating: Collection[FloatingIp],
    ) -> LabelledSubnet:
        network, state = view.snapshot.network, view.state
        recorded = (state.ipam_subnets or {}).get(subnet.id)
        holders = recorded.holders if recorded else view.snapshot.index.holders[subnet.id]
        now = LabelledSubnet(SubnetLabels.of(subnet, network), network.dns_domain, holders)
        is_renamed = last is None or last.labels != now.labels
        done = last.holders if last and last.dns_domain == now.dns_domain else {}
        due = not_in(holders, done)
        due |= {each.ip_address for each in floating if each.ip_address in holders}
        if is_renamed or due:
            stored = self.driver.get_subnet(subnet.id)
            if is_renamed:
                stored.set_subnet_labels(now.labels)
            stored.set_address_labels(labels_by_address(holders, due, network, floating))
        # While a pass runs, the snapshot may be ahead of IPAM. Those ports then stay due.
        return now if recorded else replace(now, holders=done)

    def _is_ready(self, view: View, floating_ip: FloatingIp) -> bool:
        """Whether this agent knows that IPAM has the addresses at both of its ends."""
        if not any(p.device_id == floating_ip.id for p in _at(view.state, floating_ip.ip_address)):
            return False
        port_id, address = floating_ip.fixed_port_id, floating_ip.fixed_ip_address
        networks = map(self.cache.get, self.cache.holders([port_id]) if port_id else ())
        inside = (port for cached in networks if cached for port in _at(cached.state, address))
        return not port_id or any(port.id == port_id for port in inside)


def _at(state: NetworkState, address: str) -> list[Port]:
    """The ports that the network's last pass has recorded with that address."""
    subnets = list((state.ipam_subnets or {}).values())
    return [each.holders[address] for each in subnets if address in each.holders]
