import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.kea.transport import HttpTransport


def send_to_a_server_that_answers(*statuses):
    remaining = list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status := remaining.pop(0))
            self.end_headers()
            self.wfile.write(b'[{"result": 0}]' if status == 200 else b'{"result": 408}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        transport = HttpTransport(f"http://127.0.0.1:{server.server_port}/", KeaSettings({}, ()))
        try:
            return transport.send({"command": "status-get"}, 5)
        finally:
            server.shutdown()


def test_a_request_on_a_connection_that_kea_has_given_up_is_sent_again():
    assert send_to_a_server_that_answers(408, 200) == {"result": 0}


def test_a_second_timeout_counts_as_an_outage():
    with pytest.raises(BackendUnreachable, match="HTTP 408"):
        send_to_a_server_that_answers(408, 408)
