"""A stretch of network that a test can break, as a load balancer in front of one or more API processes."""

import itertools
import select
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Wire:
    def __init__(self, *urls, host="127.0.0.1"):
        self._servers = itertools.cycle([(urlsplit(url).hostname, urlsplit(url).port) for url in urls])
        self._listener = socket.create_server((host, 0))
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"
        self.relay_ports = []
        self._relays = []
        # These two touch WebSockets only.
        self.blocked = self.swallow_answers = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._listener)
        self._listener.close()
        self.cut()

    def cut(self, *, stay_down=False):
        self.blocked = stay_down
        while self._relays:
            _end(self._relays.pop())
        self.swallow_answers = False

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=[self._listener.accept()[0]], daemon=True).start()

    def _carry(self, near):
        with suppress(OSError), near:
            first = near.recv(65536)
            relay = b"upgrade: websocket" in first.lower()
            if relay and self.blocked:
                return
            with socket.create_connection(self._next(relay)) as far:
                if relay:
                    self._relays.append(near)
                    self.relay_ports.append(far.getpeername()[1])
                far.sendall(first)
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    if not (relay and source is far and self.swallow_answers):
                        (far if source is near else near).sendall(data)

    def _next(self, relay):
        """A relay always comes back to another process than it left, where there is one."""
        server = next(self._servers)
        return next(self._servers) if relay and self.relay_ports[-1:] == [server[1]] else server


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
