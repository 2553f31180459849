"""The metadata proxy of one LSN port. It adds the instance's signed id to requests for Nova."""

import contextlib
import hashlib
import hmac
import http.client
import ipaddress
import logging
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .api.options import SECRET
from .state import Lsn, LsnPort

LOG = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30


class MetadataProxy(ThreadingHTTPServer):
    """Listens inside the port's namespace, and reaches Nova from the simulator's namespace."""

    def __init__(self, listener: socket.socket, lsn: Lsn, port: LsnPort) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.lsn = lsn
        self.port = port
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: MetadataProxy
    timeout = _TIMEOUT_SECONDS

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        LOG.debug(format, *args)

    def _forward(self) -> None:
        proxy, address = self.server.lsn.proxy, self.client_address[0]
        host = self.server.port.metadata_hosts.get(address)
        if host is None or proxy.server_ip is None:
            self.send_error(404, "No instance has this address")
            return
        if ipaddress.IPv4Address(proxy.server_ip).is_link_local:
            self.send_error(502, "The simulator never calls a link-local address")
            return
        secret, instance_id = proxy.options.get(SECRET, ""), host["instance_id"]
        signature = hmac.new(secret.encode(), instance_id.encode(), hashlib.sha256).hexdigest()
        # None of the guest's headers is passed on, so it cannot impersonate another instance.
        headers = {
            "X-Forwarded-For": address,
            "X-Instance-ID": instance_id,
            "X-Tenant-ID": host["tenant_id"],
            "X-Instance-ID-Signature": signature,
        }
        nova = http.client.HTTPConnection(proxy.server_ip, proxy.server_port, _TIMEOUT_SECONDS)
        try:
            with contextlib.closing(nova):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                nova.request(self.command, self.path, body, headers)
                response = nova.getresponse()
                content = response.read()
        except (OSError, ValueError, http.client.HTTPException):
            self.send_error(502, "The metadata server does not answer")
            return
        self.send_response(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type", "text/plain"))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = _forward  # noqa: N815
