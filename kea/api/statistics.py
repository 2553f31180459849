"""Kea's counters."""

from typing import NamedTuple

from .server import Server


class Sample(NamedTuple):
    value: int
    #: When it last changed.
    time: str


def sample(server: Server, name: str) -> Sample:
    [latest, *_] = server.read("statistic-get", {"name": name}).get(name) or [[0, ""]]
    return Sample(*latest)


def statistic(server: Server, name: str) -> int:
    return sample(server, name).value
