"""The client classes that our reservations name, on one server."""

import functools
from collections.abc import Iterator

from .hosts import Change
from .port_options import CLASSES
from .server import CommandRefused, Server


class Classes:
    def __init__(self, server: Server) -> None:
        self._server = server
        #: The server's epoch in which it was last seen to have them all.
        self._complete_in: int | None = None

    def changes(self) -> Iterator[Change]:
        epoch, is_complete = self._server.epoch, True
        for name, test in CLASSES[self._server.version].items():
            found = self._server.read("class-get", {"name": name}).get("client-classes")
            if not (found and found[0].get("test") == test):
                is_complete, command = False, "class-update" if found else "class-add"
                make = functools.partial(self._put, command, name, test)
                yield Change(f"class {name} {'differs' if found else 'is missing'}", make)
        if is_complete:
            self._complete_in = epoch

    def were_lost(self) -> bool:
        """Kea drops them all when a class changes in its configuration back end."""
        return self._complete_in == self._server.epoch and any(self.changes())

    def _put(self, command: str, name: str, test: str) -> None:
        try:
            self._server.write(command, {"client-classes": [{"name": name, "test": test}]})
        except CommandRefused:  # Another network's pass may have been faster.
            if not self._server.read("class-get", {"name": name}):
                raise
        self._complete_in = self._server.epoch
