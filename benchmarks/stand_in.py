"""The agent and the judge model that every contestant calls, in a process of their own."""

import asyncio
import json
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import httpx
import uvloop
from aiohttp import ClientSession, web

JUDGE_SECONDS = 0.5
USER_SECONDS = 1
# Each tool asks its judge for its own shape. This one reply has them all.
VERDICT = json.dumps({"quality": {"reason": "Fine.", "passed": True}, "reason": "Fine.", "pass": True, "score": 1})
THEMES = json.dumps({"themes": [{"name": "Wrong", "description": "It is wrong.", "failures": list(range(1, 100))}]})


def answer_to(question: str) -> str:
    return f"The answer to {question} is 42."


@cache
def trace_of(count: int) -> str:
    """The JSON of an agent's span around calls of a model and of a tool in turn, with about 1 kB in each."""
    words = random.Random(0).choices(["order", "parcel", "refund", "the", "was", "sent", "to", "Lisbon", "on"], k=999)
    text = " ".join(words)[:330]
    said = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": text}
    said |= {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": text}
    used = {"llm.model_name": "gpt-4o", "llm.token_count.prompt": 100, "llm.token_count.completion": 10}
    values = {"input.value": json.dumps({"query": text}), "input.mime_type": "application/json", "output.value": text}
    kinds: dict[str, dict[str, Any]] = {"AGENT": values, "LLM": said | used, "TOOL": values | {"tool.name": "look_up"}}
    spans = []
    for number in range(count):
        kind = "AGENT" if number == 0 else "LLM" if number % 2 else "TOOL"
        place = {"id": f"{number + 1:016x}", "parent": f"{1:016x}" if number else None, "name": kind.lower()}
        times = {"start": 1.8e9 + number, "end": 1.8e9 + (number + 1 if number else count)}
        spans.append({**place, **times, "attributes": {"openinference.span.kind": kind, **kinds[kind]}})
    return json.dumps(spans)


def completion(message: dict[str, Any]) -> web.Response:
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    reply = {"id": "chat", "object": "chat.completion", "created": 1, "model": "judge"}
    return web.json_response({**reply, "choices": [choice], "usage": usage})


class Endpoints:
    def __init__(self) -> None:
        self.in_flight = 0
        self.seen = self._nothing()

    @cached_property
    def session(self) -> ClientSession:
        return ClientSession()

    async def close(self, _: web.Application) -> None:
        await self.session.close()

    @staticmethod
    def _nothing() -> dict[str, Any]:
        return {"agent_calls": 0, "judge_calls": 0, "most_in_flight": 0, "latencies": [], "first_call": {}}

    async def agent(self, request: web.Request) -> web.Response:
        """`?seconds=` is its latency; with `&sigma=`, the median of a log-normal one. `&spans=` adds a trace."""
        question = (await request.json())["input"]
        seconds, sigma = float(request.query.get("seconds", 0)), float(request.query.get("sigma", 0))
        self.seen["agent_calls"] += 1
        self.seen["first_call"].setdefault(request.query.get("name", ""), time.time())
        if sigma:
            seconds *= random.Random(question).lognormvariate(0, sigma)
            self.seen["latencies"].append(seconds)
        self.in_flight += 1
        self.seen["most_in_flight"] = max(self.seen["most_in_flight"], self.in_flight)
        try:
            await asyncio.sleep(seconds)
        finally:
            self.in_flight -= 1
        reply = json.dumps({"output": answer_to(question)})
        if spans := int(request.query.get("spans", 0)):
            reply = f'{reply[:-1]}, "spans": {trace_of(spans)}}}'
        return web.json_response(text=reply)

    async def echo(self, request: web.Request) -> web.Response:
        return web.json_response({"output": (await request.json())["input"]})

    async def asking(self, _: web.Request) -> web.Response:
        return web.json_response({"hold": {"key": "leave", "question": "May I?", "item": None}})

    async def hanging(self, request: web.Request) -> web.Response:
        """Tells its gateway token with the counts, and keeps the call open."""
        self.seen["token"] = (await request.json())["context"]["gateway"]["token"]
        await asyncio.sleep(3600)
        return web.Response()

    async def large(self, request: web.Request) -> web.Response:
        """An output of `?bytes=`."""
        await request.read()
        return web.json_response({"output": "answer " * (int(request.query["bytes"]) // 7)})

    async def trickle(self, request: web.Request) -> web.StreamResponse:
        """A model whose reply never ends."""
        reply = web.StreamResponse(headers={"Content-Type": "application/json"})
        await reply.prepare(request)
        self.seen["judge_calls"] += 1
        with suppress(ConnectionError):
            while True:
                await reply.write(b" ")
                await asyncio.sleep(0.2)
        return reply

    async def with_tools(self, request: web.Request) -> web.Response:
        """Looks two things up through the gateway for each message."""
        call = await request.json()
        gateway = call["context"]["gateway"]
        headers = {"Authorization": f"Bearer {gateway['token']}"}
        for number in range(2):
            asked = {"name": "look_up", "arguments": {"number": number}}
            async with self.session.post(f"{gateway['url']}/tools", json=asked, headers=headers) as reply:
                reply.raise_for_status()
                await reply.read()
        return web.json_response({"output": answer_to(call["input"])})

    async def judge(self, request: web.Request) -> web.Response:
        asked = await request.json()
        self.seen["judge_calls"] += 1
        await asyncio.sleep(JUDGE_SECONDS)
        if '"excerpts":' in (said := str(asked["messages"][-1]["content"])) or '"already_asked":' in said:
            from tests.support.documents import writer

            return web.json_response(writer(asked))
        wants_themes = asked.get("response_format", {}).get("json_schema", {}).get("name") == "themes"
        message: dict[str, Any] = {"role": "assistant", "content": THEMES if wants_themes else f"{VERDICT}\nGRADE: C"}
        if tools := asked.get("tools"):
            function = {"name": tools[0]["function"]["name"], "arguments": VERDICT}
            message = {"role": "assistant", "tool_calls": [{"id": "call", "type": "function", "function": function}]}
        return completion(message)

    async def user(self, request: web.Request) -> web.Response:
        """A simulated user that leaves after the number of turns in its path."""
        said = sum(each["role"] == "assistant" for each in (await request.json())["messages"])
        await asyncio.sleep(USER_SECONDS)
        turn = {"message": f"question {said}", "done": said == int(request.match_info["turns"])}
        return completion({"role": "assistant", "content": json.dumps(turn)})

    async def take_counts(self, _: web.Request) -> web.Response:
        seen, self.seen = self.seen, self._nothing()
        return web.json_response(seen)


class StandIn:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.model_url = f"{self.url}/v1"

    def agent_url(self, **behaviour: Any) -> str:
        return str(httpx.URL(f"{self.url}/agent", params=behaviour))

    def take_counts(self) -> dict[str, Any]:
        """What it saw since it was last asked."""
        return dict(httpx.post(f"{self.url}/counts", trust_env=False).json())


@contextmanager
def stand_in() -> Iterator[StandIn]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = subprocess.Popen([sys.executable, __file__, str(listener.fileno())], pass_fds=[listener.fileno()])
        try:
            yield StandIn(listener.getsockname()[1])
        finally:
            process.terminate()
            process.wait()


if __name__ == "__main__":
    endpoints, app = Endpoints(), web.Application()
    app.router.add_post("/agent", endpoints.agent)
    app.router.add_post("/echo", endpoints.echo)
    app.router.add_post("/asking", endpoints.asking)
    app.router.add_post("/hanging", endpoints.hanging)
    app.router.add_post("/large", endpoints.large)
    app.router.add_post("/trickle/chat/completions", endpoints.trickle)
    app.router.add_post("/with-tools", endpoints.with_tools)
    app.router.add_post("/v1/chat/completions", endpoints.judge)
    app.router.add_post("/user/{turns}/chat/completions", endpoints.user)
    app.router.add_post("/counts", endpoints.take_counts)
    app.on_cleanup.append(endpoints.close)
    listening = socket.socket(fileno=int(sys.argv[1]))
    web.run_app(
        app, sock=listening, backlog=4096, access_log=None, shutdown_timeout=1, print=None, loop=uvloop.new_event_loop()
    )
