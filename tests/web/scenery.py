"""An environment with something on every page: a triage agent, tried with two prompts and two models."""

import random
import re

from tests.support.stand_ins import verdicts

TICKETS = {
    "billing": ["I was charged twice for order {}.", "Why is invoice {} higher than last month?"],
    "shipping": ["Order {} says delivered, but nothing came.", "Can order {} go to my office instead?"],
    "returns": ["The jacket in order {} is too small.", "Order {} arrived with a cracked screen."],
    "account": ["I cannot sign in to see order {}.", "Please remove my card from order {}."],
}
TOPIC_OF = {text: topic for topic, texts in TICKETS.items() for text in texts}
PROMPT = "Sort the customer's message into billing, shipping, returns or account, and draft a short reply."
BETTER_PROMPT = f"{PROMPT}\nA damaged or ill-fitting product is a return, even when the message mentions delivery."
INPUT_SCHEMA = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
RULES = {"checks": [{"name": "short", "path": "output.reply", "op": "max_words", "value": 20}]}


def cases(count):
    topics = [list(TICKETS)[number % 4] for number in range(count)]
    return [
        {
            "input": {"message": TICKETS[topic][number // 4 % 2].format(48100 + 7 * number)},
            "expected": {"queue": topic},
            "metadata": {"topic": topic},
        }
        for number, topic in enumerate(topics)
    ]


def triage(call):
    """Right more often with the longer prompt, and with the larger model."""
    message, config = call["input"]["message"], call["context"]["config"]
    topic = TOPIC_OF.get(re.sub(r"\d+", "{}", message), "general")
    skill = 0.72 + 0.2 * (config["prompts"]["system"] != PROMPT) + 0.05 * (config["models"]["main"] == "large")
    queue = topic if random.Random(f"{message}{skill}").random() < skill else "general"
    usage = [{"model": config["models"]["main"], "input_tokens": 380 + len(message), "output_tokens": 42}]
    return {
        "output": {"queue": queue, "reply": f"Thanks for writing. Our {queue} team will reply today."},
        "usage": usage,
        "read": ["prompts.system"],
    }


def furnish(api, serve, count=120):
    """Returns the baseline and the experiment that beats it."""
    judge = serve(lambda _: verdicts(polite=True))
    api.add_model(judge.url, "small", "openai/small", input_price=0.4, output_price=1.6, api_key="not-a-real-key")
    api.add_model(judge.url, "large", "openai/large", input_price=3, output_price=15)
    config = {"models": {"main": "small"}, "prompts": {"system": PROMPT}, "params": {"temperature": 0.2}}
    capabilities = [{"name": "answer", "input_schema": INPUT_SCHEMA}]
    api.add_agent(serve(triage).url, "support", config=config, capabilities=capabilities)
    api.add_dataset(cases(count), "tickets")
    api.post("/evaluators", name="right queue", kind="reference", config={"fields": "all"})
    api.post("/evaluators", name="style", kind="assertion", config=RULES)
    criteria = [{"name": "polite", "rubric": "The reply is polite."}]
    api.post("/evaluators", name="tone", kind="ai_judge", config={"model": "large", "criteria": criteria})
    api.post("/evals", name="triage", agent="support", dataset="tickets", evaluators=["right queue", "style"])
    baseline = api.run("triage", pack_size=1000)
    api.run("triage", pack_size=1000, override={"models": {"main": "large"}})
    return baseline, api.run("triage", pack_size=1000, override={"prompts": {"system": BETTER_PROMPT}})


def paths(experiment):
    """Every page that `furnish` fills."""
    shown = f"/experiments/{experiment['id']}"
    return [
        *(f"/{name}" for name in ("agents", "evals", "experiments", "matrix", "datasets", "evaluators", "models")),
        *(f"/agents/support{tab}" for tab in ("", "/setup", "/eval", "/prompts", "/deploy", "/deploy?version=1")),
        f"/agents/support/prompts?experiment={experiment['id']}",
        *(f"/evals/triage{tab}" for tab in ("", "/settings", "/schedules")),
        *(shown + view for view in ("", "?item=3", "?change=fixed", "?score=queue&by=topic", "/compare?change=fixed")),
        *(f"/datasets/tickets{tab}" for tab in ("", "?item=2", "/needs-fix", "/candidates", "/evals", "/settings")),
        "/evaluators?evaluator=style",
        "/settings/account",
    ]
