"""Writes the client's typed dicts from the replies in the server's OpenAPI schema: `make schema`."""

import re
import subprocess
import sys

from api.main import create_app
from services.core.preconditions import EDITABLE
from tests.support.data import ROOT

PATH = ROOT / "shipworthy" / "client" / "schemas.py"
HEAD = '''"""The API's replies as typed dicts. Do not edit: `make schema` writes this from the OpenAPI schema.

A thing that was read or saved on its own, not in a list, has an `etag`. Pass it to the call that edits it.
"""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict
'''
PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def class_name(component):
    """Where two models share a name, OpenAPI adds their modules, or says which is the request's and the reply's."""
    *module, name = component.removesuffix("-Output").split("__")
    return re.sub(r"\W|_", "", "".join(module[-1:]).title()) + name


class TypedDicts:
    def __init__(self, components):
        self.components = components
        # By class name: each field's type.
        self.classes = {}

    def type_of(self, schema):
        if "$ref" in schema:
            return self.named(schema["$ref"].rpartition("/")[2])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(map(self.type_of, options)))
        if "const" in schema or "enum" in schema:
            return f"Literal{schema.get('enum') or [schema['const']]!r}"
        if schema.get("type") == "array":
            return f"list[{self.type_of(schema.get('items') or {'anyOf': schema.get('prefixItems')})}]"
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            return f"dict[str, {self.type_of(values) if isinstance(values, dict) else 'Any'}]"
        return PLAIN.get(schema.get("type"), "Any")

    def named(self, component):
        """Every field is required, since a reply also holds those that have their default."""
        schema, name = self.components[component], class_name(component)
        if not schema.get("properties"):
            return self.type_of(schema)
        if name not in self.classes:
            fields = self.classes[name] = {}
            fields |= {field: self.type_of(each) for field, each in schema["properties"].items()}
            if name in (view.__name__ for view in EDITABLE):
                fields["etag"] = "NotRequired[str]"
        return name


def text():
    openapi = create_app().openapi()
    found = TypedDicts(openapi["components"]["schemas"])
    for operation in (operation for methods in openapi["paths"].values() for operation in methods.values()):
        for status, reply in operation["responses"].items():
            if status.startswith("2"):
                found.type_of(reply.get("content", {}).get("application/json", {}).get("schema", {}))
    classes = [
        f"class {name}(TypedDict):\n" + "".join(f"    {field}: {hint}\n" for field, hint in fields.items())
        for name, fields in sorted(found.classes.items())
        if not name.startswith("Page_")  # The client turns pages into iterators.
    ]
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", PATH]
    return subprocess.run(ruff, input=HEAD + "".join(classes), capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    PATH.write_text(text())
