"""Stand-in agents and models, served on loopback from a thread of the test process."""

import asyncio
import inspect
import json
import threading

from aiohttp import web


class StandIn:
    """Answers every POST under its URL with `behave(body)`: JSON, or an aiohttp response. It may be async."""

    def __init__(self, url, behave):
        self.url, self.behave = url, behave
        self.calls, self.headers, self.paths, self.urls = [], [], [], []
        self.in_flight = self.most_in_flight = 0

    async def handle(self, request):
        body = json.loads(await request.read())
        self.calls.append(body)
        self.headers.append(request.headers)
        self.paths.append(request.match_info["rest"])
        self.urls.append(str(request.url))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.behave(body)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)


class StandIns:
    def __init__(self, port=0, behaviours=()):
        self._all = [StandIn(f"http://127.0.0.1:{port}/{index}", behave) for index, behave in enumerate(behaviours)]
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._await(self._listen(port))

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, port):
        app = web.Application(client_max_size=2**26)
        app.router.add_post(r"/{index:\d+}{rest:.*}", self._route)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]

    async def _route(self, request):
        return await self._all[int(request.match_info["index"])].handle(request)

    def serve(self, behave):
        self._all.append(StandIn(f"http://127.0.0.1:{self.port}/{len(self._all)}", behave))
        return self._all[-1]

    def close(self):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)


def echo(call):
    return {"output": call["input"]}


def after(seconds, behave=echo):
    async def slow(call):
        await asyncio.sleep(seconds)
        return behave(call)

    return slow


def chat_reply(content, tool_calls=None, usage=(100, 10)):
    """An OpenAI chat completion."""
    message = {"role": "assistant", "content": content, **({"tool_calls": tool_calls} if tool_calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool_calls else "stop"}
    reply = {"id": "chat", "object": "chat.completion", "created": 0, "model": "stand-in", "choices": [choice]}
    if usage:
        reply["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return reply


def verdicts(**passed):
    """A judge model's reply."""
    return chat_reply(json.dumps({name: {"reason": "As graded.", "passed": value} for name, value in passed.items()}))


def model_error(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def answers_then_hangs(count):
    async def behave(call):
        behave.calls += 1
        await asyncio.sleep(0 if behave.calls <= count else 600)
        return echo(call)

    behave.calls = 0
    return behave


def gated(gate, behave=echo):
    async def wait(call):
        await asyncio.to_thread(gate.wait, 60)
        reply = behave(call)
        return await reply if asyncio.iscoroutine(reply) else reply

    return wait
