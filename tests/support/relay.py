"""A relay whose connections can fall silent, as behind a failed router."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target, path=None):
        """`target` is a port on loopback, or a Unix socket. It listens on `path`, or on a port."""
        self._target = target
        if path:
            self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.port = self._listener.getsockname()[1]
        self._sockets, self._muted = set(), set()
        #: Whether new connections are silent too.
        self._is_cut = False
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Nothing passes, and nothing is closed."""
        with self._lock:
            self._is_cut = True
            self._muted.update(self._sockets)

    def restore(self):
        """For new connections. The old ones stay silent."""
        self._is_cut = False

    def reset(self):
        """As `restore`, but the old connections end, so that nobody waits for a timeout."""
        with self._lock:
            self._is_cut, silent = False, list(self._muted)
        self._end(silent)

    def close(self):
        self._end([self._listener, *self._sockets])

    def _end(self, ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        with self._lock:
            self._sockets.difference_update(ends)
            self._muted.difference_update(ends)

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        is_port = isinstance(self._target, int)
        server = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        ends = client, server
        try:
            server.connect(("127.0.0.1", self._target) if is_port else str(self._target))
        except OSError:
            self._end(ends)
            return
        for end in ends:
            if end.family == socket.AF_INET:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._lock:
            self._sockets.update(ends)
            self._muted.update(ends if self._is_cut else ())
        back = threading.Thread(target=self._copy, args=(server, client), daemon=True)
        back.start()
        self._copy(client, server)
        back.join()
        if client not in self._muted:
            self._end(ends)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
        if source not in self._muted:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
