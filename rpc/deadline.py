"""Giving up on a call that may never return.

oslo.messaging's timeout starts only once the broker has taken the request, and a database or a
back end can hang too.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Wait for the result with a timeout. A call that outlasts it is abandoned, not stopped."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:  # noqa: BLE001 (the caller raises it again)
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # An executor would be joined at exit.
    return result
