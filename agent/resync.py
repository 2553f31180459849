"""Reading the whole cloud, which is the only cure for a lost event."""

import logging
import threading
from typing import NamedTuple

from ..model.fields import MalformedPayload
from ..model.resources import Network, Snapshot
from ..model.sides import Custody, Side
from ..rpc.errors import CallFailed, NeutronRefused, NeutronUnreachable
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .status import StatusBoard
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


class _Listing(NamedTuple):
    networks: dict[str, Network]
    #: Those that came whole, as a stock server sends the ones that we host.
    read: set[str]
    changed: set[str]


class Resync:
    """It has every network audited, and deletes nothing."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        queue: WorkQueue,
        status: StatusBoard,
        rate: float | None,
    ) -> None:
        """`rate` is in networks a second."""
        self._status = status
        self._neutron = neutron
        self._pictures = pictures
        self._queue = queue
        self._pause = 1 / rate if rate else 0
        self._hurried = threading.Event()
        self._is_paced = self._is_stopping = False
        self.completed = 0

    def hurry(self) -> None:
        """A paced resync breaks off, and the next is not paced."""
        self._hurried.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._hurried.set()

    def read_all(self) -> None:
        self._is_paced &= not self._hurried.is_set()
        self._hurried.clear()
        self._neutron.look_for_plugin()
        began = self._pictures.begin_read()
        networks, listed, changed = self._list(began)
        # These do not wait for their turn. One that was made between two listings would get none.
        for network_id in changed if self._is_paced else changed - networks.keys():
            self._audit(network_id)
        self._pictures.keep_ceded(networks, began)
        for network in networks.values():
            if network.custody is Custody.PEER and self._pictures.is_ceded(network.id):
                continue
            if network.id not in listed:
                self._read(network.id, network, began)
            elif self._pictures.in_doubt(network.id):  # Here, since the workers may be stuck.
                self._read(network.id, None, self._pictures.begin_read())
            self._audit(network.id)
            if self._is_stopping or (self._is_paced and self._hurried.wait(self._pause)):
                return
        self.completed, self._is_paced = self.completed + 1, True
        LOG.info("Read %d networks; we host %d", len(networks), self._pictures.hosted_count())

    def list_hosted(self) -> None:
        """Only the listing, which makes the server bind unscheduled networks to us."""
        for network_id in self._list(self._pictures.begin_read()).changed:
            self._queue.add(network_id)

    def _list(self, began: int) -> _Listing:
        if self._neutron.has_plugin:
            self._neutron.claim_networks()
        networks = self._neutron.networks()
        if self._neutron.side is Side.LEGACY:
            return _Listing(networks, set(), set())
        if self._neutron.has_plugin:
            ours = {key for key, network in networks.items() if network.custody is Custody.OURS}
            return _Listing(networks, set(), self._pictures.set_hosted(ours, began))
        hosted = self._neutron.hosted_networks(networks)
        changed = {key for key, snapshot in hosted.items() if self._merge(key, snapshot, began)}
        return _Listing(networks, set(hosted), changed | self._pictures.set_hosted(hosted, began))

    def _read(self, network_id: str, listed: Network | None, began: int) -> None:
        """One that cannot be read is left to its worker, which reports why it waits."""
        if network_id in self._status.waiting and self._pictures.in_doubt(network_id):
            return
        try:
            snapshot = self._neutron.read_network(network_id, listed)
        except (CallFailed, MalformedPayload, NeutronRefused):
            snapshot = None
        except NeutronUnreachable:
            self._neutron.networks(network_id)  # Raises if the fault is not this network's.
            snapshot = None
        self._merge(network_id, snapshot, began)

    def _merge(self, network_id: str, snapshot: Snapshot | None, began: int) -> bool:
        if snapshot is None:
            self._pictures.doubt(network_id)
            return True
        return self._pictures.merge(snapshot, began) or self._pictures.in_doubt(network_id)

    def _audit(self, network_id: str) -> None:
        self._pictures.order_audit(network_id)
        self._queue.add(network_id, background=True)
