"""A list of large entries is read a few megabytes at a time, and is the same list."""

from services.core.sizes import parts
from shipworthy import Client
from tests.support.stand_ins import echo

LARGE = "word " * 300_000


def pages_of(api, path, **query):
    pages = [api.get(path, short=True, **query)]
    while pages[-1]["next"]:
        pages.append(api.get(path, short=True, cursor=pages[-1]["next"], **query))
    return [page["items"] for page in pages]


def test_parts_end_with_the_entry_that_fills_them():
    assert list(parts(enumerate([1, 2, 9, 3, 0, 1]), 3)) == [[0, 1], [2], [3], [4, 5]]
    assert list(parts(enumerate([9, 9]), None)) == [[0, 1]]


def test_every_list_of_large_entries_comes_whole_or_in_short_pages(api, serve):
    inputs = [f"{'even' if number % 2 == 0 else 'odd'} {LARGE if number != 2 else ''}" for number in range(5)]
    agent = serve(echo)
    api.add_eval(agent.url, [{"input": each, "expected": 1} for each in inputs])
    baseline = {"with": api.run()["id"]}
    experiment = f"/experiments/{api.run(repeats=2)['id']}"
    api.post(
        "/runs", runs=[{"id": str(at), "agent": "agent", "input": each, "output": 1} for at, each in enumerate(inputs)]
    )
    for each in inputs[:4] * 2:
        api.post("/agents/agent/conversations", messages=[{"role": "user", "content": each}])
    lists = [
        (10, f"{experiment}/runs", {}),
        (6, f"{experiment}/runs", {"q": "even"}),
        (10, f"{experiment}/runs", {"change": "same", **baseline}),
        (5, f"{experiment}/compare/items", baseline),
        (5, f"{experiment}/answers", {}),
        (5, "/datasets/cases/items", {}),
        (4, "/datasets/cases/items", {"q": "word"}),
        (5, "/runs", {}),
        (4, "/runs", {"q": "word"}),
        (8, "/agents/agent/conversations", {}),
    ]

    for count, path, query in lists:
        whole, pages = api.every(path, **query), pages_of(api, path, **query)
        assert len(whole) == count, (path, query)
        assert len(pages[0]) < count, (path, query)
        assert [entry for page in pages for entry in page] == whole, (path, query)

    first = api.get(f"{experiment}/runs", limit=7)
    rest = api.get(f"{experiment}/runs", cursor=first["next"])
    assert (len(first["items"]), len(rest["items"]), rest["next"]) == (7, 3, None)
    assert list(Client(api.url, api.token).experiments.runs(experiment.split("/")[2])) == first["items"] + rest["items"]
    assert api.send("GET", f"{experiment}/export").text.count(LARGE) == 16
    assert api.send("GET", "/datasets/cases/export").text.count(LARGE) == 4
