"""Loading entry points. stevedore searches the environment once for us, cliff and oslo."""

from importlib.metadata import EntryPoint
from typing import TypeVar

import stevedore

T = TypeVar("T")


class Unusable(Exception):
    """The message says why, and begins with the entry point's name."""


class DoesNotLoad(Unusable):
    """It is installed, but importing it fails."""


def installed(group: str) -> dict[str, EntryPoint]:
    """By name. Nothing is imported."""
    points = stevedore.NamedExtensionManager(group, names=[]).list_entry_points()
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load_class(group: str, name: str, base: type[T], noun: str) -> type[T]:
    """`noun` is what a message calls a subclass of `base`, such as "a back end"."""
    points = installed(group)
    if name not in points:
        raise Unusable(f"{name!r} is not {noun}; the installed ones are: {', '.join(points)}")
    try:
        found = points[name].load()
    except Exception as error:
        raise DoesNotLoad(f"{name!r} is installed but does not load: {error!r}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise Unusable(f"{name!r} is not a subclass of {base.__name__}")
    return found
