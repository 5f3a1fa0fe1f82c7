"""The home folder: its lock, its private files, and what a running server says about itself there."""

import fcntl
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from runtime import leftovers
from runtime.commands import CommandError
from runtime.settings import settings

SERVER_FILE = "server.json"
SECRET_KEY_FILE = "secret-key"
TOKEN_FILE = "token"
SOCKETS_FOLDER = "sockets"
# The API of an on-demand server touches this each second while it is in use.
USED_FILE = "locks/used"


def path(name: str) -> Path:
    return settings().home / name


def folder(name: str) -> Path:
    """A folder of the home that only its owner can enter, whatever the mode of a home that the user made."""
    path(name).mkdir(mode=0o700, exist_ok=True)
    return path(name)


@contextmanager
def private_file(target: Path, *, durably: bool = True) -> Iterator[IO[bytes]]:
    """Write `target` with mode 0600, whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if durably:
                os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
    if durably:
        sync_folder(target.parent)


def sync_folder(location: Path) -> None:
    descriptor = os.open(location, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(name: str, text: str) -> None:
    with private_file(path(name)) as file:
        file.write(text.encode())


def publish(name: str, content: dict[str, Any]) -> None:
    """Write what is true only while the server runs: whole and private, but without waiting for the disk."""
    with private_file(path(name), durably=False) as file:
        file.write(json.dumps(content).encode())


def read_json(name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path(name).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def secret(name: str) -> str:
    """The secret kept in this file, made on first use. Call with the home locked."""
    if not path(name).exists():
        write(name, secrets.token_urlsafe(32) + "\n")
    return path(name).read_text().strip()


def stored_secret_key() -> str:
    """The key in force, without making one; empty if there is none."""
    file = path(SECRET_KEY_FILE)
    return settings().secret_key.get_secret_value() or (file.read_text().strip() if file.exists() else "")


def running_server() -> dict[str, Any]:
    """The contents of server.json, or nothing if the process that wrote it is gone."""
    server = read_json(SERVER_FILE)
    return server if server and leftovers.find(server.get("pid", 0), server.get("started", 0)) else {}


@contextmanager
def locked() -> Iterator[None]:
    """Hold the home, cleared of whatever a killed holder left running. The lock goes with this process."""
    settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(path("lock"), os.O_CREAT | os.O_RDWR, 0o600), "wb") as lock:
        if not _take(lock):
            raise CommandError(_describe_holder())
        leftovers.stop_recorded(read_json(leftovers.RECORD_FILE))
        path(SERVER_FILE).unlink(missing_ok=True)
        try:
            yield
        finally:
            path(SERVER_FILE).unlink(missing_ok=True)
            path(leftovers.RECORD_FILE).unlink(missing_ok=True)
            # Many programs refuse to copy a folder that holds a socket.
            for socket in path(SOCKETS_FOLDER).glob("*"):
                socket.unlink()


def is_locked() -> bool:
    with suppress(FileNotFoundError), path("lock").open("rb") as lock:
        return not _take(lock)
    return False


def _take(lock: IO[bytes]) -> bool:
    # A command that only looks whether the lock is held holds it for a moment itself.
    for _ in range(5):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.002)
    return False


def _describe_holder() -> str:
    # The holder may have taken the lock a moment ago, and be about to say where it listens.
    for _ in range(20):
        if server := running_server():
            return f"Shipworthy is already running on {settings().home}, at {server['url']} (pid {server['pid']})."
        time.sleep(0.05)
    return f"Shipworthy is already running on {settings().home}: it is starting, or making or restoring a backup."
