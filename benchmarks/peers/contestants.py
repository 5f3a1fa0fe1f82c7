"""Each tool running one workload as its users would: one command, storing results as it does by default."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.peers import installing
from benchmarks.stand_in import StandIn
from benchmarks.workloads import CONTAINS, JUDGE, PATTERN, RUBRIC, RULES, Workload, timed


class Result(NamedTuple):
    # The whole command, and the evaluation inside it by the tool's own clock.
    command: float
    inside: float
    passed: int


def command(argv: list[Any], folder: Path, env: dict[str, str], stdin: str = "") -> tuple[float, str]:
    options: dict[str, Any] = {"cwd": folder, "env": os.environ | env, "input": stdin, "capture_output": True}
    seconds, done = timed(lambda: subprocess.run(argv, text=True, **options))
    if done.returncode:
        raise RuntimeError(f"{argv[:2]} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}")
    return seconds, done.stdout


def script(peer: str, name: str, folder: Path, job: dict[str, Any]) -> tuple[float, dict[str, Any]]:
    argv = [installing.python(peer), Path(__file__).with_name(name)]
    seconds, printed = command(argv, folder, {"HOME": str(folder)}, json.dumps(job))
    return seconds, json.loads(printed.splitlines()[-1])


def _scripted(peer: str, name: str, workload: Workload, agent: StandIn, folder: Path) -> Result:
    urls = {"agent_url": agent.agent_url(seconds=workload.agent_seconds), "model_url": agent.model_url}
    checks = {"contains": CONTAINS, "pattern": PATTERN, "rubric": RUBRIC}
    seconds, report = script(peer, name, folder, {**asdict(workload), **urls, **checks, "cases": workload.cases()})
    return Result(seconds, report["seconds"], report["passed"])


def pydantic_evals(workload: Workload, agent: StandIn, folder: Path) -> Result:
    return _scripted("pydantic-evals", "run_pydantic_evals.py", workload, agent, folder)


def bare_loop(workload: Workload, agent: StandIn, folder: Path) -> Result:
    return _scripted("pydantic-evals", "run_bare_loop.py", workload, agent, folder)


def inspect(workload: Workload, agent: StandIn, folder: Path) -> Result:
    return _scripted("inspect", "run_inspect.py", workload, agent, folder)


def promptfoo(workload: Workload, agent: StandIn, folder: Path) -> Result:
    (folder / "promptfooconfig.json").write_text(json.dumps(_promptfoo_config(workload, agent)))
    program = installing.folder("promptfoo") / "node_modules" / ".bin" / "promptfoo"
    options = ["--no-cache", "--no-share", "--no-table", "-j", workload.concurrency, "--repeat", workload.repeats]
    quiet = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    env = {"PATH": installing.path_with_node(), "HOME": str(folder), **quiet}
    seconds, _ = command([program, "eval", *map(str, options)], folder, env)
    # Exported afterwards, so that writing a report is not charged to it.
    command([program, "export", "eval", "latest", "--output", "report.json"], folder, env)
    stats = json.loads((folder / "report.json").read_text())["results"]["stats"]
    return Result(seconds, stats["durationMs"] / 1000, stats["successes"])


def _promptfoo_config(workload: Workload, agent: StandIn) -> dict[str, Any]:
    checks: list[dict[str, Any]] = [
        {"type": "equals", "value": "{{expected}}"},
        {"type": "icontains", "value": CONTAINS},
        {"type": "regex", "value": f"^{PATTERN}$"},
    ]
    if workload.judged:
        judge = {"id": "openai:chat:judge", "config": {"apiBaseUrl": agent.model_url, "apiKey": "none"}}
        checks.append({"type": "llm-rubric", "value": RUBRIC, "provider": judge})
    request = {
        "url": agent.agent_url(seconds=workload.agent_seconds),
        "method": "POST",
        "headers": {"Content-Type": "application/json"},
        "body": {"input": "{{prompt}}"},
        "transformResponse": "json.output",
    }
    return {
        "prompts": ["{{input}}"],
        "providers": [{"id": "http", "config": request}],
        "defaultTest": {"assert": checks},
        "tests": [{"vars": case} for case in workload.cases()],
    }


@dataclass(frozen=True)
class Shipworthy:
    """`shipworthy run` with a home of its own, in which nobody has typed `serve`."""

    agent_kind: str = "python"
    # The server then stops with each command.
    in_ci: bool = False
    # Each run is the first with a model, on a server that a command without one has started.
    first_model: bool = False

    def __call__(self, workload: Workload, agent: StandIn, folder: Path) -> Result:
        url = agent.agent_url(seconds=workload.agent_seconds)
        self._write(workload, url, agent.model_url, folder)
        if self.first_model:
            shutil.rmtree(folder / ".home", ignore_errors=True)
            self._call(folder, "datasets", "list")
        seconds, _ = self._call(folder, "run", "--concurrency", str(workload.concurrency), RACE_AGENT_URL=url)
        experiment = json.loads(self._call(folder, "experiments", "list", "--json")[1])[0]
        if self.first_model:
            self.stop(folder)
        began, ended = (datetime.fromisoformat(experiment[moment]) for moment in ("created_at", "finished_at"))
        return Result(seconds, (ended - began).total_seconds(), experiment["summary"]["outcomes"]["passed"])

    def stop(self, folder: Path) -> None:
        self._call(folder, "stop")

    def _call(self, folder: Path, *arguments: str, **env: str) -> tuple[float, str]:
        env |= {"SHIPWORTHY_HOME": str(folder / ".home"), "CI": "true" if self.in_ci else ""}
        return command([Path(sys.executable).with_name("shipworthy"), *arguments], folder / "project", env)

    def _write(self, workload: Workload, url: str, model_url: str, folder: Path) -> None:
        evaluators = [*RULES, JUDGE] if workload.judged else RULES
        part = {"name": "race", "dataset": "cases.jsonl", "evaluators": evaluators, "repeats": workload.repeats}
        eval_file = {
            "agent": {"name": "race", self.agent_kind: url if self.agent_kind == "url" else "agent.py:agent"},
            "models": [{"name": "judge", "model": "openai/judge", "api_base": model_url}] * workload.judged,
            "evals": [part],
        }
        (project := folder / "project").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("python_agent.py"), project / "agent.py")
        (project / "shipworthy.yaml").write_text(json.dumps(eval_file))
        (project / "cases.jsonl").write_text(workload.json_lines())
