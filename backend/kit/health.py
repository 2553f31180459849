"""Whether a server can be used, and whether what we know of it still holds."""

from ..errors import BackendError


class Health:
    """The base class of one server. A failure takes it out of use until a probe finds it again."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: Why the server is not used.
        self.failure: BackendError | None = None
        #: Grows whenever the server may have lost or missed writes. All that was read is then void.
        self.epoch = 0

    def probe(self) -> None:
        """Ask the server, and update `failure` and `epoch`."""

    def is_up(self) -> bool:
        return self.failure is None

    def require_up(self) -> None:
        """After one failure, no other worker waits for a timeout of its own."""
        if not self.is_up() and (failure := self.failure):
            raise type(failure)(str(failure))  # A copy, since threads share the original.

    def begin_epoch(self) -> None:
        """A probe has found the server again, after an outage or a restart."""
        self.epoch, self.failure = self.epoch + 1, None
