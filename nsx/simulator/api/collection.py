"""The requests that every collection takes: list, create, show, retag and delete."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from .. import checks
from ..behaviour import Behaviour
from ..checks import Json
from ..state import Resource
from .routing import R, Request, Router, look_up

_LIST_PARAMETERS = {"fields", "tag", "tag_scope", "_page_length", "_page_cursor"}
_NEW_TAGS = checks.shape({"tags": checks.tags})


@dataclass
class Collection(Generic[R]):
    behaviour: Behaviour
    #: Given the ids in the collection's path, its members by id.
    members: Callable[..., dict[str, R]]
    #: Checks the body of a POST, and makes the new member.
    make: Callable[[Any], R]
    on_delete: Callable[[R], None] | None = None

    def add_to(self, router: Router, template: str) -> None:
        router.add(template, GET=self._list, POST=self._create)
        router.add(f"{template}/*", GET=self._show, PUT=self._retag, DELETE=self._delete)

    def _list(self, request: Request, *ids: str) -> Json:
        return _page(self.members(*ids), request, self.behaviour.page_length)

    def _create(self, request: Request, *ids: str) -> Json:
        members = self.members(*ids)
        member = self.make(request.body)
        members[member.id] = member
        return member.body

    def _show(self, request: Request, *ids: str) -> Json:
        return self._member(*ids).body

    def _retag(self, request: Request, *ids: str) -> Json:
        """New tags replace all the old ones."""
        member = self._member(*ids)
        member.set_tags(_NEW_TAGS(request.body)["tags"])
        return member.body

    def _delete(self, request: Request, *ids: str) -> None:
        member = self._member(*ids)
        del self.members(*ids[:-1])[member.id]
        if self.on_delete:
            self.on_delete(member)

    def _member(self, *ids: str) -> R:
        return look_up(self.members(*ids[:-1]), ids[-1])


def _page(collection: Mapping[str, Resource], request: Request, longest: int) -> Json:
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
