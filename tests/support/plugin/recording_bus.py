"""A stand-in for the broker inside a neutron-server. It records what is sent, and answers calls."""

import dataclasses

import oslo_messaging
from oslo_serialization import jsonutils

#: The answers of an LSN agent that has built nothing, and with which guests would lose nothing.
NOTHING_AMISS = {
    "losses": lambda host, network_ids: dict.fromkeys(network_ids, ()),
    "report": lambda host, network_id: {"lsn_id": None, "port_ids": [], "unserved": []},
}


@dataclasses.dataclass(frozen=True)
class Message:
    topic: str
    #: None for a fanout, or for a message that any one consumer takes.
    host: str | None
    method: str
    arguments: dict


class RecordingBus:
    """Takes the place of an oslo.messaging driver."""

    def __init__(self):
        self.messages = []
        #: By method, a function of the host and the call's arguments. Any other call times out.
        self.answers = {}

    def reset(self):
        self.messages.clear()
        self.answers.clear()

    def sent(self, method, host=None):
        return [m for m in self.messages if m.method == method and host in (None, m.host)]

    def send(self, target, context, message, wait_for_reply=None, **options):
        method, arguments = message["method"], through_the_wire(message.get("args", {}))
        self.messages.append(Message(target.topic, target.server, method, arguments))
        if not wait_for_reply:
            return None
        if method not in self.answers:
            raise oslo_messaging.MessagingTimeout(f"nobody answers {method}")
        return through_the_wire(self.answers[method](target.server, **arguments))

    def require_features(self, requeue=False):
        pass

    def cleanup(self):
        pass


def through_the_wire(value):
    return jsonutils.loads(jsonutils.dumps(value))
