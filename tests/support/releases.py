"""The server of an earlier commit, for the scripts that record what it stores. It needs the repository's history."""

import subprocess

from tests.support.data import ROOT
from tests.support.server import Server


def server_of(commit, folder, **settings):
    """Not yet started. Its code goes to `folder`/code, and its home is `folder`/home."""
    code = folder / "code"
    code.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
    server = Server(folder / "home", **settings)
    server.env["PYTHONPATH"] = str(code)
    return server
