"""Creating an object at most once, though NSX has no unique names and replies get lost."""

import threading
import time
from collections.abc import Callable

from ..client import Json, NsxClient
from ..errors import NsxUnreachable, ReplyLost, ReplyTimedOut
from ..wire.replies import is_resource

#: How long a create that timed out is assumed to be still running.
_SETTLE_SECONDS = 60


class Creator:
    def __init__(self, client: NsxClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._lock = threading.Lock()
        self._running_until: dict[str, float] = {}

    def find_or_create(self, find: Callable[[], Json | None], target: str, body: Json) -> Json:
        """Return the object that `find` gives, or create it. Every retry calls `find` first."""
        key = f"{target} {body['tags']}"

        def attempt() -> Json:
            found = find()
            if found is None and self._clock() < self._running_until.get(key, 0):
                raise NsxUnreachable(f"POST {target} timed out, and may still be carried out")
            with self._lock:
                self._running_until.pop(key, None)
            try:
                return found or self._create(target, body)
            except ReplyTimedOut:
                self._note_running(key)
                raise

        return self._client.retrying(attempt, lambda error: isinstance(error, ReplyLost))

    def _create(self, target: str, body: Json) -> Json:
        created = self._client.post(target, body)
        if not is_resource(created):
            raise ReplyLost(f"NSX answers POST {target} without an id or readable tags")
        return created

    def _note_running(self, key: str) -> None:
        now = self._clock()
        with self._lock:
            still = {other: end for other, end in self._running_until.items() if end > now}
            self._running_until = still | {key: now + _SETTLE_SECONDS}
