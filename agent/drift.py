"""Naming what a pass over a network would mend, while writing nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..db.lsn_records import LsnRecords
from ..ipam_drivers.contract import IPAMDriver
from ..ipam_drivers.sync import Sync
from ..model import plan
from ..model.dhcp_options import MTU_OPTION
from ..model.lsn import DhcpConfig, LsnConfig, LsnState
from ..model.resources import Port, Snapshot
from ..model.serving import (
    ServiceSettings,
    lsn_config,
    may_keep_lsn,
    served_subnet,
    without_mtu,
)
from ..model.sides import Side
from ..nsx.manager import LsnManager
from .custody import is_held_by_an_agent, ports_of_lsn_agents


@dataclass(frozen=True)
class Drift:
    store: Literal["nsx", "tables", "ipam", "neutron"]
    detail: str


@dataclass(frozen=True)
class _Read:
    snapshot: Snapshot | None

    def read_network(self, network_id: str) -> Snapshot | None:
        return self.snapshot


@dataclass(frozen=True)
class Inspector:
    driver: IPAMDriver
    #: Not the persistent one, which mends rows as it reads. None: only IPAM is compared.
    nsx: LsnManager | None
    records: LsnRecords
    settings: ServiceSettings

    def inspect(self, network_id: str, snapshot: Snapshot | None) -> list[Drift]:
        """`snapshot` is None for a network that Neutron does not have."""
        found = list(self._in_nsx(self.nsx, network_id, snapshot)) if self.nsx else []
        for difference in Sync(self.driver, _Read(snapshot), grace_seconds=0).compare(network_id):
            subject = difference.ip_address or difference.subnet_id
            found.append(Drift("ipam", f"{subject} is {difference.kind}: {difference.detail}"))
        return found

    def host_of(self, snapshot: Snapshot) -> str | None:
        """That of its LSN agent: as the plugin says, or as its DHCP port shows."""
        if snapshot.network.custody:
            return snapshot.network.agent_host
        return next(iter(self._ports_by_host(snapshot)), None)

    def _ports_by_host(self, snapshot: Snapshot) -> dict[str, Port]:
        named = snapshot.network.agent_host
        return ports_of_lsn_agents(snapshot, [named] if named else self.records.agent_hosts())

    def _in_nsx(
        self, nsx: LsnManager, network_id: str, snapshot: Snapshot | None
    ) -> Iterator[Drift]:
        if snapshot and snapshot.network.side not in (Side.LSN, Side.RETURNED):
            return
        lsn_ids, recorded = nsx.lsn_ids(network_id), self.records.lsn_id(network_id)
        if snapshot is None or not self._should_have_lsn(snapshot, bool(lsn_ids)):
            yield from (Drift("nsx", f"LSN {lsn_id} is left over") for lsn_id in lsn_ids)
            if recorded and not lsn_ids:
                yield Drift("tables", f"the row of LSN {recorded} is left over")
        elif lsn_ids:
            state = nsx.read_network_lsn(
                network_id, recorded if recorded in lsn_ids else lsn_ids[0]
            )
            rows = set(self.records.ports(state.lsn_id))
            if snapshot.network.admin_state_up and (
                recorded != state.lsn_id or rows != {held.port for held in state.ports}
            ):
                yield Drift("tables", f"the rows of LSN {state.lsn_id} are missing or wrong")
            yield from self._in_lsn(snapshot, state)
        elif snapshot.network.admin_state_up:
            yield Drift("nsx", "it has no LSN")

    def _should_have_lsn(self, snapshot: Snapshot, has_one: bool) -> bool:
        network = snapshot.network
        if network.external and not (has_one and may_keep_lsn(snapshot)):
            return False
        is_held = any(map(is_held_by_an_agent, snapshot.dhcp_ports))
        has_dhcp_agents = is_held and not network.custody and not self.host_of(snapshot)
        return network.side is Side.LSN and not has_dhcp_agents

    def _in_lsn(self, snapshot: Snapshot, state: LsnState) -> Iterator[Drift]:
        if not snapshot.network.admin_state_up:
            if state.dhcp_enabled or (state.proxy and state.proxy.enabled):
                yield Drift("nsx", "it is administratively down, and its LSN serves")
            return
        subnet, port = served_subnet(snapshot, self.settings, state.subnet_ids), None
        if subnet and subnet.enable_dhcp:
            ports = self._ports_by_host(snapshot).values()
            port = next((port for port in ports if port.addresses_on(subnet.id)), None)
            if port is None:
                yield Drift("neutron", f"no LSN agent has a DHCP port on {subnet.cidr}")
                return
        present = next((held.dhcp for held in state.ports if held.dhcp), DhcpConfig())
        wanted = lsn_config(snapshot, subnet, port, self.settings, present.hosts)
        for change in plan.known_faults(state, _allowing_for_refused_mtu(wanted, present)):
            yield Drift("nsx", plan.fault_behind(change))


def _allowing_for_refused_mtu(wanted: LsnConfig, present: DhcpConfig) -> LsnConfig:
    """Only a write would show whether NSX knows the option."""
    return wanted if MTU_OPTION in present.options else without_mtu(wanted)
