"""`pull` changes a value in the eval file, and nothing else."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.document import Document
from shipworthy.runner.pull import Editor

KEYS = ("agent", "config", "params", "key")
LAYOUTS = [
    "agent: {name: a}  # note\n",
    "agent: {name: a, config: {params: {}},}  # note",
    "agent:\n  name: a  # note\n\nevals: []\n",
    "agent:\n    name: a\n    config:\n        params:\n            key: |\n                old\n\n# note\nevals: []\n",
    "agent:\r\n  name: a\r\n  config:\r\n    params: {other: 007, key: [1, 2]}  # note\r\n",
]
TEXT = st.text() | st.lists(st.sampled_from(["a", " ", "\n", "${X}", "$", "true", "#", ": ", "1"])).map("".join)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=60)
@given(value=TEXT | st.none() | st.booleans() | st.integers() | st.dictionaries(st.just("k"), st.lists(TEXT)))
def test_any_value_reads_back_and_comments_stay(tmp_path, layout, value):
    path = tmp_path / "evals.yaml"
    path.write_bytes(layout.encode())
    editor = Editor(path)

    editor.set(KEYS, value)
    editor.save()

    agent = Document(path).values({})["agent"]
    assert (agent["name"], agent["config"]["params"]["key"]) == ("a", value)
    assert "# note" in path.read_text()
    assert (b"\r\n" in path.read_bytes()) == ("\r\n" in layout)


def test_a_value_that_is_shared_by_an_alias_is_left_alone(tmp_path):
    path = tmp_path / "evals.yaml"
    path.write_text("shared: &p {key: 1}\nagent: {config: {params: *p}}\n")

    with pytest.raises(ShipworthyError, match="edit it by hand"):
        Editor(path).set(KEYS, 2)
