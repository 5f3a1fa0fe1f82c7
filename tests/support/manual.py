"""The manual as data: its pages, their fenced blocks, and the tests that claim those."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from tests.support.data import ROOT

PAGES = {"README.md": ROOT / "README.md"} | {
    "docs/README.md" if path.name == "README.md" else path.name: path for path in sorted(ROOT.glob("docs/*.md"))
}

_FENCE = r"^ *```(?P<language>\w*)(?: write=(?P<write>\S+)| shows=(?P<shows>\S+))?\n(?P<text>(?s:.*?))^ *```$"
_HEADING = r"^#+ (?P<heading>.+)$"
_ADDRESS = re.compile(r"https://[\w.]*example\.com|http://127\.0\.0\.1:\d+")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    # The file that a reader writes it to, or the file that it is a copy of. See terminal.py.
    write: str | None = None
    shows: str | None = None

    @property
    def json(self):
        return json.loads(self.text)

    def aimed_at(self, stand_in):
        """The same example, with its addresses and its providers' models leading to a stand-in."""
        text = _ADDRESS.sub(stand_in.url, self.text)
        return replace(self, text=re.sub(r"model: \w+/[\w.-]+", rf"\g<0>, api_base: '{stand_in.url}'", text))

    def runnable(self):
        """Its text, once it is sure to call nothing outside this machine."""
        assert set(re.findall(r"\w+://([^/:\s]*)", self.text)) <= {"127.0.0.1"}, "aim this example at a stand-in"
        assert not re.search(r"model: \w+/[\w.-]++(?!, api_base)", self.text), "aim this model at a stand-in"
        return self.text


def prose(path):
    return re.sub(_FENCE, "", path.read_text(), flags=re.M)


def code_spans(path):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(path))]


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors(path):
    return {anchor(heading) for heading in re.findall(_HEADING, prose(path), re.M)}


def _blocks():
    for name, path in PAGES.items():
        section, seen = name, Counter()
        for found in re.finditer(f"{_FENCE}|{_HEADING}", path.read_text(), re.M):
            if found["heading"]:
                section = f"{name}#{anchor(found['heading'])}"
                continue
            seen[section] += 1
            key = section if seen[section] == 1 else f"{section}:{seen[section]}"
            yield key, Block(found["language"], found["text"], found["write"], found["shows"])


# Known as `page.md#heading`, and the later ones under a heading as `page.md#heading:2` and so on.
BLOCKS = dict(_blocks())
CLAIMED = set()


def examples(**keys):
    """Hands a test the blocks that it checks, each as the argument of that name."""
    CLAIMED.update(keys.values())
    blocks = [BLOCKS.get(key) for key in keys.values()]
    return pytest.mark.parametrize(list(keys), [blocks], ids=[next(iter(keys.values()))])


def walkthrough(*places):
    """Hands a test, as `steps`, the console blocks and the files of a page or a section. Each place is one case."""
    cases = []
    for place in places:
        inside = {key: block for key, block in BLOCKS.items() if re.match(f"{re.escape(place)}($|[#:])", key)}
        steps = {key: each for key, each in inside.items() if each.language == "console" or each.write or each.shows}
        assert steps, f"{place} has nothing to follow"
        CLAIMED.update(steps)
        cases.append(list(steps.values()))
    return pytest.mark.parametrize("steps", cases, ids=places)
