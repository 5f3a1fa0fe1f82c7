"""The controls of a form, from the JSON Schema of a config. macros/form.html draws them.

A field may carry hints under `x-form`:
  widget        model, text, loose, secret, hidden or none; by default its type decides
  labels        words for the values of a choice
  choice, add   for a list of objects: the label of the field that tells their sorts apart, and of the add button
  placeholders  the list's texts may hold placeholders
  empty, wide, advanced, remove
"""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from models.schemas.base import whole_schema
from models.schemas.evals import EvaluatorView
from scoring.evaluators import build_evaluator
from web.formats import as_json

JsonSchema = dict[str, Any]
MOST_FIELDS = 50
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_BY_TYPE = {"string": "input", "integer": "number", "number": "number", "boolean": "checkbox"}


@dataclass(frozen=True)
class Control:
    key: str
    label: str
    widget: str
    hint: str | None = None
    required: bool = False
    default: Any = None
    example: str | None = None
    hints: dict[str, Any] = field(default_factory=dict)
    choices: list[tuple[Any, str]] = field(default_factory=list)
    # Of a list of objects: the controls of one row.
    row: list["Control"] = field(default_factory=list)
    # It is shown only while the row's field `sort` has one of the values `when`.
    when: tuple[str, ...] = ()
    sort: str = ""

    def widget_for(self, value: Any) -> str:
        """A value that the usual control cannot hold, such as a setting for each field, is edited as JSON."""
        if self.widget == "list" and isinstance(value, list):
            return "json" if any("," in each or each != each.strip() for each in value) else "list"
        return (
            "json" if self.widget in ("select", "number", "input") and isinstance(value, dict | list) else self.widget
        )


@cache
def controls(config_class: type[BaseModel]) -> list[Control]:
    return _controls_of(whole_schema(config_class))


def evaluator_summary(evaluator: EvaluatorView) -> str:
    return build_evaluator(evaluator.kind, evaluator.config, evaluator.name).summary()


def offered_fields(schema: Any) -> dict[str, Any] | None:
    """The fields to offer for a value of a user's schema. None if it is no object, or has too many for a form."""
    is_object = isinstance(schema, dict) and json_type(None, {"type": "object"} | schema) == "object"
    fields = schema.get("properties") if is_object else None
    return fields if fields and len(fields) <= MOST_FIELDS else None


def json_type(value: Any, schema: Any = None) -> str | None:
    """A value's type. Without a value, the one type besides null that its schema allows."""
    if value is not None:
        return _JSON_TYPES[type(value)]
    stated = schema.get("type", []) if isinstance(schema, dict) else []
    types = {"number" if each == "integer" else each for each in ([stated] if isinstance(stated, str) else stated)}
    return (types - {"null"}).pop() if len(types - {"null"}) == 1 else None


def _controls_of(schema: JsonSchema) -> list[Control]:
    """`schema` has no references. A field that can have only one value needs no control."""
    found = (_control(key, each, key in schema.get("required", ())) for key, each in schema["properties"].items())
    return [each for each in found if each.widget != "none" and len(each.choices) != 1]


def _control(key: str, schema: JsonSchema, required: bool) -> Control:
    # Of a union, the first side is the usual way to write it.
    usual: JsonSchema = next((side for side in schema.get("anyOf", ()) if side.get("type") != "null"), {})
    schema = usual | schema
    hints, default = schema.get("x-form", {}), schema.get("default")
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    example = next(iter(schema.get("examples", ())), None) if default in (None, [], {}, "all") else default
    widget = hints.get("widget") or ("select" if values else _widget_by_type(schema))
    return Control(
        key,
        label=schema.get("title") or key.replace("_", " ").capitalize(),
        widget=widget,
        hint=schema.get("description", "").replace("`", "") or None,
        required=required,
        default=default,
        example=None if example is None else as_json(example, None) if widget == "json" else _as_typed(example),
        hints=hints,
        choices=[(value, hints.get("labels", {}).get(value, value)) for value in values],
        row=_row(schema["items"], hints) if _widget_by_type(schema) == "rows" else [],
    )


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_typed, value))
    return value if isinstance(value, str) else as_json(value, None)


def _widget_by_type(schema: JsonSchema) -> str:
    items = schema.get("items", {})
    if "oneOf" in items or "properties" in items:
        return "rows"
    return "list" if items.get("type") == "string" else _BY_TYPE.get(schema.get("type", ""), "json")


def _row(items: JsonSchema, hints: dict[str, Any]) -> list[Control]:
    """Where entries come in several sorts: what all have, the choice of sort, then what only some have."""
    if "oneOf" not in items:
        return _controls_of(items)
    key, found, every = items["x-discriminator"], list[Control](), list[str]()
    for sort in items["oneOf"]:
        values = tuple(value for value, _ in _control(key, sort["properties"][key], True).choices)
        every += values
        for control in (each for each in _controls_of(sort) if each.key != key):
            at = next((at for at, seen in enumerate(found) if replace(seen, when=()) == control), None)
            if at is None:
                found.append(replace(control, when=values))
            else:
                found[at] = replace(control, when=found[at].when + values)
    choice = _control(key, {"enum": every, "title": hints.get("choice"), "x-form": hints}, True)
    common = [replace(each, when=()) for each in found if len(each.when) == len(every)]
    return [*common, choice, *(replace(each, sort=key) for each in found if len(each.when) < len(every))]
