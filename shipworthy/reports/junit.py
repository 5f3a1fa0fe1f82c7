"""JUnit that agrees with the exit code: a failure only where that is 1, and an error only where it is not 0."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shipworthy.reports.results import Result, brief, check_text

if TYPE_CHECKING:
    from shipworthy.client import schemas

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "inconclusive": "error"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(results: list[Result], promotion: schemas.GateCheck | None = None) -> str:
    """A suite for each eval, with a case for each item, and one for each unmet check that no item stands for."""
    root = Element("testsuites", name="shipworthy")
    for result in results:
        suite = SubElement(root, "testsuite", name=result.name)
        _add_numbers(suite, result.experiment["summary"])
        for item in result.by_item:
            _add_item(suite, result, item)
        for check in result.checks:
            if check["verdict"] != "passed" and not (check["name"] == "items_passed" and result.failed_items):
                _add_check(suite, check)
        if selection := result.experiment["selection"]:
            SubElement(suite, "system-out").text = selection
    if promotion and promotion["verdict"] != "passed":
        _add_check(SubElement(root, "testsuite", name=promotion["name"]), promotion)
    for group in (root, *root):
        for attribute, tag in _COUNTS.items():
            group.set(attribute, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"


def _add_numbers(suite: Element, summary: schemas.Summary) -> None:
    means = {name: score["mean"] for name, score in summary["scores"].items()}
    numbers = means | {name: metric["value"] for name, metric in summary["metrics"].items()}
    if given := {name: value for name, value in numbers.items() if value is not None}:
        properties = SubElement(suite, "properties")
        for name, value in given.items():
            SubElement(properties, "property", name=name, value=repr(value))


def _add_item(suite: Element, result: Result, item: int) -> None:
    seconds = sum(run["duration"] or 0 for run in result.by_item[item])
    case = SubElement(suite, "testcase", classname=result.name, name=result.labels[item], time=f"{seconds:.3f}")
    if item not in result.judged:
        SubElement(case, "skipped", message="It has no checks.")
    elif failed := result.failed_items.get(item):
        counts = result.verdict in ("failed", failed.verdict)
        message = ("" if counts else "Did not pass, which `require` allows: ") + brief(failed.reasons[0], 300)
        tag = _TAGS[failed.verdict] if counts else "skipped"
        SubElement(case, tag, message=message).text = "\n".join(failed.reasons)


def _add_check(suite: Element, check: schemas.GateCheck) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=f"require {check['name']}")
    SubElement(case, _TAGS[check["verdict"]], message=check_text(check))
