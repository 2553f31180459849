"""Watching what oslo.messaging hides: reconnections, and messages before they are decoded.

It has no hook for either, so it is given a kombu transport with a channel of our own.
"""

import logging
from collections.abc import Callable
from typing import Any

import kombu.transport
from kombu.transport import pyamqp

from . import limits

LOG = logging.getLogger(__name__)


class Intake:
    def __init__(self, on_loss: Callable[[], None]) -> None:
        """`on_loss` is called whenever an event may have been lost."""
        self._on_loss = on_loss
        self._consumed: set[str] = set()
        self.refused = 0
        self.resubscriptions = 0

    def install(self) -> None:
        """For the whole process, and before its first connection."""
        intake = self

        class Channel(pyamqp.Channel):
            def basic_consume(self, queue: str, callback: Any, **options: Any) -> Any:
                # Replies answer our own calls, and are as large as the cloud.
                if queue.startswith("reply_"):
                    return super().basic_consume(queue, callback=callback, **options)
                screened = intake._screened(self, queue, callback)
                tag = super().basic_consume(queue, callback=screened, **options)
                intake._note_subscription(queue)
                return tag

        class Connection(pyamqp.Connection):
            pass

        class Transport(pyamqp.Transport):
            pass

        Connection.Channel, Transport.Connection = Channel, Connection
        kombu.transport.TRANSPORT_ALIASES["amqp"] = lambda: Transport

    def _note_subscription(self, queue: str) -> None:
        if queue in self._consumed:
            LOG.info("Consuming %s again; resyncing", queue)
            self.resubscriptions += 1
            self._on_loss()
        self._consumed.add(queue)

    def _screened(self, channel: Any, queue: str, deliver: Callable[[Any], None]) -> Any:
        def screen(message: Any) -> None:
            reason = limits.objection(message.body, (message.headers or {}).get("compression"))
            if reason is None:
                deliver(message)
                return
            LOG.warning("Refusing a message on %s: %s; resyncing", queue, reason)
            channel.basic_ack(message.delivery_tag)  # A stream takes no rejection.
            self.refused += 1
            self._on_loss()

        return screen
