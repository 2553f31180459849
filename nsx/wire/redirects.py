"""Where a redirect leads, and whether the password may go there."""

from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from ..errors import NsxRefused
from ..settings import ConnectionSettings

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin":
        """Raises ValueError unless it is an HTTP or HTTPS URL."""
        parts = urlsplit(url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            raise ValueError("it is not an HTTP URL")
        return cls(parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def destination(url: str, target: str, location: str) -> tuple[Origin, str]:
    """The controller and the target to ask next, after `url` has redirected `target`."""
    try:
        absolute = urljoin(url + target, location)
        origin, parts = Origin.of(absolute), urlsplit(absolute)
    except ValueError:
        raise NsxRefused(f"{url} redirects to {location[:200]!r}, which is no HTTP URL") from None
    # A redirect may name only a controller. Keep the path and query, which define the request.
    asked_path, _, asked_query = target.partition("?")
    new_path = asked_path if parts.path in ("", "/") else parts.path
    query = parts.query or asked_query
    return origin, f"{new_path}?{query}" if query else new_path


def require_trust(url: str, to: Origin, settings: ConnectionSettings) -> None:
    """Raises NsxRefused unless we may log in where the controller at `url` sends us."""
    configured = {
        known.scheme for known in map(Origin.of, settings.controllers) if known.host == to.host
    }
    is_plain = to.scheme == "http"
    if is_plain and (Origin.of(url).scheme == "https" or configured == {"https"}):
        raise NsxRefused(f"{url} redirects to {to.url}, which would expose the password")
    # A public CA certifies anyone's host, so only the operator's CA bundle establishes trust. The
    # certificate is checked against it on connecting.
    is_vouched_for = not is_plain and isinstance(settings.verify, str)
    if not (configured or is_vouched_for):
        raise NsxRefused(
            f"{url} redirects to {to.url[:200]}, whose host is neither in nsx_controllers "
            "nor vouched for by nsx_ca_file"
        )
