"""The manual's commands for reading a trace, and what it shows them to print."""

import re

from tests.support.manual import PAGES, Block, examples
from tests.support.traced_agent import add_traced_eval, break_item


@examples(read="traces.md#read-a-trace", compare="traces.md#find-where-a-run-went-wrong")
def test_reading_and_comparing_traces(read, compare, shell, api, serve):
    add_traced_eval(api, serve)
    failed = api.runs(break_item(api)[1])[1]["id"]

    printed = shell(Block("sh", (read.text + "\n" + compare.text).replace("exp_3f...-run-2", failed)))

    shown = re.findall(
        r"^    ([ >]  [0-9].*|  [0-9].*|First .*|  (?:baseline|this run): .*)$", PAGES["traces.md"].read_text(), re.M
    )
    assert len(shown) == 14
    assert set(shown) <= set(printed.splitlines())
    assert "system: Answer at once." in printed
