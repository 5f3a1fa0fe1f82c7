"""Releasing from the command line."""

from tests.conversations.support import add_test, run_tests, says
from tests.support.stand_ins import echo


def test_a_rollback_names_its_version_and_says_which_tests_fail(project, api, serve):
    url = serve(echo).url
    api.add_agent(url, image="one")
    add_test(api, says("Goodbye"), name="parting")
    run_tests(api)
    api.add_version(url, image="two")
    api.post("/agents/agent/versions/2/promote")

    for _ in range(2):
        out, err = project.start("agents", "rollback", "agent", "--to", "v1").communicate()
        assert ("version: 1" in out, err) == (True, "v1 is live, and these tests fail on it: 'parting'.\n")
