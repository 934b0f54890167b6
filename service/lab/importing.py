"""Sends a log to an experiment as its history."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from markov_bandit_client import BanditError, Experiment
from pydantic import TypeAdapter, ValidationError

from service.experiments.schemas.context import Features
from service.experiments.schemas.faults import cause_of
from service.experiments.schemas.fields import MAX_REWARD
from service.experiments.schemas.models import ModelSpec
from service.lab.connection import explained
from service.lab.errors import BadInput
from service.lab.fitting.fit import fit
from service.lab.fitting.report import warnings_for_algorithm_1
from service.lab.logs.cells import read_values
from service.lab.logs.log import Log
from service.lab.logs.modelled_log import layout_for, modelled_log, state_names
from service.lab.logs.plays import Layout, Plays, measure_columns, read_plays, read_wide
from service.lab.logs.suspects import spelling_key
from service.lab.logs.table import column_key, quoted, read_header
from service.lab.simulation.engine import progress_bar
from service.lab.simulation.sources import Step

# Well inside the server's limits, so that live traffic never waits long behind a request.
_PLAYS_PER_REQUEST = 20_000
_BYTES_PER_REQUEST = 3 << 20
_MOST_PLAYS_IN_TOTALS = 10**8
_NAME_THE_TOTALS = "name the columns with --arm-column, --plays-column and --state-column"

_Json = dict[str, Any]
_Part = tuple[_Json, int]
"""The body of one request, and the plays in it."""

_CONTEXT: TypeAdapter[_Json] = TypeAdapter(Features)


@dataclass(frozen=True)
class Imported:
    plays: int
    arms: int
    warnings: list[str]


def create_from_log(
    experiment: Experiment, path: Path, layout: Layout, plays: int, learn_dynamics: bool = False
) -> list[str]:
    """Creates an experiment on the log's arms, and returns warnings. Twice changes nothing.

    Its policy is Algorithm 1 on the fitted model, or with `learn_dynamics` Thompson sampling.
    """
    fitted = fit(path, layout)
    model = fitted.model | ({"transitions": None} if learn_dynamics else {})
    goal = "minimize" if layout.minimize else "maximize"
    experiment.create(fitted.log.arms, model, plays=plays, goal=goal)
    return [] if learn_dynamics else warnings_for_algorithm_1(fitted.quality)


def import_log(
    experiment: Experiment, path: Path, layout: Layout, progress: bool = False
) -> Imported:
    """Checks the whole log against the experiment, and only then sends it."""
    live = _read(experiment, layout)
    model: ModelSpec = TypeAdapter(ModelSpec).validate_python(live["model"])
    layout = layout_for(model, layout)
    plays = _plays_for(live, path, layout)
    log, steps = modelled_log(plays, layout, model)
    _check_arms(plays, log.arms, live["arms"])
    observations = _observations(log, list(state_names(model)), steps)
    if plays.context:
        _add_contexts(plays, observations)
    _add_metrics(plays, observations, live)
    in_order = [observations[row] for row in plays.order.tolist() if row in observations]
    _send(experiment, list(_parts(in_order)), progress)
    return Imported(len(in_order), len(log.arms), log.warnings)


def import_totals(
    experiment: Experiment,
    path: Path,
    layout: Layout,
    plays_column: str = "plays",
    create: int | None = None,
    progress: bool = False,
) -> Imported:
    """Sends each arm's plays and successes. `create` makes the experiment, with that many plays."""
    if layout.wide or layout.levels or layout.rewards or layout.context_columns:
        raise BadInput("--totals has no use for --wide, --levels, --reward or --context-column")
    if layout.state_column == "state":
        layout = replace(layout, state_column="total")
    rows = read_plays(path, layout, [plays_column], advice=_NAME_THE_TOTALS)
    plays, successes = _sums(rows, plays_column)
    if create is not None:
        goal = "minimize" if layout.minimize else "maximize"
        experiment.create(plays, {"family": "bernoulli"}, plays=create, goal=goal)
    live = _read(experiment, layout)
    if (family := live["model"]["family"]) != "bernoulli":
        raise BadInput(
            f"--totals is for the bernoulli family, and {live['key']} is {family}: totals say "
            "nothing of spread or streaks. Import a log with one play a row"
        )
    _check_arms(rows, plays, live["arms"])
    _send(experiment, list(_parts_of_totals(plays, successes)), progress)
    return Imported(plays.total(), len(plays), rows.table.warnings)


def _read(experiment: Experiment, layout: Layout) -> _Json:
    live = experiment.read()
    if layout.minimize and live.get("goal") != "minimize":
        raise BadInput(
            f"--minimize says that lower is better, but {live['key']} maximizes; "
            'create it with "goal": "minimize"'
        )
    return live


def _plays_for(live: _Json, path: Path, layout: Layout) -> Plays:
    """The log's plays, with those of its columns that the experiment's metrics read."""
    metrics = (live.get("metrics") or {}).items()
    # A column may have the metric's own name, as in an export, or the name that it reads.
    sources = {name: spec.get("from") or name for name, spec in metrics}
    sources |= {source: source for source in sources.values()}
    sources = {name: source for name, source in sources.items() if source != "reward"}
    header = read_header(path)
    has_arm_columns = {column_key(layout.arm_column), *map(column_key, live["arms"])} & {*header}
    if has_arm_columns or not measure_columns(header):
        plays = read_plays(path, layout, optional=list(sources))
    else:
        plays = read_wide(path, layout, measures=True).stacked()
    by_key, extras = {column_key(name): source for name, source in sources.items()}, {}
    for name, column in plays.extras.items():
        if column_key(name) in by_key:
            extras[by_key[column_key(name)]] = column
        else:
            plays.table.warn(None, f"{quoted(name)} is left out, since no metric reads it")
    return replace(plays, extras=extras)


def _check_arms(plays: Plays, arms: Iterable[str], known: Iterable[str]) -> None:
    known = set(known)
    for arm in (arm for arm in arms if arm not in known):
        alike = (name for name in known if spelling_key(name) == spelling_key(arm))
        remedy = "add it, or delete its rows"
        for name in alike:
            remedy = f"{arm!a} and its {name!a} differ only in spelling"
        cause = f"the experiment has no arm {quoted(arm)}; {remedy}"
        raise plays.table.fault(plays.arms.index(arm), cause)


def _observations(log: Log, states: list[str], steps: list[Step]) -> dict[int, _Json]:
    """By row. Each names the state before it, so that no transition is lost between requests."""
    outcomes = [
        {"state": name} if states and name == states[state] else {"value": value}
        for name, (state, value) in zip(log.states, steps, strict=True)
    ]
    found = {}
    for arm, runs, rows in zip(log.arms, log.sequences, log.rows, strict=True):
        row = iter(rows.tolist())
        for run in runs:
            previous = None
            for index in run.tolist():
                found[next(row)] = observation = {"arm": arm, **outcomes[index]}
                if states:
                    observation["previous_state"], previous = previous, states[steps[index][0]]
    return found


def _add_contexts(plays: Plays, observations: dict[int, _Json]) -> None:
    for row, context in enumerate(plays.contexts()):
        context = {name: value for name, value in context.items() if value is not None}
        if context and row in observations:
            try:
                observations[row]["context"] = _CONTEXT.validate_python(context)
            except ValidationError as error:
                raise plays.table.fault(row, cause_of(error.errors()[0])) from None


def _add_metrics(plays: Plays, observations: dict[int, _Json], live: _Json) -> None:
    metrics = (live.get("metrics") or {}).items()
    unsigned = {spec.get("from") or name for name, spec in metrics if spec["family"] != "gaussian"}
    for name, column in plays.extras.items():
        values = read_values(plays.table, column, f"metric {name!r}", gaps=True)
        lowest = 0.0 if name in unsigned else -MAX_REWARD
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            if not lowest <= values[row] <= MAX_REWARD:
                cause = f"the metric {name!r} takes values from {lowest:g} to {MAX_REWARD:g}"
                raise plays.table.fault(row, cause)
            if row in observations:
                observations[row].setdefault("metrics", {})[name] = float(values[row])


def _parts(observations: list[_Json]) -> Iterator[_Part]:
    start = size = 0
    for end, observation in enumerate(observations, start=1):
        size += len(orjson.dumps(observation))
        is_full = end - start == _PLAYS_PER_REQUEST or size >= _BYTES_PER_REQUEST
        if is_full or end == len(observations):
            yield {"observations": observations[start:end]}, end - start
            start, size = end, 0


def _sums(rows: Plays, plays_column: str) -> tuple[Counter[str], Counter[str]]:
    """Each arm's plays and successes. An arm may have several rows, such as one for each day."""
    table, plays, successes = rows.table, Counter[str](), Counter[str]()
    counts = read_values(table, plays_column, "number of plays", whole=True).tolist()
    totals = read_values(table, rows.outcome, "total", whole=True).tolist()
    for row, (arm, count, total) in enumerate(zip(rows.arms, counts, totals, strict=True)):
        if count % 1 or total % 1 or not 0 <= total <= count:
            cause = "both are whole numbers, and the total counts the plays that earned 1"
            raise table.fault(row, f"a total of {total:g} in {count:g} plays; {cause}")
        plays[arm] += int(count)
        successes[arm] += int(total)
    if plays.total() > _MOST_PLAYS_IN_TOTALS:
        cause = f"{plays.total():,} plays are over the limit of {_MOST_PLAYS_IN_TOTALS:,}"
        raise table.fault(None, f"{cause}; use the totals of a shorter time")
    return plays, successes


def _parts_of_totals(plays: Counter[str], successes: Counter[str]) -> Iterator[_Part]:
    """Every part has the same share of each arm's successes and of its failures."""
    parts = -(-plays.total() // _PLAYS_PER_REQUEST)
    for part in range(parts):
        totals = []
        for arm in plays:
            ones, zeros = (
                count * (part + 1) // parts - count * part // parts
                for count in (successes[arm], plays[arm] - successes[arm])
            )
            totals.append((arm, ones + zeros, ones))
        body = [dict(zip(("arm", "plays", "total"), each, strict=True)) for each in totals]
        yield {"totals": body}, sum(count for _, count, _ in totals)


def _send(experiment: Experiment, parts: list[_Part], progress: bool) -> None:
    """Idempotency keys follow from the log, so sending it again resumes where it broke off."""
    digest = hashlib.sha256()
    for body, _ in parts:
        digest.update(orjson.dumps(body))
    sent, total = 0, sum(plays for _, plays in parts)
    with progress_bar(total, progress) as advance:
        for number, (body, plays) in enumerate(parts):
            try:
                experiment.add_history(**body, idempotency_key=f"{digest.hexdigest()}-{number}")
            except BanditError as error:
                raise BadInput(
                    f"{explained(error)}. {sent:,} of {total:,} observations are confirmed; "
                    "run the same command again to send the rest"
                ) from None
            sent += plays
            advance(plays)
