"""Showing text that a user chose."""


def escaped(text: str) -> str:
    """The text, with Python's escape for any character that could break a line or steer a tty."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
