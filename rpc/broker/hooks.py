"""The private parts of oslo.messaging, kombu and amqp that we rely on, checked at start.

If a library renamed one that we override, our limits on input would be off without any error.
"""

import inspect
import pkgutil
from importlib import metadata
from typing import Any

import amqp
from oslo_config import cfg
from oslo_messaging._drivers import amqpdriver

from ..errors import BusMisconfigured

_HOOKS = (
    "oslo_messaging.server:MessageHandlingServer._on_incoming",
    "oslo_messaging.server:MessageHandlingServer._process_incoming",
    "oslo_messaging._drivers.amqpdriver:QManager.get",
    "oslo_messaging._drivers.common:ConfigOptsProxy",
    "oslo_messaging._drivers.common:PURPOSE_LISTEN",
    "oslo_messaging._drivers.impl_rabbit:Connection.ensure_connection",
    "kombu.transport:TRANSPORT_ALIASES",
    "kombu.transport.pyamqp:Transport.Connection",
    "kombu.transport.pyamqp:Connection.Channel",
    "kombu.transport.pyamqp:Channel.basic_consume",
    "kombu.transport.pyamqp:Channel.queue_declare",
)


def require_all() -> None:
    """Raises BusMisconfigured."""
    for hook in _HOOKS:
        try:
            pkgutil.resolve_name(hook)
        except (AttributeError, ImportError):
            raise missing(hook) from None
    # amqp ignores an argument that it does not know.
    if "frame_handler" not in inspect.signature(amqp.Connection).parameters:
        raise missing("amqp.connection:Connection(frame_handler)")


def missing(hook: str) -> BusMisconfigured:
    library = hook.partition(".")[0].replace("_", ".")
    problem = f"it lacks {hook.replace(':', '.')}; install an older version, or a newer neutron-lsn"
    return BusMisconfigured(f"{library} {metadata.version(library)}", problem)


def require_queue_counter(conf: cfg.ConfigOpts) -> None:
    """The queue manager keeps a counter in a file, and would fail only at the first call."""
    rabbit = conf.oslo_messaging_rabbit
    try:
        amqpdriver.QManager(rabbit.hostname, rabbit.processname).get()
    except OSError as error:
        option = "[oslo_messaging_rabbit] use_queue_manager"
        raise BusMisconfigured(option, f"it cannot keep its counter: {error}") from None


def handle_in_the_listener(consumer: Any) -> None:
    """Handle messages in the listener's thread, so that a backlog stays in the broker.

    Only one message at a time is then in memory. By default, oslo.messaging decodes all that the
    broker sends, and queues it for its executor without a limit. No option changes that: it
    acknowledges casts at once, which defeats the prefetch limit.
    """
    process = consumer._process_incoming

    def handle(batch: list[Any]) -> None:
        process(batch)
        batch.clear()  # The listener keeps the list while it decodes the next message.

    consumer._on_incoming = handle
