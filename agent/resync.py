"""Reading the whole cloud, which is the only cure for a lost event."""

import logging
from collections.abc import Callable, Mapping

from ..model.fields import MalformedPayload
from ..model.resources import Network
from ..rpc.errors import NeutronRefused
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


class Resync:
    """It deletes nothing. A network that seems gone is queued, and its worker asks again."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        queue: WorkQueue,
        stored_network_ids: Callable[[], set[str]],
        *,
        hosts_networks: bool,
    ) -> None:
        self._neutron = neutron
        self._pictures = pictures
        self._queue = queue
        self._stored_network_ids = stored_network_ids
        self._hosts_networks = hosts_networks

    def read_all(self) -> None:
        known = self._pictures.network_ids()
        began = self._pictures.begin_read()
        networks = self._neutron.networks()
        listed = self._list(networks, began, audit=True) if self._hosts_networks else set()
        for network_id in known - networks.keys() - listed:
            self._doubt(network_id)
        # One at a time, to spare neutron-server.
        for network_id in networks.keys() - listed:
            self._read(networks[network_id], began)
        LOG.info("Read %d networks, %d of them scheduled to us", len(networks), len(listed))

    def list_hosted(self) -> None:
        """Only the listing, which makes the server bind unscheduled networks to us."""
        began = self._pictures.begin_read()
        self._list(self._neutron.networks(), began, audit=False)

    def find_leftovers(self) -> None:
        """Queue the networks that only our own stores know: deleted while we were down."""
        for network_id in self._stored_network_ids() - self._pictures.network_ids():
            self._doubt(network_id)

    def _list(self, networks: Mapping[str, Network], began: int, *, audit: bool) -> set[str]:
        hosted = self._neutron.hosted_networks(networks)
        for network_id, snapshot in hosted.items():
            if snapshot is None:
                self._pictures.doubt(network_id)
            else:
                self._pictures.merge(snapshot, began, audit=audit)
        moved = self._pictures.set_hosted(hosted.keys(), began)
        for network_id in moved | hosted.keys():
            # Outside a resync, someone is waiting for the network that has just been bound.
            self._queue.add(network_id, background=audit or network_id not in moved)
        return set(hosted)

    def _read(self, network: Network, began: int) -> None:
        try:
            snapshot = self._neutron.read_network(network.id, network)
        except (MalformedPayload, NeutronRefused):
            snapshot = None  # Its worker reads it again, and reports why it waits.
        if snapshot is None:
            self._doubt(network.id)
        else:
            self._pictures.merge(snapshot, began, audit=True)
            self._queue.add(network.id, background=True)

    def _doubt(self, network_id: str) -> None:
        self._pictures.doubt(network_id)
        self._queue.add(network_id, background=True)
