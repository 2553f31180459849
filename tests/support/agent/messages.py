"""Messages as oslo.messaging puts them on the wire. Payloads are JSON text, of any depth."""

import json


def _wrapped(message, payload, envelope=True):
    text = json.dumps(message).replace('"PAYLOAD"', payload)
    return (
        json.dumps({"oslo.version": "2.0", "oslo.message": text}) if envelope else text
    ).encode()


def notification(event_type, payload, envelope=True):
    message = {"message_id": "1", "publisher_id": "network.ctl1", "event_type": event_type}
    return _wrapped(message | {"priority": "INFO", "payload": "PAYLOAD"}, payload, envelope)


def cast(method, payload):
    return _wrapped({"method": method, "args": {"payload": "PAYLOAD"}}, payload)
