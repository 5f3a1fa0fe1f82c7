"""An endpoint of the user's own, which uses the SDK but never hands it the request."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from wsgiref.simple_server import make_server

import httpx
import pytest
import uvicorn
from fastapi import FastAPI

import shipworthy
from shipworthy.sdk import tools
from tests.conversations.support import add_test, run_tests, says
from tests.support.server import eventually


@contextmanager
def threaded(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def wsgi(answer):
    def app(environ, start):
        environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        start("200 OK", [])
        return [json.dumps(answer()).encode()]

    return threaded(make_server("127.0.0.1", 0, app))


def plain(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer()).encode())

    return threaded(HTTPServer(("127.0.0.1", 0), Handler))


@contextmanager
def sync_fastapi(answer):
    app = FastAPI()
    app.post("/")(answer)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield listening.getsockname()[1]
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("hosted", [wsgi, plain, sync_fastapi])
def test_a_test_is_not_reported_and_runs_no_tool(api, hosted, monkeypatch):
    monkeypatch.setattr(tools, "_declared", {})
    reporter, refunds = shipworthy.Reporter("agent", url=api.url, token=api.token), []

    @shipworthy.tool
    def refund():
        refunds.append(1)
        return "Refunded."

    @reporter.watch
    def answer():
        try:
            return {"output": refund()}
        except Exception as refusal:
            return {"output": str(refusal)}

    with hosted(answer) as port:
        api.add_agent(url := f"http://127.0.0.1:{port}/")
        add_test(api, says("shipworthy.serving"))
        run_tests(api)
        httpx.post(url, json={}, trust_env=False).raise_for_status()

    assert reporter.flush(60)
    assert api.get("/agents/agent/tests/1")["latest"]["result"] == "passed"
    assert (refunds, [run["output"] for run in api.every("/runs")]) == ([1], [{"output": "Refunded."}])


def test_other_traffic_inside_serving_is_reported(api):
    reporter = shipworthy.Reporter("agent", url=api.url, token=api.token)
    with shipworthy.serving({}), reporter.run("Real"):
        pass
    assert reporter.flush(60)
    assert [run["input"] for run in api.every("/runs")] == ["Real"]
