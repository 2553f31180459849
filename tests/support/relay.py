"""A TCP relay on loopback whose connections can fall silent, as behind a failed router."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._muted = [], set()
        #: Whether new connections are silent too.
        self._is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Nothing passes, and nothing is closed."""
        self._is_cut = True
        self._muted.update(self._sockets)

    def restore(self):
        """For new connections. The old ones stay silent."""
        self._is_cut = False

    def close(self):
        for end in (self._listener, *self._sockets):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                ends = client, socket.create_connection(("127.0.0.1", self._target_port))
            except OSError:
                client.close()
                continue
            self._sockets += ends
            self._muted.update(ends if self._is_cut else ())
            for source, sink in (ends, reversed(ends)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=(source, sink), daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
        if source not in self._muted:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
