"""Why a request got no reply. Each caller turns these into errors of its own."""

import urllib3.exceptions


class NoReply(Exception):
    """The message is the cause. Unless a subclass says otherwise, the server may have acted."""


class CannotConnect(NoReply):
    """The request was not sent."""


class TimedOut(NoReply):
    """The server may still be working on the request."""


class TooLarge(NoReply):
    """The reply was not read to its end."""


class TlsFailed(NoReply):
    """The two sides disagree, so another attempt will fail too."""


class Untrusted(TlsFailed):
    """The server's certificate does not verify. The request was not sent."""


class NotTls(TlsFailed):
    """The server speaks plain HTTP. The request was not sent."""


def classify(error: BaseException) -> NoReply:
    """Sort an error of urllib3, or of requests, which wraps urllib3's."""
    chain = [error]
    # Below the libraries' own errors, `__context__` is whatever our caller was handling.
    while type(error).__module__.startswith(("requests", "urllib3")) and (
        deeper := error.__cause__ or error.__context__
    ):
        chain.append(error := deeper)

    def has(*kinds: type[BaseException]) -> bool:
        return any(isinstance(each, kinds) for each in chain)

    cause = str(error)[:300]
    if has(urllib3.exceptions.ConnectTimeoutError):  # Also a refusal, or an unknown name.
        return CannotConnect(cause)
    if has(urllib3.exceptions.ReadTimeoutError, TimeoutError):
        return TimedOut(cause)
    if "CERTIFICATE_VERIFY_FAILED" in cause or "doesn't match" in cause:
        return Untrusted(cause)
    if "WRONG_VERSION_NUMBER" in cause or "RECORD_LAYER_FAILURE" in cause:
        return NotTls(cause)
    if has(urllib3.exceptions.SSLError) and "EOF" not in cause:
        return TlsFailed(cause)
    return NoReply(cause)
