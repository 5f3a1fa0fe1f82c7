"""Upgrading gives a version without an address of its own the one that it shares."""


def test_a_stored_version_shares_an_address_that_is_not_a_later_candidates(old_database):
    database = old_database("0006")
    environment = database.insert("environments", name="default")
    agent = database.insert("agents", environment_id=environment["id"], name="agent")["id"]

    def add(number, url, *, candidate=False, has_address=True):
        columns = {"number": number, "fingerprint": str(number), "candidate": candidate, "target": {"url": url}}
        version = database.insert("agent_versions", agent_id=agent, **columns)["id"]
        if has_address:
            database.insert("endpoints", agent_id=agent, version_id=version, code=f"url {url}", url=url)
        return version

    first = add(1, "http://one")
    add(2, "http://two")
    add(3, "http://one", has_address=False)
    add(4, "http://one", candidate=True)
    add(5, None, has_address=False)

    database.upgrade()

    assert [row["shares_address_with"] for row in database.rows("agent_versions")] == [None, None, first, None, None]
