"""Between settings and counters in memory and the rows of `tables`, in their column order."""

from collections import Counter
from operator import itemgetter
from typing import Any

import orjson
from pydantic import TypeAdapter

from service.core.analysis.lift import Group
from service.core.arm import Usage
from service.core.bandit import Bandit
from service.core.statistics.base import statistics_digest
from service.experiments.experiment import Experiment, Progress
from service.experiments.records import (
    ChangeRecord,
    DecisionRecord,
    Snapshot,
    Subject,
    WaitingEvent,
)
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.policies import PolicySpec
from service.experiments.settings import Options, Settings
from service.experiments.windows import Stretch, Windows
from service.store.backends.bulk import Row

_POLICY: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)
_DETAILS = (
    *("unmatched_events", "changes", "allocation_version", "largest_entry"),
    *("last_reward_at",),
)


def to_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def progress_row(experiment: Experiment) -> Row:
    """The columns of `experiments` from `round` to `last_decision_at`."""
    bandit, progress = experiment.bandit, experiment.progress
    details = {name: value for name in _DETAILS if (value := getattr(progress, name))}
    settled_round = 0
    if experiment.window is not None:
        stretches = details["windows"] = progress.windows.stretches
        details["waiting_events"] = list(progress.waiting_events.items())
        settled_round = stretches[0].first - 1 if stretches else bandit.round
    return (
        *(bandit.round, bandit.turns, bandit.faded_turns, progress.clock, settled_round),
        None if experiment.window is None else progress.next_deadline(),
        *(progress.pruned_round, progress.imported, progress.late, progress.defaulted),
        to_json(progress.groups) if experiment.definition.holdout else None,
        to_json(details),
        *(experiment.training_time(), progress.last_decision_at),
    )


def read_progress(head: Any) -> Progress:
    """From a row of `experiments` that has its columns as attributes."""
    details = orjson.loads(head.details or "{}")
    progress = Progress(
        head.clock,
        head.pruned_round,
        head.imported,
        head.late,
        head.defaulted,
        last_decision_at=head.last_decision_at,
        windows=Windows([Stretch(**fields) for fields in details.pop("windows", ())]),
        waiting_events=Counter(dict(details.pop("waiting_events", ()))),
    )
    for name, value in details.items():
        setattr(progress, name, value)
    if head.groups is not None:
        policy, holdout = orjson.loads(head.groups)
        progress.groups = Group(**policy), Group(**holdout)
    return progress


def settings_row(id_: int, settings: Settings) -> Row:
    return (
        *(id_, settings.definition.model_dump_json(), settings.secret, settings.created_at),
        *(to_json(settings.model_warnings), settings.policy.model_dump_json()),
        *(settings.policy_arms, settings.status, to_json(settings.frozen_order)),
        *(settings.description, to_json(settings.options), statistics_digest()),
    )


def arm_row(id_: int, settings: Settings, arm: int) -> Row:
    features = to_json(settings.arm_features[arm]) if arm in settings.arm_features else None
    return id_, arm, settings.arm_names[arm], arm not in settings.retired, features


def read_settings(row: Row, arm_rows: list[Row]) -> Settings:
    _, definition, secret, created_at, warnings, policy, policy_arms, *rest = row
    status, order, description, options, _ = rest
    return Settings(
        definition=Definition.model_validate_json(definition),
        secret=secret,
        created_at=created_at,
        model_warnings=orjson.loads(warnings),
        policy=_POLICY.validate_json(policy),
        policy_arms=policy_arms,
        arm_names=[name for _, _, name, _, _ in sorted(arm_rows, key=itemgetter(1))],
        description=description,
        options=Options(**orjson.loads(options)),
        status=status,
        retired={arm for _, arm, _, active, _ in arm_rows if not active},
        frozen_order=orjson.loads(order),
        arm_features={arm: orjson.loads(known) for _, arm, _, _, known in arm_rows if known},
    )


def usage_columns(bandit: Bandit, arm: int) -> Row:
    usage, faded = bandit.arms[arm].usage, None
    if bandit.half_life is not None:
        faded = to_json((usage.faded_plays, usage.faded_missed, usage.faded_as_of))
    return usage.ticket, usage.plays, usage.missed, faded


def read_usage(bandit: Bandit, row: Row) -> Usage:
    _, _, arm, _, ticket, plays, missed, faded, _ = row
    weighted = orjson.loads(faded) if faded else ()
    return Usage(ticket, bandit.arms[arm].usage.active, plays, missed, *weighted)


def decision_row(id_: int, decision: DecisionRecord) -> Row:
    return (
        id_,
        decision.round,
        decision.created_at,
        decision.deadline,
        orjson.dumps(decision.arms).decode(),
        orjson.dumps(decision.play_numbers).decode(),
        decision.explored,
        decision.holdout,
        decision.subject,
        decision.source,
        decision.excluded,
        decision.propensities and orjson.dumps(decision.propensities).decode(),
        decision.version,
        decision.client_id,
    )


def read_decision(row: Row) -> DecisionRecord:
    _, round_, created_at, deadline, arms, play_numbers, explored, holdout, *rest = row
    subject, source, excluded, propensities, version, client_id = rest
    return DecisionRecord(
        round_,
        created_at,
        deadline,
        orjson.loads(arms),
        orjson.loads(play_numbers),
        bool(explored),
        bool(holdout),
        subject,
        source,
        excluded,
        propensities and orjson.loads(propensities),
        version,
        client_id,
    )


def subject_row(id_: int, subject: Subject) -> Row:
    by_arm, waiting = list(subject.by_arm.items()), list(map(tuple, subject.waiting))
    return (
        *(id_, subject.hash, to_json(subject.arms), subject.sticky_until, subject.closed_plays),
        *(subject.reward, subject.needed_until),
        to_json((subject.round, subject.holdout, subject.propensities, by_arm, waiting)),
    )


def read_subject(row: Row) -> Subject:
    _, hash_, arms, *counters, details = row
    subject = Subject(hash_, orjson.loads(arms), *counters)
    if details is not None:
        subject.round, subject.holdout, subject.propensities, by_arm, waiting = orjson.loads(
            details
        )
        subject.by_arm = {arm: (plays, score) for arm, (plays, score) in by_arm}
        subject.waiting = [WaitingEvent(*fields) for fields in waiting]
    return subject


def change_row(id_: int, change: ChangeRecord) -> Row:
    return id_, *change[:-1], to_json(change.detail)


def read_change(row: Row) -> ChangeRecord:
    _, number, round_, created_at, kind, detail = row
    return ChangeRecord(number, round_, created_at, kind, orjson.loads(detail))


def snapshot_row(id_: int, snapshot: Snapshot) -> Row:
    return id_, *snapshot[:3], to_json(snapshot.plays), to_json(snapshot.means)


def read_snapshot(row: Row) -> Snapshot:
    _, mark, round_, created_at, plays, means = row
    return Snapshot(mark, round_, created_at, orjson.loads(plays), orjson.loads(means))
