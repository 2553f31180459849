"""Escaping values for terminals and spreadsheets. JSON and YAML output bypasses this module."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from ..model.text import escaped

_CELL_WIDTH = 60
#: Matches where a spreadsheet would start a formula. A spreadsheet may split a field at a comma or
#: a semicolon, even inside quotes.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[,;]))(?=[ "]*[-+=@\uff0b\uff0d\uff1d\uff20])')


def plain(value: object) -> object:
    """The value as one escaped line. Numbers, booleans and None are kept, so they still sort."""
    if value is None or isinstance(value, int | float):
        return value
    return "; ".join(_lines(value, column_width=0))


def csv_field(value: object) -> object:
    shown = plain(value)
    return _BEFORE_FORMULA.sub("'", shown) if isinstance(shown, str) else shown


def write_records(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Any], only: Sequence[str]
) -> None:
    """Write each row as a block of lines, for tables that would be far wider than a terminal."""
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


def _lines(value: object, column_width: int = 15) -> list[str]:
    if isinstance(value, dict):
        lines = [f"{name} = {item}" for name, item in value.items()]
    elif isinstance(value, list):
        lines = [_entry(item, column_width) for item in value]
    elif isinstance(value, bool):
        lines = ["yes" if value else "no"]
    else:
        lines = [str(value)] if value else []
    return list(map(escaped, lines))


def _entry(entry: object, column_width: int) -> str:
    if not isinstance(entry, dict):
        return str(entry)
    gap = "  " if column_width else " "
    return gap.join(str(value).ljust(column_width) for value in entry.values())
