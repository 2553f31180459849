"""Carrying out plans on one LSN, and remembering the result so that an event costs no read."""

import contextlib
import functools
import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from ...backend.errors import RetryLater
from ...model.cloud_id import CloudId
from ...model.guest.identities import without_ports
from ...model.lsn import LsnPort, MetadataProxy
from ...model.resources import Network, Port
from ...model.snapshot import Snapshot
from ..errors import NsxNotFound, NsxRefused
from ..manager import LsnManager
from ..state import Applied, DhcpConfig, LsnConfig, LsnState, PortState
from . import plan
from .host_lists import Refusals, blames_the_content
from .identities import Identities

LOG = logging.getLogger(__name__)


class DhcpConfigRefused(NsxRefused):
    """NSX refuses the DHCP options, and no single host is to blame."""


class LsnWriter:
    def __init__(self, network_id: str, manager: LsnManager, identities: Identities) -> None:
        self._network_id = network_id
        self._stamped_with: CloudId | None = None
        self._manager = manager
        self._identities = identities
        #: The recorded LSN, if we know what it holds. `Identities` knows its metadata hosts better.
        self._state: LsnState | None = None
        #: Whether `_state` comes from a read, and not from our own last write.
        self._was_read = False
        #: The LSNs that `find_lsn` has read without the tables. `ensure_lsn` must record one first.
        self._unrecorded: list[LsnState] | None = None
        self._refusals: Refusals[str] = Refusals()
        self._corrections: list[str] = []

    def invalidate(self) -> None:
        self._state = self._unrecorded = None

    def offer_refused_again(self) -> None:
        self._refusals.clear()
        self._identities.refusals.clear()

    def take_corrections(self) -> list[str]:
        """What has been found wrong and put right since the last call."""
        corrections, self._corrections = self._corrections, []
        return corrections

    def find_lsn(self) -> LsnState | None:
        """The LSN that serves. It may have lost its row, or be a double of the recorded one."""

        def read() -> LsnState | None:
            states = map(self._manager.read_lsn, self._manager.lsn_ids(self._network_id))
            return max(states, key=_is_plugged, default=None)

        if self._unrecorded is None:
            state = self._recorded_lsn()
            if state and (_is_plugged(state) or not state.doubles):
                return state
            self.invalidate()
            state = self._identities.read(read)
            self._unrecorded = [state] if state else []
        return next(iter(self._unrecorded), None)

    def ensure_lsn(self) -> LsnState:
        if state := self._recorded_lsn():
            return state
        self.invalidate()
        lsn_id = self._manager.create_lsn(self._network_id)
        LOG.info("Network %s has LSN %s", self._network_id, lsn_id)
        self._corrections = ["its LSN, or the record of it, was missing"]
        return self._read(lsn_id)

    def apply(self, network: Network, wanted: LsnConfig) -> Applied:
        state = self.ensure_lsn()
        port = self._write(network, state, wanted, plug=True)
        applied = self._without_refusals(wanted)
        config = applied.config
        if self._was_read:
            self._corrections += map(plan.fault_behind, plan.known_faults(state, config))
        ports = (PortState(port, True, config.dhcp, config.metadata_hosts),) if port else ()
        self._state = LsnState(state.lsn_id, config.dhcp_enabled, config.proxy, ports)
        self._was_read = False
        return applied

    def stage(self, network: Network, wanted: LsnConfig) -> Applied:
        """As `apply`, but nothing is plugged in, and what was written is read back."""
        self._write(network, self.ensure_lsn(), wanted, plug=False)
        applied, found = self._without_refusals(wanted), self.ensure_lsn()
        written = applied.config.metadata_hosts
        lacks_identities = any(self._identities.lacks(held, written) for held in found.ports)
        faults = plan.known_faults(_without_identities(found), applied.config)
        differs = any(not isinstance(fault, plan.Plug | plan.DeleteDouble) for fault in faults)
        if lacks_identities or differs:
            raise RetryLater("NSX does not show what was written to its LSN")
        return applied

    def switch_off(self, network: Network) -> None:
        """Stop both services, and leave the LSN port for later."""
        state, off = self.find_lsn(), LsnConfig()
        if state is None:
            return
        with self._invalidating_on_failure():
            self._stamp(state)
            for change in plan.plan(state, off):
                if isinstance(change, plan.SwitchDhcp | plan.SetProxy):
                    self._carry_out(change, network, state.lsn_id, None)
        if state.is_switched_on:
            self._corrections.append(plan.STILL_SERVING)
        state = replace(state, dhcp_enabled=False, proxy=off.proxy, lacks_stamp=False)
        if self._unrecorded:
            self._unrecorded = [state]
        else:
            self._state = state

    def withdraw_identities(self, state: LsnState) -> None:
        with self._invalidating_on_failure():
            for held in state.ports:
                self._identities.correct(held.port)

    def correct_identities(self, snapshot: Snapshot, left_out: Collection[Port]) -> None:
        """Keep the hosts of a running metadata proxy right, and change nothing else."""
        state = self.find_lsn()
        if state is None or state.proxy == MetadataProxy():
            return
        with self._invalidating_on_failure():
            for held in state.ports:
                known = snapshot.index.identities[held.port.spec.subnet_id]
                wanted = without_ports(known, left_out)
                self._identities.assign(held.port, wanted)
                written = self._identities.refusals.accepted(wanted)
                if held.metadata_hosts not in (None, written):
                    change = plan.SetMetadataHosts(written, held.metadata_hosts)
                    self._corrections.append(plan.fault_behind(change))

    def remove(self) -> bool:
        self.invalidate()
        existed = self._manager.delete_lsn(self._network_id)
        self._identities.keep_only(None)
        return existed

    @contextlib.contextmanager
    def _invalidating_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.invalidate()
            raise

    def _recorded_lsn(self) -> LsnState | None:
        if self._state is None and (lsn_id := self._manager.find_lsn(self._network_id)):
            with contextlib.suppress(NsxNotFound):  # Someone has deleted it in NSX.
                return self._read(lsn_id)
        return self._state

    def _read(self, lsn_id: str) -> LsnState:
        read = functools.partial(self._manager.read_network_lsn, self._network_id, lsn_id)
        self._state, self._was_read = self._identities.read(read), True
        return self._state

    def _write(
        self, network: Network, state: LsnState, wanted: LsnConfig, *, plug: bool
    ) -> LsnPort | None:
        self.invalidate()  # Until every change has gone through.
        port = next((held.port for held in state.ports if held.port.spec == wanted.port), None)
        # Metadata hosts are then always in the plan, and `Identities` writes what differs.
        for change in plan.plan(_without_identities(state), wanted):
            if isinstance(change, plan.Plug) and not plug:
                self._manager.prepare_plug(network, change.dhcp_port_id)
            else:
                port = self._carry_out(change, network, state.lsn_id, port)
        self._identities.keep_only(port)
        self._stamp(state)
        return port

    def _stamp(self, state: LsnState) -> None:
        """A controller that takes no new tags leaves the LSN as it is, and it serves on."""
        cloud_id = self._manager.stamps.cloud_id()
        # Only once, or two agents with databases of their own would keep taking turns.
        if state.lacks_stamp and self._stamped_with != cloud_id:
            try:
                self._manager.stamp(self._network_id)
                self._stamped_with = cloud_id
            except NsxRefused as error:
                LOG.warning("The LSN of network %s stays unstamped: %s", self._network_id, error)

    def _without_refusals(self, wanted: LsnConfig) -> Applied:
        leases, identities = self._refusals, self._identities.refusals
        config = replace(
            wanted,
            dhcp=DhcpConfig(wanted.dhcp.options, leases.accepted(wanted.dhcp.hosts)),
            metadata_hosts=identities.accepted(wanted.metadata_hosts),
        )
        return Applied(
            config, leases.reasons(wanted.dhcp.hosts), identities.reasons(wanted.metadata_hosts)
        )

    def _carry_out(
        self, change: plan.Change, network: Network, lsn_id: str, port: LsnPort | None
    ) -> LsnPort | None:
        """Returns the LSN port that later changes apply to."""
        LOG.debug("Network %s: %s", network.id, type(change).__name__)
        match change:
            case plan.CreatePort(spec):
                port = self._manager.create_port(lsn_id, spec)
                self._identities.note_new_port(port)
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
            case plan.SetMetadataHosts(wanted):
                assert port is not None
                self._identities.assign(port, wanted)
            case plan.Plug(dhcp_port_id):
                assert port is not None
                self._manager.plug_port(network, port, dhcp_port_id)
            case _:
                assert_never(change)
        return port

    def _set_dhcp(self, port: LsnPort, change: plan.SetDhcp) -> None:
        options, present = change.wanted.options, change.present
        held_options = present.options if present else {}

        def write(hosts: Mapping[str, str], held: Mapping[str, str] | None) -> None:
            nonlocal held_options
            known = None if held is None else DhcpConfig(held_options, held)
            self._manager.set_dhcp(port, DhcpConfig(options, hosts), known)
            held_options = options

        try:
            self._refusals.write_around(
                write, change.wanted.hosts, present.hosts if present else None
            )
        except NsxRefused as error:
            if blames_the_content(error):
                raise DhcpConfigRefused(str(error), error.status) from error
            raise


def _is_plugged(state: LsnState) -> bool:
    return any(held.plugged is not False for held in state.ports)


def _without_identities(state: LsnState) -> LsnState:
    return replace(state, ports=tuple(replace(held, metadata_hosts=None) for held in state.ports))
