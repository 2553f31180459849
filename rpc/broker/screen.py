"""Which messages of a queue oslo.messaging may decode."""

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
        earlier = self._piled_up
        if not piling_up:
            self._piled_up = JsonSize()
        try:
            content = limits.unpack(body, compression)
        except ValueError:
            return Verdict(refusal="it cannot be decoded")
        if piling_up or earlier.length:
            pile = earlier + JsonSize.of(content)
            if excess := pile.excess_over(limits.LARGEST):
                return Verdict(refusal=f"the backlog {excess}")
            if piling_up:
                self._piled_up = pile
        # A read that timed out leaves a reference cycle, which also holds the next message. Python
        # triggers collections by object count, so 100 MB of text could linger.
        if len(content) >= _LARGE_BYTES:
            gc.collect()
        refusal = limits.objection(content)  # Last, since it may decode the message.
        return Verdict(refusal is None, refusal)
