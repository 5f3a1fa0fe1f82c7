"""Reports hold a run at a time, however many there are."""

import json
import tracemalloc
from xml.etree import ElementTree

from shipworthy.cli.output import show_all
from shipworthy.reports import files, junit, runs
from shipworthy.reports.failures import show_failures
from shipworthy.reports.files import ReportFiles, saved_in
from shipworthy.reports.results import Result, SavedReport, brief
from shipworthy.reports.runs import Runs

COUNT = 500
BASELINE = {"items": "\t[]"}


def fetch():
    for number in range(COUNT):
        score = {"passed": False, "reason": f"{number} " + "r" * 10_000}
        ids = {"id": f"e-run-{number}", "item_id": number, "item_key": None}
        content = {"input": "i\t" + "i" * 20_000, "output": "o" * 20_000, "scores": {"right": score}}
        yield (
            ids
            | content
            | {"outcome": "failed", "duration": 0.1, "error": None, "hold": None, "simulation": None, "tool_calls": []}
        )


def result():
    check = {"name": "items_passed", "verdict": "failed", "detail": "0", "names": ""}
    experiment = dict.fromkeys(("sample", "selection", "message", "override", "barred"))
    experiment |= {"gate": {"checks": [check]}, "summary": {"outcomes": {"failed": COUNT}, "scores": {}, "metrics": {}}}
    report = {"tally": [], "verdict": None, "tables": [], "facts": []}
    return Result("answers", experiment, report, Runs(fetch, brief), as_baseline=BASELINE)


def test_every_report_is_written_and_read_back_without_holding_its_runs(tmp_path, monkeypatch, capsys):
    for module in (runs, junit):
        monkeypatch.setattr(module, "IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(files, "_READ_BYTES", 50_001)
    written = ReportFiles(tmp_path / "r.json", tmp_path / "r.xml", tmp_path / "r.md", None)
    show_failures([next(fetch())])  # What it imports is not counted.

    tracemalloc.start()
    try:
        written.write([made := result()], None, SavedReport({"other": BASELINE}))
        show_failures(made.runs)
        baselines, peak = saved_in(written.json).baselines, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 2_000_000 < written.junit.stat().st_size
    assert baselines == {"answers": BASELINE, "other": BASELINE}
    assert json.loads(written.json.read_text())["evals"][0]["runs"] == list(fetch())
    root = ElementTree.parse(written.junit).getroot()
    assert root.get("failures") == root[0].get("tests") == str(len(root[0])) == str(COUNT)
    assert f"And {COUNT - 25} more." in written.markdown.read_text()
    assert f"And {COUNT - 3} more" in capsys.readouterr().out


def test_a_report_that_was_laid_out_anew_is_still_a_baseline(tmp_path):
    saved = {"name": "answers", "runs": [{}], "as_baseline": BASELINE, "comparison": None, "sample": 0, "override": 0}
    (tmp_path / "r.json").write_text(json.dumps({"shipworthy_report": 1, "evals": [saved]}, indent="\t"))

    assert saved_in(tmp_path / "r.json") == SavedReport({"answers": BASELINE}, [])


def test_a_list_is_printed_as_it_comes(capsys):
    printed = []

    def records():
        yield {"a": [1]}
        printed.append(capsys.readouterr().out)
        yield {}

    show_all(records(), True)

    assert '"a"' in printed[0]
    assert printed[0] + capsys.readouterr().out == json.dumps([{"a": [1]}, {}], indent=2) + "\n"
