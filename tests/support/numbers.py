"""Experiments whose scores are numbers: as measures for the pure logic, and as evals on a server."""

import json

from scoring.aggregate import result_code
from scoring.measures import RunRow, gather
from scoring.scores import Scale
from tests.support.scoring import ASKED, CANCELLED, CRASH

BROKE = result_code("no_scores", "judge", {"m": None})
NOT_APPLIED = result_code("no_scores", None, {"m": None})
MEASURED = result_code("scored", None, {"m": None}, False, ["m"])
WITHOUT_VALUE = {"crash": CRASH, "asked": ASKED, "cancelled": CANCELLED, "broke": BROKE, None: NOT_APPLIED}
CONFIG = {"params": {"model": "base"}}


def code_of(value):
    return WITHOUT_VALUE.get(value, MEASURED)


def measures(values, scale=None, repeats=1):
    """Of one score, `m`. Each value is a number or a key of WITHOUT_VALUE."""
    rows = [
        RunRow(at, code_of(value), None if value in WITHOUT_VALUE else json.dumps({"e": {"m": value}}), None, None)
        for at, value in enumerate(values)
    ]
    return gather(rows, len(rows) // repeats, repeats, lambda *_: scale or Scale(None))


def classified(truths, labels):
    """Of one classification score, `m`. A label is a class or a key of WITHOUT_VALUE."""
    found = measures([None if label not in WITHOUT_VALUE else label for label in labels])
    found.labels["m"] = [None if label in WITHOUT_VALUE else label for label in labels]
    found.classes["m"] = list(truths)
    return found


def same_items(count):
    return [(at, at) for at in range(count)]


def answering(**models):
    """An agent whose param `model` names the function that answers. None is a crash. Every call costs a cent."""

    def behave(call):
        output = models[call["context"]["config"]["params"]["model"]](call["input"])
        usage = [{"model": "m", "input_tokens": 1, "output_tokens": 1, "cost": 0.01}]
        return {"error": "It broke.", "usage": usage} if output is None else {"output": output, "usage": usage}

    return behave


def output_as_score(serve, name="quality", **config):
    """A code evaluator that gives the agent's output as its score."""
    return {"name": name, "kind": "code", "config": {"url": serve(lambda call: call["output"]).url, **config}}


def add_eval(api, serve, items, evaluators, models, **settings):
    agent = serve(answering(**models))
    cases = [{"input": number} for number in range(items)] if isinstance(items, int) else items
    api.add_eval(agent.url, cases, evaluators, version={"config": CONFIG}, **settings)
    return agent


def run(api, model=None, **options):
    override = {"override": {"params": {"model": model}}} if model else {}
    return api.run(**{"pack_size": 1000, "concurrency": 32, **override, **options})
