"""A short timeout for the one request that must time out. A busy machine would fail the others."""

from unittest import mock

from neutron_lsn.http_client.connections import Connections


def hasty_with(*request):
    """A context manager. `request` is a method and a target."""
    send = Connections.send

    def send_hastily(self, method, target, body, headers, timeout):
        timeout = 0.3 if (method, target) == request else timeout
        return send(self, method, target, body, headers, timeout)

    return mock.patch.object(Connections, "send", send_hastily)
