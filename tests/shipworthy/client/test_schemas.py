"""The client's typed dicts."""

from typing import get_type_hints

from shipworthy import Client
from shipworthy.client import schemas
from tests.shipworthy.client import typed_dicts
from tests.support.api import numbered
from tests.support.stand_ins import echo


def test_they_are_in_step_with_the_server():
    assert typed_dicts.PATH.read_text() == typed_dicts.text(), "Run `make schema`."


def test_a_reply_has_the_fields_of_its_type(api, serve):
    api.add_eval(serve(echo).url, numbered(2))
    client = Client(api.url, api.token)
    experiment = client.experiments.get(api.run()["id"])
    replies = {
        schemas.ExperimentView: experiment,
        schemas.Summary: experiment["summary"],
        schemas.RunView: next(client.experiments.runs(experiment["id"])),
        schemas.EvalView: client.evals.get("answers"),
    }
    for kind, reply in replies.items():
        assert reply.keys() == get_type_hints(kind).keys()
