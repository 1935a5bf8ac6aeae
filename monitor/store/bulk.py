"""Many rows in one statement. SQLAlchemy's per-value processing would cost more than the review."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import Connection, Table

from monitor.store.schema import Moment

Rows = Sequence[Sequence[Any]]


def insert(connection: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
    if rows:
        _send(connection, f"INSERT INTO {table.name} ({_listed(names)}) {{rows}}", table, names, rows)


def insert_new(connection: Connection, table: Table, names: Sequence[str], rows: Rows) -> set[str]:
    """Insert the rows whose key, the first column, is not taken, and return those keys."""
    if not rows:
        return set()
    into = f"INSERT INTO {table.name} ({_listed(names)}) {{rows}}"
    rows = sorted(rows, key=lambda row: row[0])  # in one order everywhere, so that writers cannot deadlock
    if connection.dialect.name != "sqlite":
        sql = f'{into} ON CONFLICT DO NOTHING RETURNING "{names[0]}"'
        return set(_send(connection, sql, table, names, rows).scalars())
    lookup = f'SELECT "{names[0]}" FROM {table.name} WHERE "{names[0]}" IN (SELECT value FROM json_each(?))'
    taken = set(
        connection.exec_driver_sql(lookup, (orjson.dumps([row[0] for row in rows]).decode(),)).scalars()
    )
    new = [row for row in rows if row[0] not in taken]
    insert(connection, table, names, new)
    return {row[0] for row in new}


def update(connection: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
    """By key, which is the first column."""
    if not rows:
        return
    key, *others = (f'"{name}"' for name in names)
    if connection.dialect.name == "sqlite":
        changes = ", ".join(f"{name} = ?" for name in others)
        sql = f"UPDATE {table.name} SET {changes} WHERE {key} = ?"
        connection.exec_driver_sql(sql, [(*row[1:], row[0]) for row in rows])
    else:
        changes = ", ".join(f"{name} = new.{name}" for name in others)
        sql = f"UPDATE {table.name} old SET {changes} FROM ({{rows}}) new WHERE old.{key} = new.{key}"
        _send(connection, sql, table, names, rows)


def _send(connection: Connection, sql: str, table: Table, names: Sequence[str], rows: Rows) -> Any:
    columns: list[Any] = list(zip(*rows))
    if connection.dialect.name == "sqlite":
        for position, name in enumerate(names):
            if isinstance(table.c[name].type, Moment):
                columns[position] = map(_sqlite_moment, columns[position])
        values = f"VALUES ({', '.join('?' * len(names))})"
        return connection.exec_driver_sql(sql.format(rows=values), list(zip(*columns)))
    # Not COPY: Postgres cannot time out a client that freezes in the middle of one.
    casts = ", ".join(f'"{name}"::{table.c[name].type.compile(connection.dialect)}' for name in names)
    arrays = ", ".join(["json_array_elements_text(%s::json)"] * len(names))
    query = f"SELECT {casts} FROM ROWS FROM ({arrays}) AS given ({_listed(names)})"
    return connection.exec_driver_sql(
        sql.format(rows=query), tuple(orjson.dumps(column).decode() for column in columns)
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


@lru_cache(maxsize=4_096)
def _sqlite_moment(moment: datetime | None) -> str | None:
    return moment.isoformat(" ", "microseconds") if moment else None
