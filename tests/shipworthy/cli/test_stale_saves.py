"""`--if-match`."""

from tests.support.api import EXACT


def test_a_change_with_the_etag_that_show_gave_does_not_undo_a_later_one(project, api):
    api.post("/evaluators", **EXACT)
    change = ("evaluators", "change", "right", "--if-match", project.json("evaluators", "show", "right")["etag"])
    project.call(*change, "--config", '{"fields": ["theirs"]}')

    assert "changed since you read it, in config" in project.call(*change, "--config", '{"fields": ["mine"]}', code=2)
    assert api.get("/evaluators/right")["config"] == {"fields": ["theirs"]}
