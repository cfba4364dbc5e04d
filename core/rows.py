"""Inserts for hot paths. `bulk_create` compiles its SQL anew on each call, which costs more than the insert."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import connections, models

_STORED_AS_GIVEN = (models.CharField, models.TextField, models.IntegerField, models.BooleanField)


def insert(instances: Sequence[models.Model], *, ignore_conflicts: bool = False) -> None:
    """Insert instances of one model. Calls no `save` and does not read back automatic primary keys."""
    if not instances:
        return
    connection = connections["default"]
    statement, fields = _statement(type(instances[0]), ignore_conflicts)
    rows = [
        [
            field.get_db_prep_save(field.pre_save(instance, True), connection)
            if needs_preparing
            else getattr(instance, field.attname)
            for field, needs_preparing in fields
        ]
        for instance in instances
    ]
    with connection.cursor() as cursor:
        if len(rows) == 1:
            cursor.execute(statement, rows[0])
        else:
            cursor.executemany(statement, rows)
    for instance in instances:
        instance._state.adding, instance._state.db = False, connection.alias


@cache
def _statement(model: type[models.Model], ignore_conflicts: bool) -> tuple[str, list[tuple[Any, bool]]]:
    quote = connections["default"].ops.quote_name
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    columns = ", ".join(quote(str(field.column)) for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({marks})"  # noqa: S608 - model names only
    suffix = " ON CONFLICT DO NOTHING" if ignore_conflicts else ""
    return statement + suffix, [(field, _needs_preparing(field)) for field in fields]


def _needs_preparing(field: Any) -> bool:
    if field.is_relation:
        return False
    kind = type(field)
    plain = kind.__module__ in (models.CharField.__module__, "core.fields")
    return not (plain and issubclass(kind, _STORED_AS_GIVEN))
