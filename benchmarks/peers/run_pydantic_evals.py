"""One workload in pydantic-evals. Runs in that tool's own environment; takes and prints JSON."""

import asyncio
import json
import re
import sys
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator, EvaluatorContext, LLMJudge


@dataclass
class Matches(Evaluator):
    pattern: str

    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return re.fullmatch(self.pattern, ctx.output) is not None


def judge(job: dict[str, Any]) -> LLMJudge:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    # Built once, because a model given by name would open a new client on every call.
    model = OpenAIChatModel("judge", provider=OpenAIProvider(base_url=job["model_url"], api_key="none"))
    return LLMJudge(rubric=job["rubric"], model=model)


async def main(job: dict[str, Any]) -> None:
    evaluators = [EqualsExpected(), Contains(job["contains"]), Matches(job["pattern"])]
    cases = [Case(inputs=case["input"], expected_output=case["expected"]) for case in job["cases"]]
    dataset = Dataset(name="race", cases=cases, evaluators=[*evaluators, judge(job)] if job["judged"] else evaluators)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(question: str) -> str:
            async with session.post(job["agent_url"], json={"input": question}) as reply:
                return str((await reply.json())["output"])

        began = time.perf_counter()
        report = await dataset.evaluate(ask, max_concurrency=job["concurrency"], repeat=job["repeats"], progress=False)
    seconds = time.perf_counter() - began
    scored = [[each.value for each in case.assertions.values()] for case in report.cases]
    print(json.dumps({"seconds": seconds, "passed": scored.count([True] * len(dataset.evaluators))}))


asyncio.run(main(json.load(sys.stdin)))
