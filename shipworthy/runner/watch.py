"""`shipworthy run --watch`: running again whenever one of the project's files changes."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.references import data_files, evaluator_files
from shipworthy.hosting.image import files_in, is_code
from shipworthy.reports.results import EXIT_CODES
from shipworthy.runner.command import RunCommand
from shipworthy.runner.server import connected
from shipworthy.sdk.imports import project_root

# Also how long files must stay as they are before a run starts, since an editor may save several at once.
POLL_SECONDS = 0.3
Stamps = dict[Path, tuple[int, int]]


class Watcher:
    def __init__(self, file: Path, reports: Iterable[Path]) -> None:
        """`reports` are the files that a run writes."""
        self._file = (file / "shipworthy.yaml" if file.is_dir() else file).resolve()
        self._reports = {path.resolve() for path in reports}
        self._pause = POLL_SECONDS

    def stamps(self) -> Stamps:
        """Of the files in the project that git does not ignore, and those that the eval file names."""
        began, folder = time.monotonic(), self._file.parent
        paths = {self._file, folder / ".env", *data_files(self._file), *evaluator_files(self._file)}
        for each in {folder, project_root(folder)}:
            paths |= files_in(each).paths
        found = {}
        for path in paths - self._reports:
            with suppress(OSError):
                stat = path.stat()
                found[path] = (stat.st_mtime_ns, stat.st_size)
        # A large project is looked at less often.
        self._pause = max(POLL_SECONDS, 10 * (time.monotonic() - began))
        return found

    def wait(self, before_run: Stamps) -> list[Path]:
        """The files that have changed, once any has.

        While it ran, only source files and those that the eval file names count. An agent that writes a file of its own
        would otherwise be run for ever.
        """
        time.sleep(POLL_SECONDS)
        known, text = self.stamps(), self._file.read_text(errors="replace") if self._file.is_file() else ""
        changed = {path for path in _differing(before_run, known) if is_code(path) or self._is_named(path, text)}
        while True:
            time.sleep(POLL_SECONDS if changed else self._pause)
            latest = _differing(known, known := self.stamps())
            if changed and not latest:
                return sorted(changed)
            changed |= latest

    def _is_named(self, path: Path, eval_file: str) -> bool:
        return path == self._file or path.name in eval_file


def _differing(one: Stamps, other: Stamps) -> set[Path]:
    return {path for path, _ in one.items() ^ other.items()}


def watch(command: RunCommand) -> int:
    """Until Ctrl-C, on one server. Gives the exit code of the last run."""
    if command.promote or command.accept:
        raise ShipworthyError("--watch would promote or accept whatever is saved; leave out one or the other.")
    watcher, code = Watcher(command.file, command.files.paths), EXIT_CODES["inconclusive"]
    # Between runs, a server that lingers is free for other commands to replace.
    with connected(hold=False), suppress(KeyboardInterrupt):
        while True:
            before = watcher.stamps()
            try:
                code = command.run()
            except ShipworthyError as error:
                # A file that is half edited is no reason to stop watching it.
                code = 2
                print(f"Error: {error}", file=sys.stderr)
            if command.interrupted:
                break
            print("Watching for changes. Ctrl-C stops.", file=sys.stderr, flush=True)
            first, *more = watcher.wait(before)
            print(f"\n{first.name}{f' and {len(more)} more' if more else ''} changed.", file=sys.stderr, flush=True)
    return code
