"""A real HAProxy on the configuration that etc/ ships, and a stand-in for Nova behind it."""

import contextlib
import hashlib
import hmac
import http.client
import json
import socket
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from neutron_lsn.backend.errors import BackendError
from neutron_lsn.haproxy.api.transport import AdminSocket
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tools import CLONE
from tools.lab.kea.install import installed_haproxy
from tools.lab.network.guest import require_data_plane
from tools.lab.processes import Process
from tools.lab.servers import program
from tools.lab.waiting import soon

SHIPPED = CLONE / "etc/neutron-lsn-haproxy.cfg"
MANUAL = (CLONE / "docs/metadata.md").read_text()
SECRET = "SECRET"


def signature_of(instance_id, secret=SECRET):
    return hmac.new(secret.encode(), instance_id.encode(), hashlib.sha256).hexdigest()


class _NovaHandler(BaseHTTPRequestHandler):
    """It checks the signature as Nova does, and answers with the headers that it got."""

    def do_GET(self):
        nova = self.server
        if nova.virtual_host not in (None, self.headers["Host"]):
            return self._answer(404)
        if self.path == "/":
            return self._answer(200)
        instance_id = self.headers.get("X-Instance-ID", "")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        nova.heard.append((instance_id, self.path))
        if nova.work(instance_id) == "crash":
            return None
        is_signed = self.headers["X-Instance-ID-Signature"] == signature_of(
            instance_id, nova.secret
        )
        body = json.dumps([(name.lower(), value) for name, value in self.headers.items()]).encode()
        return self._answer(200 if is_signed else 403, body)

    def do_POST(self):
        self.do_GET()

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Nova(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _NovaHandler, bind_and_activate=False)
        self.secret, self.virtual_host, self.tls = SECRET, None, None
        #: The instance and the path of each request, and what is called before it is answered.
        self.heard, self.work = [], lambda instance_id: None
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # Its own method would ask DNS for its name.
        self.server_activate()
        self.server_port = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # The proxy has hung up, as after a check.
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)

    def stop(self):
        self.shutdown()
        self.server_close()


class Connection(http.client.HTTPConnection):
    """From a namespace. It is never opened a second time."""

    auto_open = False

    def __init__(self, namespace, host, source=""):
        super().__init__(host)
        self.sock = call_in(namespace, lambda: socket.create_connection((host, 80), 3, (source, 0)))

    def headers_at_nova(self, method="GET", headers=None):
        """Pairs of a name and a value; or the status of a refusal."""
        self.request(method, "/openstack/latest/meta_data.json", headers=headers or {})
        reply = self.getresponse()
        body = reply.read()
        return [tuple(pair) for pair in json.loads(body)] if reply.status == 200 else reply.status

    def identity(self):
        if isinstance(found := self.headers_at_nova(), int):
            return found
        names = ("x-instance-id", "x-tenant-id", "x-instance-id-signature")
        return tuple(dict(found)[name] for name in names)


class HaproxyDaemon(contextlib.ExitStack):
    """Without a namespace it makes one, in which any address of the documentation is a guest's."""

    def __init__(self, namespace=None, address="127.0.0.1", suite=None):
        super().__init__()
        require_data_plane()
        self.command, self.address = installed_haproxy(suite), address
        self.namespace = self._add_namespace() if namespace is None else namespace
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.file, self.map = SHIPPED, str(self.folder / "lsn.map")
        Path(self.map).touch()
        #: The agent's way to the admin socket, which a test can take away.
        self.name = str(self.folder / "agent.sock")
        Path(self.name).symlink_to(own := self.folder / "lsn.sock")
        self.admin = AdminSocket(str(own), HaproxySettings()).send
        agents = AdminSocket(self.name, HaproxySettings(timeout=1))
        self.send, self.is_open_to_anyone = agents.send, agents.is_open_to_anyone
        self.nova = self.start_nova()
        self.variables = {"LSN_LISTEN": f"{address}:80", "LSN_SOCKET": str(own)}
        self.variables |= {"LSN_NOVA": f"127.0.0.1:{self.nova.server_port}", "LSN_MAP": self.map}
        self.variables["LSN_LOG"] = "stdout"

    def start(self, *arguments):
        inside = [program("ip", "iproute2"), "netns", "exec", self.namespace] * bool(self.namespace)
        command = [*inside, *self.command, "-db", "-f", self.file, *arguments]
        self.process = Process(command, self.folder / f"{uuid.uuid4()}.log", **self.variables)
        self.callback(self.process.kill)
        self.process.wait_until(self._answers)
        return self

    def restart(self):
        self.process.kill()
        self.start()

    def reload(self):
        self.start("-sf", self.process.pid)

    @contextlib.contextmanager
    def cut_off(self):
        """From the agent alone. It goes on answering guests."""
        aside = Path(self.name).rename(self.folder / "aside")
        try:
            yield
        finally:
            aside.rename(self.name)

    @contextlib.contextmanager
    def without_nova(self):
        """It begins and ends once the proxy has noticed."""
        self.nova.stop()
        try:
            soon(lambda: ",UP" not in self.admin("show stat lsn_nova 4 -1"))
            yield
        finally:
            self.nova = self.start_nova(self.nova.server_port)
        soon(lambda: ",UP" in self.admin("show stat lsn_nova 4 -1"))

    def connect(self, source):
        return contextlib.closing(Connection(self.namespace, self.address, source))

    def ask(self, source):
        with self.connect(source) as connection:
            return connection.identity()

    def _answers(self):
        with contextlib.suppress(BackendError):
            return f"Pid: {self.process.pid}\n" in self.admin("show info")
        return False

    def _add_namespace(self):
        ip("netns", "add", name := f"proxy-{uuid.uuid4().hex[:8]}")
        self.callback(ip, "netns", "delete", name)
        ip("-n", name, "link", "set", "lo", "up")
        for prefix in ("192.0.2.0/24", "203.0.113.0/24"):
            ip("-n", name, "route", "add", "local", prefix, "dev", "lo")
        return name

    def start_nova(self, port=0):
        nova = call_in(self.namespace, lambda: Nova(port)) if self.namespace else Nova(port)
        self.callback(nova.stop)
        return nova
