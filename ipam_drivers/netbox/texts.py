"""Making a tenant's text fit for NetBox, which escapes markup in these fields itself."""

import re

_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?"
_DNS_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_FORMULA = re.compile(r"'*[=+@\t\r-]")
#: Short enough for two names in one description, of which NetBox takes 200 characters.
_IN_A_DESCRIPTION = 80


def quoted(text: str) -> str:
    """Never a formula in one of NetBox's CSV exports. `unquoted` gives the text back."""
    return f"'{text}" if _FORMULA.match(text) else text


def unquoted(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def one_line(name: str) -> str:
    """The name without control characters, and quoted."""
    return quoted(" ".join("".join(char if char.isprintable() else " " for char in name).split()))


def shortened(name: str) -> str:
    return name if len(name) <= _IN_A_DESCRIPTION else f"{name[: _IN_A_DESCRIPTION - 1]}…"


def is_dns_name(text: str) -> bool:
    return len(text) <= 253 and bool(_DNS_NAME.fullmatch(text))


def dns_name_under(domains: tuple[str, ...], name: str) -> str | None:
    """The name as NetBox stores it, if it is valid and lies below one of the domains."""
    name = name.lower().removesuffix(".")
    is_listed = name.endswith(tuple(f".{domain}" for domain in domains))
    return name if is_listed and is_dns_name(name) else None
