"""Kea's counters."""

from .server import Server


def statistic(server: Server, name: str) -> int:
    [[value, _], *_] = server.read("statistic-get", {"name": name}).get(name, [[0, ""]])
    return int(value)
