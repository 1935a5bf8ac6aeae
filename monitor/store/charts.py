"""Queries for drawing one experiment, which stay small however long its history is."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

import orjson
from sqlalchemy import Table, case, func, select

from monitor.store.database import Database
from monitor.store.schema import decisions, guardrails, log


class Landmark(IntEnum):
    """Why a review should outlast the thinning of a history."""

    period = 1  # a control chart's point among reviews that have none
    outlier = 2
    turn = 3  # another decision, level or plan than at the review before


def latest_review(database: Database, name: str, sequence: int) -> dict[str, Any] | None:
    """The newest review's entry in the log, up to this place in it. An ending by hand is no review."""
    query = select(log.c.body).where(log.c.experiment == name, log.c.sequence <= sequence)
    query = query.where(log.c.type == "review").order_by(log.c.sequence.desc()).limit(1)
    with database.reading() as connection:
        body = connection.scalar(query)
    return orjson.loads(body) if body else None


def landmarks(database: Database, name: str, first: int, last: int) -> list[tuple[int, int]]:
    """Each review after `first`, up to `last`, that is a Landmark, with its kind. It reads them all."""
    now, before = decisions.c, decisions.alias()
    then = before.c
    turned = (now.arm_decision != then.arm_decision) | (now.plan_version != then.plan_version)
    outside = (now.period_effect < now.limit_lower) | (now.period_effect > now.limit_upper)
    kind = case(
        (turned | now.change_detected, int(Landmark.turn)),
        (outside, int(Landmark.outlier)),
        (now.period_effect.is_not(None) & then.period_effect.is_(None), int(Landmark.period)),
    )
    follows = (then.experiment == name) & (then.review == now.review - 1) & (then.place == now.place)
    query = (
        select(now.review, func.max(kind))
        .select_from(decisions.join(before, follows & then.review.between(first, last)))
        .where(now.experiment == name, now.review.between(first, last), kind.is_not(None))
    )
    with database.reading() as connection:
        return [(review, why) for review, why in connection.execute(query.group_by(now.review))]


def decisions_at(
    database: Database, name: str, reviews: Collection[int], columns: Sequence[str]
) -> list[Any]:
    return _rows_at(database, decisions, name, reviews, columns)


def guardrails_at(
    database: Database, name: str, reviews: Collection[int], columns: Sequence[str]
) -> list[Any]:
    return _rows_at(database, guardrails, name, reviews, columns)


def _rows_at(
    database: Database, table: Table, name: str, reviews: Collection[int], columns: Sequence[str]
) -> list[Any]:
    query = select(*(table.c[column] for column in columns))
    query = query.where(table.c.experiment == name, table.c.review.in_(reviews))
    with database.reading() as connection:
        return list(connection.execute(query.order_by(*table.primary_key)).all())
