"""Migration 0009."""

from scoring.evaluators import from_pinned


def test_an_old_test_runs_judge_has_the_fingerprint_of_a_new_one(old_database):
    database = old_database("0008")
    environment = {"environment_id": database.insert("environments", name="default")["id"]}
    agent = database.insert("agents", **environment)["id"]
    version = database.insert("agent_versions", agent_id=agent)["id"]
    dataset = database.insert("datasets", **environment)["id"]
    judge = {"name": "criteria", "kind": "ai_judge", "version": 1, "config": {}, "models": {"big": "abc"}}
    place = {**environment, "agent_id": agent, "version_id": version, "dataset_id": dataset}
    database.insert("experiments", id="exp_1", kind="tests", evaluators=[judge], scoring={"criteria": "old"}, **place)

    database.upgrade("0009")

    [[pinned]], [scoring] = database.rows("experiments", "evaluators"), database.rows("experiments", "scoring")
    assert (list(from_pinned(pinned).models().values()), pinned["models"]) == (["big"], {"big": "abc"})
    assert scoring == {"criteria": from_pinned(pinned).fingerprint("output", {})}
