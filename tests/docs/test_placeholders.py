"""The examples of placeholders."""

from tests.support.manual import examples
from tests.support.stand_ins import echo


@examples(filled="placeholders.md#placeholders", literal="placeholders.md#literal-braces")
def test_placeholders_and_literal_braces(filled, literal, api, serve):
    evaluators = [
        {"name": name, "kind": "assertion", "config": block.json} for name, block in (("a", filled), ("b", literal))
    ]
    items = [{"input": said, "metadata": {"rival": "Acme"}} for said in ("Try Acme", "Dear {{ name }}")]
    api.add_eval(serve(echo).url, items, evaluators)
    assert [{name: score["passed"] for name, score in run["scores"].items()} for run in api.runs(api.run())] == [
        {"loyal": False, "one": True, "other": True},
        {"loyal": True, "one": False, "other": False},
    ]
