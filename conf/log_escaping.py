"""Escaping user-supplied text, so that it cannot forge log lines or control a terminal."""

import copy
import logging
import traceback

from oslo_log.formatters import JSONFormatter

from ..model.text import escaped

#: Begins each further line of an exception's message.
_CONTINUED = "\n    | "


def escape_log_lines() -> None:
    """Add escaping to every existing log handler, except JSON ones, which do their own."""
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):  # A placeholder has none.
            if not isinstance(handler.formatter, _Escaping | JSONFormatter):
                handler.setFormatter(_Escaping(handler.formatter or logging.Formatter()))


class _Escaping(logging.Formatter):
    """Escapes a record's parts, not the finished line, whose format may contain colour codes."""

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self._formatter = formatter

    def format(self, record: logging.LogRecord) -> str:
        safe = copy.copy(record)
        safe.msg, safe.args = escaped(record.getMessage()), ()
        if record.exc_info and (error := record.exc_info[1]):
            parts = traceback.format_exception(error)
            if (safe_parts := list(map(_escaped_part, parts))) != parts:
                safe.exc_info, safe.exc_text = None, "".join(safe_parts).rstrip("\n")
        line = self._formatter.format(safe)
        # oslo.log appends the message of whatever exception is being handled.
        summary = getattr(safe, "error_summary", "")
        return line.replace(summary, escaped(summary)) if summary else line


def _escaped_part(part: str) -> str:
    """Escape one part of a traceback. Frames and chaining notes begin with white space."""
    separator = "\n" if part[:1].isspace() else _CONTINUED
    return separator.join(map(escaped, part.removesuffix("\n").split("\n"))) + "\n"
