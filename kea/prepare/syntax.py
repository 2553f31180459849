"""Reading a file as Kea does: JSON with comments, includes, trailing commas and lax numbers."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

#: Kea's strings are bytes, and `\u00e9` is one byte. This encoding keeps them so.
ENCODING = "latin-1"
_DEEPEST_INCLUDE = 10
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_NOT_JSON = re.compile(
    rf"{_STRING}|(?P<comment>(?:#|//)[^\n]*|/\*.*?\*/)"
    r'|<\?\s*include\s*"(?P<include>[^"\n]+)"\s*\?>',
    re.DOTALL,
)
_LAX = re.compile(
    rf"{_STRING}|(?P<commas>,(?:\s*,)*(?=\s*[]}}])|,(?=\s*,))"
    r"|(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
)


class Unreadable(Exception):
    """The message names the file, and never quotes it: it may hold a password."""


class _Piece(NamedTuple):
    file: Path
    line: int
    text: str


def read(file: Path) -> tuple[Any, set[Path]]:
    """The value, and all files that it comes from."""
    pieces = list(_pieces(file, 0))
    text = _LAX.sub(_as_json, "\n".join(piece.text for piece in pieces))
    if not text.strip():
        raise Unreadable(f"{file}: it has no settings")
    try:
        return json.loads(text, object_pairs_hook=_unique), {piece.file for piece in pieces}
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise Unreadable(f"{_place(pieces, error.lineno)}: {problem}") from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{file}: {error}") from None


def _pieces(file: Path, depth: int) -> Iterator[_Piece]:
    """Its text without comments, and that of the files which it includes."""
    if depth > _DEEPEST_INCLUDE:
        raise Unreadable(f"{file}: includes are nested too deeply, or it includes itself")
    data = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\0" in data:
        raise Unreadable(f"{file}: it has zero bytes, as UTF-16 does; save it as UTF-8")
    text = re.sub("\r\n?", "\n", data.decode(ENCODING))
    kept, done, line = [], 0, 1
    for match in _NOT_JSON.finditer(text):
        if not match.lastgroup:
            continue
        kept += [text[done : match.start()], " " + "\n" * match[0].count("\n")]
        done = match.end()
        if name := match["include"]:  # As for Kea, it is relative to the current folder.
            yield _Piece(file, line, "".join(kept))
            yield from _pieces(Path(os.fsdecode(name.encode(ENCODING))), depth + 1)
            kept, line = [], text.count("\n", 0, done) + 1
    yield _Piece(file, line, "".join(kept) + text[done:])


def _as_json(match: re.Match[str]) -> str:
    if number := match["number"]:
        return str(int(number) if number.lstrip("-").isdigit() else float(number))
    return match[0].replace(",", " ") if match["commas"] else match[0]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'"{key}" is given twice in one place; merge the two')
    return found


def _place(pieces: list[_Piece], line: int) -> str:
    for piece in pieces:
        if line <= (length := piece.text.count("\n") + 1):
            break
        line -= length
    return f"{piece.file}, line {piece.line + line - 1}"
