"""/metrics and /health, over HTTP."""

import json
import logging
import socket
import threading
from collections.abc import Iterable
from wsgiref import simple_server
from wsgiref.types import StartResponse, WSGIEnvironment

import prometheus_client
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from .health import Health

LOG = logging.getLogger(__name__)


class _Handler(simple_server.WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *arguments: object) -> None:  # noqa: A002
        LOG.debug("%r", format % arguments)


class _Ipv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


class MonitoringServer:
    def __init__(self, host: str, port: int, metrics: Collector, health: Health) -> None:
        """Raises OSError if it cannot listen."""
        registry = prometheus_client.CollectorRegistry()
        registry.register(metrics)
        prometheus_client.ProcessCollector(registry=registry)
        self._serve_metrics = prometheus_client.make_wsgi_app(registry)
        self._health = health
        kind = _Ipv6Server if ":" in host else ThreadingWSGIServer
        self._server = simple_server.make_server(host, port, self._route, kind, _Handler)

    def start(self) -> None:
        """It serves until the process ends."""
        self._health.start()
        threading.Thread(target=self._server.serve_forever, name="monitoring", daemon=True).start()

    def _route(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            metrics: Iterable[bytes] = self._serve_metrics(environ, start_response)
            return metrics
        if environ["PATH_INFO"] == "/health":
            problems = self._health.problems()
            status = "503 Service Unavailable" if any(problems.values()) else "200 OK"
            body = {part: problem or "ok" for part, problem in problems.items()}
        else:
            status, body = "404 Not Found", {"error": "there are only /metrics and /health"}
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode() + b"\n"]
