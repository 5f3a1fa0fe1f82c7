"""Runs the manual's `console` blocks, and holds what they print against what the page shows.

On a page, a command follows `$ `, and its output (standard error too) follows the command:

    ```console
    $ shipworthy run
    Shipworthy report: answers on shop v2 (exp_3f9a1c07b2e4, completed)
    ...
    answers: failed. 2/3 (66.7%) items passed; 100% must.
    $ echo $?
    1
    ```

In tests/docs, give blocks to the `terminal` fixture, which works in `project.folder`:

    @examples(run="page.md#heading")
    def test_one_block(run, terminal):
        terminal.follow(run)

    @walkthrough("page.md")  # Or "page.md#heading": each console block and each file's block, in order.
    def test_a_whole_page(steps, terminal):
        terminal.follow(*steps)

- Every line must match. A line of `...` stands for any lines, and `...` within a line for any text.
- A long line may be wrapped at any space.
- Blank lines, spacing, ids (with a run's number), digests, times, a trace's bars and the server's address may differ.
- An id that an output shows stands for the real one in later commands. Or set `terminal.ids["exp_3f..."]`.
- A command must exit 0, unless `echo $?` follows it. `cd` and `export` last. `\\` and `<<EOF` continue a command.
- A block that opens as ```yaml write=FILE is written to that file. One with shows=FILE must match that file.
- A mismatch is reported with the whole real output, ready to paste.
"""

import difflib
import re
import subprocess
from pathlib import Path

from tests.support.manual import Block

# Left to itself, curl exits 0 on a refusal.
STRICT_CURL = 'curl() { command curl --silent --show-error --fail-with-body "$@"; }\n'

_ELISION = "..."
_ID = re.compile(r"\b[a-z]{2,4}_(?:[0-9a-f]{12,}\b|[0-9a-f]+\.\.\.)(?:-run-\d+)?")
_COMMAND = re.compile(r"^\$ (.*<<'?EOF'?.*\n(?s:.*?)^EOF|(?:.*\\\n)*.*)\n", re.M)
_MASKS = {
    # A report shows that runs got slower or faster, which they may on a busy machine.
    r"(?m)^ +duration, in seconds .*\n": "",
    r"(?m)^ +one run .*\n ─+ *\n *\n": "",
    r"sha256:[0-9a-f]+": "<digest>",
    # These are numbered through the whole server.
    r"(theme-|Backfill |undo-import \S+ )\d+": r"\1<number>",
    r"just now|\d+ (minute|hour|day)s? ago": "<age>",
    r"http://127\.0\.0\.1:\d+(/e/[\w-]+)?": "<server>",
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?(Z|\+00:00)?)?": "<date>",
    r"\b\d[\d,.]* m?s\b": "<duration>",
    r"\|[ =]{20}\|": "<bar>",
    r"─+": "─",
}


def _lines(text):
    """Those that are not blank, without what differs from run to run."""
    for pattern, mask in _MASKS.items():
        text = re.sub(pattern, mask, text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _pattern(line, following):
    if line == _ELISION:
        return r"(?:.*\n)*?"
    between_ids = (".*".join(map(re.escape, part.split(_ELISION))) for part in _ID.split(line))
    may_be_wrapped = following != _ELISION
    return f"({_ID.pattern})".join(between_ids) + (r"\s" if may_be_wrapped else r"\n")


def real_ids(shown, printed):
    """The printed id for each shown one, or None if `printed` is not what `shown` shows."""
    lines = _lines(shown)
    pattern = "".join(map(_pattern, lines, [*lines[1:], _ELISION]))
    found = re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(printed)))
    return found and dict(zip(_ID.findall(shown), found.groups(), strict=True))


def _mismatch(subject, shown, printed):
    sides = (_lines(_ID.sub("<id>", text)) for text in (shown, printed))
    changes = "\n".join(difflib.unified_diff(*sides, "the page", "in fact", lineterm="", n=0))
    return f"{subject}\n{printed}\n{changes}"


class Terminal:
    """A reader's shell. It keeps its folder, its variables and the last exit code from command to command."""

    def __init__(self, folder, env):
        self.folder, self.env, self.ids, self.code = folder, env, {}, 0

    def follow(self, *blocks):
        """Does what a reader would do with each block. It goes on after a mismatch, so as to report them all."""
        mismatches = [mismatch for block in blocks for mismatch in self._take(block)]
        if mismatches:
            raise AssertionError("\n\n".join(mismatches))

    def run(self, command):
        """What it printed."""
        command = _ID.sub(lambda shown: self.ids.get(shown[0], shown[0]), Block("sh", command).runnable())
        # Its variables come back on a stream of their own, since the command's two are joined.
        script = f"exec 3>&2 2>&1; trap 'env -0 >&3' EXIT\n{STRICT_CURL}(exit {self.code})\n{{ {command}\n}} 3>&-"
        env = self.env | {"PYTHONUNBUFFERED": "1"}
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(["bash", "-o", "pipefail", "-c", script], cwd=self.folder, env=env, **streams)
        self.env = dict(each.split("=", 1) for each in done.stderr.split("\0") if each)
        self.folder, self.code = Path(self.env["PWD"]), done.returncode
        return done.stdout.replace(self.env["SHIPWORTHY_HOME"], "~/.shipworthy")

    def _take(self, block):
        if block.write:
            (self.folder / block.write).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / block.write).write_text(block.runnable())
        elif block.shows:
            yield from self._compare(block.shows, block.text, (self.folder / block.shows).read_text())
        else:
            yield from self._type(block)

    def _type(self, block):
        before, *parts = _COMMAND.split(block.text)
        assert parts and not before, "a console block starts with `$ `"
        commands, outputs = parts[::2], parts[1::2]
        for command, shown, following in zip(commands, outputs, [*commands[1:], None], strict=True):
            yield from self._compare(f"$ {command}", shown, printed := self.run(command))
            if self.code and following != "echo $?":
                yield f"$ {command}\n{printed}\nIt exited {self.code}, and no `echo $?` shows that."

    def _compare(self, subject, shown, printed):
        if (ids := real_ids(shown, printed)) is None:
            yield _mismatch(subject, shown, printed)
        else:
            self.ids |= ids
