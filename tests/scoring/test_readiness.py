"""What clears a failure under the publish requirement."""

import pytest

from scoring.aggregate import ResultCode
from scoring.readiness import Trial, obstacles, result_of


def trial(number, result, revision):
    results = {1: result}
    return Trial(f"run {number}", number, number, 1, whole=True, of_all_tests=True, results=results, revision=revision)


STANDS = "failed in run 1 and has passed since, but that counts only once all tests run together and none fails"


@pytest.mark.parametrize(("revision", "in_the_way"), [(4, {1: STANDS}), (5, {}), (6, {})])
def test_a_pass_on_an_older_list_of_tests_clears_no_failure(revision, in_the_way):
    assert obstacles({1: True}, [trial(1, "failed", 5), trial(2, "passed", revision)])[0] == in_the_way


def test_a_stored_pass_that_lacks_a_score_is_no_pass():
    assert result_of([ResultCode("passed", None, {"reply": True, "limit": None})], 1) == "unfinished"
