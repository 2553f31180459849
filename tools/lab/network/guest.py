"""A guest: a network namespace on a simulated switch, with a real DHCP client."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tools.lab.network.ipv6 import skip_duplicate_address_detection
from tools.lab.servers import program, require

# udhcpc's own script would rewrite the host's resolv.conf. This one only prints the lease.
_PRINT_LEASE = '#!/bin/sh\n[ "$1" != bound ] || env\n'
_FETCH = """\
import http.client, json, sys
connection = http.client.HTTPConnection(sys.argv[1], timeout=5)
connection.request("GET", "/openstack/latest/meta_data.json", headers={"X-Instance-ID": "forged"})
reply = connection.getresponse()
print(json.dumps(json.load(reply) if reply.status == 200 else reply.status))
"""
# udhcpc would rebind only after hours, so this sends the one packet of RFC 2131, 4.3.2 itself.
_REBIND = """\
import json, socket, struct, sys
mac, address = bytes.fromhex(sys.argv[1].replace(":", "")), socket.inet_aton(sys.argv[2])
layout = "!4BI4x4s12x16s192x4s4B"
request = struct.pack(layout, 1, 1, 6, 0, 7, address, mac, b"c\\x82Sc", 53, 1, 3, 255)
client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
client.bind(("", 68))
client.settimeout(1.5)
client.sendto(request.ljust(300, bytes(1)), ("255.255.255.255", 67))
answers = []
try:
    for _ in range(5):
        reply, (server, _) = client.recvfrom(2000)
        answers.append(({5: "ACK", 6: "NAK"}[reply[242]], server))
except TimeoutError:
    pass
print(json.dumps(answers))
"""


def require_data_plane():
    require(os.geteuid() == 0, "root, for network namespaces")
    program("dnsmasq", "dnsmasq-base")
    program("udhcpc", "udhcpc")
    program("ip", "iproute2")


def _ip(*arguments, check=True):
    command = [program("ip", "iproute2"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=check, timeout=60)


class Guest(contextlib.ExitStack):
    def __init__(self, bridge, mac_address, directory):
        super().__init__()
        self.name = f"guest-{uuid.uuid4().hex[:8]}"
        self.mac_address = mac_address
        self._script = directory / "print-lease"
        self._script.write_text(_PRINT_LEASE)
        self._script.chmod(0o755)
        _ip("netns", "add", self.name)
        self.callback(_ip, "netns", "delete", self.name)
        skip_duplicate_address_detection(self.name, check=False)
        _ip("link", "add", self.name, "type", "veth", "peer", "eth0", "netns", self.name)
        self.callback(_ip, "link", "delete", self.name)
        _ip("link", "set", self.name, "master", bridge, "up")
        _ip("-n", self.name, "link", "set", "eth0", "address", mac_address, "up")

    def lease(self, tries=5, more=()):
        """What udhcpc learns, or None. The guest then takes the address, and no route."""
        client = [program("udhcpc", "udhcpc"), "-i", "eth0", "-f", "-q", "-n", "-T", 1, "-t", tries]
        client += ["-s", self._script, "-O", "staticroutes", "-O", "mtu", *more]
        result = _ip("netns", "exec", self.name, "env", "-i", *client, check=False)
        self.client_log = result.stderr
        if result.returncode:
            return None
        lease = dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)
        _ip("-n", self.name, "address", "replace", f"{lease['ip']}/{lease['mask']}", "dev", "eth0")
        return lease

    def answers_to_rebinding(self, address):
        """Broadcast a request to extend a lease. Returns each answer's type and server."""
        script = [sys.executable, "-I", "-S", "-c", _REBIND, self.mac_address, address]
        return sorted(map(tuple, json.loads(_ip("netns", "exec", self.name, *script).stdout)))

    def metadata(self, proxy_address):
        """The headers that reached the metadata server, or the status of a refusal."""
        fetch = [sys.executable, "-I", "-S", "-c", _FETCH, proxy_address]
        return json.loads(_ip("netns", "exec", self.name, *fetch).stdout)


class _EchoHeaders(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(dict(self.headers)).encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def metadata_server():
    """Stands where Nova's would, on loopback. Yields its port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _EchoHeaders) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
