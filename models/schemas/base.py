"""Building blocks of requests and replies."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlsplit

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

Json = Any
T = TypeVar("T")


class Request(BaseModel):
    """Unknown fields are refused, and nothing is coerced: `"3"` and `true` are not counts."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True, defer_build=True)


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = Field(default=None, description="Pass it as `cursor` to get the next page.")


class FieldError(Reply):
    field: str
    message: str


class Problem(Reply):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []
    line: int | None = None
    see: dict[str, str] | None = Field(default=None, description="The `label` and `page` of where to act on it.")


class TimedOutPage(Page[T]):
    """What a search had found when its time ran out."""


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    cursor: int | None = None
    # A page ends early, with a `next`, at the entry that brings its stored content to this size.
    most_bytes: int | None = None
    # The caller of the API takes such a page as it is. Otherwise the route reads on, up to `limit`.
    short: bool = False


def _matching(pattern: str, rule: str) -> AfterValidator:
    # Unlike re's, this \w takes in the marks that Hindi, Thai and decomposed accents are written with.
    compiled = regex.compile(pattern)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _http_url(url: str) -> str:
    if "{{" in url:
        raise ValueError("can hold no placeholder, since nothing would fill it; write a brace as %7B or %7D")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError("must be an http:// or https:// URL")
    if parts.username is not None:
        raise ValueError("must not hold a user name or password, since a URL is shown to every role")
    return url


def name_from(text: str) -> str:
    """The valid `Name` that is nearest to any text, or "" if it has no letter or digit. A valid one stays as it is."""
    return _NOT_IN_A_NAME.sub("-", text).strip(_PUNCTUATION)[:LONGEST_NAME].rstrip(_PUNCTUATION)


LONGEST_NAME = 128
_PUNCTUATION = " .@:+-"
_NOT_IN_A_NAME = regex.compile(rf"[^\w{_PUNCTUATION}]+")


def _http_url_template(url: str) -> str:
    """An item must not choose the host that a key is sent to."""
    if "{" in urlsplit(url).netloc:
        raise ValueError("may have a placeholder in its path or its query only")
    _http_url(re.sub(r"""\{\{(?:\s*(?:'[^']*'|"[^"]*")\s*\}\}|[^{}]*\}\})?""", "x", url))
    return url


_ONE_LINE = _matching(r"[^\x00-\x1f\x7f]*", "must be one line of text")

Label = Annotated[str, Field(min_length=1, max_length=200), _ONE_LINE]
Name = Annotated[
    str,
    Field(min_length=1, max_length=LONGEST_NAME, examples=["support"]),
    _matching(r"\w([\w .@:+-]*\w)?", "must start and end with a letter or digit, with only those and _ .@:+- between"),
]
Url = Annotated[str, Field(max_length=2000, examples=["http://127.0.0.1:9000"]), _ONE_LINE, AfterValidator(_http_url)]
UrlTemplate = Annotated[
    str, Field(max_length=2000, examples=["http://127.0.0.1:9000"]), _ONE_LINE, AfterValidator(_http_url_template)
]
Headers = Annotated[
    dict[
        Annotated[str, _matching(r"[A-Za-z0-9_!#$%&'*+.^`|~-]+", "is not a header name")],
        Annotated[str, Field(max_length=8000), _ONE_LINE],
    ],
    Field(max_length=50, description="Encrypted at rest, and never returned."),
]
SearchText = Annotated[str | None, Field(max_length=500, description='Words to find, or a "phrase".')]
MetadataFilters = Annotated[
    list[Annotated[str, Field(max_length=1000), _matching(r"(?s)[^=]+=.*", "must be KEY=VALUE, such as plan=pro")]],
    Field(max_length=20, description="Each is KEY=VALUE, such as `customer.plan=pro`."),
]
Id = Annotated[int, Field(ge=1, lt=2**31)]
PerMinute = Annotated[int, Field(ge=1, le=1_000_000, description="Shared by all experiments and workers.")]


class _Inlined(GenerateJsonSchema):
    """Without references, and without the titles that only repeat a field's name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        whole = super().generate(schema, mode)
        return dict(self._inline(whole, whole.pop("$defs", {})))

    def _inline(self, node: Any, definitions: dict[str, Any]) -> Any:
        if isinstance(node, list):
            return [self._inline(each, definitions) for each in node]
        if not isinstance(node, dict):
            return node
        node = definitions.get(node.get("$ref", "").rpartition("/")[2], {}) | node
        node.pop("$ref", None)
        if "discriminator" in node:
            # OpenAPI's own keyword needs references.
            node["x-discriminator"] = node.pop("discriminator")["propertyName"]
        return {key: self._inline(value, definitions) for key, value in node.items()}


def whole_schema(config_class: type[BaseModel]) -> dict[str, Any]:
    """A config's JSON Schema in one piece, for a form or to put inside another schema."""
    return config_class.model_json_schema(schema_generator=_Inlined)
