"""Schemathesis against a server with something in it. Run by test_fuzz.py, where only loopback exists."""

import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.api import numbered
from tests.support.server import Server
from tests.support.stand_ins import StandIns, echo


def configuration(api):
    """Most requests name things that exist, so that they get past the first lookup."""
    api.add_eval(StandIns().serve(echo).url, numbered(3))
    experiment = api.run()["id"]
    known = {"agent": "agent", "dataset": "cases", "name": "answers", "evaluator": "right", "experiment": experiment}
    parameters = "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    return f'[parameters]\n{parameters}"query.wait" = 0\n'


def main(folder, examples, seed):
    # Generated requests register URLs of any host, which the server then calls. There must be no way out.
    assert not any(interface.isup for interface in psutil.net_if_stats().values())
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with Server(Path(folder) / "home", model_workers=0) as server:
        api = server.new_environment()
        (Path(folder) / "schemathesis.toml").write_text(configuration(api))
        options = {
            "--header": f"Authorization: Bearer {api.token}",
            "--checks": "not_a_server_error",
            "--phases": "fuzzing" if int(examples) < 50 else "coverage,fuzzing",
            "--max-examples": examples,
            "--seed": seed,
            "--suppress-health-check": "all",
            "--exclude-path": "/api/v1/tokens/{token_id}",
        }
        argv = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        status = subprocess.run(
            [*argv, *(part for option in options.items() for part in option)], cwd=folder
        ).returncode
        if status:
            print((server.home / "logs" / "api.log").read_text()[-5000:])
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
