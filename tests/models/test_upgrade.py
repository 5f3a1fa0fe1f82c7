"""A database of the first release goes through every later migration."""


def test_a_row_of_the_first_release_outlasts_every_migration(old_database):
    database = old_database("0001")
    environment = database.insert("environments", name="default")
    config = {"fields": ["city"]}
    database.insert("evaluators", environment_id=environment["id"], name="right", kind="reference", config=config)
    database.upgrade()
    assert database.rows("evaluators", "config") == [config]
