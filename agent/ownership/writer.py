"""Of the agents that share servers, only the one that holds the plugin's row may write to them."""

import math
import threading
from collections.abc import Callable

from ...backend.errors import RetryLater
from ...rpc.neutron import NeutronClient
from .fence import WriteFence


class WriterLease:
    def __init__(
        self,
        neutron: NeutronClient,
        writer_group: str,
        fence: WriteFence,
        on_taken: Callable[[], None],
    ) -> None:
        """Without a `writer_group` it is always held. `on_taken` runs at each takeover."""
        self._neutron, self._group, self._fence = neutron, writer_group, fence
        self._on_taken = on_taken
        self._lock = threading.Lock()
        self._held_until = -math.inf if writer_group else math.inf

    @property
    def is_held(self) -> bool:
        return self._fence.clock() < self._held_until

    def require(self) -> None:
        if not self.is_held:
            raise RetryLater("another agent may be the writer of these servers")

    def acquire(self) -> bool:
        """As `is_held`, but an agent that does not hold it asks first."""
        if not self.is_held:
            self.renew()
        return self.is_held

    def renew(self) -> None:
        if not self._group:
            return
        with self._lock:
            sent_at, was_held = self._fence.clock(), self.is_held
            if self._ask(is_writing=was_held):
                if not self.is_held:
                    self._on_taken()
                self._held_until = sent_at + self._fence.seconds
            elif was_held:
                self._held_until = -math.inf
                self._ask(is_writing=False)  # The successor need not wait for the row to expire.

    def _ask(self, *, is_writing: bool) -> bool:
        seconds = math.ceil(self._fence.seconds)
        return self._neutron.hold_writer(self._group, seconds, is_writing=is_writing)
