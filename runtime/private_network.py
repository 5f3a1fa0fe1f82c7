"""Runs a program in a network namespace of its own, where only Unix sockets lead to its ports.

    python -I -S private_network.py SOCKET=PORT... -- PROGRAM ARGUMENT...

This process becomes the program, and a child of it relays. It is on the path of every start, so it imports little.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from _thread import start_new_thread
from contextlib import suppress

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_LONGEST_SOCKET_PATH = 100
_CHUNK = 2**16


def is_allowed(socket_path: str) -> bool:
    """Tries it in a child: some systems grant the namespace but not its loopback, and some disks hold no socket."""
    if sys.platform != "linux":
        return False
    if (pid := os.fork()) == 0:
        code = 1
        try:
            _enter()
            os.chdir(os.path.dirname(socket_path))
            _listen(os.path.basename(socket_path))
            code = 0
        finally:
            os._exit(code)
    return os.waitpid(pid, 0)[1] == 0


def command(sockets: dict[str, int], argv: list[str]) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, *(f"{path}={port}" for path, port in sockets.items()), "--", *argv]


_folders: dict[tuple[int, str], int] = {}


def short_path(path: str) -> str:
    """A name for a socket that fits in a socket's address, however long its path is. Valid while this process lives."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH and path.isascii() and not {*path} & {*" #?%"}:
        return path
    folder, name = os.path.split(path)
    if (key := (os.getpid(), folder)) not in _folders:
        _folders[key] = os.open(folder, os.O_RDONLY)
    return f"/proc/{os.getpid()}/fd/{_folders[key]}/{name}"


def _enter() -> None:
    """Root needs no more than the network's namespace. Anyone else stays who they are, in a user namespace."""
    user, group, libc = os.geteuid(), os.getegid(), ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNET):
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "The system refuses a network namespace")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _listen(path: str) -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(128)
    return listener


def _accept(listener: socket.socket, port: int) -> None:
    try:
        while True:
            start_new_thread(_relay, (listener.accept()[0], port))
    finally:
        os._exit(1)


def _relay(outer: socket.socket, port: int) -> None:
    """Temporal's Python client can use a Unix socket only as a proxy, and so opens with CONNECT. Others just talk."""
    with outer, socket.socket() as inner, suppress(OSError):
        inner.connect(("127.0.0.1", port))
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opening = outer.recv(_CHUNK)
        if opening.startswith(b"CONNECT "):
            while not opening.endswith(b"\r\n\r\n") and (more := outer.recv(_CHUNK)):
                opening = opening[-3:] + more
            outer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            inner.sendall(opening)
        # Each direction has its own descriptors, so that neither closes one under the other.
        start_new_thread(_copy, (inner.dup(), outer.dup()))
        _copy(outer, inner)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with source, target:
        with suppress(OSError):
            while data := source.recv(_CHUNK):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def _main(arguments: list[str]) -> None:
    split = arguments.index("--")
    _enter()
    listeners = {_listen(path): int(port) for path, _, port in (each.rpartition("=") for each in arguments[:split])}
    # The two end together: each holds one end of this pair, and hears when the other's closes.
    programs_end, relays_end = socket.socketpair()
    if os.fork() == 0:
        programs_end.close()
        for listener, port in listeners.items():
            start_new_thread(_accept, (listener, port))
        relays_end.recv(1)
        os._exit(0)
    fcntl.fcntl(programs_end, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(programs_end, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(programs_end, fcntl.F_SETFL, os.O_ASYNC)
    programs_end.set_inheritable(True)
    os.execv(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    _main(sys.argv[1:])
