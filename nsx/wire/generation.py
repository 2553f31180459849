"""NSX's config generation. Asking a controller to wait for it lets us read our own writes."""

import logging
import re
import threading

LOG = logging.getLogger(__name__)

_NUMBER = re.compile(r"[0-9]{1,20}")


class Generation:
    """The generation rises with each write, and falls only when NSX is restored from a backup."""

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
            # Replies arrive out of order, so only a value below `awaited` proves that it fell.
            if shown < awaited <= self.highest:
                LOG.warning("NSX's config generation fell from %d to %d", awaited, shown)
                self.highest = shown
            else:
                self.highest = max(self.highest, shown)

    def forget(self) -> None:
        """Reset when no controller answers: all may be awaiting a generation that never comes."""
        with self._lock:
            self.highest = 0
