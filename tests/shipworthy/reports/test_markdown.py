"""Properties of the sample and the Markdown."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from services.experiments.experiment_items import ItemRef, drawn
from shipworthy.reports.markdown import as_markdown, text
from shipworthy.reports.results import Result


@given(st.sets(st.integers(1, 10**12), min_size=2), st.integers(1, 20))
def test_one_more_item_moves_at_most_one_of_a_sample(keys, size):
    pins = [ItemRef(key, 1, key) for key in keys]
    assert len(set(drawn(pins[1:], set(), size, 0)) - set(drawn(pins[::-1], set(), size, 0))) <= 1
    assert pins[0] in drawn(pins, {pins[0].item_id}, size, 0)


@given(st.text("`*_[]()<>!#@|\\&;\n\r a\ud800\x00"))
def test_users_text_is_one_code_span(written):
    tokens = MarkdownIt().parse(f"- {text(written)} after")
    (inline,) = [token for token in tokens if token.type == "inline"]
    assert [child.type for child in inline.children] == ["code_inline", "text"]
    assert inline.children[1].content == " after"


def test_the_summary_fits_a_comment():
    score = {"passed": False, "reason": "界" * 1000}
    run = {
        "outcome": "failed",
        "input": "界" * 1000,
        "error": None,
        "hold": None,
        "simulation": None,
        "tool_calls": [],
        "scores": {"right": score},
    }
    run["item_key"] = None
    report = {
        "tally": [{"text": "0/50 (0.0%) items passed", "kind": "plain"}],
        "verdict": None,
        "tables": [],
        "facts": [],
    }
    experiment = {"sample": None, "selection": None, "status": "completed", "stop_reason": None, "message": None}
    check = {"name": "items_passed", "verdict": "failed", "detail": "0/50", "names": ""}
    experiment |= {
        "gate": {"result": "failed", "checks": [check]},
        "barred": False,
        "summary": {"outcomes": {"failed": 50}},
    }
    runs = [run | {"item_id": item} for item in range(50)]
    written = as_markdown([Result(f"eval {number}", experiment, report, runs) for number in range(200)])
    assert 50_000 < len(written.encode()) < 65_536
    assert "`eval 199` **failed**" in written
    assert "Cut short" in written
