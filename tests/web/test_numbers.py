from playwright.sync_api import expect

from tests.support.numbers import add_eval, output_as_score, run

CLASSES = {"name": "class", "kind": "classification", "config": {"output": "output.label"}}


def test_numbers_classes_and_a_sweep(tab, api, serve):
    def model(value, lazy=False):
        return lambda n: {"value": value + n / 100, "label": "common" if lazy or n > 4 else "rare"}

    items = [{"input": n, "expected": "common" if n > 4 else "rare", "metadata": {"odd": n % 2}} for n in range(20)]
    models = {"base": model(0.7), "lazy": model(0.1, lazy=True)}
    add_eval(api, serve, items, [output_as_score(serve), CLASSES], models, goal="quality")
    run(api)
    page = tab.page

    tab.go(f"/experiments/{run(api, 'lazy')['id']}?by=odd")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("It is 0.1950, against 0.7950 in the baseline.")
    page.get_by_role("link", name="5 runs of rare taken for common").click()
    expect(page.locator("#runs tbody tr")).to_have_count(5)
    page.wait_for_load_state()
    page.locator("select[name=score]").select_option("quality")
    page.wait_for_url("**score=quality*")
    page.get_by_label("Order").select_option("Highest first")
    expect(page.locator("#runs tbody tr").first).to_contain_text("0.29")
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator("tr.pair").first).to_contain_text("Broken")
    tab.go("/matrix")
    expect(page.get_by_role("row", name="quality").first).to_contain_text("-0.6000")

    tab.go("/evals/answers/sweeps")
    page.get_by_role("button", name="New sweep").click()
    page.get_by_label("Param: model").fill("base\nlazy")
    page.get_by_label("Rank by").click()
    expect(page.locator("[data-estimate]")).to_contain_text("at most 40 runs for about $0.40")
    page.get_by_role("button", name="Start the sweep").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text(
        "model=base is the best on quality", timeout=60_000
    )
    expect(page.get_by_role("img", name="quality against cost per item")).to_be_visible()
    tab.check()


def test_the_settings_keep_a_bound_on_the_loss(tab, api, serve):
    require = {"no_regression": {"max_drop": 0.02}, "at_least": {"ndcg@10": 0.5}}
    add_eval(api, serve, 1, [output_as_score(serve)], {}, require=require)
    tab.go("/evals/answers/settings")

    tab.page.get_by_label("Goal").fill("quality")
    tab.page.get_by_role("button", name="Save").click()

    expect(tab.page.get_by_text("Eval saved")).to_be_visible()
    assert [api.get("/evals/answers")[key] for key in ("require", "goal")] == [require, "quality"]
