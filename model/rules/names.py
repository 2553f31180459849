"""Finding the resource that an operator means by an id or a name."""

from collections.abc import Mapping

from ..messages.fields import canonical_id


def id_of(kind: str, wanted: str, names: Mapping[str, str]) -> str:
    """`names` is by id. An id matches in either case, and a name only as typed."""
    if (resource_id := canonical_id(wanted)) in names:
        return resource_id
    named = sorted(key for key, name in names.items() if wanted and name == wanted)
    if not named:
        raise LookupError(f"No {kind} has the id or name {wanted!r}")
    if len(named) > 1:
        raise LookupError(f"Several {kind}s are named {wanted!r}; give an id: {', '.join(named)}")
    return named[0]
