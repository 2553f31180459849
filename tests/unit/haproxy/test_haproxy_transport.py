import contextlib
import tempfile
import threading
import time
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import pytest

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.haproxy.api.runtime_api import RuntimeApi
from neutron_lsn.haproxy.api.transport import AdminSocket
from neutron_lsn.haproxy.settings import HaproxySettings
from tests.support.haproxy.model import HaproxyModel

ADDRESS = "192.0.2.10"


class SlowToDelete(StreamRequestHandler):
    def handle(self):
        line = self.rfile.readline().decode().strip()
        if line.startswith("del map"):
            self.server.resumed.wait()
            time.sleep(0.05)
        with contextlib.suppress(BrokenPipeError):
            self.wfile.write(self.server.proxy.admin(line).encode())


@pytest.fixture
def server():
    """It has yet to run a removal that has timed out."""
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's path is too long for a socket.
        ThreadingUnixStreamServer(path := f"{folder}/lsn.sock", SlowToDelete) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.proxy, server.resumed = HaproxyModel(path), threading.Event()
        server.proxy.rows.append((ADDRESS, "old"))
        server.api = RuntimeApi(path, AdminSocket(path, HaproxySettings(timeout=1)))
        try:
            server.api.vet()
            with pytest.raises(BackendUnreachable, match="has not answered"):
                server.api.write([server.api.to_remove(ADDRESS)])
            yield server
        finally:
            server.resumed.set()
            server.shutdown()


def test_a_write_that_timed_out_has_run_before_the_map_is_read_again(server):
    server.resumed.set()
    server.api.vet()
    assert server.proxy.rows == []


def test_a_write_that_never_ends_costs_one_more_timeout(server):
    server.api.vet()
    began = time.monotonic()
    server.api.vet()
    assert (time.monotonic() - began < 1, server.proxy.rows) == (True, [(ADDRESS, "old")])
