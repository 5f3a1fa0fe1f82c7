"""The `python:` agent of a race. It calls the stand-in as every other contestant does, over a kept connection."""

import json
import os
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

ADDRESS = urlsplit(os.environ["RACE_AGENT_URL"])
own = threading.local()


def agent(question: str) -> str:
    if not hasattr(own, "connection"):
        own.connection = HTTPConnection(ADDRESS.netloc)
    own.connection.request("POST", f"{ADDRESS.path}?{ADDRESS.query}", json.dumps({"input": question}).encode())
    return str(json.load(own.connection.getresponse())["output"])
