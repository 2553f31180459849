"""Whether a server that answers us can also hear guests."""

import re

from .server import Server

_UNUSED_INTERFACE = re.compile("is down|is not running|no usable|loopback")


class Hearing:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._was_deaf = False
        #: Whether its interfaces are "*", and the epoch in which that was read.
        self._listens_everywhere, self._epoch = False, -1

    def why_deaf(self) -> str | None:
        """This asks the server nothing while all its sockets are open."""
        why = self._why_deaf()
        self._was_deaf |= bool(why)
        return why

    def has_recovered(self) -> bool:
        """True once after each time that it was found deaf."""
        if not self._was_deaf or self._why_deaf():
            return False
        self._was_deaf = False
        return True

    def _why_deaf(self) -> str | None:
        server, status = self._server, self._server.status
        why, errors = server.why_idle(), status.get("sockets", {}).get("errors", ())
        is_disabled = status.get("dhcp-state", {}).get("globally-disabled")
        if not why or is_disabled or not all(map(_UNUSED_INTERFACE.search, errors)):
            return why
        if self._epoch != (epoch := server.epoch):
            named = server.configuration().get("interfaces-config", {}).get("interfaces", ())
            self._listens_everywhere, self._epoch = "*" in named, epoch
        # With "*", Kea also complains of interfaces that nobody uses.
        return None if self._listens_everywhere else why
