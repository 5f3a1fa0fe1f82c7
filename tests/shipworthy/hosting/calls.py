"""Calls to a hosted process, as the platform makes them."""

import http.client
import json
from contextlib import closing

from shipworthy.hosting.processes import SECRET_HEADER


def send(process, capability, value=None, secret=None, **context):
    connection = http.client.HTTPConnection("127.0.0.1", process.port)
    body = json.dumps({"capability": capability, "input": value, "context": context}).encode()
    connection.request("POST", "/", body, {SECRET_HEADER: secret or process.secret})
    return connection


def call(*arguments, **context):
    with closing(send(*arguments, **context)) as connection:
        response = connection.getresponse()
        return response.status, json.load(response)
