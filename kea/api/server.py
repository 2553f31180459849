"""One kea-dhcp4 or kea-dhcp6: its commands, and whether it can be used."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ...backend.errors import BackendError, BackendRefused
from ...backend.kit.health import Health
from ..settings import KeaSettings
from .transport import Json, Transport
from .working_copy import COPY, SAVED, SPARE, WorkingCopy, context_of

_DONE, _NOT_FOUND = 0, 3
_PROBE_SECONDS = 5
#: The whole configuration takes Kea seconds to write out, once it holds many reservations.
_CONFIGURATION_SECONDS = 120
#: A command of each hook that we need.
_HOOKS = {
    "host_cmds": "reservation-add",
    "subnet_cmds": "subnet{}-add",
    "lease_cmds": "lease{}-del",
    "class_cmds": "class-add",
}


class Sample(NamedTuple):
    """One of Kea's counters."""

    value: int
    #: When it last changed.
    time: str


class CommandRefused(BackendRefused):
    """The server works, and has declined one command."""

    def __init__(self, url: str, command: str, reason: str) -> None:
        super().__init__(f"{url} refuses {command}: {reason}")
        self.reason = reason


class Server(Health):
    def __init__(
        self,
        url: str,
        version: int,
        transport: Transport,
        settings: KeaSettings,
        before_write: Callable[[], None],
    ) -> None:
        super().__init__(url)
        self.url = url
        #: The IP version. It stands for the braces in a command's name.
        self.version = version
        self._transport = transport
        self._timeout = settings.timeout
        self.require_write_access = before_write
        self._probing = threading.Lock()
        self._probed_at: float | None = None
        self.status: Json = {}
        self.release = ""
        #: None if it runs on the operator's own file. It is read at each new epoch.
        self.working_copy: WorkingCopy | None = None
        #: Grows with each write that belongs into its file.
        self.revision = 0
        #: Options that it has been seen to take, so that most ports need no trial of theirs.
        self.accepted_options: set[object] = set()
        self.counts: Counter[tuple[str, str]] = Counter()

    def is_up(self) -> bool:
        if self._probed_at is None and self.failure is None:
            self.probe()
        return self.failure is None

    def probe(self) -> None:
        with self._probing:
            began, was_down = time.monotonic(), self.failure is not None
            try:
                status = self._send("status-get", None, min(self._timeout, _PROBE_SECONDS))
                status = status.get("arguments") or {}
                if was_down or self._may_have_reloaded(status):
                    self._require_hooks()
                    self.working_copy = self._find_working_copy()
                    self.accepted_options = set()
                    self.begin_epoch()
                self.status, self._probed_at = status, began
            except BackendError as error:
                self.failure = error

    def forget(self) -> None:
        """Someone else has changed it, so all that was read is void."""
        with self._probing:
            self.epoch += 1

    def why_idle(self) -> str | None:
        """Why it answers us and not guests, as of the last probe."""
        if self.status.get("dhcp-state", {}).get("globally-disabled"):
            return f"{self.url} has DHCP disabled; send it dhcp-enable"
        if errors := self.status.get("sockets", {}).get("errors"):
            return f"{self.url} cannot listen for guests: {errors[0]}"
        return None

    def read(self, command: str, arguments: Json | None = None) -> Json:
        """The reply's arguments. They are empty if nothing is found."""
        self.require_up()
        return self._send(command, arguments, self._timeout).get("arguments") or {}

    def write(self, command: str, arguments: Json, *, needs_saving: bool = True) -> None:
        """To delete what does not exist is no error."""
        self.require_up()
        self.require_write_access()
        try:
            self._send(command, arguments, self._timeout)
        except CommandRefused:
            needs_saving = False
            raise
        finally:  # Also without a reply, since it may have been done.
            self.revision += needs_saving

    def configuration(self) -> Json:
        reply = self._send("config-get", None, _CONFIGURATION_SECONDS)
        return reply["arguments"][f"Dhcp{self.version}"]  # type: ignore[no-any-return]

    def statistic(self, name: str) -> Sample:
        [latest, *_] = self.read("statistic-get", {"name": name}).get(name) or [[0, ""]]
        return Sample(*latest)

    def mark(self, name: str) -> Json | None:
        """The context of one of the marks of a working copy, or None."""
        reply = self._send("network{}-get", {"name": name}, self._timeout)
        return context_of((reply.get("arguments") or {}).get("shared-networks"), name)

    def write_file(self, name: str | None = None) -> None:
        """The file that it was started on, or the one of this name beside it."""
        self.require_write_access()
        arguments = {"filename": name} if name else None
        reply = self._send("config-write", arguments, _CONFIGURATION_SECONDS)
        if (reply.get("arguments") or {}).get("size", 1) < 0:  # Kea calls that a success.
            raise CommandRefused(self.url, "config-write", "the write broke off")

    def _send(self, command: str, arguments: Json | None, timeout: float) -> Json:
        command = command.format(self.version)
        request: dict[str, Any] = {"command": command}
        if arguments is not None:
            request["arguments"] = arguments
        try:
            reply = self._transport.send(request, timeout)
        except BackendError as error:
            self.counts[command, "unreachable"] += 1
            self.failure = error
            raise
        is_done = reply["result"] in (_DONE, _NOT_FOUND)
        self.counts[command, "ok" if is_done else "refused"] += 1
        if not is_done:
            raise CommandRefused(self.url, command, " ".join(str(reply.get("text")).split()))
        return reply

    def _may_have_reloaded(self, status: Json) -> bool:
        """A restart and a reload both drop what is not in the file, and both reset `reload`."""
        if self._probed_at is None or status.get("pid") != self.status.get("pid"):
            return True
        # Kea counts in whole seconds. A server that has just started may so be refilled twice.
        return bool(status.get("reload", 0) < time.monotonic() - self._probed_at + 1)

    def _find_working_copy(self) -> WorkingCopy | None:
        spare = (self.mark(COPY) or {}).get(SPARE)
        return WorkingCopy(spare, self.mark(SAVED) is not None) if spare else None

    def _require_hooks(self) -> None:
        self.release = str(self._send("version-get", None, self._timeout).get("text"))
        commands = self._send("list-commands", None, self._timeout).get("arguments", ())
        if self.release.startswith(("0.", "1.", "2.")):
            raise BackendRefused(f"{self.url} is Kea {self.release}; install 3.0 or later")
        if f"subnet{self.version}-select-test" not in commands:
            raise BackendRefused(
                f"{self.url} is no kea-dhcp{self.version}; name that daemon's own control socket"
            )
        lacking = [
            hook for hook, name in _HOOKS.items() if name.format(self.version) not in commands
        ]
        if lacking:
            libraries = ", ".join(f"libdhcp_{hook}.so" for hook in lacking)
            raise BackendRefused(f"{self.url} lacks hooks; add {libraries} to its hooks-libraries")
