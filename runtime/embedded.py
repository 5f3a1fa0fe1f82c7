"""The Postgres that `serve` runs unless another is named, and the choice of the embedded services' ports."""

import json
import os
import random
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import psutil

from runtime import home, programs
from runtime.commands import CommandError
from runtime.processes import Child

LOOPBACK = "127.0.0.1"
# Below the range that systems lend to outgoing connections, any of which could take a port while its service restarts.
_PORTS = range(15000, 32000)

POSTGRES_FOLDER = "postgres"
# Of the database, and of the role that owns it.
NAME = "shipworthy"
_NOBODY = 65534
_CAP_DAC_READ_SEARCH = 2


class EmbeddedPostgres:
    """A durable cluster, open only to whoever can read the home's password. Use with the home locked."""

    def __init__(self) -> None:
        self._server = programs.postgres("postgres")
        self._data = home.path(POSTGRES_FOLDER)
        self._password = home.secret("postgres-password")
        self._port = choose_port("postgres")
        self.url = f"postgresql://{NAME}:{self._password}@{LOOPBACK}:{self._port}/{NAME}?sslmode=disable"

    def prepare(self) -> None:
        if not self._data.exists():
            self._create()
        # A home that was copied, or last served by an ordinary user, has another owner.
        if os.geteuid() == 0 and self._data.stat().st_uid != _NOBODY:
            for file in [*self._data.rglob("*"), self._data]:
                os.lchown(file, _NOBODY, _NOBODY)

    def child(self) -> Child:
        options = [f"--{name}={value}" for name, value in _postgres_options(self._port).items()]
        return Child(
            "postgres",
            [*_unprivileged(), self._server, "-D", self._data, *options],
            programs.environment(),
            cwd=Path("/"),
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
            halt_signal=signal.SIGINT,  # SIGQUIT would make the next start recover, which takes longer
            stop_order=2,
            before_start=self._forget_last_server,
        )

    def _forget_last_server(self) -> None:
        # Postgres will not start while any process has the pid in this file, even a stranger or a zombie. It
        # still refuses, by its shared memory, if a process of the last server is really there.
        (self._data / "postmaster.pid").unlink(missing_ok=True)

    def _create(self) -> None:
        """Build the cluster aside, so that an interrupted first start leaves no half of one."""
        for abandoned in self._data.parent.glob(".postgres-new-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = Path(tempfile.mkdtemp(dir=self._data.parent, prefix=".postgres-new-"))
        if os.geteuid() == 0:
            os.chown(draft, _NOBODY, _NOBODY)
        # Nobody can sign in as the superuser; the server's own role owns its database and no more.
        options = [f"--pgdata={draft}", "--username=postgres", "--encoding=UTF8", "--locale=C", "--auth=reject"]
        programs.run("create the database", [*_unprivileged(), programs.postgres("initdb"), *options])
        (draft / "pg_hba.conf").write_text(f"host all {NAME} {LOOPBACK}/32 scram-sha-256\n")
        with (draft / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = {value}\n" for name, value in _postgres_tuning().items())
        statements = (
            f"create role {NAME} login createdb password '{self._password}'\ncreate database {NAME} owner {NAME}\n"
        )
        single = ["--single", "-D", str(draft), "--exit_on_error=on", "postgres"]
        programs.run("create the database", [*_unprivileged(), self._server, *single], stdin=statements)
        draft.rename(self._data)
        home.sync_folder(self._data.parent)


def _postgres_options(port: int) -> dict[str, str | int]:
    """What keeps the data private and durable goes on the command line, where no edit of a file undoes it."""
    return {
        "port": port,
        "listen_addresses": LOOPBACK,
        "unix_socket_directories": "",
        "fsync": "on",
        "synchronous_commit": "on",
        "full_page_writes": "on",
    }


def _postgres_tuning() -> dict[str, str | float]:
    """Written once into postgresql.conf, where an operator may change it."""
    megabytes = psutil.virtual_memory().total // 2**20
    return {
        "shared_buffers": f"{min(512, max(128, megabytes // 16))}MB",
        "work_mem": "16MB",
        "maintenance_work_mem": "128MB",
        "max_connections": 200,
        "max_wal_size": "2GB",
        "random_page_cost": 1.1,
        "jit": "off",
        "timezone": "UTC",
        "log_checkpoints": "off",
        # A failed statement and its details can quote users' data.
        "log_error_verbosity": "terse",
        "log_min_error_statement": "panic",
    }


def _unprivileged() -> list[str]:
    """A command prefix. Postgres refuses to run as root, so under root it runs as `nobody`.

    That user cannot enter root's private folders, where the home and the cache usually lie. Rather than open those
    to everyone, this one process keeps the capability to pass through them.
    """
    if os.geteuid() != 0:
        return []
    setpriv = shutil.which("setpriv")
    if not setpriv:
        raise CommandError(
            "As root, the embedded Postgres needs setpriv (from util-linux); "
            "install it, run as an ordinary user, or set SHIPWORTHY_DATABASE_URL."
        )
    # Containers withhold the read-only capability by default, and grant the wider one.
    capability = "dac_read_search" if _has_capability(_CAP_DAC_READ_SEARCH) else "dac_override"
    return [
        setpriv,
        f"--reuid={_NOBODY}",
        f"--regid={_NOBODY}",
        "--clear-groups",
        "--no-new-privs",
        f"--inh-caps=-all,+{capability}",
        f"--ambient-caps=+{capability}",
        "--securebits=+no_setuid_fixup",  # else access(2), by which Postgres finds its programs, ignores capabilities
    ]


def _has_capability(bit: int) -> bool:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return bool(int(status["CapEff"], 16) >> bit & 1)


def choose_port(name: str) -> int:
    """A free port for this service: the one that it had last time if possible, so that links keep working."""
    chosen: dict[str, int] = home.read_json("ports.json")
    if name in chosen and _is_free(chosen[name]):
        return chosen[name]
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in chosen.values() and _is_free(port):
            home.write("ports.json", json.dumps(chosen | {name: port}))
            return port
    raise CommandError(f"No loopback port is free for {name}.")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
