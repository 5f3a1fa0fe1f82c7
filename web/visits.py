"""A request for a page: who asks, in which environment, and how the page or a refusal is rendered."""

import pathlib
import re
from collections import Counter
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from sqlalchemy.exc import DataError

from api.auth import Database, SignedIn
from api.lazy_route import LazyRoute
from models.schemas.base import Paging
from models.schemas.targets import TARGETS
from runtime.settings import TEMPORAL_UI_PATH, settings
from scoring.evaluators import PUBLIC_KINDS
from scoring.values import digest
from services.accounts.sign_in import Visitor
from services.accounts.tokens import FIRST_ENVIRONMENT
from services.core import preconditions
from services.core.caller import Caller
from services.core.database import OUTAGES
from services.core.errors import DomainError, Forbidden, NotFound, Unauthenticated, Unavailable
from services.runs import holds
from web import formats, forms, score_plots, sweep_plots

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
_visit_in: ContextVar[Any] = ContextVar("visit")
_ids_in: ContextVar[Counter[str]] = ContextVar("ids")
PAGE_SIZE, PAGE_BYTES = 50, 8 * 2**20
# For choices in a form, where there is no next page.
EVERYTHING = Paging(1000)
ROLES_THAT_MAY = {"run": ("builder", "member", "admin"), "edit": ("member", "admin"), "admin": ("admin",)}
PathId = Annotated[int, Path(ge=0, lt=2**31)]
QueryId = Annotated[int | None, Query(ge=0, lt=2**31)]


class _Templates(Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A dict's key wins over its method, so that `summary.items` is the data."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _of_the_visit(method: str) -> Any:
    """Lets macros, which are compiled once, reach the visit that is being rendered."""
    return lambda *parts, **query: getattr(_visit_in.get(), method)(*parts, **query)


def _id_for(content: object) -> str:
    """An id that the same part has again when a live page is fetched anew."""
    name = digest(str(content))[:8]
    _ids_in.get()[name] += 1
    return f"part-{name}-{_ids_in.get()[name]}"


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
    templates.filters.update(controls=forms.controls, evaluator_summary=forms.evaluator_summary)
    templates.filters.update(offered_fields=forms.offered_fields, json_type=forms.json_type)
    templates.globals.update(evaluator_kinds=PUBLIC_KINDS, target_kinds=TARGETS)
    templates.globals.update({name: _of_the_visit(name) for name in ("url", "here", "can", "download")})
    templates.globals.update(id_for=_id_for, geometry=formats, diff=formats.diff)
    templates.globals.update(plots_of=score_plots.plots_of, scatter_of=sweep_plots.scatter_of)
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
    _visit_in.set(visit)
    _ids_in.set(Counter())
    shared = {"visit": visit, "query": request.query_params, "theme": request.cookies.get("theme", "")}
    html = _templates().get_template(template).render(shared | values)
    return HTMLResponse(_UNWRITABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", html), status, HEADERS)


def address(*parts: object, **query: object) -> str:
    path = "".join(f"/{quote(str(part), safe='')}" for part in parts)
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


@dataclass(frozen=True)
class PageVisit:
    request: Request
    visitor: Visitor
    environment: str
    caller: Caller
    waiting_holds: int
    # The page is about something that was deleted.
    is_read_only: bool = False

    @property
    def paging(self) -> Paging:
        cursor = self.request.query_params.get("cursor", "")
        return Paging(PAGE_SIZE, int(cursor) if re.fullmatch("[0-9]{1,18}", cursor) else None, PAGE_BYTES)

    def choice(self, parameter: str, choices: list[str], usual: str | None = None) -> str | None:
        """The one of `choices` that the query names; else the usual one, or the first."""
        wanted = (self.request.query_params.get(parameter), usual, *choices)
        return next((each for each in wanted if each in choices), None)

    def can(self, action: str) -> bool:
        """Only decides what is shown. The API decides what is allowed."""
        return self.caller.role in ROLES_THAT_MAY[action] and not self.is_read_only

    def require(self, action: str) -> None:
        if not self.can(action):
            raise Forbidden(f"This page needs the role {' or '.join(ROLES_THAT_MAY[action])}. An admin can give it.")

    def url(self, *parts: object, **query: object) -> str:
        return address("e", self.environment, *parts, **query)

    def download(self, *parts: object, **query: object) -> str:
        return address("api", "v1", *parts, **query, environment=self.environment)

    def workflow_link(self, url: str | None) -> str | None:
        """The embedded Temporal's UI is on the host that the visitor came by, and only operators may see it."""
        ours = settings().public_url.rstrip("/")
        if not (url and url.startswith(f"{ours}{TEMPORAL_UI_PATH}/")):
            return url
        seat = self.visitor.seats.get(FIRST_ENVIRONMENT)
        return url.removeprefix(ours) if seat and seat.role == "admin" else None

    def here(self, **changes: object) -> str:
        """This page with its query changed; `None` removes a parameter."""
        return quote(self.request.scope["path"]) + address(**{**self.request.query_params, **changes})

    def render(self, template: str, /, **values: Any) -> Response:
        about = (values.get(name) for name in ("agent", "eval", "dataset", "opened"))
        is_read_only = any(getattr(each, "deleted", False) is True for each in about)
        return render(self.request, template, replace(self, is_read_only=is_read_only), values)


async def _visit(request: Request, db: Database, visitor: SignedIn, environment: str) -> PageVisit:
    caller = replace(visitor.caller(db, environment), finds_deleted=True)
    request.state.visit = visit = PageVisit(request, visitor, environment, caller, await holds.count_pending(caller))
    return visit


Visit = Annotated[PageVisit, Depends(_visit)]


def _refused(request: Request, refusal: DomainError) -> Response:
    if isinstance(refusal, Unauthenticated):
        wanted = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(address("sign-in", next=None if wanted == "/" else wanted), 303)
    visit = getattr(request.state, "visit", None)
    return render(request, "refused.html", visit, {"refusal": refusal}, refusal.status)


class _PageRoute(LazyRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def page(request: Request) -> Response:
            try:
                return await handle(request)
            except DomainError as refusal:
                return _refused(request, refusal)
            except (RequestValidationError, DataError):
                return _refused(request, NotFound("There is no page at this address."))
            except OUTAGES:
                return _refused(request, Unavailable("The database is not available. Try again shortly."))

        return page


def page_router(prefix: str = "", *, in_environment: bool = True) -> APIRouter:
    root = "/e/{environment}" if in_environment else ""
    return APIRouter(prefix=root + prefix, route_class=_PageRoute, include_in_schema=False)
