"""Backups: one tar file with a dump of the database and the key that its secrets are encrypted with."""

import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from runtime import home, on_demand, programs
from runtime.commands import CommandError
from runtime.embedded import POSTGRES_FOLDER, EmbeddedPostgres
from runtime.processes import Group
from runtime.settings import PREFIX, settings
from runtime.supervisor import Stopped, Supervisor

_DUMP = "database.dump"


@on_demand.server_kept()
def backup(file: Path) -> None:
    """A consistent snapshot, whether or not the server is running."""
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise CommandError(f"Cannot write {file}; name a file in a folder that exists.")
    url = settings().database_url.get_secret_value() or home.running_server().get("database_url")
    if not url and not home.path(POSTGRES_FOLDER).exists():
        raise CommandError(f"There is no database in {settings().home}; check {PREFIX}HOME or {PREFIX}DATABASE_URL.")
    secrets = {home.SECRET_KEY_FILE: home.stored_secret_key()}
    if not secrets[home.SECRET_KEY_FILE]:
        raise CommandError(f"A backup holds the secret key; set {PREFIX}SECRET_KEY as it is for the server.")
    if home.path(home.TOKEN_FILE).exists():
        secrets[home.TOKEN_FILE] = home.path(home.TOKEN_FILE).read_text()

    with tempfile.TemporaryDirectory(dir=file.absolute().parent, prefix=".backup-") as scratch:
        dump = Path(scratch, _DUMP)
        if url:
            _dump(url, dump)
        else:
            with home.locked(), _embedded_database() as own_url:
                _dump(own_url, dump)
        with home.private_file(file) as output, tarfile.open(fileobj=output, mode="w") as archive:
            archive.add(dump, _DUMP)
            for name, text in secrets.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(text.encode()), 0o600
                archive.addfile(member, io.BytesIO(text.encode()))
    print(f"Backed up to {file}. It holds the secret key, so keep it private.")


def restore(file: Path) -> None:
    """Load a backup, all of it or none, where there is nothing to overwrite."""
    if not file.is_file():
        raise CommandError(f"There is no file at {file}.")
    with on_demand.home_taken_over():
        # A refused restore leaves the lock, and a failed one its logs; neither is anybody's data.
        if {entry.name for entry in settings().home.iterdir()} - {"lock", "logs", "lost+found"}:
            raise CommandError(f"{settings().home} is not empty; set {PREFIX}HOME to a new folder and restore there.")
        with tempfile.TemporaryDirectory(dir=settings().home, prefix=".restore-") as scratch:
            dump = Path(scratch, _DUMP)
            secrets = _unpack(file, dump)
            given = settings().secret_key.get_secret_value()
            if given and given != secrets[home.SECRET_KEY_FILE]:
                raise CommandError(
                    f"{PREFIX}SECRET_KEY is not the key of this backup; unset it, or set it to that key."
                )
            try:
                for name, text in secrets.items():
                    home.write(name, text)
                _load(dump)
            except BaseException:
                shutil.rmtree(home.path(POSTGRES_FOLDER), ignore_errors=True)
                for name in (*secrets, "postgres-password", "ports.json"):
                    home.path(name).unlink(missing_ok=True)
                raise
    print(f"Restored {file} into {settings().home}. Start it with `shipworthy serve`.")


def _unpack(file: Path, dump: Path) -> dict[str, str]:
    """Members are read by name, so an archive cannot choose where anything is written."""
    secrets = {}
    try:
        with tarfile.open(file) as archive, dump.open("wb") as output:
            for member in archive:
                content = archive.extractfile(member) if member.isfile() else None
                if content and member.name == _DUMP:
                    shutil.copyfileobj(content, output)
                elif content and member.name in (home.SECRET_KEY_FILE, home.TOKEN_FILE):
                    secrets[member.name] = content.read().decode()
    except (tarfile.TarError, EOFError, UnicodeDecodeError):
        secrets = {}
    if home.SECRET_KEY_FILE not in secrets or not dump.stat().st_size:
        raise CommandError(f"{file} is damaged, or is not a file that `shipworthy backup` wrote.")
    return secrets


def _dump(url: str, dump: Path) -> None:
    _client("dump the database", "pg_dump", url, "--format=custom", f"--file={dump}")


def _load(dump: Path) -> None:
    if url := settings().database_url.get_secret_value():
        _require_no_tables(url)
        _restore_dump(url, dump)
    else:
        with _embedded_database() as url:
            _restore_dump(url, dump)


def _restore_dump(url: str, dump: Path) -> None:
    _client("load the backup", "pg_restore", url, "--single-transaction", "--no-owner", "--no-privileges", str(dump))


def _require_no_tables(url: str) -> None:
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            table = connection.execute("select tablename from pg_tables where schemaname = current_schema").fetchone()
    except psycopg.Error as error:
        raise CommandError(f"Could not reach {PREFIX}DATABASE_URL: {str(error).splitlines()[0]}") from None
    if table:
        raise CommandError(f"The database at {PREFIX}DATABASE_URL is not empty; restore into a new one.")


def _client(job: str, program: str, url: str, *options: str) -> None:
    """Run a Postgres client. The password goes in its environment, since every user can read a command line."""
    parts = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    env = dict(os.environ)
    if password := parts.pop("password", ""):
        env["PGPASSWORD"] = password
    programs.run(job, [programs.postgres(program), "-w", f"--dbname={make_conninfo(**parts)}", *options], env=env)


@contextmanager
def _embedded_database() -> Iterator[str]:
    """The locked home's Postgres, running for the length of the block."""
    postgres = EmbeddedPostgres()
    postgres.prepare()
    with Group(logs=home.folder("logs"), holds_home=True) as group:
        group.start(postgres.child())
        try:
            Supervisor(group).wait_until(lambda: _accepts(postgres.url), "Postgres")
        except Stopped:
            raise KeyboardInterrupt from None
        yield postgres.url


def _accepts(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True
