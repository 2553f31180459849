"""Routing requests to handlers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ..checks import Json, Refusal
from ..state import Resource

R = TypeVar("R", bound=Resource)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    body: Any


#: Called with the request and the ids in its path. None means a reply without content.
Handler = Callable[..., Json | None]


class Router:
    def __init__(self) -> None:
        self._routes: list[tuple[re.Pattern[str], Mapping[str, Handler]]] = []

    def add(self, template: str, **handlers: Handler) -> None:
        """In the template, * stands for an id."""
        self._routes.append((re.compile("/ws.v1/" + template.replace("*", "([^/]+)")), handlers))

    def dispatch(self, request: Request) -> Json | None:
        for pattern, handlers in self._routes:
            if match := pattern.fullmatch(request.path):
                if request.method not in handlers:
                    raise Refusal(405, f"{request.method} is not allowed here")
                try:
                    return handlers[request.method](request, *match.groups())
                except ValueError as error:
                    raise Refusal(400, str(error)) from None
        raise Refusal(404, "no such path")


def look_up(collection: Mapping[str, R], resource_id: str) -> R:
    if resource_id not in collection:
        raise Refusal(404, f"no object {resource_id}")
    return collection[resource_id]
