"""One workload in Inspect. Runs in that tool's own environment; takes and prints JSON."""

import json
import sys
import time
from functools import cache

import aiohttp
import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import CORRECT, exact, includes, model_graded_qa, pattern
from inspect_ai.solver import Generate, Solver, TaskState, solver

job = json.load(sys.stdin)


@cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


@solver
def ask() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async with session().post(job["agent_url"], json={"input": state.input_text}) as reply:
            state.output.completion = (await reply.json())["output"]
        return state

    return solve


scorers = [exact(), includes(), pattern(f"({job['pattern']})")]
if job["judged"]:
    config = GenerateConfig(max_connections=job["concurrency"])
    model = get_model("openai-api/stand-in/judge", base_url=job["model_url"], api_key="none", config=config)
    scorers.append(model_graded_qa(model=model))
samples = [Sample(input=case["input"], target=case["expected"]) for case in job["cases"]]
task = inspect_ai.Task(dataset=samples, solver=ask(), scorer=scorers, epochs=job["repeats"])

began = time.perf_counter()
[log] = inspect_ai.eval(task, model="none", max_samples=job["concurrency"], log_realtime=False, display="none")
seconds = time.perf_counter() - began
scored = [[score.value for score in sample.scores.values()] for sample in log.samples]
print(json.dumps({"seconds": seconds, "passed": scored.count([CORRECT] * len(scorers))}))
