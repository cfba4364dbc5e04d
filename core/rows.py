"""Inserts for hot paths. `bulk_create` compiles its SQL anew on each call, which costs more than the insert."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import connections, models

from core import jsontext
from core.fields import ExactJSONField, IdField


class _Plan(NamedTuple):
    statement: str
    read: Callable[[Any], Any]
    converters: list[tuple[int, Callable[[Any], Any]]]
    """For the columns whose values the driver cannot take as they are."""


def insert(instances: Sequence[models.Model], *, ignore_conflicts: bool = False) -> None:
    """Insert instances of one model. Calls no `save`, fills no `auto_now`, and reads back no automatic key."""
    if not instances:
        return
    statement, read, converters = _plan(type(instances[0]), ignore_conflicts)
    rows = [list(read(instance)) for instance in instances]
    for row in rows:
        for index, convert in converters:
            if row[index] is not None:
                row[index] = convert(row[index])
    with connections["default"].cursor() as cursor:
        if len(rows) == 1:
            cursor.execute(statement, rows[0])
        else:
            cursor.executemany(statement, rows)
    for instance in instances:
        instance._state.adding, instance._state.db = False, "default"


@cache
def _plan(model: type[models.Model], ignore_conflicts: bool) -> _Plan:
    quote = connections["default"].ops.quote_name
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    columns = ", ".join(quote(str(field.column)) for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({marks})"  # noqa: S608 - model names only
    return _Plan(
        statement + (" ON CONFLICT DO NOTHING" if ignore_conflicts else ""),
        attrgetter(*(field.attname for field in fields)),
        [(index, convert) for index, field in enumerate(fields) if (convert := _converter(field))],
    )


def _converter(field: Any) -> Callable[[Any], Any] | None:
    kind = type(field)
    if kind is ExactJSONField:
        return jsontext.dumps
    if kind is models.DateTimeField and not (field.auto_now or field.auto_now_add):
        return _in_utc if connections["default"].vendor == "sqlite" else None
    if kind is models.DateTimeField:
        raise TypeError(f"{field} sets itself, which `insert` does not do.")
    builtin = kind.__module__ == models.CharField.__module__
    plain = builtin and issubclass(
        kind, models.CharField | models.TextField | models.IntegerField | models.BooleanField
    )
    if plain or kind is IdField or field.is_relation:
        return None
    return lambda value: field.get_db_prep_save(value, connections["default"])


def _in_utc(moment: datetime) -> str:
    """As Django stores a time in SQLite."""
    return moment.astimezone(UTC).isoformat(" ")[:-6]
