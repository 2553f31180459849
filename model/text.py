"""Putting names into messages."""

from collections.abc import Sequence


def escaped(text: str) -> str:
    """The text, with Python's escape for any character that could break a line or steer a tty."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 7 more"."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
