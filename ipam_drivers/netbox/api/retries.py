"""When a request that got no answer is sent again. A Neutron API request may be waiting for it."""

import random
from collections.abc import Callable

import tenacity

from ...errors import IPAMUnreachable
from .transport import Throttled


def retrying(timeout: float, before_resend: Callable[[], None]) -> tenacity.Retrying:
    def stop(state: tenacity.RetryCallState) -> bool:
        elapsed = state.seconds_since_start or 0
        if (pause := _pause_asked_for(state)) is not None:
            return elapsed + pause > timeout
        return state.attempt_number >= 3 or elapsed >= timeout * 1.5  # That is two timeouts.

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(IPAMUnreachable),
        stop=stop,
        wait=lambda state: (_pause_asked_for(state) or 0) + random.uniform(0.05, 0.25),
        before_sleep=lambda state: before_resend(),
        reraise=True,
    )


def _pause_asked_for(state: tenacity.RetryCallState) -> float | None:
    error = state.outcome and state.outcome.exception()
    return error.seconds if isinstance(error, Throttled) else None
