"""What becomes of snapshots, branches, fills and trials."""

from tests.ci.test_branches import greeter, says, write_file

MARKER = "only on a branch"


def own_test(word=MARKER):
    return says(word, "hello") | {"says": [word]}


def test_a_branchs_own_test_can_be_erased_and_run_again(project, api, serve, server):
    write_file(project, serve(greeter).url, tests=[own_test()])
    tested = project.json("run", "--branch", "fix")["evals"][1]

    api.delete(f"/agents/a/tests/{tested['tests'][0]['test_id']}")

    assert server.tables_holding(MARKER) == []
    [left] = api.get(f"/agents/a/test-runs/{tested['id']}")["tests"]
    assert (left["name"], left["result"]) == (f"Removed test {left['test_id']}", "passed")
    project.call("run", "--branch", "fix")


def test_removing_a_merged_test_erases_it_on_its_branch_too(project, serve, server):
    url, merged, other = serve(greeter).url, "merged and dropped", "never merged"
    write_file(project, url, tests=[own_test(merged), own_test(other)]).call("run", "--branch", "fix")
    write_file(project, url, tests=[own_test(merged)]).call("run")

    write_file(project, url).call("run")

    assert server.tables_holding(merged) == []
    assert "runs" in server.tables_holding(other)
