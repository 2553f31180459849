"""Which messages of a queue oslo.messaging may decode."""

import contextlib
import gc
from dataclasses import dataclass

from ...model.messages.events import is_used
from ...model.messages.json_size import JsonSize
from . import limits

#: A cast or call of up to this size is too small for its decoding to have crashed the agent.
_HARMLESS_BYTES = 64 * 2**10
#: Before a message of this size is decoded, the memory of earlier ones is reclaimed.
_LARGE_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Verdict:
    is_delivered: bool = False
    #: Why the message is dropped, if it may have concerned us.
    refusal: str | None = None


class Screen:
    """Screens the messages of one queue, for the life of the process."""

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
        """Decide whether to deliver a message to oslo.messaging.

        `piling_up` means that nothing is being handled yet, so the message would wait in memory.
        """
        heading = limits.heading(body, compression)
        if "event_type" in heading and not is_used(heading["event_type"]):
            return Verdict()
        # Messages are handled in order, so one that crashed the agent is redelivered first. It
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
        """Add the message to the backlog's size, unless that would exceed one message's limit."""
        try:
            pile = self._piled_up + JsonSize.of(limits.unpack(body, compression))
        except ValueError:
            return None  # `limits.objection` will refuse a body that cannot be unpacked.
        excess = pile.excess_over(limits.LARGEST)
        if excess is None:
            self._piled_up = pile
        return excess


def _make_room_for(body: bytes | str, compression: object) -> None:
    """Collect garbage before a large message is decoded.

    A read that timed out leaves its traceback in a reference cycle, which also holds the next
    message. Python triggers collections by object count, so 100 MB of text could linger.
    """
    with contextlib.suppress(ValueError):
        if len(limits.unpack(body, compression, _LARGE_BYTES)) == _LARGE_BYTES:
            gc.collect()
