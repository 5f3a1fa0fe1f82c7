"""Agents that are only a prompt, on a stand-in model."""

NO_APOLOGY = {
    "name": "rules",
    "kind": "assertion",
    "config": {"checks": [{"name": "no_apology", "op": "not_contains", "value": "sorry"}]},
}


def add_prompt_agent(api, model, tools=(), target=None, **version):
    api.add_model(model.url, name="main", input_price=1, output_price=10)
    api.post("/agents", name="agent")
    target = {"kind": "prompt", "model": "main", "instructions": "Be brief.", **(target or {})}
    return api.post("/agents/agent/versions", target=target, tools=list(tools), **version)


def add_prompt_eval(api, model, inputs, **version):
    add_prompt_agent(api, model, **version)
    api.add_dataset([{"input": each} for each in inputs])
    api.post("/evaluators", **NO_APOLOGY)
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=["rules"])
