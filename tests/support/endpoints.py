"""Endpoints as users write them, each served from a thread. Each gives its port, and replies with `answer()`."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from wsgiref.simple_server import make_server

import uvicorn
from fastapi import FastAPI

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
