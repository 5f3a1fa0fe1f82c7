"""Reports for programs. Each opens with a mark by which an agent's image knows to leave it out."""

import json
import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shipworthy.client.experiments import Run
from shipworthy.running.results import FAILURES, Result, overall, reasons

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def brief(value: Any, width: int = 80) -> str:
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def as_json(results: list[Result]) -> str:
    evals = [
        {
            "name": result.name,
            "verdict": result.verdict,
            "require": result.require.model_dump(),
            "comparison": result.comparison,
            **result.experiment,
            "runs": result.runs,
            **({"tests": result.report["tests"]} if result.report else {}),
        }
        for result in results
    ]
    return json.dumps({"shipworthy_report": 1, "verdict": overall(results), "evals": evals})


def as_junit(results: list[Result]) -> str:
    """A suite for each eval, and a case for each item."""
    root = Element("testsuites", name="shipworthy")
    for result in results:
        suite = SubElement(root, "testsuite", name=result.name)
        named = {test["test_id"]: test["name"] for test in result.report["tests"]} if result.report else {}
        for item_id, runs in result.by_item.items():
            _add_case(suite, result.name, named.get(item_id) or f"item {item_id}: {brief(runs[0]['input'])}", runs)
    for group in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(attribute, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"


def _add_case(suite: Element, eval_name: str, name: str, runs: list[Run]) -> None:
    seconds = sum(run["duration"] or 0 for run in runs)
    case = SubElement(suite, "testcase", classname=eval_name, name=name, time=f"{seconds:.3f}")
    if lines := [f"repeat {run['repeat']}: {reason}" for run in runs for reason in reasons(run)]:
        tag = "failure" if any(run["outcome"] in FAILURES for run in runs) else "error"
        SubElement(case, tag, message=brief(lines[0], 300)).text = "\n".join(lines)
