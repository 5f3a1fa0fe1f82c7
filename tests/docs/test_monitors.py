"""The manual's monitor, from its eval file to what its commands print."""

import yaml

from tests.support.manual import examples
from tests.support.production import report, run


@examples(
    file="monitors.md#make-one",
    create="monitors.md#make-one:2",
    past="monitors.md#score-past-runs",
    read="monitors.md#read-the-scores",
)
def test_a_monitor_from_an_eval_file_scores_past_runs(file, create, past, read, terminal, project, api):
    outputs = {1: ["please"] * 18 + ["no"] * 2, 2: ["please"] * 12 + ["no"] * 8}
    runs = [(version, output) for version, own in outputs.items() for output in own]
    report(
        api,
        *(
            run(n, agent="support", version=version, input="Where is my order?", output=output)
            for n, (version, output) in enumerate(runs)
        ),
    )
    written = yaml.safe_load((project.write().folder / "shipworthy.yaml").read_text())
    written["agent"]["name"] = "support"
    (project.folder / "shipworthy.yaml").write_text(yaml.safe_dump(written) + file.text)

    project.call("run")
    terminal.follow(create, past, read)
    assert api.get("/agents/support/monitors/paying")["filter"]["metadata"] == ["plan=pro"]
