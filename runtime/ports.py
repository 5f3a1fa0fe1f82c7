"""The API's listening socket, and loopback ports for the embedded services."""

import errno
import json
import random
import socket

from runtime import home
from runtime.errors import CommandError

LOOPBACK = "127.0.0.1"
# Below the range that systems lend to outgoing connections, any of which could take a port while its service restarts.
_CANDIDATES = range(15000, 32000)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is in use; choose another with --port.") from None
        raise CommandError(f"Cannot listen on {host} port {port} ({error}); check --host and --port.") from None
    # Accepted connections inherit this; a server that is handed a socket does not always set it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def choose(name: str) -> int:
    """A free port for this service: the one that it had last time if possible, so that links keep working."""
    chosen: dict[str, int] = home.read_json("ports.json")
    if name in chosen and _is_free(chosen[name]):
        return chosen[name]
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        if port not in chosen.values() and _is_free(port):
            home.write("ports.json", json.dumps(chosen | {name: port}))
            return port
    raise CommandError(f"No loopback port is free for {name}.")


def answers(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
