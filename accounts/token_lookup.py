"""A token with its workspace and holder in one prepared query. Having the ORM build it costs more than running it."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from django.db import connections, models

from accounts.models import Agent, Person, Token, Workspace

_MODELS = (Token, Workspace, Agent, Person)
_JOINS = """
    FROM accounts_token
    JOIN accounts_workspace ON accounts_workspace.id = accounts_token.workspace_id
    LEFT JOIN accounts_agent ON accounts_agent.id = accounts_token.agent_id
    LEFT JOIN accounts_person ON accounts_person.id = COALESCE(accounts_token.person_id, accounts_agent.owner_id)
    WHERE accounts_token.digest = %s
"""


def find_token(digest: str) -> Token | None:
    """With `workspace`, `person`, `agent` and the agent's `owner` already loaded."""
    with connections["default"].cursor() as cursor:
        cursor.execute(_statement(), [digest])
        row = cursor.fetchone()
    if row is None:
        return None
    values = iter(row)
    token, workspace, agent, person = [_instance(model, values) for model in _MODELS]
    token.workspace = workspace
    if person:
        person.workspace = workspace
    if agent:
        agent.workspace, agent.owner, token.agent = workspace, person, agent
    else:
        token.person = person
    return token


@cache
def _statement() -> str:
    columns = (f'{model._meta.db_table}."{field.column}"' for model in _MODELS for field in model._meta.concrete_fields)
    return f"SELECT {', '.join(columns)} {_JOINS}"


@cache
def _columns(model: type[models.Model]) -> list[tuple[Any, list[Any]]]:
    connection = connections["default"]
    columns = [field.get_col(model._meta.db_table) for field in model._meta.concrete_fields]
    return [
        (column, connection.ops.get_db_converters(column) + column.get_db_converters(connection)) for column in columns
    ]


def _instance(model: type[models.Model], row: Iterator[Any]) -> Any:
    connection, values = connections["default"], []
    for column, converters in _columns(model):
        value = next(row)
        for convert in converters:
            value = convert(value, column, connection)
        values.append(value)
    return None if values[0] is None else model.from_db("default", (), values)
