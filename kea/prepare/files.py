"""Choosing what Kea starts from, among the working file and the two files beside it.

Kea empties a file before it writes it. So the agent has it write the spare file first and the
working file second, and one of the two is always whole. A `config-write` by hand writes no spare
file, so the third is our own copy of what Kea last started from.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from ..api.working_copy import SAVED
from . import syntax
from .configuration import Configuration
from .syntax import Unreadable

#: We give the spare file this time at each start. Any other shows that the agent has saved since.
_UNTOUCHED = 0


class Outcome(NamedTuple):
    #: What the working file now holds, in words.
    source: str
    was_replaced: bool


class _Whole(NamedTuple):
    data: bytes
    configuration: Configuration


class _Choice(NamedTuple):
    data: bytes
    source: str


class Files:
    def __init__(self, own: Path, working: Path) -> None:
        self._own, self._working = own, working
        self._spare, self._started = Path(f"{working}.spare"), _started_beside(working)

    def prepare(self, *, for_reload: bool = False) -> Outcome:
        own = self._read_own()
        origin = own.digest()
        if self._started.exists():  # Any guests that Kea once saved into that file are stale now.
            own = own.without_guests()
        if not self._spare.exists():  # Kea would make it readable to its group.
            self._empty_the_spare()
        if self._saves_are_revoked():
            fresh = self._marked(own, origin, has_save=False)
            outcome = self._install(_Choice(fresh, str(self._own)))
            self._empty_the_spare()
            return outcome

        in_place = _whole(self._working)
        if in_place and in_place.configuration.origin == origin:
            self._keep(in_place.data)
            return Outcome("what Kea last saved or started from", was_replaced=False)
        return self._install(self._choose(own, origin, in_place, for_reload=for_reload))

    def _choose(
        self, own: Configuration, origin: str, in_place: _Whole | None, *, for_reload: bool
    ) -> _Choice:
        """For a working file that is torn, or does not come from the operator's file as it is."""
        last_save = _whole(self._spare)
        has_save = last_save is not None
        if in_place and in_place.configuration.origin is None and self._last_origin() == origin:
            # Someone has replaced the whole configuration through Kea's API, and saved that.
            return _Choice(self._marked(in_place.configuration, origin, has_save), "the last save")
        # Once the agent has saved, our copy could give a guest an address that is another's by now.
        is_ours_newer = self._spare.stat().st_mtime == _UNTOUCHED
        last_start = _whole(self._started) if is_ours_newer else None
        for save in (last_start, last_save):
            if save and save.configuration.origin == origin:
                return _Choice(save.data, "the last whole save")
        # The spare file stays, so that undoing an edit which Kea refuses brings the save back.
        newest = in_place or last_start or last_save
        # With other keys, guests would find their addresses taken by their own leases.
        if for_reload and newest and newest.configuration.lease_keys == own.lease_keys:
            mixed = self._marked(self._mixed(own, newest.configuration), origin, has_save)
            return _Choice(mixed, f"{self._own}, with the saved guests")
        return _Choice(self._marked(own, origin, has_save), str(self._own))

    def _last_origin(self) -> str | None:
        last_start = _whole(self._started)
        return last_start.configuration.origin if last_start else None

    def _saves_are_revoked(self) -> bool:
        """The agent's last word once `persist` is false. Parsing a full file takes a second."""
        if f'"name": "{SAVED}"'.encode() in self._spare.read_bytes():
            return False
        spare = _whole(self._spare)
        return bool(spare and not spare.configuration.is_saved)

    def _read_own(self) -> Configuration:
        if _started_beside(self._own).exists():
            raise Unreadable(f"{self._own} is a working copy; name your own file first")
        document, sources = syntax.read(self._own)
        for ours in filter(Path.exists, (self._working, self._spare, self._started)):
            if any(map(ours.samefile, sources)):
                raise Unreadable(
                    f"{ours} is a file of your own; give the working copy another name"
                )
        try:
            return Configuration(document)
        except ValueError as error:
            raise Unreadable(f"{self._own}: {error}") from None

    def _mixed(self, own: Configuration, saved: Configuration) -> Configuration:
        try:
            return own.with_guests_of(saved)
        except (ValueError, TypeError, AttributeError) as error:
            raise Unreadable(f"{self._own}: a subnet is malformed: {error}") from None

    def _marked(self, configuration: Configuration, origin: str, has_save: bool) -> bytes:
        spare_name = os.fsencode(self._spare.name).decode(syntax.ENCODING)
        return configuration.marked(origin, spare_name, is_saved=has_save).text().encode()

    def _install(self, choice: _Choice) -> Outcome:
        _replace(self._working, choice.data)
        self._keep(choice.data)
        return Outcome(choice.source, was_replaced=True)

    def _keep(self, data: bytes) -> None:
        """A full disk must not keep Kea from starting, nor leave an older copy in place."""
        try:
            _replace(self._started, data)
            os.utime(self._spare, (_UNTOUCHED, _UNTOUCHED))
        except OSError:
            with contextlib.suppress(OSError):
                os.truncate(self._started, 0)

    def _empty_the_spare(self) -> None:
        _replace(self._spare, b"")
        os.utime(self._spare, (_UNTOUCHED, _UNTOUCHED))


def _started_beside(working: Path) -> Path:
    return Path(f"{working}.started")


def _whole(file: Path) -> _Whole | None:
    """None if it is missing or torn."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        data = file.read_bytes()
        return _Whole(data, Configuration(json.loads(data.decode(syntax.ENCODING))))
    return None


def _replace(file: Path, data: bytes) -> None:
    """At once, on disk, and for the folder's owner alone, who is taken to be Kea's user."""
    draft = Path(f"{file}.new")
    draft.unlink(missing_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            if os.geteuid() == 0:
                os.fchown(stream.fileno(), os.fstat(folder).st_uid, os.fstat(folder).st_gid)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
        os.fsync(folder)
    finally:
        draft.unlink(missing_ok=True)
        os.close(folder)
