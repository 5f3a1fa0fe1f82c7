"""Where the Postgres and Temporal programs are: named by a setting, or fetched once into a cache for all homes."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from runtime.commands import CommandError
from runtime.settings import settings

# Neither program can open the data of another major version (for Temporal's SQLite file, another minor one).
POSTGRES_VERSION = "18"
TEMPORAL_VERSION = "1.7"


def postgres(program: str) -> Path:
    folder = settings().postgres_bin_dir or fetched("postgresql", POSTGRES_VERSION, "SHIPWORTHY_POSTGRES_BIN_DIR")
    return _executable(folder / program, "SHIPWORTHY_POSTGRES_BIN_DIR")


def temporal() -> Path:
    setting = "SHIPWORTHY_TEMPORAL_BINARY"
    path = settings().temporal_binary or fetched("temporalio-cli", TEMPORAL_VERSION, setting) / "temporal"
    return _executable(path, setting)


def environment() -> dict[str, str]:
    """Ours without the user's own PG* and TEMPORAL_* variables, which would point these programs somewhere else."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
    return kept | {"LC_ALL": "C"}


def run(job: str, argv: Sequence[str | Path], *, env: Mapping[str, str] | None = None, stdin: str = "") -> None:
    """Run a program to its end. If it fails, say which job failed, in the program's last words."""
    done = subprocess.run(
        argv, input=stdin, env=env or environment(), cwd="/", capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise CommandError(f"Could not {job}: {' '.join(done.stderr.split())[-600:]}")


def _executable(path: Path, setting: str) -> Path:
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise CommandError(f"There is no program at {path}; check {setting}.")
    return path


def fetched(package: str, version: str, setting: str) -> Path:
    """The package's bin folder. It records its own path as it installs, so a marker says when it is whole."""
    prefix = settings().cache_dir / f"{package}-{version}"
    marker = prefix / ".complete"
    if marker.exists():
        return prefix / "bin"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / f"{package}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            print(f"Downloading {package} {version} into {prefix.parent} (first start only).", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="download-") as downloads:
                    asyncio.run(_install(f"{package} {version}.*", prefix, Path(downloads)))
            except Exception as error:  # rattler's errors share no base class
                raise CommandError(
                    f"Could not download {package} ({' '.join(str(error).split())}); check the network, "
                    f"set SHIPWORTHY_CONDA_CHANNEL to a mirror, or name an installed copy with {setting}."
                ) from error
            marker.touch()
    return prefix / "bin"


async def _install(spec: str, prefix: Path, downloads: Path) -> None:
    import rattler  # only a first start needs it

    records = await rattler.solve(
        [settings().conda_channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
