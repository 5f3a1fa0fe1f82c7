"""Each peer gets an environment of its own in the cache."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runtime import programs
from runtime.settings import settings

PROMPTFOO = "promptfoo@0.126.0"
PYTHON_PEERS = {
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]", "aiohttp"],
    "inspect": ["inspect-ai==0.3.299", "openai", "aiohttp"],
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk<1.46"],
    "phoenix-client": ["arize-phoenix-client"],
}


def folder(peer: str) -> Path:
    return settings().cache_dir / "peers" / peer


def python(peer: str) -> Path:
    return folder(peer) / "bin" / "python"


def path_with_node() -> str:
    return f"{programs.fetched('nodejs', '22', 'PATH')}{os.pathsep}{os.environ['PATH']}"


def install_all(with_phoenix: bool) -> None:
    _once("promptfoo", _install_promptfoo)
    for peer, packages in PYTHON_PEERS.items():
        if with_phoenix or not peer.startswith("phoenix"):
            _once(peer, partial(_install_python, peer, packages))


def _once(peer: str, install: Callable[[], None]) -> None:
    marker = folder(peer) / ".complete"
    if not marker.exists():
        print(f"Installing {peer} into {folder(peer)}", file=sys.stderr)
        install()
        marker.touch()


def _install_promptfoo() -> None:
    command = ["npm", "install", "--silent", "--prefix", str(folder("promptfoo")), PROMPTFOO]
    subprocess.run(command, env=os.environ | {"PATH": path_with_node()}, check=True)


def _install_python(peer: str, packages: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "venv", folder(peer)], check=True)
    subprocess.run([python(peer), "-m", "pip", "install", "--quiet", *packages], check=True)
