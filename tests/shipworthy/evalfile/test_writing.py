"""What is written for an eval file is read back as it was."""

from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shipworthy.evalfile.document import Document
from shipworthy.evalfile.writing import list_entry

TEXTS = st.lists(st.sampled_from(["$", "{", "}", "KEY", ":-", '"', "\\", "\n", " #", "é", "😀", "\x00", "1e3"])).map(
    "".join
)


@settings(max_examples=200)
@given(st.lists(TEXTS), TEXTS)
@example(["My key is ${KEY}."], "$${KEY}")
def test_any_text_stays_text(says, name):
    test = {"name": name, "says": says, "state": {"note": name}}

    document = Document(Path("shipworthy.yaml"), "\n".join(["tests:", *list_entry(test)]))

    assert document.values({"KEY": "secret"}) == {"tests": [test]}
