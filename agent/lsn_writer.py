"""Carrying out plans on NSX, and remembering the result so that an event costs no reads."""

import contextlib
import logging
from dataclasses import replace
from typing import assert_never

from ..model import plan
from ..model.lsn import Identity, LsnConfig, LsnPort, LsnState, MetadataProxy, PortState
from ..model.port_index import BySubnet
from ..model.resources import Network
from ..nsx.errors import NsxNotFound, NsxRefused
from ..nsx.manager import LsnManager
from .repairs import Repairs
from .status import MustWait

LOG = logging.getLogger(__name__)


class DhcpConfigRefused(NsxRefused):
    pass


class LsnWriter:
    def __init__(self, manager: LsnManager, repairs: Repairs) -> None:
        self._manager = manager
        self._repairs = repairs
        #: None: the network is known to have no LSN.
        self._states: dict[str, LsnState | None] = {}

    def distrust(self, network_id: str) -> None:
        """The next pass reads NSX instead of remembering it."""
        self._states.pop(network_id, None)

    def is_known_absent(self, network_id: str) -> bool:
        return network_id in self._states and self._states[network_id] is None

    def has_lsn(self, network_id: str) -> bool:
        return self._find(network_id) is not None

    def read_ahead(self, network_id: str) -> None:
        """Read its LSN now, if it has one, for the next plan."""
        self._find(network_id)

    def ensure_lsn(self, network_id: str) -> LsnState:
        state = self._find(network_id)
        if state is None:
            self.distrust(network_id)
            lsn_id = self._manager.create_lsn(network_id)
            LOG.info("Network %s has LSN %s", network_id, lsn_id)
            self._repairs.note_write(network_id, "nsx", "its LSN, or the record of it, was missing")
            state = self._read(network_id, lsn_id)
        return state

    def apply(self, network: Network, wanted: LsnConfig) -> None:
        state = self.ensure_lsn(network.id)
        self.distrust(network.id)  # Until every change has gone through.
        port = _port_for(state, wanted)
        for change in plan.plan(state, wanted):
            port = self._carry_out(change, network, state.lsn_id, port)
        if self._repairs.is_auditing(network.id):
            for change in plan.known_faults(state, wanted):
                self._repairs.note_write(network.id, "nsx", plan.fault_behind(change))
        ports = (PortState(port, True, wanted.dhcp, wanted.metadata_hosts),) if port else ()
        self._states[network.id] = LsnState(state.lsn_id, wanted.dhcp_enabled, wanted.proxy, ports)

    def stage(self, network: Network, wanted: LsnConfig) -> None:
        """As `apply`, but nothing is plugged in, and what was written is read back."""
        state = self.ensure_lsn(network.id)
        self.distrust(network.id)
        port = _port_for(state, wanted)
        for change in plan.plan(state, wanted):
            if isinstance(change, plan.Plug):
                self._manager.prepare_plug(network, change.dhcp_port_id)
            else:
                port = self._carry_out(change, network, state.lsn_id, port)
        if plan.contradicts(self.ensure_lsn(network.id), wanted):
            raise MustWait("NSX does not show what was written to its LSN")

    def switch_off(self, network: Network) -> None:
        """Stop both services, if there is an LSN, and leave its port for later."""
        if state := self._find(network.id):
            off = LsnConfig()
            self.distrust(network.id)
            for change in plan.plan(state, off):
                if isinstance(change, plan.SwitchDhcp | plan.SetProxy):
                    self._carry_out(change, network, state.lsn_id, None)
            self._states[network.id] = replace(state, dhcp_enabled=False, proxy=off.proxy)

    def correct_identities(self, network_id: str, identities: BySubnet[Identity]) -> None:
        """Keep a running proxy's hosts right, by subnet, and change nothing else."""
        state = self._find(network_id)
        if state is None or state.proxy == MetadataProxy():
            return
        self.distrust(network_id)
        ports = []
        for held in state.ports:
            wanted = identities[held.port.spec.subnet_id]
            if held.metadata_hosts != wanted:
                self._manager.set_metadata_hosts(held.port, wanted, held.metadata_hosts)
            ports.append(replace(held, metadata_hosts=wanted))
        self._states[network_id] = replace(state, ports=tuple(ports))

    def remove(self, network_id: str) -> None:
        if not self.is_known_absent(network_id):
            self.distrust(network_id)
            if self._manager.delete_lsn(network_id):
                LOG.info("Network %s: its LSN is deleted", network_id)
                self._repairs.note_write(network_id, "nsx", "its LSN was left over")
            self._states[network_id] = None

    def _find(self, network_id: str) -> LsnState | None:
        state = self._states.get(network_id)
        if state is None and (lsn_id := self._manager.find_lsn(network_id)):
            with contextlib.suppress(NsxNotFound):  # Someone has deleted it in NSX.
                state = self._read(network_id, lsn_id)
        return state

    def _read(self, network_id: str, lsn_id: str) -> LsnState:
        state = self._states[network_id] = self._manager.read_network_lsn(network_id, lsn_id)
        return state

    def _carry_out(
        self, change: plan.Change, network: Network, lsn_id: str, port: LsnPort | None
    ) -> LsnPort | None:
        """Returns the port that later changes apply to."""
        LOG.debug("Network %s: %s", network.id, type(change).__name__)
        match change:
            case plan.CreatePort(spec):
                return self._manager.create_port(lsn_id, spec)
            case plan.DeleteDouble(double_id):
                self._manager.delete_double(double_id)
            case plan.DeletePort(surplus):
                self._manager.delete_port(network.id, surplus)
            case plan.SwitchDhcp(enabled):
                self._manager.set_dhcp_enabled(lsn_id, enabled)
            case plan.SetProxy(proxy):
                self._manager.set_metadata_proxy(lsn_id, proxy)
            case plan.SetDhcp():
                assert port is not None
                self._set_dhcp(port, change)
            case plan.SetMetadataHosts(wanted, present):
                assert port is not None
                self._manager.set_metadata_hosts(port, wanted, present)
            case plan.Plug(dhcp_port_id):
                assert port is not None
                self._manager.plug_port(network, port, dhcp_port_id)
            case _:
                assert_never(change)
        return port

    def _set_dhcp(self, port: LsnPort, change: plan.SetDhcp) -> None:
        try:
            self._manager.set_dhcp(port, change.wanted, change.present)
        except NsxRefused as error:
            if error.status == 400:
                raise DhcpConfigRefused(str(error), error.status) from error
            raise


def _port_for(state: LsnState, wanted: LsnConfig) -> LsnPort | None:
    return next((held.port for held in state.ports if held.port.spec == wanted.port), None)
