"""NetBox has no transactions across requests, so a step that loses a race starts over."""

import itertools
from collections.abc import Callable
from typing import TypeVar

import tenacity

from ...errors import IPAMUnreachable
from .transport import Rejected

T = TypeVar("T")


class LostRace(IPAMUnreachable):
    def __init__(self, what: str) -> None:
        super().__init__(f"others keep changing {what} in NetBox")


def until_settled(step: Callable[[], T]) -> T:
    """Retry `step`, which must read before it writes, until it stops losing races.

    Rejected may also mean a lost race, so it is retried too, but only a few times.
    """
    rejections = itertools.count(1)

    def may_pass(error: BaseException) -> bool:
        return next(rejections) < 4 if isinstance(error, Rejected) else isinstance(error, LostRace)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=tenacity.wait_random_exponential(multiplier=0.1, max=3),
        stop=tenacity.stop_after_attempt(20),
        reraise=True,
    )(step)
