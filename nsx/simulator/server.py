"""One controller's HTTP listener."""

import contextlib
import json
import logging
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from . import control
from .cluster import Cluster, Reply

LOG = logging.getLogger(__name__)


class ControllerServer(ThreadingHTTPServer):
    """Serves from a thread of its own, from its creation until `stop`."""

    request_queue_size = 128

    def __init__(
        self,
        cluster: Cluster,
        host: str = "127.0.0.1",
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.cluster = cluster
        self.connections: set[socket.socket] = set()
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        shown_host = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{shown_host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if isinstance(sys.exception(), OSError):  # The client left, or rejected our certificate.
            LOG.debug("Lost %s: %s", client_address, sys.exception())
        else:
            LOG.exception("Failed to answer %s", client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ControllerServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # A reply's headers and body then leave together.

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def version_string(self) -> str:
        return self.server.cluster.server_header

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        LOG.debug(format, *args)

    def _answer(self) -> None:
        length = self.headers.get("Content-Length", "0")
        body = self.rfile.read(int(length) if length.isdecimal() else 0).decode(errors="replace")
        cluster = self.server.cluster
        reply: Reply | None
        if self.path.startswith(control.PREFIX):
            reply = control.handle(cluster, self.command, self.path, body)
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = cluster.handle(self.server.url, self.command, self.path, headers, body)
        if reply is None:
            self.close_connection = True
        else:
            self._send(reply)

    def _send(self, reply: Reply) -> None:
        is_json = isinstance(reply.body, dict)
        content = (json.dumps(reply.body) if is_json else str(reply.body or "")).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json" if is_json else "text/plain")
        self.send_header("Content-Length", str(len(content)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _answer  # noqa: N815
