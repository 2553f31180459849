"""Carrying out plans on NSX, and remembering the result so that an event costs no reads."""

import contextlib
import functools
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar, assert_never

from ..model import plan
from ..model.lsn import Applied, DhcpConfig, LsnConfig, LsnPort, LsnState, MetadataProxy, PortState
from ..model.resources import Network, Port, Snapshot
from ..model.serving import without_ports
from ..nsx.errors import NsxNotFound, NsxRefused
from ..nsx.manager import LsnManager
from .host_lists import Refusals, blames_the_content
from .identities import Identities
from .repairs import Repairs
from .status import MustWait

LOG = logging.getLogger(__name__)

V = TypeVar("V")


class DhcpConfigRefused(NsxRefused):
    pass


class LsnWriter:
    def __init__(self, manager: LsnManager, identities: Identities, repairs: Repairs) -> None:
        self._manager = manager
        self._identities = identities
        self._repairs = repairs
        #: None: the network is known to have no LSN. `Identities` knows its metadata hosts better.
        self._states: dict[str, LsnState | None] = {}
        #: What `find_lsn` has found without the rows, which `ensure_lsn` must not skip writing.
        self._unrecorded: dict[str, LsnState | None] = {}
        self._refusals: defaultdict[str, Refusals[str]] = defaultdict(Refusals)

    def distrust(self, network_id: str) -> None:
        """The next pass reads NSX instead of remembering it."""
        self._states.pop(network_id, None)
        self._unrecorded.pop(network_id, None)

    def offer_refused_again(self, network_id: str) -> None:
        self._refusals[network_id].clear()
        self._identities.offer_refused_again(network_id)

    def forget(self, network_id: str) -> None:
        self.distrust(network_id)
        self._refusals.pop(network_id, None)
        self._identities.forget(network_id)

    def is_known_absent(self, network_id: str) -> bool:
        return network_id in self._states and self._states[network_id] is None

    def read_ahead(self, network_id: str) -> None:
        """Read its LSN now, if it has one, for the next plan."""
        self.find_lsn(network_id)

    def find_lsn(self, network_id: str) -> LsnState | None:
        """The one that serves. It may have lost its row, or be the double of the recorded one."""
        if network_id in self._unrecorded:
            return self._unrecorded[network_id]
        state = self._recorded_lsn(network_id)
        if state and (_is_plugged(state) or not state.doubles):
            return state

        def read() -> LsnState | None:
            states = map(self._manager.read_lsn, self._manager.lsn_ids(network_id))
            return max(states, key=_is_plugged, default=None)

        self.distrust(network_id)
        state = self._unrecorded[network_id] = self._identities.read(network_id, read)
        return state

    def ensure_lsn(self, network_id: str) -> LsnState:
        state = self._recorded_lsn(network_id)
        if state is None:
            self.distrust(network_id)
            lsn_id = self._manager.create_lsn(network_id)
            LOG.info("Network %s has LSN %s", network_id, lsn_id)
            self._repairs.note_write(network_id, "nsx", "its LSN, or the record of it, was missing")
            state = self._read(network_id, lsn_id)
        return state

    def apply(self, network: Network, wanted: LsnConfig) -> Applied:
        state = self.ensure_lsn(network.id)
        port = self._write(network, state, wanted, plug=True)
        applied = self._less_refusals(network.id, wanted)
        config = applied.config
        if self._repairs.is_auditing(network.id):
            for change in plan.known_faults(state, config):
                self._repairs.note_write(network.id, "nsx", plan.fault_behind(change))
        ports = (PortState(port, True, config.dhcp, config.metadata_hosts),) if port else ()
        self._states[network.id] = LsnState(state.lsn_id, config.dhcp_enabled, config.proxy, ports)
        return applied

    def stage(self, network: Network, wanted: LsnConfig) -> Applied:
        """As `apply`, but nothing is plugged in, and what was written is read back."""
        self._write(network, self.ensure_lsn(network.id), wanted, plug=False)
        applied, found = self._less_refusals(network.id, wanted), self.ensure_lsn(network.id)
        lacks_identities = any(
            self._identities.lacks(network.id, held, applied.config.metadata_hosts)
            for held in found.ports
        )
        if lacks_identities or plan.contradicts(_without_identities(found), applied.config):
            raise MustWait("NSX does not show what was written to its LSN")
        return applied

    def switch_off(self, network: Network) -> bool:
        """Stop both services, and leave the port for later. Returns whether either ran."""
        state, off = self.find_lsn(network.id), LsnConfig()
        if state is None:
            return False
        with self._distrusting_on_failure(network.id):
            for change in plan.plan(state, off):
                if isinstance(change, plan.SwitchDhcp | plan.SetProxy):
                    self._carry_out(change, network, state.lsn_id, None)
        memory = self._unrecorded if network.id in self._unrecorded else self._states
        memory[network.id] = replace(state, dhcp_enabled=False, proxy=off.proxy)
        return bool(state.dhcp_enabled or (state.proxy and state.proxy.enabled))

    def withdraw_identities(self, network_id: str, state: LsnState) -> None:
        with self._distrusting_on_failure(network_id):
            for held in state.ports:
                self._identities.correct(network_id, held.port)

    def correct_identities(
        self, snapshot: Snapshot, state: LsnState, left_out: Collection[Port]
    ) -> bool:
        """Keep a running proxy's hosts right, and change nothing else. Returns whether it did."""
        network_id, is_changed = snapshot.network.id, False
        if state.proxy == MetadataProxy():
            return False
        with self._distrusting_on_failure(network_id):
            for held in state.ports:
                known = LsnConfig(
                    metadata_hosts=snapshot.index.identities[held.port.spec.subnet_id]
                )
                wanted = without_ports(known, left_out).metadata_hosts
                self._identities.assign(network_id, held.port, wanted)
                refused = self._identities.refused(network_id, wanted)
                is_changed |= held.metadata_hosts not in (None, _without(wanted, refused))
        return is_changed

    def remove(self, network_id: str) -> None:
        if not self.is_known_absent(network_id):
            self.distrust(network_id)
            if self._manager.delete_lsn(network_id):
                LOG.info("Network %s: its LSN is deleted", network_id)
                self._repairs.note_write(network_id, "nsx", "its LSN was left over")
            self._identities.keep_only(network_id, None)
            self._states[network_id] = None

    @contextlib.contextmanager
    def _distrusting_on_failure(self, network_id: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.distrust(network_id)
            raise

    def _recorded_lsn(self, network_id: str) -> LsnState | None:
        state = self._states.get(network_id)
        if state is None and (lsn_id := self._manager.find_lsn(network_id)):
            with contextlib.suppress(NsxNotFound):  # Someone has deleted it in NSX.
                state = self._read(network_id, lsn_id)
        return state

    def _read(self, network_id: str, lsn_id: str) -> LsnState:
        read = functools.partial(self._manager.read_network_lsn, network_id, lsn_id)
        state = self._states[network_id] = self._identities.read(network_id, read)
        return state

    def _write(
        self, network: Network, state: LsnState, wanted: LsnConfig, *, plug: bool
    ) -> LsnPort | None:
        self.distrust(network.id)  # Until every change has gone through.
        port = _port_for(state, wanted)
        # Metadata hosts are then always in the plan, and `Identities` writes what differs.
        for change in plan.plan(_without_identities(state), wanted):
            if isinstance(change, plan.Plug) and not plug:
                self._manager.prepare_plug(network, change.dhcp_port_id)
            else:
                port = self._carry_out(change, network, state.lsn_id, port)
        self._identities.keep_only(network.id, port)
        return port

    def _less_refusals(self, network_id: str, wanted: LsnConfig) -> Applied:
        leases = self._refusals[network_id].reasons(wanted.dhcp.hosts)
        identities = self._identities.refused(network_id, wanted.metadata_hosts)
        config = replace(
            wanted,
            dhcp=DhcpConfig(wanted.dhcp.options, _without(wanted.dhcp.hosts, leases)),
            metadata_hosts=_without(wanted.metadata_hosts, identities),
        )
        return Applied(config, leases, identities)

    def _carry_out(
        self, change: plan.Change, network: Network, lsn_id: str, port: LsnPort | None
    ) -> LsnPort | None:
        """Returns the port that later changes apply to."""
        LOG.debug("Network %s: %s", network.id, type(change).__name__)
        match change:
            case plan.CreatePort(spec):
                port = self._manager.create_port(lsn_id, spec)
                self._identities.note_new_port(network.id, port)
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
                self._set_dhcp(network.id, port, change)
            case plan.SetMetadataHosts(wanted):
                assert port is not None
                self._identities.assign(network.id, port, wanted)
            case plan.Plug(dhcp_port_id):
                assert port is not None
                self._manager.plug_port(network, port, dhcp_port_id)
            case _:
                assert_never(change)
        return port

    def _set_dhcp(self, network_id: str, port: LsnPort, change: plan.SetDhcp) -> None:
        options, present = change.wanted.options, change.present
        held_options = present.options if present else {}

        def write(hosts: Mapping[str, str], held: Mapping[str, str] | None) -> None:
            nonlocal held_options
            known = None if held is None else DhcpConfig(held_options, held)
            self._manager.set_dhcp(port, DhcpConfig(options, hosts), known)
            held_options = options

        try:
            self._refusals[network_id].write_around(
                write, change.wanted.hosts, present.hosts if present else None
            )
        except NsxRefused as error:
            if blames_the_content(error):
                raise DhcpConfigRefused(str(error), error.status) from error
            raise


def _port_for(state: LsnState, wanted: LsnConfig) -> LsnPort | None:
    return next((held.port for held in state.ports if held.port.spec == wanted.port), None)


def _is_plugged(state: LsnState) -> bool:
    return any(held.plugged is not False for held in state.ports)


def _without_identities(state: LsnState) -> LsnState:
    return replace(state, ports=tuple(replace(held, metadata_hosts=None) for held in state.ports))


def _without(entries: Mapping[str, V], keys: Collection[str]) -> Mapping[str, V]:
    return {key: value for key, value in entries.items() if key not in keys} if keys else entries
