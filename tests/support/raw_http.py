"""A loopback server that answers with whatever bytes a test gives it, at the pace that it sets."""

import contextlib
import socketserver
import threading
import time

LOGGED_IN = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class RawServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, converse):
        """`converse` is called with the socket of each connection."""
        super().__init__(("127.0.0.1", 0), None)
        self._converse = converse
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # The client has had enough.
            self._converse(request)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def after_login(answer):
    """A conversation that accepts the login, and leaves the first GET to `answer`."""

    def converse(connection):
        while received := connection.recv(65536):
            if received.startswith(b"GET"):
                answer(connection)
                return
            if b"password=" in received:
                connection.sendall(LOGGED_IN)

    return converse


def trickle(connection, content, pause=0.02):
    for byte in content:
        connection.sendall(bytes([byte]))
        time.sleep(pause)
