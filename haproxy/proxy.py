"""One HAProxy: what its map holds, and whether it can be used."""

import contextlib
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from ..backend.contract import Backend
from ..backend.errors import BackendError, BackendRefused, BackendUnreachable
from ..backend.kit.health import Health
from ..backend.kit.identities import Expiry
from .api.entries import Changes, Entries, Entry, Holdings
from .api.runtime_api import Mark, RuntimeApi, in_lines

#: The highest deadline that HAProxy can store.
_FOR_EVER = 2**32 - 1
#: A resync audits each network, and need not read a large map for each. This is about twenty
#: times what the reading takes.
_REUSE_SECONDS_PER_ENTRY = 0.0002
_ROUNDS = 3


class Holder(Health):
    """Whatever may hold identities, as the ledger sees it."""

    #: The last deadline that it was given under earlier options, by the monotonic clock.
    serves_until: float | None = None

    @property
    def lingers(self) -> bool:
        return self.serves_until is not None

    def may_still_serve(self, inherited_at: float) -> bool:
        """Whether a deadline may still run that we set, or another agent before `inherited_at`."""
        return False

    def has_earlier_deadline(self) -> bool:
        return time.monotonic() < (self.serves_until or -math.inf)


class RemovedProxy(Holder):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.failure = BackendUnreachable(
            f"{name} has left [haproxy] sockets, and may serve old identities until its deadline; "
            f"if you have stopped it, run: neutron-nsx-manage proxy-forget {name}"
        )


class Proxy(Holder):
    """One proxy serves one cloud, so its mark carries the cloud's stamp for all entries."""

    def __init__(self, api: RuntimeApi, expiry: Expiry, mark: Mark, backend: Backend) -> None:
        super().__init__(api.name)
        self.api = api
        self.expiry = expiry
        self._backend = backend
        #: Held from a comparison to the write that relies on it.
        self._lock = threading.Lock()
        #: What the mark is while nobody else has written since we read the map.
        self._mark = mark
        self._held: Holdings | None = None
        self._reuse_until = 0.0
        self._last_read: tuple[Holdings, float] | None = None
        self._is_vetted = False
        #: The last mark under which the map held another cloud's identities.
        self._foreign_mark: Mark | None = None
        self._vouched_at = -math.inf
        #: The stamp of the last mark that was seen.
        self.stamp = ""
        #: Why its guests get no metadata, though it works. Identities are kept up regardless.
        self.nova_failure: str | None = None

    @property
    def warning(self) -> str | None:
        if self.failure or self.api.has_limits:
            return None
        return (
            f"the metadata proxy {self.name} runs an old neutron-lsn-haproxy.cfg, which neither "
            "limits guests nor watches Nova; install this release's file, and restart HAProxy"
        )

    def is_also(self, other: "Proxy") -> bool:
        """Whether two sockets lead to one process. That shows once its map has a mark."""
        return self._mark.generation == other._mark.generation != ""

    def probe(self) -> None:
        """Update `failure`, `epoch` and `nova_failure`."""
        with contextlib.suppress(BackendError), self._lock, self._noting_failure():
            self._look()
            if self.failure:
                self.begin_epoch()
        try:
            self.nova_failure = self.why_nova_fails()
        except BackendError:  # The proxy's own failure says more.
            self.nova_failure = None

    def why_nova_fails(self) -> str | None:
        """Without the lock, so that no write waits for this."""
        self.require_up()
        why = self.api.why_nova_fails()
        return why and f"{self.name} gets no metadata from Nova: {why}"

    def may_still_serve(self, inherited_at: float) -> bool:
        return not self.expiry.has_passed(max(self._vouched_at, inherited_at))

    def read(self, *, fresh: bool = False) -> Holdings:
        """For a caller that writes nothing. Unless `fresh`, a large map may be some seconds old."""
        with self._in_use():
            if fresh or not (self._last_read and time.monotonic() < self._last_read[1]):
                self._look()
                self._last_read = self._read_map()[::2]
            return self._last_read[0]

    def look_up(self, address: str) -> tuple[Entry | None, int]:
        """The address's entry, and until when it is served. Nothing is written."""
        with self._in_use():
            self._look()
            entry = self.api.look_up(address)
            return entry, self.api.deadline(entry.network_id) if entry else 0

    def update(self, plan: Callable[[Holdings], Changes], *, audit: bool = False) -> Changes:
        """Make the changes that `plan` asks for, and return them.

        With `audit`, the map is read again, unless a large one has only just been read.
        """
        with self._in_use():
            if audit and time.monotonic() > self._reuse_until:
                self._held = None
            elif audit:
                self._look()
            for _ in range(_ROUNDS):
                held = self._held or self._take_over()
                if held and self._make(changes := plan(held), held):
                    return changes
            raise BackendUnreachable(f"{self.name} keeps restarting, or another agent writes to it")

    def withdraw_exactly(self, stale: Entries) -> None:
        """Remove these identities whatever their signature, and disturb no other agent's writes."""
        with self._in_use():
            self._look()
            for address, entry in stale.items():
                found = self.api.look_up(address)
                if found and found._replace(signature=entry.signature) == entry:
                    self._held = None
                    self._write([self.api.to_remove(address)])

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        self.require_up()
        with self._lock:
            self.require_up()  # It may have failed while we waited for the lock.
            with self._noting_failure():
                yield

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            self.failure, self._held, self._is_vetted = error, None, False
            raise

    def _look(self) -> None:
        if self._is_vetted:
            self._is_ours(self.api.mark())
        if not self._is_vetted:
            self.api.vet()
            self._is_ours(self.api.mark())
            self._is_vetted = True

    def _is_ours(self, found: Mark) -> bool:
        """Take note of a reply's mark. Returns whether what we know of the map still holds."""
        cloud_id = self._backend.cloud_id
        self._mark, self.stamp = self._mark._replace(cloud_id=cloud_id.value), found.cloud_id
        if others := found.whose_if_foreign(self._mark):
            raise self._shared_with(others)
        is_foreign = found.generation and cloud_id.value and not cloud_id.may_adopt(found.cloud_id)
        # A cloud without guests, as on an empty database, has no claim to a proxy.
        if is_foreign and (found == self._foreign_mark or self._read_map()[0].by_network):
            self._foreign_mark = found
            raise self._shared_with(f"another cloud, {found.cloud_id or 'which this one copies'}")
        if found.generation != self._mark.generation:  # Its configuration may be another, too.
            self._mark = self._mark._replace(generation=found.generation)
            self.epoch, self._is_vetted = self.epoch + 1, False
        if found != self._mark:
            self._held = None
        return found == self._mark

    def _shared_with(self, others: str) -> BackendRefused:
        remedy = "give each a proxy of its own, or reload this one to empty it"
        return BackendRefused(f"{self.name} serves {others}; {remedy}")

    def _take_over(self) -> Holdings | None:
        """Put our mark on the map, so that another writer reads it again. Then read it."""
        self._look()
        is_new = not self._mark.generation
        if not (is_new or self._backend.cloud_id.owns(self.stamp)):
            networks = self._read_map()[0].by_network
            if networks and not any(map(self._backend.agent.is_confirmed, networks)):
                raise self._shared_with("networks that this cloud lacks")
        if is_new:
            self._mark = self._mark._replace(generation=secrets.token_hex(8))
        if not self._write(self.api.to_put_mark(self._mark, is_new=is_new)):
            return None
        held, mark, self._reuse_until = self._read_map()
        if self._is_ours(mark) and self._write(list(map(self.api.to_remove, held.junk))):
            self._held = held
        return self._held

    def _read_map(self) -> tuple[Holdings, Mark, float]:
        """The last part is the time until which an audit may use this reading."""
        began = time.monotonic()
        held, mark = self.api.read()
        return held, mark, began + _REUSE_SECONDS_PER_ENTRY * len(held.network_at)

    def _make(self, changes: Changes, held: Holdings) -> bool:
        commands = list(map(self.api.to_remove, changes.removals))
        commands += (self.api.to_add(*item) for item in changes.additions.items())
        if changes.vouch_for:
            deadline = self.expiry.deadline() or _FOR_EVER
            commands.append(self.api.to_vouch(changes.vouch_for, deadline))
            self._vouched_at = time.monotonic()
        self._held = None  # The agent may lose its right to write between two lines.
        if not self._write(commands):
            return False
        for address in changes.removals:
            held.discard(address)
        for address, entry in changes.additions.items():
            held.put(address, entry)
        self._held = held
        return True

    def _write(self, commands: Sequence[str]) -> bool:
        for batch in in_lines(commands):
            self._backend.agent.require_write_access()
            self._last_read = None
            if not self._is_ours(self.api.write(batch)):
                return False
        return True
