import pytest

from scoring.errors import Malformed
from scoring.mapping import ItemMapping
from scoring.templates import Template
from scoring.values import MISSING


@pytest.mark.parametrize("mapping", [None, {}, {"expected": "output"}])
def test_as_is(mapping):
    identity = ItemMapping(mapping)
    assert (identity.input_for(0, 1, {}), identity.compared([2])) == (0, [2])


def test_placeholders_are_filled_only_once():
    texts = ["see {{ item.input.a }}", "{{ '{{ name }}' }}", None, 1]
    template = {"a": "{{item.input.a}}", "b": ["{{ item.metadata.tags.0 }}", "{{ item.expected }}"], "c": texts}
    filled = ItemMapping({"input": template}).input_for({"a": "{{ item.expected }}"}, False, {"tags": [None]})
    assert filled.pop("c") == ["see {{ item.expected }}", "{{ name }}", None, 1]
    assert filled == {"a": "{{ item.expected }}", "b": [None, False]}


@pytest.mark.parametrize("path", ["item.input.file_id", "item.expected"])
def test_an_item_that_lacks_a_path_is_told_which(path):
    with pytest.raises(Malformed, match=path) as raised:
        ItemMapping({"input": {"document": "{{ " + path + " }}"}}).input_for({}, None, {})
    assert raised.value.field == "input.document"


def test_part_of_the_output_is_compared():
    mapping = ItemMapping({"expected": "output.fields"})
    assert (mapping.compared({"fields": 0}), mapping.compared("text")) == (0, MISSING)


@pytest.mark.parametrize(
    ("mapping", "field"),
    [
        ({"inputs": {}}, "inputs"),
        ({"expected": "fields"}, "expected"),
        ({"input": ["{{ item.inputs }}"]}, "input.0"),
        ({"input": "{{ item }}"}, "input"),
        ({"input": {"q": "Say {{ name }}"}}, "input.q"),
    ],
)
def test_malformed(mapping, field):
    with pytest.raises(Malformed) as raised:
        ItemMapping(mapping)
    assert raised.value.field == field


def test_a_request_template_knows_its_roots():
    assert Template({"q": "{{ input.text }}"}, ["input"]).fill({"input": {"text": "hi"}}) == {"q": "hi"}
    with pytest.raises(Malformed, match="must start with input"):
        Template({"q": "{{ inptu }}"}, ["input"])
