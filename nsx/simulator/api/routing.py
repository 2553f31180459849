"""Routing requests to handlers, and the collection helpers that the handlers share."""

import re
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .. import checks
from ..checks import Json, Refusal
from ..state import Resource

R = TypeVar("R", bound=Resource)

_LIST_PARAMETERS = {"fields", "tag", "tag_scope", "_page_length", "_page_cursor"}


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


def retag(resource: Resource, request: Request) -> Json:
    """New tags replace all the old ones."""
    resource.set_tags(checks.shape({"tags": checks.tags})(request.body)["tags"])
    return resource.body


def store(collection: MutableMapping[str, R], resource: R) -> Json:
    collection[resource.id] = resource
    return resource.body


def page(collection: Mapping[str, Resource], request: Request, longest: int) -> Json:
    query = request.query
    if unknown := query.keys() - _LIST_PARAMETERS:
        raise ValueError(f"unknown parameter {min(unknown)}")
    wanted = query.get("tag_scope"), query.get("tag")
    matches = [
        r.body for r in collection.values() if wanted in r.found_by or wanted == (None, None)
    ]
    start, length = int(query.get("_page_cursor", 0)), int(query.get("_page_length", longest))
    if start < 0 or length < 1:
        raise ValueError("bad page")
    end = start + min(length, longest)
    fields = query.get("fields", "uuid").split(",")
    results = [
        {name: value for name, value in body.items() if "*" in fields or name in fields}
        for body in matches[start:end]
    ]
    reply: Json = {"results": results}
    if not start:
        reply["result_count"] = len(matches)
    if end < len(matches):
        reply["page_cursor"] = str(end)
    return reply
