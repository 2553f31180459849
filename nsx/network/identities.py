"""The only writer of an LSN's metadata hosts, which tell Nova who a guest is.

A stale entry gives one tenant another's secrets. So the agent withdraws entries on separate
threads, which need only its cache and NSX. A pass over the network may hang on IPAM or the
database meanwhile, so each of its writes is checked against the cache just before it is sent.
"""

import contextlib
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from ...backend.contract import Backend
from ...backend.kit.identities import Verdict, Withdrawal
from ...model.lsn import Identity, LsnPort, MetadataHosts
from ...model.sharded_map import not_in, without
from ..errors import NsxNotFound
from ..manager import LsnManager
from ..state import LsnState, PortState
from .host_lists import Refusals

State = TypeVar("State", bound=LsnState | None)

#: What this thread must check before each attempt to write, since a retry may come much later.
WRITE_CHECK: ContextVar[Callable[[], None]] = ContextVar("write_check", default=lambda: None)


class _Superseded(Exception):
    """An identity went stale while the list that contains it was being written."""


@dataclass
class _HostList:
    #: What NSX holds, or None if that is not known.
    held: MetadataHosts | None = None
    #: Only these addresses may have an identity, and only a pass adds one. None allows all.
    admitted: MetadataHosts | None = None


class Identities:
    def __init__(self, network_id: str, nsx: LsnManager, backend: Backend) -> None:
        """`nsx` must not use the database."""
        self._network_id = network_id
        self._nsx = nsx
        self._backend = backend
        self.refusals: Refusals[Identity] = Refusals()
        #: Held across requests to NSX, and never across any other wait.
        self._lock = threading.Lock()
        #: None until NSX has been read.
        self._lists: dict[LsnPort, _HostList] | None = None
        self._writes = 0
        self._withdrawal = Withdrawal(network_id, backend)

    def withdraw_stale(self) -> None:
        """Remove or replace each identity that the cache no longer has."""
        with self._lock:
            try:
                self._withdrawal.run(self._withdraw, knows_servers=self._lists is not None)
            except NsxNotFound:  # The LSN has changed since it was read.
                self._lists = None
                raise

    def correct(self, port: LsnPort) -> None:
        """As `withdraw_stale`, for a pass that has read the port and may write to it."""
        with self._lock:
            self._correct(port, self._list_of(port))

    def assign(self, port: LsnPort, admitted: MetadataHosts) -> None:
        """Give these addresses the identities that they have by now, and no other address any."""
        with self._lock:
            hosts = self._list_of(port)
            hosts.admitted = admitted
            self._correct(port, hosts)

    def read(self, read_lsn: Callable[[], State]) -> State:
        """Call `read_lsn`, which may hang on the database, and remember the hosts that it finds."""
        with self._lock:
            writes = self._writes
        state = read_lsn()
        with self._lock:
            known, lists = self._lists or {}, {}
            for held in state.ports if isinstance(state, LsnState) else ():
                hosts = known.get(held.port, _HostList())
                if self._writes == writes:  # Otherwise we have written since, and know better.
                    found = held.metadata_hosts
                    hosts = _HostList(found, hosts.admitted if found is None else found)
                lists[held.port] = hosts
            self._lists = lists
        return state

    def lacks(self, found: PortState, written: MetadataHosts) -> bool:
        """Whether a read misses an entry that was written and has not gone stale since."""
        still_true = written.items() & self._current(found.port).items()
        return found.metadata_hosts is not None and not still_true <= found.metadata_hosts.items()

    def note_new_port(self, port: LsnPort) -> None:
        with self._lock:
            self._lists = {port: _HostList({}, {})}

    def keep_only(self, port: LsnPort | None) -> None:
        """Note that the network has no other LSN port any more."""
        with self._lock:
            self._lists = {port: self._list_of(port)} if port else {}

    def invalidate(self) -> None:
        self._lists = None

    def _withdraw(self, verdict: Verdict) -> None:
        if verdict.is_complete:
            self._withdraw_all_stale(verdict)
        elif self._lists != {} and any(map(verdict.ended, verdict.before)):
            self._withdraw_exactly(verdict)

    def _withdraw_all_stale(self, verdict: Verdict) -> None:
        lists = self._lists
        if lists is None:
            lists = self._lists = self._read_lists()
        for port, hosts in lists.items():
            # A list that NSX does not show is left to the pass, unless it is known to be wrong.
            is_shown = hosts.held is not None
            if is_shown or verdict.ended(port.spec.subnet_id) or not any(verdict.latest):
                self._correct(port, hosts)

    def _withdraw_exactly(self, verdict: Verdict) -> None:
        for port, hosts in self._read_lists().items():
            stale = verdict.ended(port.spec.subnet_id).items()
            for address, identity in stale if hosts.held is None else stale & hosts.held.items():
                self._writes += 1
                if remembered := (self._lists or {}).get(port):
                    remembered.held = None
                self._nsx.remove_metadata_host(port, address, identity)

    def _read_lists(self) -> dict[LsnPort, _HostList]:
        return {
            port: _HostList(held := self._nsx.read_metadata_hosts(port), held)
            for lsn_id in self._nsx.lsn_ids(self._network_id)
            for port in self._nsx.list_ports(lsn_id)
        }

    def _correct(self, port: LsnPort, hosts: _HostList) -> None:
        def write(wanted: MetadataHosts, present: MetadataHosts | None) -> None:
            if wanted != present:
                self._writes += 1
                hosts.held = None
                token = WRITE_CHECK.set(lambda: self._require_current(port, wanted))
                try:
                    self._nsx.set_metadata_hosts(port, wanted, present)
                finally:
                    WRITE_CHECK.reset(token)

        while True:
            wanted, held = self.refusals.accepted(self._wanted(port, hosts.admitted)), hosts.held
            if held is wanted or held == wanted:
                hosts.held = wanted  # So that a list which was read does not stay in memory too.
                return
            with contextlib.suppress(_Superseded):
                # Removals are sent alone, so that no new entry can hold them up.
                if held and (stale := not_in(held, wanted)):
                    kept = without(held, stale)
                    write(kept, held)
                    held = hosts.held = kept
                hosts.held = self.refusals.write_around(write, wanted, held)
                return

    def _wanted(self, port: LsnPort, admitted: MetadataHosts | None) -> MetadataHosts:
        current = self._current(port)
        if admitted is None or admitted is current:
            return current
        return without(current, (key for key in not_in(current, admitted) if key not in admitted))

    def _current(self, port: LsnPort) -> MetadataHosts:
        return self._backend.agent.latest(self._network_id).index.identities[port.spec.subnet_id]

    def _require_current(self, port: LsnPort, wanted: MetadataHosts) -> None:
        if not_in(wanted, self._current(port)):
            raise _Superseded

    def _list_of(self, port: LsnPort) -> _HostList:
        lists = self._lists or {}
        if port not in lists:
            lists = self._lists = {**lists, port: _HostList()}
        return lists[port]
