"""The folder in which a local server keeps its data, and what it leaves there for clients."""

import json
import os
from pathlib import Path
from typing import Any


def home() -> Path:
    return Path(os.environ.get("SHIPWORTHY_HOME") or "~/.shipworthy").expanduser().absolute()


def home_folder(name: str) -> Path:
    """A folder in the home that only this user can enter, made if it is missing."""
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    (home() / name).mkdir(mode=0o700, exist_ok=True)
    return home() / name


def local_server() -> dict[str, Any]:
    """What the home's server says about itself, if its process is alive."""
    try:
        server = json.loads((home() / "server.json").read_bytes())
        os.kill(server["pid"], 0)
        return dict(server)
    except (OSError, ValueError, KeyError):
        return {}


def local_url() -> str | None:
    return local_server().get("url")


def default_url() -> str | None:
    return os.environ.get("SHIPWORTHY_URL") or local_url()


def local_token() -> str | None:
    try:
        return (home() / "token").read_text().strip()
    except OSError:
        return None
