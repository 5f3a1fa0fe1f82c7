"""One workload as a plain loop that stores nothing: the floor for any tool. Takes and prints JSON."""

import asyncio
import json
import re
import sys
import time
from typing import Any

import aiohttp


async def main(job: dict[str, Any]) -> None:
    agent_slots, judge_slots = (asyncio.Semaphore(job["concurrency"]) for _ in range(2))

    async def post(url: str, body: dict[str, Any], slots: asyncio.Semaphore) -> Any:
        async with slots, session.post(url, json=body) as reply:
            return await reply.json()

    async def passes(case: dict[str, str]) -> bool:
        output = (await post(job["agent_url"], {"input": case["input"]}, agent_slots))["output"]
        if job["judged"]:
            asked = {"messages": [{"role": "user", "content": f"{job['rubric']} {output}"}]}
            await post(f"{job['model_url']}/chat/completions", asked, judge_slots)
        return output == case["expected"] and job["contains"] in output and bool(re.fullmatch(job["pattern"], output))

    began = time.perf_counter()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        passed = sum(await asyncio.gather(*map(passes, job["cases"] * job["repeats"])))
    print(json.dumps({"seconds": time.perf_counter() - began, "passed": passed}))


asyncio.run(main(json.load(sys.stdin)))
