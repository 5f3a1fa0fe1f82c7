"""A hosted agent whose calls wait until the test lets them go on."""

import sys

from tests.support.server import eventually

WORK = """
import os, time

def work(x):
    with open("pids.log", "a") as log:
        print(os.getpid(), file=log)
    if x == "crash":
        os._exit(9)
    while not os.path.exists("go.log"):
        time.sleep(0.02)
    return x

def agent(x): return work(x)
def check(output): return work(output) == output
"""
SERVER = """
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from agent import work

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        output = work(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"output": output}).encode())

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def prepare(project, api, kind, route, cases, more):
    file = project.write(WORK, cases, agent_more=more).folder / "shipworthy.yaml"
    if kind == "command":
        (project.folder / "server.py").write_text(SERVER)
        file.write_text(file.read_text().replace("python: agent.py:agent", f"command: ['{sys.executable}', server.py]"))
    if route == "relayed":
        project.env["SHIPWORTHY_TOKEN"] = api.as_role("member").token
    return file


def callee(project, calls):
    """The id of the hosted process, once it has that many calls."""
    log = project.folder / "pids.log"
    eventually(lambda: log.exists() and len(log.read_text().split()) >= calls)
    return int(log.read_text().split()[0])
