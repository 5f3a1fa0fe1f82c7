"""What fell short, for a person at a terminal: the groups, a model's themes, and a few of the items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from shipworthy.cli.output import say, table
from shipworthy.reports.results import SOUND, brief, item_name, reasons

if TYPE_CHECKING:
    from shipworthy.client import schemas

MOST_GROUPS, MOST_ROWS, MOST_ALIKE, MOST_BROKEN = 10, 20, 3, 20


class Messages:
    """Gives each message once. After that, it says where the message stands."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def of(self, owner: str, message: str) -> str:
        if message in self._first:
            return min(f"as for {self._first[message]}", message, key=len)
        self._first[message] = owner
        return message


def _rows(groups: Iterable[schemas.FailureGroup | schemas.MetadataGroup]) -> list[tuple[int, str, str, str]]:
    return [(each["runs"], each["title"], each["message"] or "(various)", each["id"]) for each in groups]


def show_groups(failures: schemas.Failures, most: int | None = MOST_GROUPS) -> None:
    groups = failures["groups"]
    say(f"{failures['runs']:,} of {failures['finished']:,} runs fell short:", "bold")
    table(["runs", "cause", "message", "group"], _rows(groups[:most]))
    if most is not None and len(groups) > most:
        say(f"And {len(groups) - most} smaller groups; `shipworthy experiments failures` lists every one.")
    table(["runs", "fails far more with", "items that fell short", "group"], _rows(failures["metadata"]))


def show_themes(themes: schemas.Themes) -> None:
    table(["runs", "theme", "description", "group"], _rows(themes["themes"]))
    facts = [f"{themes['model']} read {themes['finished']:,} of {themes['failures']:,} failures"]
    facts += [f"{themes['without_theme']:,} got no theme"] if themes["without_theme"] else []
    facts.append("cost unknown" if themes["cost"] is None else f"cost ${themes['cost']:.4f}")
    say("; ".join(facts))
    if themes["status"] != "completed":
        say(themes["message"] or "It is still at work.", "yellow")


def show_failures(
    runs: Iterable[schemas.RunView], broken: Container[int] = (), groups: Iterable[schemas.FailureGroup] = ()
) -> None:
    """Items that passed in the baseline come first. Past `MOST_ROWS`, each group's examples stand for the others.

    Repeats that went wrong in the same way share a row.
    """
    examples = {run for group in islice(groups, MOST_GROUPS) for run in group["examples"]}
    of_rank, kept = Counter[tuple[bool, bool]](), []
    for row in _failures(runs, examples):
        rank = (row.run["item_id"] not in broken, row.run["outcome"] != "failed")
        of_rank[rank] += 1
        if of_rank[rank] <= MOST_ROWS or row.is_example:
            kept.append((rank, row))
    count, ordered = of_rank.total(), [row for _, row in sorted(kept, key=itemgetter(0))]
    if count > MOST_ROWS:
        ordered = [row for at, row in enumerate(ordered) if at < MOST_ALIKE or row.is_example]
    messages, seen, shown = Messages(), Counter[str](), []
    for run, why, _ in ordered:
        seen[why] += 1
        if seen[why] <= MOST_ALIKE or count <= MOST_ROWS:
            outcome = run["outcome"] + " (broken)" * (run["item_id"] in broken)
            shown.append((item_name(run), brief(run["input"]), outcome, messages.of(item_name(run), why)))
    table(["item", "input", "outcome", "reason"], shown)
    if count > len(shown):
        say(f"And {count - len(shown)} more; --json and --junit list every one.")


class _Failure(NamedTuple):
    run: schemas.RunView
    why: str
    # A run of its item is an example of a group.
    is_example: bool


def _failures(runs: Iterable[schemas.RunView], examples: set[str]) -> Iterator[_Failure]:
    """One for each way in which an item went wrong."""
    for _, of_item in groupby(runs, itemgetter("item_id")):
        repeats, ways = list(of_item), dict[tuple[str, str], "schemas.RunView"]()
        for run in repeats:
            if run["outcome"] not in SOUND and not (run["error"] and run["error"]["code"] == "not_started"):
                ways.setdefault((run["outcome"], "\n".join(brief(reason, 400) for reason in reasons(run))), run)
        is_example = any(run["id"] in examples for run in repeats)
        yield from (_Failure(run, why, is_example) for (_, why), run in ways.items())


def show_broken(items: Iterable[schemas.PairedItem], count: int) -> None:
    rows, messages = [], Messages()
    for item in islice(items, MOST_BROKEN):
        why = dict.fromkeys(brief(reason, 400) for run in item["runs"] for reason in reasons(run))
        name = item_name(item["runs"][0])
        rows.append((name, brief(item["runs"][0]["input"]), messages.of(name, "\n".join(why))))
    table(["broken item", "input", "reason"], rows)
    if count > MOST_BROKEN:
        say(f"And {count - MOST_BROKEN} more; `shipworthy experiments runs --change broken` lists every one.")
