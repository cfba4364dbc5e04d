"""Untrusted text and JSON values as HTML. Nothing here shortens or hides anything."""

import json
import re
import unicodedata
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from core.diffs import MISSING, Span
from core.text import code_point, split_hidden

_READS_AS_OTHER_TYPE = re.compile(r"true|false|null|-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_SPAN_TAGS = {"same": "span", "removed": "del", "added": "ins"}


def visible(text: str) -> SafeString:
    """Escaped, with each invisible or direction-changing character drawn as its code point."""
    return mark_safe("".join(_mark(run) if hidden else escape(run) for run, hidden in split_hidden(text)))  # noqa: S308


def value_html(value: Any) -> SafeString:
    """Missing, null, empty, `"7"` and `7` each look different."""
    if value is MISSING:
        return _note("not set")
    if isinstance(value, str):
        return _text_html(value)
    if isinstance(value, dict | list) and not value:
        return _note("empty list" if isinstance(value, list) else "empty object")
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        items = format_html_join("", "<li>{}</li>", ((value_html(item),) for item in value))
        return format_html('<ul class="value-list">{}</ul>', items)
    return format_html('<span class="value literal">{}</span>', json_html(value))


def json_html(value: Any) -> SafeString:
    return visible(json.dumps(value, indent=2, ensure_ascii=False, default=str))


def spans_html(spans: list[Span]) -> SafeString:
    return format_html_join("", "<{0}>{1}</{0}>", ((_SPAN_TAGS[span.kind], visible(span.text)) for span in spans))


def _text_html(text: str) -> SafeString:
    if not text:
        return _note("empty text")
    quoted = text != text.strip() or text.startswith('"') or _READS_AS_OTHER_TYPE.fullmatch(text)
    return format_html('<bdi class="value{}">{}</bdi>', " quoted" if quoted else "", visible(text))


def _note(words: str) -> SafeString:
    return format_html('<span class="value-note">{}</span>', words)


def _mark(character: str) -> SafeString:
    name = unicodedata.name(character, "control character").lower()
    return format_html('<span class="hidden-character" title="{}">{}</span>', name, code_point(character))
