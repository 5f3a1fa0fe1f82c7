"""The template environment, and the headers that every page is sent with."""

import pathlib
import re
from contextvars import ContextVar
from functools import cache
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from services import preconditions
from web import charts, diffs, formats

TEMPLATES = pathlib.Path(__file__).parent / "templates"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# HTML cannot carry these, so they are shown as JSON would write them.
_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_visit: ContextVar[Any] = ContextVar("visit")


class _Templates(Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A dict's key wins over its method, so that `summary.items` is the data."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _of_the_visit(method: str) -> Any:
    """Lets macros, which are compiled once, reach the visit that is being rendered."""
    return lambda *parts, **query: getattr(_visit.get(), method)(*parts, **query)


@cache
def _templates() -> Environment:
    templates = _Templates(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(formats.FILTERS)
    templates.globals.update({name: _of_the_visit(name) for name in ("url", "here", "can", "download")})
    templates.globals.update(geometry=charts, diff=diffs.diff)
    templates.filters.update(editable_fields=preconditions.editable_fields, etag=preconditions.etag_of)
    for path in sorted((TEMPLATES / "macros").glob("*.html")):
        templates.globals[path.stem] = _Macros(templates, f"macros/{path.name}")
    return templates


class _Macros:
    """A file of macros, loaded at first use so that the files can call each other."""

    def __init__(self, templates: Environment, name: str) -> None:
        self._templates, self._name = templates, name

    def __getattr__(self, macro: str) -> Any:
        return getattr(self._templates.get_template(self._name).module, macro)


def render(request: Request, template: str, visit: Any, values: dict[str, Any], status: int = 200) -> Response:
    _visit.set(visit)
    shared = {"visit": visit, "query": request.query_params, "theme": request.cookies.get("theme", "")}
    html = _templates().get_template(template).render(shared | values)
    return HTMLResponse(_UNWRITABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", html), status, HEADERS)
