"""JUnit that agrees with the exit code: a failure only where that is 1, and an error only where it is not 0."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shipworthy.reports.results import Item, Result, brief, check_text
from shipworthy.reports.runs import IN_MEMORY_BYTES

if TYPE_CHECKING:
    from shipworthy.client import schemas

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "inconclusive": "error"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(file: IO[str], results: list[Result], promotion: schemas.GateCheck | None = None) -> None:
    """A suite for each eval, with a case for each item, and one for each unmet check that no item stands for."""
    suites = [(result.name, _parts_of(result)) for result in results]
    if promotion and promotion["verdict"] != "passed":
        suites.append((promotion["name"], iter([_check(promotion["name"], promotion)])))
    file.write('<?xml version="1.0" encoding="utf-8"?>\n')
    with _group(file, "testsuites", "shipworthy", 0) as (root, totals):
        for name, parts in suites:
            with _group(root, "testsuite", name, 1) as (suite, counts):
                for part in parts:
                    counts.update(each.tag for each in part.iter())
                    indent(part, level=2)
                    suite.write(f"    {_text(part)}\n")
            totals.update(counts)


@contextmanager
def _group(file: IO[str], tag: str, name: str, level: int) -> Iterator[tuple[IO[str], Counter[str]]]:
    """Its start tag counts what is in it, so that waits in a temporary file. Gives the file, and a count of tags."""
    counts = Counter[str]()
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, "w+", encoding="utf-8", newline="") as content:
        yield content, counts
        empty = Element(tag, {"name": name} | {attribute: str(counts[each]) for attribute, each in _COUNTS.items()})
        file.write(f"{'  ' * level}{_text(empty).removesuffix(' />')}>\n")
        content.seek(0)
        shutil.copyfileobj(content, file)
        file.write(f"{'  ' * level}</{tag}>\n")


def _text(element: Element) -> str:
    return _NOT_IN_XML.sub("\ufffd", tostring(element, "unicode"))


def _parts_of(result: Result) -> Iterator[Element]:
    if len(numbers := _numbers(result.experiment["summary"])):
        yield numbers
    yield from (_case(result, item) for item in result.items())
    for check in result.checks:
        if check["verdict"] != "passed" and not (check["name"] == "items_passed" and result.has_failed_items):
            yield _check(result.name, check)
    if selection := result.experiment["selection"]:
        output = Element("system-out")
        output.text = selection
        yield output


def _numbers(summary: schemas.Summary) -> Element:
    means = {name: score["mean"] for name, score in summary["scores"].items()}
    properties = Element("properties")
    for name, value in (means | {name: metric["value"] for name, metric in summary["metrics"].items()}).items():
        if value is not None:
            SubElement(properties, "property", name=name, value=repr(value))
    return properties


def _case(result: Result, item: Item) -> Element:
    seconds = sum(run["duration"] or 0 for run in item.runs)
    case = Element("testcase", classname=result.name, name=item.label, time=f"{seconds:.3f}")
    if not item.is_judged:
        SubElement(case, "skipped", message="It has no checks.")
    elif failed := item.failed:
        counts = result.verdict in ("failed", failed.verdict)
        message = ("" if counts else "Did not pass, which `require` allows: ") + brief(failed.reasons[0], 300)
        tag = _TAGS[failed.verdict] if counts else "skipped"
        SubElement(case, tag, message=message).text = "\n".join(failed.reasons)
    return case


def _check(suite: str, check: schemas.GateCheck) -> Element:
    case = Element("testcase", classname=suite, name=f"require {check['name']}")
    SubElement(case, _TAGS[check["verdict"]], message=check_text(check))
    return case
