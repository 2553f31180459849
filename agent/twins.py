"""Clearing up what an earlier release stored under a network's id in upper case."""

import contextlib
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..ipam_drivers import spelling
from ..ipam_drivers.contract import IPAMDriver
from ..model.fields import canonical_id
from ..model.serving import needs_no_host
from ..nsx.manager import LsnManager
from .pictures import Pictures
from .status import EXPECTED_ERRORS
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Twins:
    pictures: Pictures
    queue: WorkQueue
    driver: IPAMDriver
    lsns: LsnManager | None

    def respell(self, subnet_ids: Collection[str]) -> None:
        for subnet_id in subnet_ids:
            with _left_for_next_time(f"The record of subnet {subnet_id}"):
                spelling.respell(self.driver, subnet_id)

    def remove(self, twins: Collection[str], gone: Collection[str]) -> None:
        """No known request changes a tag in NSX, so a twin is deleted and its network audited."""
        for twin in twins:
            network_id = canonical_id(twin)
            if self.lsns and (network_id in gone or self._can_spare_its_twin(network_id)):
                with _left_for_next_time(f"The twin of network {network_id}"):
                    self.lsns.delete_lsn(twin)
                    LOG.info("Network %s: what NSX held under %s is deleted", network_id, twin)
                self.pictures.order_audit(network_id)
                self.queue.add(network_id)

    def _can_spare_its_twin(self, network_id: str) -> bool:
        """On MySQL the twin's LSN may be the one that serves, and only we can rebuild ours."""
        view = self.pictures.view(network_id, for_a_pass=False)
        if view is None:
            return False
        return (
            view.hosted or needs_no_host(view.snapshot) or view.snapshot.network.side.is_on_agents
        )


@contextlib.contextmanager
def _left_for_next_time(subject: str) -> Iterator[None]:
    try:
        yield
    except EXPECTED_ERRORS as error:
        LOG.warning("%s waits for the next resync: %s", subject, error)
