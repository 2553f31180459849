"""Which messages of a queue oslo.messaging may decode."""

import contextlib
import gc
from dataclasses import dataclass

from ..model.events import is_used
from ..model.json_size import JsonSize
from . import limits

#: A cast or call of up to this size cannot have stopped the agent by being decoded.
_HARMLESS_BYTES = 64 * 2**10
#: Before a message of this size is decoded, the memory of earlier ones is reclaimed.
_LARGE_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Verdict:
    is_delivered: bool = False
    #: Why the message is dropped, if it may have concerned us.
    refusal: str | None = None


class Screen:
    """One for each queue, for the life of the process."""

    def __init__(self) -> None:
        self._has_judged = False
        self._piled_up = JsonSize()

    def judge(
        self,
        body: bytes | str,
        compression: object = None,
        *,
        redelivered: bool = False,
        piling_up: bool = False,
    ) -> Verdict:
        """`piling_up` says that nothing is being handled, so the message would wait in memory."""
        heading = limits.heading(body, compression)
        if "event_type" in heading and not is_used(heading["event_type"]):
            return Verdict()
        # Messages are handled in order, so one that stopped the agent comes back first. That
        # cannot be a small cast: casts are acknowledged before they are handled.
        is_harmless = "method" in heading and not compression and len(body) <= _HARMLESS_BYTES
        is_suspect = redelivered and not is_harmless and not self._has_judged
        self._has_judged |= not is_harmless
        if is_suspect:
            return Verdict(refusal="it was in hand when the agent last stopped")
        # After subscribing, oslo.messaging reads one more message before it handles any.
        joins_the_pile = piling_up or self._piled_up != JsonSize()
        excess = self._pile_up(body, compression) if joins_the_pile else None
        if not piling_up:
            self._piled_up = JsonSize()
        if excess:
            return Verdict(refusal=f"the backlog {excess}")
        _make_room_for(body, compression)
        refusal = limits.objection(body, compression)  # Last, since it may decode the message.
        return Verdict(refusal is None, refusal)

    def _pile_up(self, body: bytes | str, compression: object) -> str | None:
        """Counts the message, unless the pile would then be larger than one message may be."""
        try:
            pile = self._piled_up + JsonSize.of(limits.unpack(body, compression))
        except ValueError:
            return None  # It is about to be refused for that.
        excess = pile.excess_over(limits.LARGEST)
        if excess is None:
            self._piled_up = pile
        return excess


def _make_room_for(body: bytes | str, compression: object) -> None:
    """A read that timed out leaves its traceback in a reference cycle, with the next message.

    Python times its collections by the number of objects, so it could keep 100 MB of text for long.
    """
    with contextlib.suppress(ValueError):
        if len(limits.unpack(body, compression, _LARGE_BYTES)) == _LARGE_BYTES:
            gc.collect()
