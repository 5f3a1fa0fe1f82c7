"""The manual's commands, against the real command line's parser. Nothing is run here."""

import re
import shlex

import pytest
import typer

from shipworthy.cli import add_commands
from shipworthy.cli.app import app
from tests.support.manual import BLOCKS, PAGES, code_spans, prose

add_commands()
CLI = typer.main.get_command(app)


def command_of(words):
    """The command that these words name, and the words that are left."""
    command, rest = CLI, list(words)
    while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
        assert rest[0] in command.commands, f"there is no `shipworthy {' '.join(words)}`"
        command = command.commands[rest.pop(0)]
    return command, rest


def every_command(group=CLI, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (*words, name))
        else:
            yield (*words, name)


def options_of(command):
    return {"--help", *(name for each in command.params for name in [*each.opts, *each.secondary_opts])}


def lines_in(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [found[1] for line in lines if (found := re.match(r"\s*(?:\w+=\S+ )*shipworthy (.*)", line))]


@pytest.mark.parametrize("key", [key for key, block in BLOCKS.items() if lines_in(block)])
def test_a_blocks_commands_parse(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cards").mkdir()
    (tmp_path / "cards" / "*.jpg").touch()  # The one argument that must name a file, as it is without a shell.
    for line in lines_in(BLOCKS[key]):
        command, rest = command_of(shlex.split(line, comments=True))
        command.make_context(line, rest)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_sentences_exist_with_their_options(page):
    """A sentence may leave out arguments, so these are not parsed whole."""
    for span in code_spans(PAGES[page]):
        if span.startswith("shipworthy "):
            command, rest = command_of(span.split()[1:])
            assert {word for word in rest if word.startswith("--")} <= options_of(command), span


def test_the_commands_are_those_in_the_page_of_commands():
    listed = set()
    for first, second in re.findall(r"^\| (`[^|]+)\|([^|]+)", prose(PAGES["cli.md"]), re.M):
        names = [tuple(name.split()) for name in re.findall(r"`([a-z -]+)[^`]*`", first)]
        verbs = re.findall(r"`([a-z-]+)`", second) if re.fullmatch(r"( `[a-z-]+`,?)+ ", second) else []
        listed |= {(*names[0], verb) for verb in verbs} or set(names)
    assert listed == set(every_command())
