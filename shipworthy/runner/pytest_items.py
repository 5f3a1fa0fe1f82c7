"""An eval file's evals and conversation tests as pytest items. Collecting only reads the file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.document import Document
from shipworthy.evalfile.loader import load
from shipworthy.reports.conversations import conversation
from shipworthy.reports.files import saved_in
from shipworthy.reports.results import FailedItem, Result, brief, check_text
from shipworthy.runner.session import Session, opened

MOST_ITEMS = 20


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except ShipworthyError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


class EvalFileNode(pytest.File):
    """Its agent is hosted from the first of its items that runs to the last."""

    run_session: Session

    def collect(self) -> Iterator["_Item"]:
        """`${NAME}` is not filled in yet, so a missing key stops these items and not the project's other tests."""
        try:
            document = Document(self.path)
            values = document.values()
            found = [(kind, *entry) for kind in (EvalItem, ConversationItem) for entry in _names(values, kind.section)]
            if not found:
                raise document.error("evals", "there is nothing to run; add an eval or a test, each with a name.")
        except ShipworthyError as error:
            raise self.CollectError(str(error)) from None
        for kind, index, name in found:
            yield kind.from_parent(self, name=name, index=index, line=document.line(f"{kind.section}.{index}"))

    def setup(self) -> None:
        option, stack = self.config.option, ExitStack()
        self.addfinalizer(stack.close)
        with _without_traceback():
            file = load(self.path)
            saved = saved_in(option.shipworthy_baseline) if option.shipworthy_baseline else None
            reports = [Path(option.xmlpath)] if getattr(option, "xmlpath", None) else []
            branch = file.branch(option.shipworthy_branch)
            self.run_session = stack.enter_context(opened(file, reports=reports, branch=branch, saved=saved))

    @cached_property
    def selected_tests(self) -> Result:
        """Runs the selected tests as one experiment, since the publish requirement needs one run of them all."""
        items = [item for item in self.session.items if isinstance(item, ConversationItem) and item.parent is self]
        return self.run_session.run_tests(tests=[item.test_id for item in items])


def _names(values: Any, section: str) -> Iterator[tuple[int, str]]:
    entries = values.get(section) if isinstance(values, dict) else None
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        yield index, str(entry["name"]) if isinstance(entry, dict) and "name" in entry else f"{section}.{index}"


class _Item(pytest.Item):
    section: str
    parent: EvalFileNode

    def __init__(self, *, index: int, line: int, **options: Any) -> None:
        super().__init__(**options)
        self.index, self._line = index, line
        self.add_marker("shipworthy")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name

    def runtest(self) -> None:
        with _without_traceback():
            result = self.run(self.parent.run_session)
        if self.parent.run_session.interrupted:
            raise KeyboardInterrupt
        self.user_properties.append(("experiment", result.experiment["id"]))
        if lines := self.complaints(result):
            pytest.fail("\n".join([*lines, result.url or f"Experiment {result.experiment['id']}"]), pytrace=False)

    def run(self, session: Session) -> Result:
        raise NotImplementedError

    def complaints(self, result: Result) -> list[str]:
        """Empty if it passed. The first is the line that pytest's summary shows."""
        raise NotImplementedError


class EvalItem(_Item):
    section = "evals"

    def run(self, session: Session) -> Result:
        result = session.run_eval(self.index, sample=self.config.option.shipworthy_sample)
        return session.rescore_baselines([result], None)[0]

    def complaints(self, result: Result) -> list[str]:
        lines = [f"{check['verdict']}: {check_text(check)}" for check in result.checks if check["verdict"] != "passed"]
        if not lines:
            return []
        lines += [result.comparison["message"]] if result.comparison else []
        first, count = result.first_failed(MOST_ITEMS)
        for failed in first:
            flags = " (must pass)" * failed.must_pass + " (passed in the baseline)" * failed.broken
            lines += [failed.label + flags, *_reasons(failed)]
        more = count - MOST_ITEMS
        return lines + ([f"And {more} more."] if more > 0 else [])


class ConversationItem(_Item):
    section = "tests"

    @property
    def test_id(self) -> int:
        return int(self.parent.run_session.applied["tests"][self.index])

    def run(self, session: Session) -> Result:
        # A pytest-xdist worker does not know which items it will be given.
        alone = hasattr(self.config, "workerinput")
        return session.run_tests(tests=[self.test_id]) if alone else self.parent.selected_tests

    def complaints(self, result: Result) -> list[str]:
        test = result.tests.get(self.test_id)
        if test is None or not test.is_judged:
            pytest.skip("It ran, but has no checks.")
        if (failed := test.failed) is None:
            return []
        first, *others = (reason.strip() for reason in _reasons(failed))
        run = next(run for run in test.runs if run["outcome"] != "passed")
        said = [f"    {brief(line, 300)}" for line in conversation(run)]
        return [f"{failed.verdict}: {first}", *others, *(["The conversation:"] * bool(said)), *said]


def _reasons(failed: FailedItem) -> list[str]:
    return [f"    {brief(reason, 400)}" for reason in failed.reasons]
