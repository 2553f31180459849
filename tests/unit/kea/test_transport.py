import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.kea.api.transport import HttpTransport
from neutron_lsn.kea.settings import KeaSettings


@contextlib.contextmanager
def server_that_answers(*statuses):
    """Yields a function that sends a command, and the client's port for each request."""
    remaining, ports = list(statuses), []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            ports.append(self.client_address[1])
            self.send_response(status := remaining.pop(0))
            body = b'[{"result": 0}]' if status == 200 else b'{"result": 408}'
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        transport = HttpTransport(f"http://127.0.0.1:{server.server_port}/", KeaSettings({}, ()))
        try:
            yield lambda: transport.send({"command": "status-get"}, 5), ports
        finally:
            server.shutdown()


def test_a_request_that_kea_has_given_up_is_sent_again_on_a_new_connection():
    with server_that_answers(408, 200) as (send, ports):
        assert (send(), len(set(ports))) == ({"result": 0}, 2)


def test_a_connection_is_reused_but_not_when_kea_may_be_dropping_it(monkeypatch):
    with server_that_answers(200, 200, 200) as (send, ports):
        send()
        send()
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 29)
        monkeypatch.setattr("neutron_lsn.kea.api.transport.time", later)
        send()
    assert ports[0] == ports[1] != ports[2]


def test_a_second_timeout_counts_as_an_outage():
    with server_that_answers(408, 408) as (send, _), pytest.raises(BackendUnreachable, match="408"):
        send()
