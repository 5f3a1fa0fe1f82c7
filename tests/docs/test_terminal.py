"""The check of the manual's output can fail, and forgives only what differs from run to run."""

import pytest

from tests.support.manual import Block
from tests.support.terminal import Terminal, real_ids

PRINTED = "exp_0123456789ab took 1.25 s\n\n  right   2/3\n ──────\nhttp://127.0.0.1:4321/e/test-1/runs\n"


@pytest.fixture
def terminal(tmp_path, env):
    return Terminal(tmp_path, env)


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("exp_3f... took 80 ms\nright 2/3\n──\nhttp://127.0.0.1:8400/e/default/runs", True),
        ("...\nright ...\n...", True),
        ("...\nright 3/3\n...", False),
        ("...\nright 2/3", False),
        ("right 2/3\n...", False),
        ("...\n──\n...\nright 2/3\n...", False),
        ("...\nright\n2/3\n...", True),
        ("...\nright\n...", False),
        ("", False),
    ],
)
def test_what_counts_as_the_same_output(shown, matches):
    assert (real_ids(shown, PRINTED) is not None) == matches


def test_a_change_in_duration_is_passed_over():
    table = "  one run   baseline   now\n ──────\n{}  duration, in seconds   0.01   0.20\n   \nDone.\n"
    assert real_ids("Done.", table.format("")) == {}
    assert real_ids("Done.", table.format("  cost, in USD   1   2\n")) is None


def test_ids_files_folders_and_variables_last(terminal):
    terminal.follow(
        Block("console", "$ mkdir a && cd a && export B=b\n$ printf 'exp_%012d' 7 >&2\nexp_3f...\n"),
        Block("text", "one\n", write="file"),
        Block(
            "console", "$ cat >> file <<EOF\n$B\nEOF\n$ echo exp_3f... | \\\n  tail -c 3\n07\n$ false\n$ echo $?\n1\n"
        ),
        Block("text", "one\nb\n", shows="../a/file"),
    )


@pytest.mark.parametrize("text", ["$ false\n", "$ echo a\nb\n", "$ true\n$ echo $?\n1\n", "echo a\n"])
def test_a_wrong_block_fails(text, terminal):
    with pytest.raises(AssertionError):
        terminal.follow(Block("console", text))
