"""The queue of notifications, and the triggers that make the record append-only."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEYS = {
    "monitor_plans": ["digest"],
    "monitor_log": ["experiment", "sequence"],
    "monitor_decisions": ["experiment", "review", "place"],
    "monitor_guardrails": ["experiment", "review", "place"],
    "monitor_failures": ["experiment", "revision", "place"],
}
REFUSAL = "'the record is append-only'"


def upgrade() -> None:
    op.create_table(
        "monitor_messages",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("id", "channel", "experiment", "payload")),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        *(
            sa.Column(name, sa.Double, nullable=False, server_default="0")
            for name in ("retry_at", "lease_until")
        ),
        sa.Column("error", sa.Text),
    )
    op.create_index("monitor_messages_queue", "monitor_messages", ["channel", "position"])
    op.create_index("monitor_messages_order", "monitor_messages", ["channel", "experiment", "position"])
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgres()


def _guard_sqlite() -> None:
    for table, key in KEYS.items():
        same_key = " AND ".join(f"{column} = NEW.{column}" for column in key)
        # INSERT OR REPLACE deletes a row without firing the trigger on DELETE.
        replacing = f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {same_key})"
        for event, when in (("update", ""), ("delete", ""), ("insert", replacing)):
            op.execute(
                f"CREATE TRIGGER {table}_{event} BEFORE {event} ON {table} {when} "
                f"BEGIN SELECT RAISE(ABORT, {REFUSAL}); END"
            )


def _guard_postgres() -> None:
    op.execute(
        "CREATE FUNCTION monitor_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE {REFUSAL}; END $$"
    )
    for table in KEYS:
        op.execute(
            f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION monitor_refuse()"
        )
