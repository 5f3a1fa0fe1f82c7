"""`shipworthy pull`: the live config, written back to where each value comes from."""

import json
from pathlib import Path
from typing import Any

from shipworthy.evalfile.editing import Editor
from shipworthy.evalfile.loading import EvalFile
from shipworthy.hosting.agents import hosted, log_of
from shipworthy.hosting.processes import Place
from shipworthy.running.server import connected
from shipworthy.sdk.config import merge_config


def pull_live(file: EvalFile) -> list[str]:
    """Says what it did. Nothing is written unless everything can be."""
    with connected() as client:
        live = client.agents.live(file.shape.agent.name)
    ours = merge_config(_declared(file), file.shape.agent.config.model_dump())
    editor, report = Editor(file.document.path), []
    prompt_files: dict[Path, str] = {}
    for group, values in live["config"].items():
        for key, value in values.items():
            if key not in ours[group] or _text(ours[group][key]) != _text(value):
                report.append(_place(file, editor, prompt_files, ("agent", "config", group, key), value))
        report += [f"Kept {group}.{key}, which the live version lacks." for key in ours[group] if key not in values]
    editor.save()
    for path, text in prompt_files.items():
        path.write_text(text, encoding="utf-8")
    return report or [f"The files already hold the config of {file.shape.agent.name} v{live['version']}."]


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _declared(file: EvalFile) -> dict[str, Any]:
    """The defaults in the agent's code, which the file need not repeat."""
    if file.shape.agent.python is None:
        return {}
    with hosted(file, Place(file.folder, file.environment, log_of(file)), ()) as process:
        return dict(process.ready()["config"]) if process else {}


def _place(file: EvalFile, editor: Editor, prompt_files: dict[Path, str], keys: tuple[str, ...], value: Any) -> str:
    name, written = ".".join(keys[-2:]), editor.written_at(keys)
    if "${" in _text(written).replace("$${", ""):
        return f"Kept {name}, which comes from the environment; the live version has another value."
    if keys[-2] == "prompts" and isinstance(written, dict):
        prompt_files[file.folder / written["file"]] = value
        return f"Wrote {name} to {written['file']}."
    editor.set(keys, value)
    return f"Wrote {name} to {file.document.path.name}."
