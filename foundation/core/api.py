"""What every API route shares: strict bodies, problem responses, paging and its OpenAPI description."""

import gzip
import logging
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.db.models import Model, QuerySet, TextField
from django.db.models.functions import Cast, Length
from django.http import Http404, HttpResponse
from django.urls import URLPattern, path
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import BaseModel, ConfigDict, Field, create_model
from rest_framework import exceptions
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.views import APIView

from foundation.core import jsontext
from foundation.core.errors import Invalid, NotFound, Refusal, Throttled, TooLarge, Unavailable
from foundation.core.pointers import pointer_to
from foundation.core.problems import problem, refusal_with, reply
from foundation.core.schemas import S, Shape, parse

__all__ = ["ApiView", "PageQuery", "list_of", "operation", "paginate", "reply", "route"]

logger = logging.getLogger(__name__)

MAX_BODY = 2 * 1024 * 1024
PAGE_BYTES = 4 * 1024 * 1024
"""A page of a list ends with the row that takes its stored text past this size."""


M = TypeVar("M", bound=Model)
F = TypeVar("F", bound=Callable[..., Any])


class Problem(BaseModel):
    """An error, as RFC 9457 describes. `code` is stable; `errors` comes with a 400."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[dict[str, str]] = Field(default_factory=list)


class PageQuery(Shape):
    limit: int = Field(50, ge=1, le=200, description="How many to return.")
    cursor: str = Field("", max_length=200, description="Where to go on from; follow `next` instead of building it.")


class _AlwaysJson(BaseContentNegotiation):
    def select_parser(self, request: Request, parsers: Any) -> None:
        return None

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class ApiView(APIView):
    """Handlers parse with `body` or `query`, call one service and return `reply(...)`."""

    content_negotiation_class = _AlwaysJson
    metadata_class = None
    _query_was_read = False

    read_scope: str | None = "read"
    """The scope that a limited token needs for a GET."""
    write_scope: str | None = None
    """The same for any other method. None closes the route to limited tokens."""
    max_body = MAX_BODY
    """The server refuses a larger body before it spends a thread on it."""
    patient = False
    """Whether a GET with `?wait=` lets other requests go first. For long polls that thousands may be renewing."""
    repeatable = False
    """Whether the server may abandon it while it waits for another system, and run it again. See `postponing`."""

    @classmethod
    def scope_for(cls, method: str) -> str | None:
        return cls.read_scope if method in SAFE_METHODS else cls.write_scope

    @property
    def actor(self) -> Any:
        return self.request.auth

    def body(self, shape: type[S]) -> S:
        return parse(shape, self.json())

    def json(self, *, exact: bool = False) -> Any:
        """The parsed body. Unless `exact`, NULs and lone surrogates are replaced visibly."""
        source = self.content()
        data = jsontext.loads(source or b"{}")
        return data if exact or not jsontext.may_be_unstorable(source) else jsontext.make_storable(data)

    def content(self) -> bytes:
        """The body's bytes, inflated if they were sent compressed. They can be read only once."""
        encoding, most = self.request.headers.get("Content-Encoding", "").strip().lower(), self.max_body + 1
        stream: Any = self.request._request
        if encoding in ("gzip", "x-gzip"):
            stream = gzip.GzipFile(fileobj=stream, mode="rb")
        try:
            content: bytes = stream.read(most)
            if encoding == "deflate":
                inflater = zlib.decompressobj()
                content = inflater.decompress(content, most)
                if not inflater.eof and len(content) < most:
                    raise EOFError
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Invalid(f"The body is not valid {encoding}.") from None
        if len(content) > self.max_body:
            raise TooLarge(f"The body is larger than {self.max_body // 2**20} MiB.")
        return content

    def query(self, shape: type[S]) -> S:
        """The query string as a shape. A parameter left empty counts as absent."""
        self._query_was_read = True
        given = {name: set(values) - {""} for name, values in self.request.query_params.lists()}
        for name, values in given.items():
            if len(values) > 1:
                raise Invalid(f"The parameter {name[:100]!r} is given twice. Give one.", pointer=pointer_to([name]))
        return parse(shape, {name: values.pop() for name, values in given.items() if values})

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # Unexpected parameters get a warning and not a refusal, since gateways add their own to sound calls.
        if request.META.get("QUERY_STRING") and not self._query_was_read and response.status_code < 400:
            response["Secondkey-Warning"] = "This route takes no query parameters, so they had no effect."
            logger.warning("%s takes no query parameters, but was sent some.", type(self).__name__)
        return super().finalize_response(request, response, *args, **kwargs)

    def check_permissions(self, request: Request) -> None:
        # Services check who may do what, so that no caller can skip it.
        if self.authentication_classes and request.auth is None:
            raise exceptions.NotAuthenticated("Send a token as `Authorization: Bearer TOKEN`.")

    def handle_exception(self, exc: Exception) -> Any:
        return self.refuse(as_refusal(exc), self.request.headers.get("Content-Type", ""))

    @classmethod
    def refuse(cls, refusal: Refusal, content_type: str) -> HttpResponse:
        """This route's reply to a refused request of that type. The server's own refusals take this form too."""
        return problem(refusal)


def route(pattern: str, view: type[ApiView], name: str) -> URLPattern:
    """Write the pattern without a trailing slash; `ApiPaths` makes both forms work."""
    return path(pattern, view.as_view(), name=name)


def paginate(
    view: ApiView,
    rows: QuerySet[M],
    page: PageQuery,
    present: Callable[[M], Any],
    *,
    order: str = "-pk",
    last: str = "",
) -> HttpResponse:
    """One page of a list, by a unique field, so that its cost does not grow with the table.

    With `last`, the page looks no further than that value, and `next` goes on from there.
    """
    field = order.lstrip("-")
    if page.cursor:
        try:
            rows = rows.filter(**{f"{field}__{'lt' if order.startswith('-') else 'gt'}": page.cursor})
        except ValueError:
            raise Invalid("This is not a cursor that the server gave out.", pointer="/cursor") from None
    if last:
        rows = rows.filter(**{f"{field}__{'gte' if order.startswith('-') else 'lte'}": last})
    rows = rows.order_by(order)
    limit = _how_many_fit(rows[: page.limit]) or page.limit
    found = list(rows[: limit + 1])
    shown, following = found[:limit], None
    if len(found) > limit or last:
        query = view.request.query_params.copy()
        query["cursor"] = str(getattr(shown[-1], field)) if len(found) > limit else last
        following = f"{settings.PUBLIC_URL}{view.request.path_info}?{query.urlencode()}"
    return reply({"results": [present(row) for row in shown], "next": following})


def _how_many_fit(rows: QuerySet[Any]) -> int | None:
    """None if all do. The database measures them, since fifty rows of 2 MB would take a gigabyte to load."""
    fields = rows.model._meta.concrete_fields
    texts = [field.name for field in fields if field.get_internal_type() in ("TextField", "JSONField")]
    lengths = rows.values_list("pk", *(Length(Cast(name, TextField())) for name in texts))
    totals = accumulate(sum(filter(None, row[1:])) for row in lengths)
    return next((count for count, total in enumerate(totals, 1) if total > PAGE_BYTES), None)


@cache
def list_of(shape: type[BaseModel]) -> type[BaseModel]:
    return create_model(f"{shape.__name__}List", results=(list[shape], ...), next=(str | None, ...))  # type: ignore[valid-type]


def operation(
    name: str,
    summary: str,
    *,
    replies: Mapping[int, type[BaseModel] | None],
    body: type[BaseModel] | None = None,
    query: type[BaseModel] | None = None,
    refusals: Sequence[str] = (),
) -> Callable[[F], F]:
    """Describe a handler for OpenAPI. `refusals` are the codes of its own 403s and 409s."""
    codes = "A refusal." + (f" Codes particular to this route: {', '.join(refusals)}." if refusals else "")
    responses: dict[Any, Any] = {
        **replies,
        ("4XX", "application/problem+json"): OpenApiResponse(Problem, codes),
        (503, "application/problem+json"): OpenApiResponse(Problem, "Try again after `Retry-After` seconds."),
    }
    request = {"application/json": body} if body else None
    parameters = _parameters(query) if query else None
    return extend_schema(name, parameters, request, responses, summary=summary)


def _parameters(shape: type[BaseModel]) -> list[OpenApiParameter]:
    schema = shape.model_json_schema()
    return [
        OpenApiParameter(
            name,
            _without_null(field),
            required=name in schema.get("required", ()),
            description=field.get("description", ""),
        )
        for name, field in schema["properties"].items()
    ]


def _without_null(field: dict[str, Any]) -> dict[str, Any]:
    branches = [branch for branch in field.get("anyOf", [field]) if branch.get("type") != "null"]
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def as_refusal(error: Exception) -> Refusal:
    """The answer that an exception stands for. A real fault is raised again."""
    match error:
        case Refusal():
            return error
        case Http404():
            return NotFound()
        case RequestDataTooBig():
            return TooLarge("The body is too large.")
        case TooManyFieldsSent():
            return Invalid("The query string has too many parameters.")
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            return refusal_with(401, "unauthenticated", str(error.detail))
        case exceptions.Throttled():
            return Throttled(str(error.detail), retry_after=math.ceil(getattr(error, "wait", None) or 1))
        case exceptions.APIException():
            return refusal_with(error.status_code, error.default_code, str(error.detail))
        case OperationalError() | InterfaceError():
            logger.warning("The database could not serve a request: %s", type(error).__name__)
            return Unavailable("The database is busy or away. Send the same request again.")
    raise error
