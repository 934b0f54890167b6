"""Between objects in memory and the rows of `tables`, whose column order these follow."""

from array import array
from dataclasses import astuple
from operator import itemgetter
from typing import Any

import orjson
from pydantic import TypeAdapter

from service.core.analysis.lift import Group
from service.core.arm import Evidence, Usage
from service.core.bandit import Bandit
from service.core.observation import Observation
from service.core.statistics.recency import Recency
from service.core.statistics.reward_stats import RewardStats
from service.experiments.experiment import Experiment, Progress, Reporting, Settings
from service.experiments.records import DecisionRecord, Snapshot, Subject
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.policies import PolicySpec
from service.store.backends.bulk import Row

_POLICY: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)


def to_json(value: Any) -> str:
    return orjson.dumps(value, default=array.tolist).decode()


def _counts(text: str) -> "array[float]":
    return array("d", orjson.loads(text))


def progress_row(id_: int, version: int, settings_version: int, experiment: Experiment) -> Row:
    """A row of `experiments`, without its key."""
    bandit, progress = experiment.bandit, experiment.progress
    return (
        *(id_, version, settings_version, bandit.round, bandit.turns, bandit.faded_turns),
        *(progress.clock, progress.settled_round, progress.next_deadline, progress.pruned_round),
        *(progress.imported, progress.late, progress.defaulted),
        to_json(progress.groups) if experiment.definition.holdout else None,
    )


def read_progress(experiment: Experiment, row: Row) -> None:
    bandit = experiment.bandit
    bandit.round, bandit.turns, bandit.faded_turns, *counters, groups = row[4:]
    experiment.progress = Progress(*counters)
    if groups is not None:
        policy, holdout = orjson.loads(groups)
        experiment.progress.groups = Group(**policy), Group(**holdout)


def settings_row(id_: int, settings: Settings) -> Row:
    return (
        *(id_, settings.definition.model_dump_json(), settings.secret, settings.created_at),
        *(to_json(settings.model_warnings), settings.policy.model_dump_json()),
        *(settings.policy_arms, settings.status, to_json(settings.frozen_order)),
        settings.description,
    )


def arm_row(id_: int, settings: Settings, arm: int) -> Row:
    return id_, arm, settings.arm_names[arm], arm not in settings.retired


def read_settings(row: Row, arm_rows: list[Row]) -> Settings:
    _, definition, secret, created_at, warnings, policy, policy_arms, status, order, text = row
    return Settings(
        definition=Definition.model_validate_json(definition),
        secret=secret,
        created_at=created_at,
        model_warnings=orjson.loads(warnings),
        policy=_POLICY.validate_json(policy),
        policy_arms=policy_arms,
        arm_names=[name for _, _, name, _ in sorted(arm_rows, key=itemgetter(1))],
        description=text,
        status=status,
        retired={arm for _, arm, _, active in arm_rows if not active},
        frozen_order=orjson.loads(order),
    )


def usage_row(id_: int, pruned: bool, arm: int, version: int, bandit: Bandit) -> Row:
    usage, faded = bandit.arms[arm].usage, None
    if bandit.half_life is not None:
        faded = to_json((usage.faded_plays, usage.faded_missed, usage.faded_as_of))
    return id_, pruned, arm, version, usage.ticket, usage.plays, usage.missed, faded


def read_usage(experiment: Experiment, row: Row) -> None:
    _, _, arm, _, ticket, plays, missed, faded = row
    active = arm not in experiment.settings.retired
    weighted = orjson.loads(faded) if faded else ()
    experiment.bandit.arms[arm].usage = Usage(ticket, active, plays, missed, *weighted)


def evidence_row(id_: int, pruned: bool, arm: int, version: int, experiment: Experiment) -> Row:
    evidence = experiment.bandit.arms[arm].evidence
    lifetime, weighted = evidence.lifetime, evidence.weighted
    return (
        *(id_, pruned, arm, version, int(lifetime.count), evidence.skipped),
        to_json((lifetime.total, lifetime.mean)),
        *map(to_json, (lifetime.state_counts, lifetime.transitions, evidence.adjacent)),
        *map(to_json, (experiment.bandit.statistic(Recency).arms[arm], experiment.reporting[arm])),
        None if weighted is lifetime else to_json(weighted),
        evidence.latest and to_json(evidence.latest),
    )


def read_evidence(experiment: Experiment, row: Row) -> None:
    _, _, arm, _, count, skipped, sums, *counts, reporting, faded, latest = row
    states, transitions, adjacent, recency = map(_counts, counts)
    weighted = lifetime = RewardStats(states, transitions, float(count), *orjson.loads(sums))
    if faded is not None:
        weighted = RewardStats(**orjson.loads(faded))
        weighted.state_counts = array("d", weighted.state_counts)
        weighted.transitions = array("d", weighted.transitions)
    newest = Observation(**orjson.loads(latest)) if latest else None
    evidence = Evidence(lifetime, weighted, adjacent, skipped, newest)
    experiment.bandit.statistic(Recency).arms[arm] = recency
    experiment.bandit.arms[arm].evidence = evidence
    experiment.reporting[arm] = Reporting(**orjson.loads(reporting))


def decision_row(id_: int, decision: DecisionRecord) -> Row:
    round_, created_at, deadline, arms, play_numbers, explored, holdout, subject = decision
    plays = orjson.dumps(arms).decode(), orjson.dumps(play_numbers).decode()
    return id_, round_, created_at, deadline, *plays, explored, holdout, subject


def read_decision(row: Row) -> DecisionRecord:
    _, round_, created_at, deadline, arms, play_numbers, explored, holdout, subject = row
    plays = orjson.loads(arms), orjson.loads(play_numbers)
    return DecisionRecord(
        round_, created_at, deadline, *plays, bool(explored), bool(holdout), subject
    )


def subject_row(id_: int, subject: Subject) -> Row:
    return id_, subject.hash, to_json(subject.arms), *astuple(subject)[2:]


def read_subject(row: Row) -> Subject:
    return Subject(row[1], orjson.loads(row[2]), *row[3:])


def snapshot_row(id_: int, snapshot: Snapshot) -> Row:
    return id_, *snapshot[:3], to_json(snapshot.plays), to_json(snapshot.means)


def read_snapshot(row: Row) -> Snapshot:
    _, mark, round_, created_at, plays, means = row
    return Snapshot(mark, round_, created_at, orjson.loads(plays), orjson.loads(means))
