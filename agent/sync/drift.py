"""Naming what a pass over a network would repair, while writing nothing."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from ...backend.contract import Backend, Desired, Drift, Keeps, Mode
from ...backend.optional import DhcpPortOwners, Reporting, call
from ...ipam_drivers.contract import IPAMDriver
from ...ipam_drivers.sync.subnet_sync import Sync
from ...model.findings import Finding
from ...model.resources import Port, Subnet
from ...model.serving import ServiceSettings
from ...model.sides import NetworkOwner, Side
from ...model.snapshot import Snapshot
from ..cache.unannounced import is_kept
from ..ownership.decision import MODES, Action, decide
from ..ownership.resolvers import describe, is_held_by_an_agent, ports_of_lsn_agents


@dataclass(frozen=True)
class _AlreadyRead:
    snapshot: Snapshot | None

    def read_network(self, network_id: str) -> Snapshot | None:
        return self.snapshot


@dataclass(frozen=True)
class Inspector:
    driver: IPAMDriver
    backend: Backend
    settings: ServiceSettings

    def inspect(self, network_id: str, snapshot: Snapshot | None) -> list[Drift]:
        """`snapshot` is None for a network that Neutron does not have."""
        lsn = self.backend.lsn(network_id)
        found = list(self._in_lsn(snapshot) if snapshot else lsn.diff(None))
        ipam = Sync(self.driver, _AlreadyRead(snapshot), grace_seconds=0)
        for difference in ipam.compare(network_id):
            subject = difference.ip_address or difference.subnet_id
            found.append(Drift("ipam", f"{subject} is {difference.kind}: {difference.detail}"))
        return found

    def doomed_guests(self, snapshot: Snapshot) -> set[str]:
        """The addresses that a repair would delete: Neutron has neither them nor their port."""
        doomed = set()

        def note(address: str, port_id: str) -> bool:
            if not snapshot.has_guest(address, port_id):
                doomed.add(address)
            return False

        list(self._in_lsn(snapshot, note))
        for subnet in self.driver.list_subnets(snapshot.network.id):
            for record in () if subnet.details.server_allocates else subnet.list_addresses():
                is_kept(note, record.ip_address, record.owner)
        return doomed

    def inspect_port(self, snapshot: Snapshot, port: Port) -> Iterable[Finding]:
        """What the back end holds for the port, against what its guest needs."""
        desired = self._desired(snapshot, Mode.ACTIVE, [])
        return call(self.backend.lsn(snapshot.network.id), Reporting.inspect_port, desired, port)

    def host_of(self, snapshot: Snapshot) -> str | None:
        """The host of the network's LSN agent: as the plugin says, or as its DHCP port shows."""
        if snapshot.network.placement.owner:
            return snapshot.network.placement.agent_host
        return next(iter(self._ports_by_host(snapshot)), None)

    def _in_lsn(self, snapshot: Snapshot, keeps: Keeps = Desired.keeps) -> Iterator[Drift]:
        """It takes the view of the network's owner, wherever that runs."""
        network, lsn = snapshot.network, self.backend.lsn(snapshot.network.id)
        if network.placement.side not in (Side.LSN, Side.RETURNED):
            return  # During a move, differences are normal.
        facts = describe(snapshot, self.backend.capabilities)
        is_held = any(map(is_held_by_an_agent, snapshot.dhcp_ports))
        if is_held and not (network.placement.owner or self.host_of(snapshot)):
            facts = facts._replace(owner=NetworkOwner.DHCP_AGENTS)
        if decide(facts).action is Action.LOOK_UP_LSN:  # Not `exists`, which may repair tables.
            has_lsn = any(drift.store == self.backend.name for drift in lsn.diff(None))
            facts = facts._replace(has_lsn=has_lsn)
        lacking: list[Subnet] = []
        mode = MODES.get(decide(facts).action)
        yield from lsn.diff(mode and replace(self._desired(snapshot, mode, lacking), keeps=keeps))
        for subnet in lacking:
            yield Drift("neutron", f"no LSN agent has a DHCP port on {subnet.cidr}")

    def _desired(self, snapshot: Snapshot, mode: Mode, lacking: list[Subnet]) -> Desired:
        """No DHCP port is made or claimed. A subnet that would need one is added to `lacking`."""

        def dhcp_port(subnet: Subnet, macs: Collection[str]) -> Port | None:
            ports = self._ports_by_host(snapshot).values()
            port = next((port for port in ports if port.addresses_on(subnet.id)), None)
            lacking.extend([] if port else [subnet])
            return port

        return Desired(snapshot, mode, self.settings, dhcp_port=dhcp_port)

    def _ports_by_host(self, snapshot: Snapshot) -> dict[str, Port]:
        named = snapshot.network.placement.agent_host
        hosts = [named] if named else call(self.backend, DhcpPortOwners.agent_hosts)
        return ports_of_lsn_agents(snapshot, hosts)
