"""Mending a dataset: a schema that not all items fit, and removing many items."""

from shipworthy import Client


def test_a_schema_is_saved_while_items_misfit_and_all_of_them_are_listed(api):
    api.add_dataset([{"input": number} for number in range(1002)] + [{"input": "text"}])
    datasets = Client(api.url, api.token).datasets
    datasets.change("cases", item_schema={"properties": {"input": {"type": "string"}}})
    assert [each["item_id"] for each in datasets.misfits("cases")] == list(range(1, 1003))

    api.refused(422, "PATCH", "/datasets/cases/items/1", {"input": 5})
    datasets.change_item("cases", 1, input="five")
    api.refused(422, "POST", "/datasets/cases/remove-items", {"ids": [2, 5000]})
    assert datasets.remove_items("cases", range(3, 1003))["items"] == 3
    fit = api.get("/datasets/cases/fit")
    assert (fit["items"], fit["misfits"], fit["needs_fix"][0]["item_id"]) == (3, 1, 2)


def test_a_proposed_schema_requires_only_what_every_item_has(api):
    api.add_dataset([{"input": {"q": "a", "n": 1}, "expected": "12.50"}, {"input": {"q": "b", "n": 1.5, "x": True}}])
    fields = {"q": {"type": "string"}, "n": {"type": "number"}, "x": {"type": "boolean"}}
    assert api.get("/datasets/cases/proposed-schema")["item_schema"] == {
        "type": "object",
        "properties": {
            "input": {"type": "object", "properties": fields, "required": ["n", "q"]},
            "expected": {"type": "string"},
        },
        "required": ["input"],
    }
    assert api.get("/datasets/cases")["item_schema"] is None
