"""Writing a list of DHCP or metadata hosts, of which NSX may refuse some."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ...model.sharded_map import without
from ..errors import NsxRefused

V = TypeVar("V")

#: Takes the wanted list, and the present one if that is known.
Write = Callable[[Mapping[str, V], Mapping[str, V] | None], None]


def blames_the_content(error: NsxRefused) -> bool:
    return error.status == 400


class Refusals(Generic[V]):
    """The entries of one list that NSX has refused. They are not offered again until `clear`."""

    def __init__(self) -> None:
        self._refused: dict[str, tuple[V, str]] = {}
        #: The last list written, for controllers that do not let a list be read back.
        self._last_written: Mapping[str, V] = {}

    def clear(self) -> None:
        self._refused = {}

    def reasons(self, wanted: Mapping[str, V]) -> dict[str, str]:
        """The reason for each refused entry of `wanted`, by key."""
        refused = self._refused.copy().items()
        return {key: reason for key, (value, reason) in refused if wanted.get(key) == value}

    def accepted(self, wanted: Mapping[str, V]) -> Mapping[str, V]:
        refused = self.reasons(wanted)
        return without(wanted, refused) if refused else wanted

    def write_around(
        self, write: Write[V], wanted: Mapping[str, V], present: Mapping[str, V] | None
    ) -> Mapping[str, V]:
        """Write all that NSX accepts, and return it. Raises if no new entry is to blame."""
        self._refused = {key: self._refused[key] for key in self.reasons(wanted)}
        wanted = self.accepted(wanted)
        try:
            write(wanted, present)
        except NsxRefused as error:
            known = self._last_written if present is None else present
            kept = {key: value for key, value in known.items() if wanted.get(key) == value}
            new = {key: value for key, value in wanted.items() if key not in kept}
            if not (new and blames_the_content(error)):
                raise
            write(kept, present)
            wanted = self._add(write, kept, new)
        self._last_written = wanted
        return wanted

    def _add(self, write: Write[V], held: Mapping[str, V], new: Mapping[str, V]) -> Mapping[str, V]:
        """Add the `new` entries, bisecting on a refusal: NSX does not say which one it refuses."""
        try:
            write({**held, **new}, held)
            return {**held, **new}
        except NsxRefused as error:
            if not blames_the_content(error):
                raise
            entries = list(new.items())
            if len(entries) == 1:
                [(key, value)] = entries
                self._refused[key] = value, str(error)
                return held
        middle = len(entries) // 2
        held = self._add(write, held, dict(entries[:middle]))
        return self._add(write, held, dict(entries[middle:]))
