"""A branch's results open by their link, though nothing lists them."""

import json

from playwright.sync_api import expect

TEST = {"name": "only here", "type": "simulated", "says": ["hi"], "checks": [{"op": "reply_contains", "value": "no"}]}


def test_the_links_of_a_branch_and_of_a_removed_eval_open(tab, project):
    def go(result, query=""):
        return tab.go(result["url"].removeprefix(tab.base) + query)

    alone = project.write().run("--branch", "fix")
    expect(go(alone, "?item=1").get_by_role("definition").filter(has_text="fix")).to_be_attached()
    main = project.run()
    changed = project.write("def agent(x): return 1").run("--branch", "fix", code=1)
    expect(go(changed).get_by_role("link", name="Side by side")).to_be_visible()
    go(changed, "/compare?item=2")

    file = project.folder / "shipworthy.yaml"
    file.write_text(f"agent: {{name: a, python: agent.py:agent}}\ntests: {json.dumps([TEST])}")
    tested = project.run("--branch", "fix", code=1)
    expect(go(tested, "").get_by_text("only here").first).to_be_visible()
    tab.go(f"/agents/a/test-runs/{tested['id']}?test={tested['tests'][0]['test_id']}")
    project.run(code=1)
    expect(go(main).get_by_text("answers (removed").first).to_be_attached()
