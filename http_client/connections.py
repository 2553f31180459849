"""Requests to one server, on urllib3 alone: `requests` would multiply their cost."""

import functools
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import urllib3

from .deadline import POOL_CLASSES, Deadline
from .errors import TooLarge

#: How much of an error page is read. Only its start is ever shown.
_ERROR_PAGE_BYTES = 8 * 2**10
_CHUNK_BYTES = 64 * 2**10
#: Given False, urllib3 would build this anew for each request.
_NO_RETRY = urllib3.Retry(False, redirect=False)


class Reply(NamedTuple):
    status: int
    headers: "urllib3.HTTPHeaderDict"
    body: bytes


class Connections:
    """A pool for many threads. It follows no redirect, repeats nothing, and uses no proxy."""

    def __init__(self, url: str, size: int, largest_reply: int, **tls: Any) -> None:
        """`tls` has urllib3's arguments, such as `ssl_context`. Plain HTTP ignores them."""
        self._url, self._largest_reply = url, largest_reply
        self._manager = urllib3.PoolManager(maxsize=size, **tls)
        self._manager.pool_classes_by_scheme = POOL_CLASSES

    def send(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        timeout: float,
    ) -> Reply:
        """`timeout` runs from connecting to the last byte. Raises NoReply."""
        with Deadline(timeout):
            # We ask for no compression, and undo none: a small body could unpack to any size.
            response = self._pool.urlopen(
                *(method, target, body, headers),
                retries=_NO_RETRY,
                redirect=False,
                assert_same_host=False,
                timeout=timeout,
                preload_content=False,
                decode_content=False,
                enforce_content_length=True,
            )
            try:
                content = self._read(response)
            finally:
                response.close()  # One that was read to its end is back in the pool already.
        return Reply(response.status, response.headers, content)

    def close(self) -> None:
        self._pool.close()

    def _read(self, response: Any) -> bytes:
        if response.status >= 300:
            return bytes(response.read(_ERROR_PAGE_BYTES))
        if 0 < (response.length_remaining or 0) <= self._largest_reply:  # The usual, cheap case.
            return bytes(response.read())
        return read_body(response.stream, self._largest_reply)

    @functools.cached_property
    def _pool(self) -> urllib3.HTTPConnectionPool:
        """Made within an exchange, so that a URL which urllib3 refuses is a NoReply too."""
        return self._manager.connection_from_url(self._url)


def read_body(chunks_of: Callable[[int], Iterable[bytes]], most: int) -> bytes:
    """Raises TooLarge as soon as it has more than `most` bytes."""
    content = io.BytesIO()
    for chunk in chunks_of(_CHUNK_BYTES):
        content.write(chunk)
        if content.tell() > most:
            raise TooLarge(f"its reply is larger than {most // 2**20} MiB")
    return content.getvalue()
