"""The placeholders in a version: what each part of it may ask for, and how that is checked, hashed and filled."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from models.schemas.agents import HttpTarget, VersionSpec
from scoring.errors import Malformed
from scoring.templates import Escape, Template, Text, Values, in_header, in_prompt, in_url, meaning, meaning_of_body
from scoring.values import MISSING, lookup, show
from services.core.errors import Invalid, checking

# The fields of the agent contract's request. The expected answer is in none of them, unless a mapping put it there.
REQUEST_ROOTS = ("capability", "input", "messages", "context")
_CONTEXT = ("run_id", "config", "eval", "holds", "gateway")
# Members may edit instructions, and a model may repeat them, so the gateway's token is out of their reach.
INSTRUCTION_ROOTS = ("capability", "input", "context.config")
TOOL_ROOTS = ("arguments",)
_ESCAPES = {"url": in_url, "headers": in_header}

_text = lru_cache(maxsize=256)(Text)


def check(spec: VersionSpec) -> None:
    """Refuses a placeholder that no call could fill."""
    config = spec.config.model_dump()
    if isinstance(spec.target, HttpTarget):
        _check_endpoint(spec.target, config)
    else:
        check_instructions(config, "config.prompts.system")
    for index, tool in enumerate(spec.tools):
        with checking(f"tools.{index}.url"):
            Text(tool.url or "", TOOL_ROOTS)
        _header_paths(tool.headers, TOOL_ROOTS, f"tools.{index}.headers")


def check_instructions(config: dict[str, Any], field: str) -> None:
    with checking(field):
        _check_context(Text(config["prompts"].get("system", ""), INSTRUCTION_ROOTS).paths, config)


def check_headers(headers: Mapping[str, str], config: dict[str, Any], field: str) -> None:
    """Those of an endpoint."""
    paths = _header_paths(headers, REQUEST_ROOTS, field)
    with checking(field):
        _check_context(paths, config)


def _check_endpoint(target: HttpTarget, config: dict[str, Any]) -> None:
    with checking("target.template"):
        _check_context(Template(target.template, REQUEST_ROOTS).paths, config)
    with checking("target.url"):
        _check_context(Text(target.url or "", REQUEST_ROOTS).paths, config)
    check_headers(target.headers, config, "target.headers")
    for part, placeholders in target.relayed_placeholders.items():
        with checking(f"target.{part}"):
            _check_context((path for each in placeholders for path in Text(each, REQUEST_ROOTS).paths), config)


def _header_paths(headers: Mapping[str, str], roots: Collection[str], field: str) -> list[str]:
    paths = []
    for name, value in headers.items():
        try:
            paths += Text(value, roots).paths
        except Malformed:
            # Not the problem's own message, which quotes a part of what may be a key.
            advice = "For the braces themselves, write {{ '{{' }}."
            raise Invalid(f"A placeholder must start with {' or '.join(roots)}. {advice}", f"{field}.{name}") from None
    return paths


def _check_context(paths: Iterable[str], config: dict[str, Any]) -> None:
    for path in paths:
        root, *parts = path.split(".")
        if root != "context" or not parts:
            continue
        if parts[0] not in _CONTEXT:
            raise Malformed("", f"There is nothing at {show(path)}; the context has: {', '.join(_CONTEXT)}.")
        if parts[0] == "config" and lookup(config, parts[1:]) is MISSING:
            raise Malformed("", f"There is nothing at {show(path)}; add that key to the config.")


def hashed(content: dict[str, Any]) -> dict[str, Any]:
    """A version's content with each template as it is hashed; see `scoring.templates.meaning`."""
    target, config = dict(content["target"]), content["config"]
    if target["kind"] == "http":
        target |= {"url": meaning(target["url"]), "template": meaning_of_body(target["template"])}
    elif "system" in config["prompts"]:
        config = config | {"prompts": config["prompts"] | {"system": meaning(config["prompts"]["system"])}}
    tools = [tool | {"url": meaning(tool["url"])} for tool in content["tools"]]
    return content | {"target": target, "config": config, "tools": tools}


def instructions_in(config: dict[str, Any]) -> Text:
    return _text(config["prompts"].get("system", ""), INSTRUCTION_ROOTS, in_prompt)


def config_keys_in(instructions: Text, config: dict[str, Any]) -> list[str]:
    """Those that its placeholders read, such as `params.tone`."""
    keys = (f"{group}.{key}" for group, values in config.items() for key in values)
    return [key for key in keys if any(_overlap(f"context.config.{key}.", f"{path}.") for path in instructions.paths)]


def _overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def filled_address(
    url: str, headers: Mapping[str, str], roots: tuple[str, ...], values: Values
) -> tuple[str, dict[str, str]]:
    """The URL and headers of one call. Raises Malformed."""
    filled = {name: _filled_header(value, roots, values) for name, value in headers.items()}
    return _filled(url, roots, in_url, values), filled


def _filled_header(source: str, roots: tuple[str, ...], values: Values) -> str:
    if "{{" not in source:
        return source
    try:
        text = Text(source, roots, in_header)
    except Malformed:
        # Headers are encrypted, so no migration could mark the braces in a stored key as literal.
        return source
    return text.fill(values)


def filled_for_relay(placeholders: Mapping[str, list[str]], request: Values) -> dict[str, dict[str, str]]:
    """What a relay's host is to put in place of each placeholder in its own URL and headers. Raises Malformed."""
    return {
        part: {each: _filled(each, REQUEST_ROOTS, _ESCAPES[part], request) for each in written}
        for part, written in placeholders.items()
    }


def _filled(source: str, roots: tuple[str, ...], escape: Escape, values: Values) -> str:
    return _text(source, roots, escape).fill(values) if "{{" in source else source
