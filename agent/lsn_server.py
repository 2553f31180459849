"""Serving one network from its LSN."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ..model.dhcp_options import MTU_OPTION
from ..model.gaps import unserved
from ..model.lsn import DhcpConfig, LsnConfig, LsnState, Unserved
from ..model.resources import Network, Snapshot
from ..model.serving import ServiceSettings, lsn_config, metadata_hosts, served_subnet
from ..model.sides import Side
from .dhcp_ports import DhcpPorts, NoAddressLeft, dhcp_port
from .lsn_writer import DhcpConfigRefused, LsnWriter

_ADMIN_DOWN = Unserved("whole network", "it is administratively down", routine=True)
_NOT_OURS = Unserved("whole network", "it is not scheduled to this agent", routine=True)


@dataclass(frozen=True)
class Outcome:
    #: What NSX has accepted. None if nothing may be reported ready.
    config: LsnConfig | None
    unserved: list[Unserved]
    #: Why the network has to be tried again, though part of it is served.
    shortage: NoAddressLeft | None = None


@dataclass
class _Memory:
    hosted: bool = False
    #: The last host list, for controllers that do not let us read it back.
    leased: Mapping[str, str] = field(default_factory=dict)
    refused_mtu: int | None = None


class LsnServer:
    def __init__(
        self,
        writer: LsnWriter,
        dhcp_ports: DhcpPorts,
        settings: ServiceSettings,
        *,
        all_scheduled: bool,
    ) -> None:
        """`all_scheduled`: the plugin is there, and gives every LSN network an agent."""
        self._all_scheduled = all_scheduled
        self._writer = writer
        self._dhcp_ports = dhcp_ports
        self._settings = settings
        self._memories: defaultdict[str, _Memory] = defaultdict(_Memory)

    def distrust(self, network_id: str) -> None:
        self._writer.distrust(network_id)
        self._memories[network_id].refused_mtu = None

    def remove_network(self, network_id: str) -> None:
        self._writer.remove(network_id)
        self._writer.distrust(network_id)
        self._memories.pop(network_id, None)

    def serve(self, snapshot: Snapshot, hosted: bool) -> Outcome:
        network, memory = snapshot.network, self._memories[snapshot.network.id]
        if hosted and not memory.hosted:  # Another agent may have written to the LSN meanwhile.
            self.distrust(network.id)
        memory.hosted = hosted
        if network.side is Side.LEGACY:
            return Outcome(None, [])
        if network.side is Side.RETURNED or network.external:
            self._writer.remove(network.id)
            self._dhcp_ports.release(snapshot)
            if network.side is Side.RETURNED:
                return Outcome(None, [])
            config, shortage = LsnConfig(), None
        elif not network.admin_state_up:
            self._writer.switch_off(network)
            return Outcome(None, [_ADMIN_DOWN])
        elif self._is_staged(snapshot, hosted):
            self._stage(snapshot, memory)
            return Outcome(None, [])
        elif network.side is Side.LEAVING or not (hosted or self._needs_no_host(snapshot)):
            self._mind(snapshot)
            return Outcome(None, [_NOT_OURS])
        else:
            config, shortage = self._configure(snapshot, memory)
        gaps = unserved(snapshot, config, self._settings)
        return Outcome(config if hosted else None, gaps, shortage)

    def _needs_no_host(self, snapshot: Snapshot) -> bool:
        """A stock server schedules only networks with DHCP, yet the others may need metadata."""
        return not (self._all_scheduled or any(s.enable_dhcp for s in snapshot.subnets.values()))

    def _is_staged(self, snapshot: Snapshot, hosted: bool) -> bool:
        """It ends by itself with the last DHCP agent's port, even if the server then crashes."""
        return snapshot.network.side is Side.MIGRATING and (
            not hosted or any(self._dhcp_ports.held_by_others(snapshot))
        )

    def _stage(self, snapshot: Snapshot, memory: _Memory) -> None:
        """With the MAC of the port that will be claimed, so that only the plug is left to do."""
        subnet = served_subnet(snapshot, self._settings)
        port = dhcp_port(snapshot, subnet) if subnet and subnet.enable_dhcp else None
        wanted = lsn_config(snapshot, subnet, port, self._settings, memory.leased)
        _with_or_without_mtu(self._writer.stage, snapshot.network, wanted, memory)

    def _mind(self, snapshot: Snapshot) -> None:
        """Until another agent takes over, a reused address must not get its last holder's data."""
        held = self._dhcp_ports.held_by_others(snapshot)
        if held and all(held):
            self._writer.distrust(snapshot.network.id)
        else:
            identities_on = functools.partial(metadata_hosts, snapshot)
            self._writer.correct_identities(snapshot.network.id, identities_on)

    def _configure(
        self, snapshot: Snapshot, memory: _Memory
    ) -> tuple[LsnConfig, NoAddressLeft | None]:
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
        return config, shortage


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
    options = {name: value for name, value in wanted.dhcp.options.items() if name != MTU_OPTION}
    reduced = replace(wanted, dhcp=DhcpConfig(options, wanted.dhcp.hosts))
    write(network, reduced)
    memory.refused_mtu = network.mtu
    return reduced


def _hosts_of(state: LsnState) -> Mapping[str, str]:
    return next((held.dhcp.hosts for held in state.ports if held.dhcp), {})
