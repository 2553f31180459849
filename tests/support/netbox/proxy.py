"""A proxy on loopback that counts the requests to NetBox, and spoils those it is told to."""

import contextlib
import http.client
import http.server
import threading
import urllib.parse


class Proxy(http.server.ThreadingHTTPServer):
    def __init__(self, netbox_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.netbox_port = netbox_port
        #: Each is "METHOD /path".
        self.requests = []
        #: The query parameters to drop, as NetBox does with filters that it does not know.
        self.ignored_filters = ()
        #: Headers to put into each reply, in place of NetBox's.
        self.headers = {}
        self.closing = threading.Event()
        self._faults = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def spoil(self, fault, request="", times=1000):
        """`fault` is "lose the reply", "hang", a function to call beforehand, or a status.

        A status may be paired with a value for Retry-After.
        """
        self._faults += [(request, fault)] * times

    def mend(self):
        self._faults = []

    def fault_for(self, request):
        for entry in self._faults:
            if all(word in request for word in entry[0].split()):
                self._faults.remove(entry)
                return entry[1]
        return None

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def _relay(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {path}")
        fault = self.server.fault_for(f"{self.command} {path}")
        if fault == "hang":
            self.server.closing.wait(30)
        elif isinstance(fault, int):
            self.send_error(fault)
        elif isinstance(fault, tuple):
            self.send_response(fault[0])
            self.send_header("Retry-After", fault[1])
            self.end_headers()
        else:
            if callable(fault):
                fault()
            reply, content = self._ask_netbox(path, query, body)
            if fault != "lose the reply":
                self.send_response(reply.status)
                for name in ("API-Version", "Content-Type", "ETag"):
                    self.send_header(name, self.server.headers.get(name, reply.getheader(name, "")))
                self.end_headers()
                self.wfile.write(content)

    def _ask_netbox(self, path, query, body):
        pairs = urllib.parse.parse_qsl(query, keep_blank_values=True)
        kept = [pair for pair in pairs if not pair[0].startswith(self.server.ignored_filters)]
        netbox = http.client.HTTPConnection("127.0.0.1", self.server.netbox_port, timeout=120)
        with contextlib.closing(netbox):
            target = f"{path}?{urllib.parse.urlencode(kept)}"
            netbox.request(self.command, target, body, dict(self.headers))
            reply = netbox.getresponse()
            return reply, reply.read()

    do_GET = do_POST = do_PATCH = do_DELETE = _relay  # noqa: N815

    def log_message(self, *arguments):
        pass
