"""Serving one network from its LSN."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..model import plan
from ..model.dhcp_options import MTU_OPTION
from ..model.eligibility import NSX_UNDER_OVN
from ..model.gaps import refused_ports, suspect_ports, unserved
from ..model.lsn import Applied, LsnConfig, LsnState, Unserved
from ..model.resources import RESERVED_DHCP_DEVICE, Network, Port, Snapshot
from ..model.serving import (
    ServiceSettings,
    lost_dhcp_port,
    lsn_config,
    may_keep_lsn,
    needs_no_host,
    never_served,
    served_subnet,
    without_mtu,
    without_ports,
)
from ..model.sides import Custody, Side
from ..nsx.errors import NsxUnreachable
from .custody import Custodian
from .dhcp_ports import DhcpPortRefused, DhcpPorts, dhcp_port
from .lsn_writer import DhcpConfigRefused, LsnWriter
from .pictures import View
from .status import MustRead, MustWait

LOG = logging.getLogger(__name__)

_ADMIN_DOWN = Unserved("whole network", "it is administratively down", routine=True)
_ON_OVN = Unserved("whole network", NSX_UNDER_OVN)
_NOT_OURS = Unserved("whole network", "it is not scheduled to this agent", routine=True)
_SUBNET_HIDDEN = Unserved(
    "whole network", "neutron-server no longer shows its subnet, so its LSN serves what it has"
)


@dataclass(frozen=True)
class Outcome:
    #: What NSX has accepted. None if nothing may be reported ready.
    config: LsnConfig | None
    unserved: list[Unserved]
    #: Why the network has to be tried again, though part of it is served.
    wait: MustWait | None = None
    #: Whether an LSN that is not ours had to be changed.
    changed: bool = False


@dataclass(frozen=True)
class IpamVerdict:
    #: The ids of the ports with an address that IPAM refused when it last answered.
    rejected: Collection[str]
    #: While it does not answer: the ports that it has yet to judge. They are served meanwhile.
    pending: Collection[Port] | None = None


@dataclass
class _Memory:
    hosted: bool = False
    #: The last host list, for controllers that do not let us read it back.
    leased: Mapping[str, str] = field(default_factory=dict)
    #: The ports that got their first lease while IPAM did not answer.
    served_on_trust: set[str] = field(default_factory=set)
    refused_mtu: int | None = None
    warned_of_ovn: bool = False
    asked_for_listing: bool = False


class LsnServer:
    def __init__(
        self,
        writer: LsnWriter,
        custodian: Custodian,
        dhcp_ports: DhcpPorts,
        settings: ServiceSettings,
    ) -> None:
        self._writer = writer
        self._custodian = custodian
        self._dhcp_ports = dhcp_ports
        self._settings = settings
        self._memories: defaultdict[str, _Memory] = defaultdict(_Memory)

    def custody(self, view: View) -> Custody:
        return self._custodian.judge(view)

    def is_contested(self, view: View) -> bool:
        """Whether we may write to an LSN that is not ours, and that others may write to as well."""
        network, custody = view.snapshot.network, self.custody(view)
        if custody in (Custody.OURS, Custody.PEER) or network.side is Side.LEGACY:
            return False
        if network.external:
            return self._may_hold_lsn(view.snapshot)
        if network.side.is_on_agents or custody is Custody.DHCP_AGENTS:
            return not self._writer.is_known_absent(network.id)
        return not needs_no_host(view.snapshot) or self._custodian.may_have_peers()

    def look_first(self, snapshot: Snapshot) -> None:
        """Read a contested LSN before its network: all that it holds is then older than that."""
        network = snapshot.network
        self._writer.distrust(network.id)
        may_get_one = network.admin_state_up and not (network.external or _looks_like_ovn(snapshot))
        if needs_no_host(snapshot) and may_get_one:
            self._writer.ensure_lsn(network.id)
        else:
            self._writer.read_ahead(network.id)

    def distrust(self, network_id: str) -> None:
        self._writer.distrust(network_id)
        self._writer.offer_refused_again(network_id)
        self._memories[network_id].refused_mtu = None

    def forget(self, network_id: str) -> None:
        self._writer.forget(network_id)
        self._memories.pop(network_id, None)

    def remove_network(self, network_id: str) -> None:
        try:
            self._writer.remove(network_id)
        except NsxUnreachable:
            # Else each network that came and went during the outage would stay in memory.
            if self._custodian.has_recorded_lsn(network_id):
                raise

    def serve(self, snapshot: Snapshot, custody: Custody, ipam: IpamVerdict) -> Outcome:
        network, memory = snapshot.network, self._memories[snapshot.network.id]
        hosted = custody is Custody.OURS
        if hosted and not memory.hosted:  # Another agent may have written to the LSN meanwhile.
            self.distrust(network.id)
        memory.hosted = hosted
        if network.side is Side.LEGACY:
            return Outcome(None, [])
        if custody is Custody.DHCP_AGENTS:
            self._writer.remove(network.id)
            return Outcome(None, [_NOT_OURS])
        if network.side is Side.RETURNED or (network.external and not self._keeps_lsn(snapshot)):
            self._writer.remove(network.id)
            self._dhcp_ports.release(snapshot)
            if network.side is Side.RETURNED:
                return Outcome(None, [])
            config = LsnConfig()
            return Outcome(config if hosted else None, unserved(snapshot, config, self._settings))
        if self._is_left_to_ovn(snapshot, memory):
            return Outcome(None, [_ON_OVN])
        self._ask_to_be_scheduled(snapshot, memory)
        if not network.admin_state_up:
            was_on = self._writer.switch_off(network)
            return Outcome(None, [_ADMIN_DOWN], changed=was_on and not hosted)
        if self._is_staged(snapshot, hosted):
            self._stage(snapshot, memory, ipam)
            return Outcome(None, [])
        if network.side is Side.LEAVING or not (hosted or needs_no_host(snapshot)):
            return self._mind(snapshot, memory, ipam)
        return self._configure(snapshot, memory, ipam)

    def _may_hold_lsn(self, snapshot: Snapshot) -> bool:
        return may_keep_lsn(snapshot) and not self._writer.is_known_absent(snapshot.network.id)

    def _keeps_lsn(self, snapshot: Snapshot) -> bool:
        return self._may_hold_lsn(snapshot) and bool(self._writer.find_lsn(snapshot.network.id))

    def _is_left_to_ovn(self, snapshot: Snapshot, memory: _Memory) -> bool:
        """A tenant can make a port that looks like OVN's, so an existing LSN goes on serving."""
        network_id = snapshot.network.id
        if not _looks_like_ovn(snapshot):
            return False
        if not self._writer.find_lsn(network_id):
            return True
        if not memory.warned_of_ovn:
            LOG.warning(
                "Network %s has an LSN and OVN's metadata port; both may answer", network_id
            )
            memory.warned_of_ovn = True
        return False

    def _ask_to_be_scheduled(self, snapshot: Snapshot, memory: _Memory) -> None:
        """A stock server binds a network to us when we list ours. Not every path sends an event."""
        network = snapshot.network
        needs_a_host = network.admin_state_up and not (network.custody or needs_no_host(snapshot))
        lacks_one = needs_a_host and not (memory.hosted or snapshot.dhcp_ports)
        if lacks_one and not memory.asked_for_listing:
            self._custodian.request_listing()
        memory.asked_for_listing = lacks_one

    def _is_staged(self, snapshot: Snapshot, hosted: bool) -> bool:
        """It ends by itself with the last DHCP agent's port, even if the server then crashes."""
        return snapshot.network.side is Side.MIGRATING and (
            not hosted or bool(self._custodian.ports_of_others(snapshot))
        )

    def _stage(self, snapshot: Snapshot, memory: _Memory, ipam: IpamVerdict) -> None:
        """With the MAC of the port that will be claimed, so that only the plug is left to do."""
        state = self._writer.ensure_lsn(snapshot.network.id)
        self._writer.withdraw_identities(snapshot.network.id, state)
        subnet = served_subnet(snapshot, self._settings)
        has_dhcp = subnet and subnet.enable_dhcp
        port = dhcp_port(snapshot, subnet, macs=state.mac_addresses) if has_dhcp else None
        wanted = lsn_config(snapshot, subnet, port, self._settings, memory.leased)
        wanted = without_ports(wanted, _left_out(snapshot, state, memory, ipam))
        applied = _with_or_without_mtu(self._writer.stage, snapshot.network, wanted, memory)
        if refused := refused_ports(snapshot, wanted, applied):
            raise MustWait(str(refused[0]))  # The move would cost that guest its service.

    def _mind(self, snapshot: Snapshot, memory: _Memory, ipam: IpamVerdict) -> Outcome:
        """Until another agent takes over, a reused address must not get its last holder's data."""
        state = self._writer.find_lsn(snapshot.network.id)
        changed = state is not None and self._writer.correct_identities(
            snapshot, state, _left_out(snapshot, state, memory, ipam)
        )
        # No event tells of a DHCP agent claiming the port, and its LSN must then go at once.
        is_on_offer = any(port.device_id == RESERVED_DHCP_DEVICE for port in snapshot.dhcp_ports)
        wait = None
        if is_on_offer and not snapshot.network.custody:
            wait = MustWait("no agent has taken it over")
        return Outcome(None, [_NOT_OURS], wait, changed and not memory.hosted)

    def _configure(self, snapshot: Snapshot, memory: _Memory, ipam: IpamVerdict) -> Outcome:
        state = self._writer.ensure_lsn(snapshot.network.id)
        self._writer.withdraw_identities(snapshot.network.id, state)
        if snapshot.may_lack_ports and state.leases.keys() - snapshot.index.macs:
            raise MustRead
        already_served = state.subnet_ids
        if already_served & snapshot.subnet_ids_in_use() - snapshot.subnets.keys():
            return Outcome(None, [_SUBNET_HIDDEN])
        subnet = served_subnet(snapshot, self._settings, already_served)
        port, shortage = None, None
        if subnet and subnet.enable_dhcp:
            try:
                port = self._dhcp_ports.ensure(snapshot, subnet, state.mac_addresses)
            except DhcpPortRefused as error:
                # Metadata needs no address, and an LSN that gives leases already can go on.
                port, shortage = lost_dhcp_port(state, subnet), error
        leased = state.leases or memory.leased
        wanted = lsn_config(snapshot, subnet, port, self._settings, leased)
        wanted = without_ports(wanted, _left_out(snapshot, state, memory, ipam))
        applied = _with_or_without_mtu(self._writer.apply, snapshot.network, wanted, memory)
        config = applied.config
        memory.leased = config.dhcp.hosts
        if port is None and shortage is None:
            self._dhcp_ports.release(snapshot)
        gaps = unserved(snapshot, config, self._settings) + suspect_ports(snapshot)
        gaps += refused_ports(snapshot, wanted, applied)
        if memory.hosted:
            return Outcome(config, gaps, shortage)
        return Outcome(None, gaps, shortage, changed=bool(plan.known_faults(state, config)))


def _left_out(
    snapshot: Snapshot, state: LsnState, memory: _Memory, ipam: IpamVerdict
) -> list[Port]:
    """The rejected ports that get neither a lease nor an identity. A running guest keeps both."""
    if ipam.pending is None:
        memory.served_on_trust.intersection_update(ipam.rejected)
    else:
        memory.served_on_trust.intersection_update(snapshot.ports)
        memory.served_on_trust |= {p.id for p in never_served(ipam.pending, state, memory.leased)}
    rejected = [snapshot.ports[key] for key in ipam.rejected if key in snapshot.ports]
    on_trust = [port for port in rejected if port.id in memory.served_on_trust]
    return on_trust + never_served(rejected, state, memory.leased)


def _with_or_without_mtu(
    write: Callable[[Network, LsnConfig], Applied],
    network: Network,
    wanted: LsnConfig,
    memory: _Memory,
) -> Applied:
    """Whether NSX knows the MTU option is unknown: if a refusal ends without it, go on."""
    if network.mtu is None or network.mtu != memory.refused_mtu:
        try:
            return write(network, wanted)
        except DhcpConfigRefused:
            if MTU_OPTION not in wanted.dhcp.options:
                raise
    applied = write(network, without_mtu(wanted))
    memory.refused_mtu = network.mtu
    return applied


def _looks_like_ovn(snapshot: Snapshot) -> bool:
    """A stock server shows OVN only in its ports. With the plugin, the agent knew at its start."""
    return not snapshot.network.custody and snapshot.is_on_ovn
