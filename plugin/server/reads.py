"""Sparing a report from reading the same thing again and again.

A report asks a dozen rules, and each rule reads what it needs. Inside `remembering`, a function
that is marked `@remembered` answers from its last result. Anywhere else it reads as usual, so a
move or a guard never acts on an old answer.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast

import cachetools
from neutron_lib.plugins import directory

F = TypeVar("F", bound=Callable[..., Any])

#: Far below `agent_down_time`, or an agent that was read early would seem to have died.
_SECONDS = 5
_MOST_RESULTS = 1000


@contextlib.contextmanager
def remembering(context: Any) -> Iterator[None]:
    """Nothing may be written through `context` meanwhile."""
    context.lsn_results = cachetools.TTLCache(_MOST_RESULTS, _SECONDS)
    try:
        yield
    finally:
        del context.lsn_results


def remembered(read: F) -> F:
    """For a function of a context and plain values. Callers must not change its result."""

    @functools.wraps(read)
    def recall(context: Any, *arguments: Hashable, **options: object) -> Any:
        results = getattr(context, "lsn_results", {})
        key = recall, arguments, repr(options)
        if (result := results.get(key)) is None:
            result = results[key] = read(context, *arguments, **options)
        return result

    return cast(F, recall)


def remember(context: Any, read: Callable[[Any, str], Any], by_id: Mapping[str, object]) -> None:
    """Supply the results of `read` for many networks, which the caller has read in one go."""
    for network_id, result in by_id.items():
        context.lsn_results[read, (network_id,), repr({})] = result


@remembered
def network(context: Any, network_id: str) -> Any:
    return directory.get_plugin().get_network(context, network_id)


@remembered
def subnets(context: Any, network_id: str) -> Any:
    return directory.get_plugin().get_subnets(context, {"network_id": [network_id]})
