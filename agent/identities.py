"""The one writer of metadata hosts, which tell Nova who a guest is.

A stale entry hands one tenant another's secrets. So entries are withdrawn on threads of their own,
which need only the picture and NSX. A pass over the network may hang on IPAM or the database
meanwhile, and whatever it writes later is checked against the picture of that moment.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from ..model.lsn import Identity, LsnPort, LsnState, MetadataHosts, PortState
from ..model.port_index import BySubnet, differing
from ..model.sides import Side
from ..nsx.errors import NsxNotFound
from ..nsx.manager import LsnManager
from .host_lists import Refusals
from .pictures import Pictures, View
from .status import MustWait

State = TypeVar("State", bound=LsnState | None)


class _Superseded(Exception):
    """An identity went stale while the list with it was being written."""


@dataclass
class _HostList:
    #: What NSX holds. None if that is not known.
    held: MetadataHosts | None
    #: Only its addresses may have an identity, and only a pass adds one. None allows all.
    admitted: MetadataHosts | None


@dataclass
class _Network:
    #: Held across requests to NSX, and never across any other wait.
    lock: threading.Lock = field(default_factory=lambda: threading.Lock())
    #: None until NSX has been read.
    lists: dict[LsnPort, _HostList] | None = None
    #: After missed heartbeats, and until the network is read: it may be another agent's by now.
    may_be_lost: bool = False
    writes: int = 0
    refusals: Refusals[Identity] = field(default_factory=Refusals)
    #: The picture's identities at the last withdrawal.
    last_seen: BySubnet[Identity] = field(default_factory=BySubnet)


class Identities:
    def __init__(
        self, nsx: LsnManager, pictures: Pictures, is_ours: Callable[[View], bool]
    ) -> None:
        """Neither `nsx` nor `is_ours` may use the database."""
        self._nsx = nsx
        self._pictures = pictures
        self._is_ours = is_ours
        self._networks: dict[str, _Network] = {}
        self._thread = threading.local()

    def withdraw_stale(self, network_id: str) -> None:
        """Remove or replace each identity that the picture no longer bears out."""
        if self._pictures.last_known_side(network_id) in (None, Side.LEGACY):
            return
        network = self._network(network_id)
        with network.lock:
            view = self._pictures.view(network_id, for_a_pass=False)
            if view is None:
                self.forget(network_id)
                return
            seen = view.snapshot.index.identities
            try:
                network.may_be_lost &= view.in_doubt
                is_known = not view.in_doubt or not (network.lists is None or network.may_be_lost)
                if is_known and view.hosted and self._is_ours(view):
                    self._withdraw_as_owner(network_id, network, seen)
                elif network.lists != {}:
                    self._withdraw_as_bystander(network_id, network, seen)
            except NsxNotFound:  # The LSN has changed since it was read.
                network.lists = None
                raise
            network.last_seen = seen

    def correct(self, network_id: str, port: LsnPort) -> None:
        """As `withdraw_stale`, for a pass that has read the port and may write to it."""
        network = self._network(network_id)
        with network.lock:
            self._correct(network_id, network, port, _list_of(network, port))

    def assign(self, network_id: str, port: LsnPort, admitted: MetadataHosts) -> None:
        """Give these addresses the identities that they have by now, and no other address any."""
        network = self._network(network_id)
        with network.lock:
            hosts = _list_of(network, port)
            hosts.admitted = admitted
            self._correct(network_id, network, port, hosts)

    def refused(self, network_id: str, wanted: MetadataHosts) -> dict[str, str]:
        """Why NSX has refused each of these, by address."""
        return self._network(network_id).refusals.reasons(wanted)

    def read(self, network_id: str, read_lsn: Callable[[], State]) -> State:
        """Call `read_lsn`, which may hang on the database, and take in what it finds."""
        network = self._network(network_id)
        with network.lock:
            writes = network.writes
        state = read_lsn()
        ports = state.ports if isinstance(state, LsnState) else ()
        with network.lock:
            known, lists = network.lists or {}, {}
            for held in ports:
                hosts = known.get(held.port, _HostList(None, None))
                if network.writes == writes:  # Otherwise our own knowledge is the later.
                    found = held.metadata_hosts
                    hosts = _HostList(found, hosts.admitted if found is None else found)
                lists[held.port] = hosts
            network.lists = lists
        return state

    def lacks(self, network_id: str, found: PortState, written: MetadataHosts) -> bool:
        """Whether a read misses an entry that was written and has not gone stale since."""
        still_true = written.items() & self._current(network_id, found.port).items()
        return found.metadata_hosts is not None and not still_true <= found.metadata_hosts.items()

    def note_new_port(self, network_id: str, port: LsnPort) -> None:
        network = self._network(network_id)
        with network.lock:
            network.lists = {port: _HostList({}, {})}

    def keep_only(self, network_id: str, port: LsnPort | None) -> None:
        """The network has no other LSN port any more."""
        network = self._network(network_id)
        with network.lock:
            network.lists = {port: _list_of(network, port)} if port else {}

    def offer_refused_again(self, network_id: str) -> None:
        self._network(network_id).refusals.clear()

    def forget(self, network_id: str) -> None:
        self._networks.pop(network_id, None)

    def distrust_everything(self) -> None:
        for network in list(self._networks.values()):
            network.lists, network.may_be_lost = None, True

    def require_current(self) -> None:
        """Call this before each attempt to write to NSX: a retry may come long after the first."""
        if check := getattr(self._thread, "check", None):
            check()

    def _network(self, network_id: str) -> _Network:
        return self._networks.get(network_id) or self._networks.setdefault(network_id, _Network())

    def _withdraw_as_owner(
        self, network_id: str, network: _Network, seen: BySubnet[Identity]
    ) -> None:
        lists = network.lists
        if lists is None:
            lists = network.lists = self._read_lists(network_id)
        for port, hosts in lists.items():
            # A list that cannot be read is the pass's to write, unless it is known to be wrong.
            if hosts.held is not None or _stale(network.last_seen, seen, port):
                self._correct(network_id, network, port, hosts)

    def _withdraw_as_bystander(
        self, network_id: str, network: _Network, seen: BySubnet[Identity]
    ) -> None:
        """Others may know more and write too, so only what we saw going stale is removed."""
        before = network.last_seen
        if all(before[key].items() <= seen[key].items() for key in before):
            return
        for port, hosts in self._read_lists(network_id).items():
            stale = _stale(before, seen, port)
            for address, identity in stale if hosts.held is None else stale & hosts.held.items():
                network.writes += 1
                if remembered := (network.lists or {}).get(port):
                    remembered.held = None
                self._nsx.remove_metadata_host(port, address, identity)

    def _read_lists(self, network_id: str) -> dict[LsnPort, _HostList]:
        return {
            port: _HostList(held := self._nsx.read_metadata_hosts(port), held)
            for lsn_id in self._nsx.lsn_ids(network_id)
            for port in self._nsx.list_ports(lsn_id)
        }

    def _correct(self, network_id: str, network: _Network, port: LsnPort, hosts: _HostList) -> None:
        def write(wanted: MetadataHosts, present: MetadataHosts | None) -> None:
            if wanted != present:
                network.writes += 1
                hosts.held = None
                with self._unless_superseded(network_id, port, wanted):
                    self._nsx.set_metadata_hosts(port, wanted, present)

        while True:
            wanted = network.refusals.accepted(self._wanted(network_id, port, hosts.admitted))
            held = hosts.held
            if held is wanted or held == wanted:
                hosts.held = wanted  # A list that was read need not stay in memory too.
                return
            with contextlib.suppress(_Superseded):
                # Withdrawals go alone, so that no new entry can hold them up.
                if held and not held.items() <= wanted.items():
                    kept = {key: who for key, who in held.items() if wanted.get(key) == who}
                    write(kept, held)
                    held = hosts.held = kept
                hosts.held = network.refusals.write_around(write, wanted, held)
                return

    def _wanted(
        self, network_id: str, port: LsnPort, admitted: MetadataHosts | None
    ) -> MetadataHosts:
        current = self._current(network_id, port)
        if admitted is None or admitted is current:
            return current
        if admitted.items() <= current.items():  # The usual case, and many times faster.
            return admitted
        return {address: current[address] for address in admitted if address in current}

    def _current(self, network_id: str, port: LsnPort) -> MetadataHosts:
        view = self._pictures.view(network_id, for_a_pass=False)
        if view is None:  # That says nothing of its guests, who may be another agent's now.
            raise MustWait("it is no longer known")
        return view.snapshot.index.identities[port.spec.subnet_id]

    @contextlib.contextmanager
    def _unless_superseded(
        self, network_id: str, port: LsnPort, wanted: MetadataHosts
    ) -> Iterator[None]:
        def check() -> None:
            current = self._current(network_id, port)
            if not (current is wanted or wanted.items() <= current.items()):
                raise _Superseded

        self._thread.check = check
        try:
            yield
        finally:
            self._thread.check = None


def _list_of(network: _Network, port: LsnPort) -> _HostList:
    if network.lists is None or port not in network.lists:
        network.lists = {**(network.lists or {}), port: _HostList(None, None)}
    return network.lists[port]


def _stale(
    before: BySubnet[Identity], now: BySubnet[Identity], port: LsnPort
) -> set[tuple[str, Identity]]:
    old, new = before[port.spec.subnet_id], now[port.spec.subnet_id]
    return {(address, old[address]) for address in differing(old, new) if address in old}
