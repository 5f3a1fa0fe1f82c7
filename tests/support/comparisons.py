"""An agent whose model decides which items it passes."""

from tests.support.api import numbered

CONFIG = {"models": {"main": "base"}, "prompts": {"system": "Be brief."}}


def by_model(**passes):
    """Each model's rule says, of an input, whether it is answered rightly. Every call costs a cent."""

    def behave(call):
        model = call["context"]["config"]["models"]["main"]
        output = call["input"] if passes[model](call["input"]) else "wrong"
        return {"output": output, "usage": [{"model": model, "input_tokens": 100, "output_tokens": 10, "cost": 0.01}]}

    return behave


def set_up(api, serve, behave, items=40, **settings):
    agent = serve(behave)
    cases = numbered(items) if isinstance(items, int) else items
    api.add_eval(agent.url, cases, version={"image": "one", "config": CONFIG}, **settings)
    return agent


def run(api, model=None, **options):
    override = {"override": {"models": {"main": model}}} if model else {}
    return api.run(**{"pack_size": 1000, **override, **options})


def compare(api, experiment, other=None):
    return api.get(f"/experiments/{experiment['id']}/compare", **({"with": other["id"]} if other else {}))


def derive(api, experiment, how, **options):
    return api.wait(api.post(f"/experiments/{experiment['id']}/{how}", **options)["id"])


def judge(name="tone", rubric="It is polite."):
    config = {"model": "judge", "criteria": [{"name": name, "rubric": rubric}]}
    return {"name": name, "kind": "ai_judge", "config": config}
