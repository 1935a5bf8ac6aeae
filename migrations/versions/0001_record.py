"""Experiments, their log, and the views."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _columns(names: str, kind: Any, nullable: bool = True) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _figures() -> list[sa.Column[Any]]:
    return [
        *_columns("n_control n_treatment", sa.Numeric),
        *_columns("events_control events_treatment", sa.BigInteger),
        *_columns("mean_control mean_treatment threshold effect lower upper", sa.Double),
        *_columns("posterior_mean posterior_sd probability loss_adopt loss_keep", sa.Double),
        *_columns("probability_best chance_to_stop", sa.Double),
    ]


def _table_with_view(table: str, view: str, shown: list[sa.Column[Any]], *rest: Any) -> None:
    op.create_table(table, *shown, sa.Column("place", sa.Integer, nullable=False), *rest)
    names = ", ".join(f'"{column.name}"' for column in shown)
    op.execute(f"CREATE VIEW {view} AS SELECT {names} FROM {table}")


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    op.create_table(
        "monitor_experiments",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        *_columns("is_template waiting", sa.Boolean, nullable=False),
        *_columns("plan_version sequence reviews lead attempts", sa.Integer, nullable=False),
        *_columns("plan_from new_data_at", sa.Double, nullable=False),
        *_columns("due_at last_point reviewed_at lease_until", sa.Double),
        *_columns("description outcome_name decision reason failure leased_by", sa.Text),
        *_columns("alerts plan hash progress", sa.Text, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # with room in its page, a claim touches no index
        op.execute("ALTER TABLE monitor_experiments SET (fillfactor = 45)")
    op.create_index("monitor_experiments_due", "monitor_experiments", ["due_at"])
    op.create_table(
        "monitor_plans",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.create_table(
        "monitor_log",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("sequence", sa.Integer, primary_key=True),
        *_columns("type body hash", sa.Text, nullable=False),
    )
    is_plan = sa.text("type = 'plan'")
    op.create_index(
        "monitor_log_plans", "monitor_log", ["experiment"], sqlite_where=is_plan, postgresql_where=is_plan
    )
    _table_with_view(
        "monitor_decisions",
        "decision_history",
        [
            sa.Column("experiment", sa.Text, nullable=False),
            sa.Column("plan_version", sa.Integer),
            sa.Column("review", sa.Integer, nullable=False),
            *_columns("kind arm", sa.Text),
            *_columns("scheduled_for reviewed_at data_as_of", moment),
            sa.Column("data_time", sa.Double),
            *_columns("decision reason arm_decision explanation", sa.Text),
            *_figures(),
            *_columns("period_effect period_lower period_upper centre limit_lower limit_upper", sa.Double),
            sa.Column("change_detected", sa.Boolean),
        ],
        sa.PrimaryKeyConstraint("experiment", "review", "place"),
    )
    _table_with_view(
        "monitor_guardrails",
        "guardrail_history",
        [
            sa.Column("experiment", sa.Text, nullable=False),
            sa.Column("review", sa.Integer, nullable=False),
            *_columns("arm guardrail state", sa.Text),
            *_figures(),
        ],
        sa.PrimaryKeyConstraint("experiment", "review", "place"),
    )
    _table_with_view(
        "monitor_failures",
        "failure_history",
        [
            sa.Column("experiment", sa.Text, nullable=False),
            *_columns("scheduled_for failed_at", moment),
            sa.Column("message", sa.Text),
        ],
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("experiment", "revision", "place"),
    )
