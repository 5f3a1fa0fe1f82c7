from tests.support.conversations import brief_of, customer, heard, user_turn
from tests.support.manual import walkthrough


@walkthrough("simulated-users.md")
def test_the_page_can_be_followed(steps, terminal, api, serve):
    api.add_model(serve(customer).url, "actor")

    terminal.follow(*steps)


def test_a_spreadsheet_of_scenarios_keeps_its_answers_from_the_user(project, api, serve):
    model = serve(lambda call: user_turn("Hi.", done=bool(heard(call))))
    api.add_model(model.url, "actor")
    project.write(eval_more="user: {model: actor}")
    (project.folder / "cases.csv").write_text("Goal;Persona;Knows;Expected\nGreet;Shy;Nothing much;Hi.\n")
    file = project.folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("cases.jsonl", "cases.csv"))

    project.call("run")

    assert brief_of(model.calls[0]) == {"goal": "Greet", "persona": "Shy", "knows": "Nothing much"}
