"""The spans that a hosted agent's reply brings."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import shipworthy
from tests.shipworthy.hosting.calls import call
from tests.support.hosts import hosting

STEPS = """
import asyncio, os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from shipworthy import Agent, step

agent, pool, barrier = Agent(), ThreadPoolExecutor(2), threading.Barrier(8)

@step(kind="retriever")
def search(query, rest=()):
    return [{"id": query, "text": str(list(rest))}]

@step("plan")
def in_a_pool(query):
    return pool.submit(search, query, iter([1, 2])).result()

@step
async def fail(reason):
    await asyncio.sleep(0)
    raise ValueError(reason)

@agent.capability
def together(query):
    barrier.wait(60)
    return in_a_pool(query)

@agent.capability
async def broken(reason):
    await fail(reason)

@agent.capability
def leaky(size):
    os.environ.update(DB_PASSWORD='Hünter"2\\\\x9', SORT_KEY="created_at")
    said = f"{os.environ['DB_PASSWORD']} by created_at"
    step("connect")(lambda settings: "x" * 15_995 + said + "x" * size)({"a": [said]})
    raise ValueError(said)

@agent.capability
def large(count):
    for _ in range(count):
        step("big")(lambda: "x" * (20_000_000 // count))()
    return "done"

@agent.capability
def modules(_):
    return [name for name in ("opentelemetry.trace", "opentelemetry.sdk.trace") if name in sys.modules]
"""
EXPORTING = """
from opentelemetry import trace
from shipworthy import Agent, step

agent, tracer, exported = Agent(), trace.get_tracer("mine"), []

def work():
    import library
    with tracer.start_as_current_span("own"):
        step("inner")(library.ask)()
    return [span.name for each in exported for span in each.get_finished_spans()]

@agent.capability
def plain(_):
    return work()

@agent.capability
def set_up(_):
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    exported.append(InMemorySpanExporter())
    provider = TracerProvider()
    provider.add_span_processor(export.SimpleSpanProcessor(exported[0]))
    trace.set_tracer_provider(provider)
    return work()

@agent.capability
def instrument(_):
    import instrumentor
    instrumentor.Instrumentor().instrument(tracer_provider=trace.get_tracer_provider())
    return work()
"""
INSTRUMENTOR = """
import library

class Instrumentor:
    is_instrumented_by_opentelemetry, only = False, None

    def __new__(cls):
        cls.only = cls.only or super().__new__(cls)
        return cls.only

    def instrument(self, tracer_provider):
        if not self.is_instrumented_by_opentelemetry:
            self.is_instrumented_by_opentelemetry = True
            library.ask = lambda: tracer_provider.get_tracer("library").start_span("asked").end()

    def uninstrument(self):
        self.is_instrumented_by_opentelemetry = False
"""
INSTALLED = {
    "site/opentelemetry/instrumentation/__init__.py": "",
    "site/library/__init__.py": "def ask(): pass",
    "site/a_library-1.dist-info/METADATA": "Name: a-library\nVersion: 1\n",
    "site/a_library-1.dist-info/RECORD": "library/__init__.py,,\n",
    "site/instrumentor.py": INSTRUMENTOR,
    "site/instrumentor-1.dist-info/METADATA": "Name: instrumentor\nRequires-Dist: a-library; extra == 'instruments'\n",
    "site/instrumentor-1.dist-info/entry_points.txt": (
        "[opentelemetry_instrumentor]\nmissing = no_such_module:Instrumentor\nlibrary = instrumentor:Instrumentor\n"
    ),
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with hosting(tmp_path_factory.mktemp("steps"), {"agent.py": STEPS}) as started:
        yield started


def parents(spans):
    names = {span["id"]: span["name"] for span in spans}
    return {span["name"]: names.get(span["parent"]) for span in spans}


def test_steps_nest_across_threads_and_concurrent_calls_do_not_mix(host):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda query: call(host, "together", query)[1], "abcdefgh"))
    for query, reply in zip("abcdefgh", replies, strict=True):
        assert reply["output"] == [{"id": query, "text": "[1, 2]"}], "recording an iterator must not use it up"
        root, plan, search = reply["spans"]
        assert parents(reply["spans"]) == {"together": None, "plan": "together", "search": "plan"}
        assert (root["attributes"]["input.value"], json.loads(plan["attributes"]["input.value"])) == (
            query,
            {"query": query},
        )
        assert json.loads(search["attributes"]["gen_ai.retrieval.documents"]) == [{"id": query, "content": "[1, 2]"}]


def test_an_exception_brings_its_traceback_and_marks_its_steps(host):
    status, reply = call(host, "broken", "No.")
    assert (status, [span["error"] for span in reply["spans"]]) == (500, ["ValueError: No."] * 2)
    first_frame, *_, last_line = reply["traceback"].splitlines()[1:]
    assert (first_frame.endswith("in broken"), last_line) == (True, "ValueError: No.")


@pytest.mark.parametrize("size", [0, 11_000_000])
def test_the_secrets_of_the_environment_are_in_no_step_error_or_traceback(host, size):
    reply = call(host, "leaky", size)[1]
    assert "nter" not in json.dumps([reply["error"], reply["spans"][1], reply["traceback"].splitlines()[-1]])
    assert reply["error"] == reply["spans"][0]["error"] == "ValueError: [hidden:DB_PASSWORD] by created_at"
    assert "shipworthy.instrumented" not in reply["spans"][0]["attributes"]


@pytest.mark.parametrize(("count", "kept", "cut"), [(4, 5, "texts"), (5_100, 5_000, "spans")])
def test_a_trace_that_is_too_large_is_cut_and_says_so(host, count, kept, cut):
    reply = call(host, "large", count)[1]
    assert (reply["output"], len(reply["spans"]), reply["spans"][0]["attributes"]["shipworthy.cut"]) == (
        "done",
        kept,
        cut,
    )
    assert len(json.dumps(reply)) < 10 * 2**20


def test_opentelemetry_is_not_loaded_for_an_agent_that_does_not_use_it(host):
    assert call(host, "modules")[1]["output"] == []


def test_the_agents_exporter_gets_what_it_would_without_us_even_if_set_up_late(tmp_path):
    with hosting(tmp_path, {"agent.py": EXPORTING, **INSTALLED}) as started:
        replies = {name: call(started, name)[1] for name in ("plain", "set_up", "instrument")}
    for name, reply in replies.items():
        assert parents(reply["spans"]) == {name: None, "own": name, "inner": "own", "asked": "inner"}
    assert replies["plain"]["spans"][0]["attributes"]["shipworthy.instrumented"] is True
    exported = [reply["output"] for reply in replies.values()]
    assert exported == [[], ["inner", "own"], ["inner", "own", "asked", "inner", "own"]]


def test_outside_a_run_a_step_is_an_ordinary_function():
    assert shipworthy.step(lambda number: number + 1)(1) == 2
    with pytest.raises(shipworthy.ShipworthyError, match="kind"):
        shipworthy.step(kind="model")
