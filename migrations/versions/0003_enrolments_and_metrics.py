"""Subjects that are enrolled once, waiting events as rows, named metrics, and labelled fields."""

import json
import secrets
import zlib
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_PAGE_ROWS = 5_000
_SECOND = 1_000_000
_DROPPED = -2  # The state of a play that is set aside.

_OPTIONAL: dict[str, dict[str, Any]] = {
    "summaries": {"alarming": sa.Boolean, "guarded": sa.Boolean},
    "pruned_totals": {"scan": sa.Text},
    "decisions": {"details": sa.Text},
    "rewards": {"tally": sa.Text},
    "late_rewards": {"tally": sa.Text},
    "history": {"context": sa.Text, "details": sa.Text},
    "subjects": {"holdout": sa.Boolean},
    "events": {"subject": sa.Text, "details": sa.Text},
}
_ZERO_AT_FIRST: dict[str, dict[str, Any]] = {
    "subjects": {
        "round": sa.BigInteger,
        "decided_at": sa.BigInteger,
        "enrolments": sa.Integer,
        "local_enrolments": sa.BigInteger,
    },
    "experiments": {"unmatched_events": sa.BigInteger},
    "answers": {"compressed": sa.Boolean},
    "events": {"round": sa.BigInteger, "waits_until": sa.BigInteger},
    "allocations": {"kept_for": sa.BigInteger},
}


def upgrade() -> None:
    # Both earlier releases name this column in every lock, so a replica of theirs now fails.
    op.execute('ALTER TABLE experiments RENAME COLUMN "key" TO experiment_key')
    _change_tables()
    for head in _rows("SELECT * FROM experiments JOIN settings ON experiment_id = id"):
        if head.experiment_key is None:  # It was deleted, and only waits to be purged.
            continue
        definition = json.loads(head.definition)
        _convert_options(head, definition)
        _convert_progress(head)
        _convert_usage(head.id)
        _convert_exclusions(head.id)
        _convert_ids(head, definition)
        _convert_subjects(head.id)
        if definition.get("unit") == "subject":
            _enrol_once(head.id, definition)


def _change_tables() -> None:
    op.execute("ALTER TABLE experiments DROP COLUMN settled_round")
    for table, columns in _OPTIONAL.items():
        for name, type_ in columns.items():
            op.add_column(table, sa.Column(name, type_))
    for table, columns in _ZERO_AT_FIRST.items():
        for name, type_ in columns.items():
            zero = sa.false() if type_ is sa.Boolean else sa.text("0")
            op.add_column(table, sa.Column(name, type_, nullable=False, server_default=zero))
    waits = sa.text("subject IS NOT NULL")
    index = "events_by_subject", "events", ["experiment_id", "subject"]
    op.create_index(*index, sqlite_where=waits, postgresql_where=waits)
    op.create_table(
        "metrics",
        sa.Column("experiment_id", sa.BigInteger, nullable=False),
        sa.Column("round", sa.BigInteger, nullable=False),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("reported", sa.Text, nullable=False),
        sa.Column("details", sa.Text),
        sa.PrimaryKeyConstraint("experiment_id", "round", "arm"),
        sqlite_with_rowid=False,
    )


def _rows(sql: str, **parameters: Any) -> list[Any]:
    return list(op.get_bind().execute(sa.text(sql), parameters))


def _run(sql: str, parameters: list[dict[str, Any]]) -> None:
    if parameters:
        op.get_bind().execute(sa.text(sql), parameters)


def _pages(table: str, id_: int, key: str, after: Any, where: str = "true") -> Iterator[list[Any]]:
    query = f"""SELECT * FROM {table} WHERE experiment_id = :id AND {key} > :after AND {where}
        ORDER BY {key} LIMIT {_PAGE_ROWS}"""
    while page := _rows(query, id=id_, after=after):
        yield page
        after = getattr(page[-1], key)


def _update(table: str, id_: int, key: str, rows: list[dict[str, Any]]) -> None:
    """Each row has its `key` and the new values of the columns that change."""
    if rows:
        changes = ", ".join(f"{name} = :{name}" for name in rows[0] if name != key)
        sql = f"UPDATE {table} SET {changes} WHERE experiment_id = {id_:d} AND {key} = :{key}"
        _run(sql, rows)


def _convert_options(head: Any, definition: dict[str, Any]) -> None:
    """They are missing where a replica of the first release created it under schema 0002."""
    options = json.loads(head.options or '{"statistics": {}}')
    if seconds := options.pop("window_seconds", None):
        options["reward_window"] = definition["reward_window"] | {"seconds": seconds}
    sql = "UPDATE settings SET options = :options WHERE experiment_id = :id"
    _run(sql, [{"id": head.id, "options": json.dumps(options)}])


def _convert_progress(head: Any) -> None:
    details = json.loads(head.details or "{}")
    details.pop("largest_entry", None)
    details["windows"] = {"stretches": details.get("windows", [])}
    details["waiting_events"] = dict(details.get("waiting_events", ()))
    unmatched = details.pop("unmatched_events", 0)
    _run(
        "UPDATE experiments SET details = :details, unmatched_events = :unmatched WHERE id = :id",
        [{"id": head.id, "details": json.dumps(details), "unmatched": unmatched}],
    )


def _convert_usage(id_: int) -> None:
    query = "SELECT * FROM arm_usage WHERE experiment_id = :id AND faded IS NOT NULL"
    names = ("plays", "missed", "as_of")
    _run(
        f"""UPDATE arm_usage SET faded = :faded
        WHERE experiment_id = {id_:d} AND pruned = :pruned AND arm = :arm""",
        [
            {
                "pruned": bool(row.pruned),
                "arm": row.arm,
                "faded": json.dumps(dict(zip(names, json.loads(row.faded), strict=True))),
            }
            for row in _rows(query, id=id_)
        ],
    )


def _convert_exclusions(id_: int) -> None:
    """They were a JSON list or a hexadecimal mask, and are now always a compressed mask."""

    def packed(text: str) -> str:
        if text.startswith("["):
            arms = json.loads(text)
            mask = bytearray(max(arms) // 8 + 1)
            for arm in arms:
                mask[arm // 8] |= 128 >> arm % 8
        else:
            mask = bytearray.fromhex(text)
        return b64encode(zlib.compress(mask, 1, -15)).decode()

    for page in _pages("decisions", id_, "round", 0, "excluded IS NOT NULL"):
        changed = [{"round": row.round, "excluded": packed(row.excluded)} for row in page]
        _update("decisions", id_, "round", changed)
        _ask_for_recount(id_, "exclusions")


def _ask_for_recount(id_: int, reason: str) -> None:
    """The server counts the statistics that this concerns again, before it starts."""
    sql = "UPDATE settings SET statistics_digest = :reason WHERE experiment_id = :id"
    _run(sql, [{"id": id_, "reason": reason}])


def _convert_ids(head: Any, definition: dict[str, Any]) -> None:
    """An event's round was not kept, so its id stays until the latest round is pruned."""
    given = {"id": head.id, "round": head.round}
    given["kept_for"] = round((definition.get("sticky_seconds") or 0) * _SECOND)
    for change in (
        "events SET round = :round WHERE",
        "allocations SET kept_for = :kept_for WHERE",
        "answers SET compressed = true WHERE substr(answer, 1, 1) <> '{' AND",
    ):
        _run(f"UPDATE {change} experiment_id = :id", [given])


def _convert_subjects(id_: int) -> None:
    for page in _pages("subjects", id_, "hash", "", "details IS NOT NULL"):
        subjects: list[dict[str, Any]] = []
        events: list[dict[str, Any]] = []
        for row in page:
            round_, holdout, propensities, by_arm, waiting = json.loads(row.details)
            earnings = {arm: {"plays": plays, "score": score} for arm, (plays, score) in by_arm}
            details = json.dumps({"propensities": propensities, "by_arm": earnings})
            subjects.append(
                {"hash": row.hash, "round": round_, "holdout": holdout, "details": details}
            )
            events += _waiting_events(row, waiting)
        _update("subjects", id_, "hash", subjects)
        _run(
            f"""INSERT INTO events (experiment_id, id, created_at, subject, waits_until, details)
            VALUES ({id_:d}, :id, :at, :subject, :until, :details)""",
            events,
        )


def _waiting_events(subject: Any, waiting: list[list[Any]]) -> Iterator[dict[str, Any]]:
    """Those of one second were summed, without their ids. The first now carries the sum."""
    for at, until, value, count, is_late in waiting:
        for index in range(count):
            details = json.dumps({"value": 0.0 if index else value, "at": at, "is_late": is_late})
            row = {"id": secrets.token_hex(16), "subject": subject.hash, "details": details}
            yield row | {"at": at, "until": until}


def _enrol_once(id_: int, definition: dict[str, Any]) -> None:
    """Each return after the window used to be a new play. Such plays become skipped ones.

    With `sticky_seconds`, a return that got a new draw is an enrolment of its own and stays.
    """
    has_returns = False
    for page in _pages("subjects", id_, "hash", ""):
        logged: dict[str, list[Any]] = {row.hash: [] for row in page}
        query = """SELECT * FROM decisions WHERE experiment_id = :id AND subject IS NOT NULL
            AND subject BETWEEN :first AND :last"""
        for decision in _rows(query, id=id_, first=page[0].hash, last=page[-1].hash):
            logged.get(decision.subject, []).append(decision)
        enrolled: list[dict[str, Any]] = []
        returns: list[Any] = []
        for subject in page:
            counted: list[Any] = []
            for decision in sorted(logged[subject.hash], key=lambda each: each.round):
                is_draw = definition.get("sticky_seconds") and decision.source != "promise"
                (counted if is_draw or not counted else returns).append(decision)
            enrolled.append(_enrolment(subject, counted, definition))
        _update("subjects", id_, "hash", enrolled)
        _skip_plays(id_, returns)
        has_returns |= bool(returns)
    _run("DELETE FROM subjects WHERE experiment_id = :id AND round = 0", [{"id": id_}])
    if has_returns:
        _ask_for_recount(id_, "returns")


def _enrolment(subject: Any, counted: list[Any], definition: dict[str, Any]) -> dict[str, Any]:
    plays, sticky = definition["plays"], round((definition.get("sticky_seconds") or 0) * _SECOND)
    row = {"hash": subject.hash, "enrolments": max(len(counted), 1)}
    promised = json.loads(subject.arms)
    if counted:
        last = counted[-1]
        arms = json.loads(last.arms)
        row |= {"round": last.round, "decided_at": last.created_at, "holdout": bool(last.holdout)}
        return row | {"arms": json.dumps(promised if promised[:plays] == arms else arms)}
    # Its decision has been pruned, but its arms are those that it earned under.
    arms = promised or list(map(int, json.loads(subject.details or "{}").get("by_arm", ())))[:plays]
    row |= {"round": subject.round if len(arms) >= plays else 0, "holdout": bool(subject.holdout)}
    decided_at = subject.sticky_until - sticky if sticky else subject.needed_until
    return row | {"decided_at": decided_at, "arms": json.dumps(arms)}


def _skip_plays(id_: int, decisions: list[Any]) -> None:
    """What they earned came after their subject's window, so it is kept as a late reward."""
    plays = [
        {"arm": arm, "round": decision.round, "play": play, "at": decision.created_at}
        for decision in decisions
        for arm, play in zip(*map(json.loads, (decision.arms, decision.play_numbers)), strict=True)
    ]
    own = f"experiment_id = {id_:d} AND arm = :arm AND round = :round"
    _run(f"INSERT INTO late_rewards SELECT * FROM rewards WHERE {own}", plays)
    _run(f"DELETE FROM rewards WHERE {own}", plays)
    _run(
        f"""INSERT INTO rewards (experiment_id, arm, round, play, state, reported_at)
        VALUES ({id_:d}, :arm, :round, :play, {_DROPPED}, :at)""",
        plays,
    )
