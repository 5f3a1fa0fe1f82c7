"""The manual's commands for reading a trace, and what it shows them to print."""

from tests.support.manual import examples
from tests.support.traced_agent import add_traced_eval, break_item


@examples(read="traces.md#read-a-trace", compare="traces.md#find-where-a-run-went-wrong")
def test_reading_and_comparing_traces(read, compare, terminal, api, serve):
    add_traced_eval(api, serve)
    terminal.ids["exp_3f9a1c07b2e4-run-2"] = api.runs(break_item(api)[1])[1]["id"]

    terminal.follow(read, compare)
    assert "system: Answer at once." in terminal.run("shipworthy runs trace exp_3f9a1c07b2e4-run-2 --step 3")
