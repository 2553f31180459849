"""Whether a server that answers us can also hear guests."""

import re

from .server import Server
from .traits import traits_of

_UNUSED_INTERFACE = re.compile("is down|is not running|no usable|loopback")


class Hearing:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._was_deaf = False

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
        # With "*", Kea also complains of interfaces that nobody uses.
        return None if traits_of(server).listens_everywhere else why
