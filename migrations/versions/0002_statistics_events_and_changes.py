"""Named statistics; a log that says why, and holds contexts; events, local decisions, changes."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "experiments": {
        "details": sa.Text,
        "train_at": sa.BigInteger,
        "last_decision_at": sa.BigInteger,
        "writers": sa.Text,
        "bulk_evaluation": sa.Boolean,
    },
    "settings": {"options": sa.Text, "statistics_digest": sa.Text},
    "arms": {"features": sa.Text},
    "arm_usage": {"indexed_version": sa.BigInteger},
    "decisions": {
        "source": sa.Text,
        "excluded": sa.Text,
        "propensities": sa.Text,
        "version": sa.BigInteger,
        "client_id": sa.Text,
    },
    "subjects": {"needed_until": sa.BigInteger, "details": sa.Text},
}


def upgrade() -> None:
    for table, columns in _NEW_COLUMNS.items():
        for name, type_ in columns.items():
            default = "0" if name == "needed_until" else None
            op.add_column(table, sa.Column(name, type_, server_default=default))
    _create_tables()
    for table, column in (
        ("decisions", "subject"),
        ("arm_usage", "indexed_version"),
        ("statistics", "indexed_version"),
    ):
        where = sa.text(f"{column} IS NOT NULL")
        index = f"{table}_by_{column}", table, ["experiment_id", column]
        op.create_index(*index, sqlite_where=where, postgresql_where=where)
    for head in _rows("SELECT * FROM experiments JOIN settings ON experiment_id = id"):
        _move_evidence(head.id)
        _fill_new_columns(head)
        _record_turns(head)
    op.drop_table("arm_evidence")


def _create_tables() -> None:
    big, text = sa.BigInteger, sa.Text
    _create(
        "statistics",
        {"pruned": sa.Boolean, "name": text, "part": sa.Integer},
        {"version": big},
        sa.Column("data", text),
        sa.Column("indexed_version", big),
        _owned(),
    )
    required = {"round": big, "created_at": big, "kind": text, "detail": text}
    _create("changes", {"number": sa.Integer}, required, _owned())
    required = {"version": big, "made_at": big, "state": text, "check_names": text, "summary": text}
    _create("summaries", {}, required, _owned())
    required = {"id": text, "body": text, "attempts": sa.Integer, "due_at": big}
    _create("notifications", {"created_at": big}, required, _owned())
    _create("contexts", {"round": big}, {"context": text})
    _create("events", {"id": text}, {"created_at": big}, rowid=False)
    _create("assignments", {"id": text}, {"round": big, "created_at": big}, rowid=False)
    _create("allocations", {"version": big}, {"created_at": big, "document": text})


def _create(
    name: str, key: dict[str, Any], required: dict[str, Any], *more: Any, rowid: bool = True
) -> None:
    key = {"experiment_id": sa.BigInteger} | key
    columns = [sa.Column(*column, nullable=False) for column in (key | required).items()]
    op.create_table(name, *columns, *more, sa.PrimaryKeyConstraint(*key), sqlite_with_rowid=rowid)


def _owned() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["experiment_id"], ["experiments.id"], ondelete="CASCADE")


def _rows(sql: str, **parameters: Any) -> list[Any]:
    return list(op.get_bind().execute(sa.text(sql), parameters))


def _run(sql: str, parameters: list[dict[str, Any]]) -> None:
    if parameters:
        op.get_bind().execute(sa.text(sql), parameters)


def _move_evidence(id_: int) -> None:
    """Each arm's row becomes one part of each of three statistics."""
    _run(
        """INSERT INTO statistics (experiment_id, pruned, name, part, version, data)
        VALUES (:id, :pruned, :name, :part, 0, :data)""",
        [
            {"id": id_, "pruned": bool(row.pruned), "name": name, "part": row.arm, "data": data}
            for row in _rows("SELECT * FROM arm_evidence WHERE experiment_id = :id", id=id_)
            for name, data in (
                ("evidence", json.dumps(_evidence(row))),
                ("recency", row.recency),
                (
                    "reporting",
                    json.dumps(_fields(row.reporting, "reports newest_play usual_delay")),
                ),
            )
        ],
    )


def _evidence(row: Any) -> list[Any]:
    counts = json.loads(row.state_counts), json.loads(row.transitions)
    return [
        [*counts, float(row.observations), *json.loads(row.total_and_mean), 0],
        _fields(row.faded, "state_counts transitions count total mean as_of"),
        json.loads(row.adjacent),
        row.skipped,
        _fields(row.latest, "round play state value"),
    ]


def _fields(text: str | None, names: str) -> list[Any] | None:
    return None if text is None else [json.loads(text)[name] for name in names.split()]


def _fill_new_columns(head: Any) -> None:
    window = json.loads(head.definition).get("reward_window")
    options = {
        "window_seconds": window and window["seconds"],
        "statistics": {name: [1, -1] for name in ("evidence", "recency", "reporting")},
    }
    details: dict[str, Any] = {}
    last = "SELECT * FROM decisions WHERE experiment_id = :id AND round = :round"
    for decision in _rows(last, id=head.id, round=head.round):
        sql = "UPDATE experiments SET last_decision_at = :at WHERE id = :id"
        _run(sql, [{"id": head.id, "at": decision.created_at}])
        if head.next_deadline is not None:
            rounds = {"first": head.settled_round + 1, "last": head.round}
            deadlines = {"due_at": head.next_deadline, "last_deadline": decision.deadline}
            details["windows"] = [rounds | deadlines]
    for sql, value in (
        ("UPDATE settings SET options = :json WHERE experiment_id = :id", options),
        ("UPDATE experiments SET details = :json WHERE id = :id", details),
    ):
        _run(sql, [{"id": head.id, "json": json.dumps(value)}])


def _record_turns(head: Any) -> None:
    """The log so far does not show whose turn it was, so `verify` starts from these figures."""
    query = """SELECT arms.arm, active, ticket, missed, faded FROM arms LEFT JOIN arm_usage AS used
        ON used.experiment_id = arms.experiment_id AND used.arm = arms.arm AND NOT used.pruned
        WHERE arms.experiment_id = :id ORDER BY arms.arm"""
    usage = [
        [
            bool(arm.active),
            arm.arm if arm.ticket is None else arm.ticket,
            arm.missed or 0,
            *json.loads(arm.faded or "[0, 0.0, 0]")[1:],
        ]
        for arm in _rows(query, id=head.id)
    ]
    detail = json.dumps({"turns": head.turns, "faded_turns": head.faded_turns, "usage": usage})
    _run(
        "INSERT INTO changes VALUES (:id, 0, :round, :clock, 'upgrade', :detail)",
        [{"id": head.id, "round": head.round, "clock": head.clock, "detail": detail}],
    )
