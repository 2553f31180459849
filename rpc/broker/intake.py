"""Watching what oslo.messaging hides: reconnections, and messages before they are decoded.

oslo.messaging has no hook for either, so we install a kombu transport with a custom channel.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import kombu.transport
from amqp.method_framing import frame_handler
from kombu.transport import pyamqp

from . import hooks
from .limits import LARGEST_BYTES, QUEUE_BOUND, QUEUE_BYTES
from .pacing import Pacer
from .screen import Screen
from .truncation import Truncator

LOG = logging.getLogger(__name__)


class Intake:
    def __init__(self, on_loss: Callable[[], None], on_refusal: Callable[[], None]) -> None:
        """`on_loss` is called whenever an event may have been lost.

        If a refused message is the cause, `on_refusal` is called instead. A tenant may be able to
        cause refusals at will, so `on_refusal` should rate-limit its work.
        """
        self._on_loss, self._on_refusal = on_loss, on_refusal
        self._screens: defaultdict[str, Screen] = defaultdict(Screen)
        self._consumed: set[str] = set()
        #: By bounded queue, since the last resync that it has caused.
        self._bytes_taken: dict[str, int] = {}
        self.refused = 0
        self.resubscriptions = 0

    def install(self, bounded_queues: Collection[str] = ()) -> None:
        """Install the transport process-wide, before the first connection: kombu caches it."""
        hooks.require_all()
        self._bytes_taken = dict.fromkeys(bounded_queues, 0)
        intake = self

        class Channel(pyamqp.Channel):
            #: True during basic_consume. Messages that arrive then are decoded, but not handled.
            is_subscribing = False

            def queue_declare(self, queue: str = "", **options: Any) -> Any:
                if queue in bounded_queues:  # oslo.messaging has no option for this.
                    options["arguments"] = (options.get("arguments") or {}) | QUEUE_BOUND
                return super().queue_declare(queue, **options)

            def basic_consume(self, queue: str, callback: Any, **options: Any) -> Any:
                # Do not screen replies: we asked for them, and they grow with the cloud.
                if queue.startswith("reply_"):
                    return super().basic_consume(queue, callback=callback, **options)
                screened = intake._screened(self, queue, callback)
                self.connection.screened_channels.add(self.channel_id)
                self.is_subscribing = True
                try:
                    tag = super().basic_consume(queue, callback=screened, **options)
                finally:
                    self.is_subscribing = False
                intake._note_subscription(queue)
                return tag

        class Connection(pyamqp.Connection):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                self.screened_channels: set[int] = set()
                super().__init__(*arguments, frame_handler=_truncating_handler, **options)

            def connect(self, *arguments: Any) -> None:
                super().connect(*arguments)
                # oslo.messaging sets this timeout only once the channel is open and its queues are
                # declared. If the broker fell silent before that, the thread would wait for ever.
                self.sock.settimeout(self.heartbeat or None)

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

    def _note_size(self, queue: str, size: int) -> None:
        """A full queue drops messages unannounced. We then take more than this much from it."""
        if queue in self._bytes_taken:
            self._bytes_taken[queue] += size
            if self._bytes_taken[queue] > QUEUE_BYTES // 4:
                self._bytes_taken[queue] = 0
                self._on_refusal()

    def _screened(self, channel: Any, queue: str, deliver: Callable[[Any], None]) -> Any:
        @Pacer().reading_a_message()
        def screen(message: Any) -> None:
            self._note_size(queue, len(message.body))
            verdict = self._screens[queue].judge(
                message.body,
                (message.headers or {}).get("compression"),
                redelivered=message.delivery_info["redelivered"],
                piling_up=channel.is_subscribing,
            )
            if verdict.is_delivered:
                deliver(message)
                return
            channel.basic_ack(message.delivery_tag)  # Stream queues do not support reject.
            if verdict.refusal:
                LOG.warning("Refusing a message on %s: %s; resyncing", queue, verdict.refusal)
                self.refused += 1
                self._on_refusal()

        return screen


def _truncating_handler(connection: Any, on_method: Callable[..., None]) -> Truncator:
    """Truncate bodies one byte past the limit, so that they are still refused as too large."""
    handle = frame_handler(connection, on_method)
    return Truncator(handle, connection.screened_channels, LARGEST_BYTES + 1)
