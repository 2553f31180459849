"""Serving one network from its LSN."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..model.dhcp_options import MTU_OPTION
from ..model.gaps import unserved
from ..model.lsn import DhcpConfig, LsnConfig, LsnState, Unserved
from ..model.resources import Network, Snapshot
from ..model.serving import ServiceSettings, lsn_config, served_subnet
from .dhcp_ports import DhcpPorts, NoAddressLeft
from .lsn_writer import DhcpConfigRefused, LsnWriter

_ADMIN_DOWN = Unserved("whole network", "it is administratively down", routine=True)
_NOT_OURS = Unserved("whole network", "it is not scheduled to this agent", routine=True)


@dataclass(frozen=True)
class Outcome:
    #: What NSX has accepted. None if nothing may be reported ready.
    config: LsnConfig | None
    unserved: list[Unserved]


class LsnServer:
    def __init__(self, writer: LsnWriter, dhcp_ports: DhcpPorts, settings: ServiceSettings) -> None:
        self._writer = writer
        self._dhcp_ports = dhcp_ports
        self._settings = settings
        #: The last host list of each network, for controllers that do not let us read it back.
        self._leased: dict[str, Mapping[str, str]] = {}
        self._refused_mtus: set[int | None] = set()

    def distrust(self, network_id: str) -> None:
        self._writer.distrust(network_id)

    def remove_network(self, network_id: str) -> None:
        self._writer.remove(network_id)
        self._writer.distrust(network_id)
        self._leased.pop(network_id, None)

    def serve(self, snapshot: Snapshot, hosted: bool) -> Outcome:
        network = snapshot.network
        if network.external:
            self._writer.remove(network.id)
            self._dhcp_ports.release(snapshot)
            config = LsnConfig()
        elif not network.admin_state_up:
            self._writer.switch_off(network)
            return Outcome(None, [_ADMIN_DOWN])
        elif not hosted and any(subnet.enable_dhcp for subnet in snapshot.subnets.values()):
            # Another agent may serve it, or write to its LSN.
            self._writer.distrust(network.id)
            return Outcome(None, [_NOT_OURS])
        else:
            config = self._configure(snapshot)
        return Outcome(config if hosted else None, unserved(snapshot, config, self._settings))

    def _configure(self, snapshot: Snapshot) -> LsnConfig:
        state = self._writer.ensure_lsn(snapshot.network.id)
        already_served = {held.port.spec.subnet_id for held in state.ports}
        subnet = served_subnet(snapshot, self._settings, already_served)
        dhcp_port, shortage = None, None
        if subnet and subnet.enable_dhcp:
            try:
                dhcp_port = self._dhcp_ports.ensure(snapshot, subnet)
            except NoAddressLeft as error:
                shortage = error  # Metadata needs no address, and its identities must stay right.
        leased = _hosts_of(state) or self._leased.get(snapshot.network.id, {})
        wanted = lsn_config(snapshot, subnet, dhcp_port, self._settings, leased)
        config = self._apply(snapshot.network, wanted)
        self._leased[snapshot.network.id] = config.dhcp.hosts
        if shortage:
            raise shortage
        if dhcp_port is None:
            self._dhcp_ports.release(snapshot)
        return config

    def _apply(self, network: Network, wanted: LsnConfig) -> LsnConfig:
        """Whether NSX knows the MTU option is unknown: if a refusal ends without it, go on."""
        if network.mtu not in self._refused_mtus:
            try:
                self._writer.apply(network, wanted)
                return wanted
            except DhcpConfigRefused:
                if MTU_OPTION not in wanted.dhcp.options:
                    raise
        options = {name: value for name, value in wanted.dhcp.options.items() if name != MTU_OPTION}
        reduced = replace(wanted, dhcp=DhcpConfig(options, wanted.dhcp.hosts))
        self._writer.apply(network, reduced)
        self._refused_mtus.add(network.mtu)
        return reduced


def _hosts_of(state: LsnState) -> Mapping[str, str]:
    return next((held.dhcp.hosts for held in state.ports if held.dhcp), {})
