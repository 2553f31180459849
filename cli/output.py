"""Text for a terminal. The machine-readable formats do not pass through here."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_CELL_WIDTH = 60


def write_records(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Any], only: Sequence[str]
) -> None:
    """One block for each row, for rows that would be far wider than a terminal."""
    width = max(map(len, columns)) + 2
    for row in rows:
        for name, value in zip(columns, row, strict=True):
            if not only or name in only:
                for position, line in enumerate(_lines(value) or ["-"]):
                    stream.write(f"{'' if position else name:<{width}}{line}\n")
        stream.write("\n")


def cell(value: object) -> str:
    return "\n".join(
        textwrap.fill(line, _CELL_WIDTH, break_on_hyphens=False) for line in _lines(value)
    )


def _lines(value: object) -> list[str]:
    if isinstance(value, dict):
        lines = [f"{name} = {item}" for name, item in value.items()]
    elif isinstance(value, list):
        lines = [_entry(item) if isinstance(item, dict) else item for item in value]
    elif isinstance(value, bool):
        lines = ["yes" if value else "no"]
    else:
        lines = [str(value)] if value else []
    return list(map(_escaped, lines))


def _entry(entry: dict[str, str]) -> str:
    return "  ".join(f"{value:<15}" for value in entry.values())


def _escaped(text: str) -> str:
    """A tenant's name must not start a line, or steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
