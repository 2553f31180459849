"""Showing text that a user chose."""


def escaped(text: str) -> str:
    """With Python's escapes for all that could start a line, or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
