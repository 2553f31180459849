"""Serving one network from its LSN."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..model import plan
from ..model.dhcp_options import MTU_OPTION
from ..model.eligibility import NSX_UNDER_OVN
from ..model.gaps import unserved
from ..model.lsn import LsnConfig, LsnState, Unserved
from ..model.resources import RESERVED_DHCP_DEVICE, Network, Snapshot
from ..model.serving import ServiceSettings, lsn_config, needs_no_host, served_subnet, without_mtu
from ..model.sides import Custody, Side
from ..nsx.errors import NsxUnreachable
from .custody import Custodian
from .dhcp_ports import DhcpPorts, NoAddressLeft, dhcp_port
from .lsn_writer import DhcpConfigRefused, LsnWriter
from .pictures import View
from .status import MustWait

LOG = logging.getLogger(__name__)

_ADMIN_DOWN = Unserved("whole network", "it is administratively down", routine=True)
_ON_OVN = Unserved("whole network", NSX_UNDER_OVN)
_NOT_OURS = Unserved("whole network", "it is not scheduled to this agent", routine=True)


@dataclass(frozen=True)
class Outcome:
    #: What NSX has accepted. None if nothing may be reported ready.
    config: LsnConfig | None
    unserved: list[Unserved]
    #: Why the network has to be tried again, though part of it is served.
    wait: MustWait | None = None
    #: Whether an LSN that is not ours had to be changed.
    changed: bool = False


@dataclass
class _Memory:
    hosted: bool = False
    #: The last host list, for controllers that do not let us read it back.
    leased: Mapping[str, str] = field(default_factory=dict)
    refused_mtu: int | None = None
    warned_of_ovn: bool = False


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
        if custody in (Custody.OURS, Custody.PEER) or network.external:
            return False
        if network.side.is_on_agents or custody is Custody.DHCP_AGENTS:
            return network.side is not Side.LEGACY and not self._writer.is_known_absent(network.id)
        return not needs_no_host(view.snapshot) or self._custodian.may_have_peers()

    def look_first(self, snapshot: Snapshot) -> None:
        """Read a contested LSN before its network: all that it holds is then older than that."""
        network = snapshot.network
        self._writer.distrust(network.id)
        if needs_no_host(snapshot) and network.admin_state_up and not _looks_like_ovn(snapshot):
            self._writer.ensure_lsn(network.id)
        else:
            self._writer.read_ahead(network.id)

    def distrust(self, network_id: str) -> None:
        self._writer.distrust(network_id)
        self._memories[network_id].refused_mtu = None

    def forget(self, network_id: str) -> None:
        self._writer.distrust(network_id)
        self._memories.pop(network_id, None)

    def remove_network(self, network_id: str) -> None:
        try:
            self._writer.remove(network_id)
        except NsxUnreachable:
            # Else each network that came and went during the outage would stay in memory.
            if self._custodian.has_recorded_lsn(network_id):
                raise

    def serve(self, snapshot: Snapshot, custody: Custody) -> Outcome:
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
        if network.side is Side.RETURNED or network.external:
            self._writer.remove(network.id)
            self._dhcp_ports.release(snapshot)
            if network.side is Side.RETURNED:
                return Outcome(None, [])
            config = LsnConfig()
            return Outcome(config if hosted else None, unserved(snapshot, config, self._settings))
        if self._is_left_to_ovn(snapshot, memory):
            return Outcome(None, [_ON_OVN])
        if not network.admin_state_up:
            self._writer.switch_off(network)
            return Outcome(None, [_ADMIN_DOWN])
        if self._is_staged(snapshot, hosted):
            self._stage(snapshot, memory)
            return Outcome(None, [])
        if network.side is Side.LEAVING or not (hosted or needs_no_host(snapshot)):
            return Outcome(None, [_NOT_OURS], self._mind(snapshot))
        return self._configure(snapshot, memory)

    def _is_left_to_ovn(self, snapshot: Snapshot, memory: _Memory) -> bool:
        """A tenant can make a port that looks like OVN's, so an existing LSN goes on serving."""
        network_id = snapshot.network.id
        if not _looks_like_ovn(snapshot):
            return False
        if not self._writer.has_lsn(network_id):
            return True
        if not memory.warned_of_ovn:
            LOG.warning(
                "Network %s has an LSN and OVN's metadata port; both may answer", network_id
            )
            memory.warned_of_ovn = True
        return False

    def _is_staged(self, snapshot: Snapshot, hosted: bool) -> bool:
        """It ends by itself with the last DHCP agent's port, even if the server then crashes."""
        return snapshot.network.side is Side.MIGRATING and (
            not hosted or bool(self._custodian.ports_of_others(snapshot))
        )

    def _stage(self, snapshot: Snapshot, memory: _Memory) -> None:
        """With the MAC of the port that will be claimed, so that only the plug is left to do."""
        subnet = served_subnet(snapshot, self._settings)
        port = dhcp_port(snapshot, subnet) if subnet and subnet.enable_dhcp else None
        wanted = lsn_config(snapshot, subnet, port, self._settings, memory.leased)
        _with_or_without_mtu(self._writer.stage, snapshot.network, wanted, memory)

    def _mind(self, snapshot: Snapshot) -> MustWait | None:
        """Until another agent takes over, a reused address must not get its last holder's data."""
        network, ports = snapshot.network, snapshot.dhcp_ports
        if ports and ports == self._custodian.ports_of_others(snapshot):
            self._writer.distrust(network.id)
            return None
        self._writer.correct_identities(network.id, snapshot.index.identities)
        # No event tells of a DHCP agent claiming the port, and its LSN must then go at once.
        is_on_offer = any(port.device_id == RESERVED_DHCP_DEVICE for port in ports)
        if is_on_offer and not network.custody:
            return MustWait("no agent has taken it over")
        return None

    def _configure(self, snapshot: Snapshot, memory: _Memory) -> Outcome:
        state = self._writer.ensure_lsn(snapshot.network.id)
        already_served = {held.port.spec.subnet_id for held in state.ports}
        subnet = served_subnet(snapshot, self._settings, already_served)
        port, shortage = None, None
        if subnet and subnet.enable_dhcp:
            try:
                port = self._dhcp_ports.ensure(snapshot, subnet)
            except NoAddressLeft as error:
                shortage = error  # Metadata needs no address, and its identities must stay right.
        leased = _hosts_of(state) or memory.leased
        wanted = lsn_config(snapshot, subnet, port, self._settings, leased)
        config = _with_or_without_mtu(self._writer.apply, snapshot.network, wanted, memory)
        memory.leased = config.dhcp.hosts
        if port is None and shortage is None:
            self._dhcp_ports.release(snapshot)
        gaps = unserved(snapshot, config, self._settings)
        if memory.hosted:
            return Outcome(config, gaps, shortage)
        return Outcome(None, gaps, shortage, changed=bool(plan.known_faults(state, config)))


def _with_or_without_mtu(
    write: Callable[[Network, LsnConfig], None],
    network: Network,
    wanted: LsnConfig,
    memory: _Memory,
) -> LsnConfig:
    """Whether NSX knows the MTU option is unknown: if a refusal ends without it, go on."""
    if network.mtu is None or network.mtu != memory.refused_mtu:
        try:
            write(network, wanted)
            return wanted
        except DhcpConfigRefused:
            if MTU_OPTION not in wanted.dhcp.options:
                raise
    reduced = without_mtu(wanted)
    write(network, reduced)
    memory.refused_mtu = network.mtu
    return reduced


def _looks_like_ovn(snapshot: Snapshot) -> bool:
    """A stock server shows OVN only in its ports. With the plugin, the agent knew at its start."""
    return not snapshot.network.custody and snapshot.is_on_ovn


def _hosts_of(state: LsnState) -> Mapping[str, str]:
    return next((held.dhcp.hosts for held in state.ports if held.dhcp), {})
