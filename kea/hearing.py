"""Whether a server that answers us can also hear guests."""

from .server import Server
from .statistics import statistic


class Hearing:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._was_deaf = False
        #: The epoch for which the next two hold.
        self._epoch: int | None = None
        self._listens_everywhere = False
        self._has_heard = False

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
        server = self._server
        is_disabled = server.status.get("dhcp-state", {}).get("globally-disabled")
        if not (why := server.why_idle()) or is_disabled:
            return why
        if self._epoch != (epoch := server.epoch):
            named = server.configuration().get("interfaces-config", {}).get("interfaces", ())
            self._epoch, self._listens_everywhere, self._has_heard = epoch, "*" in named, False
        # With "*", Kea also complains of interfaces that nobody uses.
        if self._listens_everywhere and not self._has_heard:
            self._has_heard = statistic(server, f"pkt{server.version}-received") > 0
        return None if self._has_heard else why
