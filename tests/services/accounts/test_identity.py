"""Tokens and people may share a name, so a name gives no right."""

from shipworthy.client.transport import Transport
from shipworthy.hosting.relay import LocalAgent, Relay, relaying
from tests.support.api import numbered
from tests.support.stand_ins import after, echo


def test_a_builder_cannot_cancel_what_its_namesake_started(api, serve):
    api.add_eval(serve(after(60)).url, numbered(1))
    builder, namesake = api.as_role("builder"), api.as_role("builder")
    cancel = f"/experiments/{builder.start()}/cancel"

    namesake.refused(403, "POST", cancel)

    assert builder.post(cancel)["status"] == "cancelled"


def test_an_evaluators_relay_gets_no_calls_of_its_namesake(api, serve):
    code = {"name": "graded", "kind": "code", "config": {"image": "abc", "patience": 0.2}}
    api.add_eval(serve(echo).url, numbered(1), [code])
    member, namesake, grader = api.as_role("member"), api.as_role("member"), serve(lambda _: {"passed": True})
    host = LocalAgent(grader.url, {})

    with relaying(Relay(Transport(api.url, member.token), "graded", "abc", host, False, kind="evaluator")):
        outcomes = [api.runs(each.run())[0]["outcome"] for each in (member, namesake)]

    assert (outcomes[0], len(grader.calls)) == ("passed", 1)
    assert outcomes[1] != "passed"
