"""Choosing what Kea starts from, among the working file and the two files beside it.

Kea empties a file before it writes it. So the agent has it write the spare file first and the
working file second, and one of the two is always whole. Kea never waits for the disk, so a power
cut could still tear both: the third file is our own copy of what Kea last started from.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from ..working_copy import SAVED
from . import syntax
from .configuration import Configuration
from .syntax import Unreadable

#: Kea may refuse such a mixture. A refused reload leaves it running, and a refused start does not.
_FOR_A_RELOAD = b"// Good for a reload only: the edited settings, with the last save's guests.\n"


class Outcome(NamedTuple):
    #: What the working file now holds, in words.
    source: str
    was_replaced: bool


class _Whole(NamedTuple):
    data: bytes
    configuration: Configuration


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
            _replace(self._spare, b"")
        if self._saves_are_revoked():
            fresh = self._marked(own, origin, is_saved=False)
            self._install(fresh, fresh)
            _replace(self._spare, b"")
            return Outcome(str(self._own), was_replaced=True)
        working = _whole(self._working, for_reload=for_reload)
        if working and working.configuration.origin == origin:
            if not working.data.startswith(_FOR_A_RELOAD):
                self._keep(working.data)
            return Outcome("what Kea last saved or started from", was_replaced=False)

        spare = _whole(self._spare)
        if spare and spare.configuration.origin == origin and not _is_unmarked(working):
            return self._install(spare.data, spare.data, f"the last whole save, {self._spare}")
        started, has_save = _whole(self._started), spare is not None
        is_unedited = started and started.configuration.origin == origin
        if working and _is_unmarked(working) and is_unedited:
            # Someone has replaced the whole configuration through Kea's API, and saved that.
            data = self._marked(working.configuration, origin, is_saved=has_save)
            return self._install(data, data, "the last save")
        if started and is_unedited and not for_reload:
            return self._install(started.data, started.data, f"the last start's {self._started}")

        # The spare file stays, so that undoing an edit which Kea refuses brings the save back.
        fresh = self._marked(own, origin, is_saved=has_save)
        if for_reload and (last := working or spare or started):
            both = self._marked(self._mixed(own, last.configuration), origin, is_saved=has_save)
            return self._install(_FOR_A_RELOAD + both, fresh, f"{self._own}, with the saved guests")
        return self._install(fresh, fresh)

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

    def _marked(self, configuration: Configuration, origin: str, *, is_saved: bool) -> bytes:
        spare = os.fsencode(self._spare.name).decode(syntax.ENCODING)
        return configuration.marked(origin, spare, is_saved=is_saved).text().encode()

    def _install(self, working: bytes, started: bytes, source: str | None = None) -> Outcome:
        _replace(self._working, working)
        self._keep(started)
        return Outcome(source or str(self._own), was_replaced=True)

    def _keep(self, data: bytes) -> None:
        """A full disk must not keep Kea from starting, nor leave an older copy in place."""
        try:
            _replace(self._started, data)
        except OSError:
            self._started.unlink(missing_ok=True)


def _started_beside(working: Path) -> Path:
    return Path(f"{working}.started")


def _is_unmarked(file: _Whole | None) -> bool:
    return bool(file and file.configuration.origin is None)


def _whole(file: Path, *, for_reload: bool = False) -> _Whole | None:
    """None if it is missing or torn."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        data = file.read_bytes()
        text = data.removeprefix(_FOR_A_RELOAD) if for_reload else data
        return _Whole(data, Configuration(json.loads(text.decode(syntax.ENCODING))))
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
