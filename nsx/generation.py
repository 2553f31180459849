"""The config generation: a controller that is asked to wait for it shows our own writes."""

import logging
import re
import threading

LOG = logging.getLogger(__name__)

_NUMBER = re.compile(r"[0-9]{1,20}")


class Generation:
    """It rises with each write. It falls only when NSX is restored from a backup."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: 0 while none is known.
        self.highest = 0

    def observe(self, header: str, awaited: int) -> None:
        """Take note of a reply, whose request asked the controller to wait for `awaited`."""
        if not _NUMBER.fullmatch(header):
            return
        shown = int(header)
        with self._lock:
            # Replies overtake each other, so one below `highest` alone proves no fall.
            if shown < awaited <= self.highest:
                LOG.warning("NSX's config generation fell from %d to %d", awaited, shown)
                self.highest = shown
            else:
                self.highest = max(self.highest, shown)

    def forget(self) -> None:
        """For when no controller answers: all may be waiting for one that will never come."""
        with self._lock:
            self.highest = 0
