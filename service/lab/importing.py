"""Sends a log to an experiment as its history."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter

from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.fitting.fit import fit
from service.lab.logs.log import Layout, Log
from service.lab.logs.modelled_log import read_modelled_log, state_names
from service.lab.remote import Remote, experiment_path
from service.lab.simulation.engine import progress_bar
from service.lab.simulation.sources import Step

# Well inside the server's limits, so that live traffic never waits long behind a request.
_OBSERVATIONS_PER_REQUEST = 20_000
_BYTES_PER_REQUEST = 3 << 20
_BYTES_BESIDE_NAMES = 64

_Json = dict[str, Any]


def create_from_log(server: Remote, key: str, path: Path, layout: Layout, plays: int) -> None:
    """Creates an Algorithm 1 experiment on the log's arms. Doing so twice changes nothing."""
    fitted = fit(path, layout)
    definition = {"key": key, "arms": fitted.log.arms, "plays": plays, "model": fitted.model}
    goal = {"goal": "minimize"} if layout.minimize else {}
    server.call("POST", "/v1/experiments", definition | goal)


def import_log(server: Remote, key: str, path: Path, layout: Layout, progress: bool = False) -> Log:
    """Checks the whole log against the experiment, and only then sends it.

    Idempotency keys follow from the log, so sending it again resumes an import that broke off.
    """
    experiment = server.call("GET", experiment_path(key))
    model: ModelSpec = TypeAdapter(ModelSpec).validate_python(experiment["model"])
    if layout.minimize and experiment.get("goal") != "minimize":
        raise BadInput(
            f"--minimize says that lower is better, but {key} maximizes; "
            'create it with "goal": "minimize"'
        )
    log, steps = read_modelled_log(path, layout, model, set(experiment["arms"]))
    sent, total = 0, log_length(log)
    route, fingerprint = f"{experiment_path(key)}/history", _fingerprint(log)
    with progress_bar(total, progress) as advance:
        for number, part in enumerate(_parts(log, list(state_names(model)), steps)):
            try:
                server.call("POST", route, {"observations": part}, once=f"{fingerprint}-{number}")
            except BadInput as error:
                raise BadInput(
                    f"{error}. {sent:,} of {total:,} observations are confirmed; "
                    "run the same command again to send the rest"
                ) from None
            sent += len(part)
            advance(len(part))
    return log


def log_length(log: Log) -> int:
    return sum(len(run) for runs in log.sequences for run in runs)


def _fingerprint(log: Log) -> str:
    digest = hashlib.sha256(orjson.dumps([log.arms, log.states, log.rewards]))
    for runs in log.sequences:
        digest.update(orjson.dumps(runs, option=orjson.OPT_SERIALIZE_NUMPY))
    return digest.hexdigest()


def _parts(log: Log, states: list[str], steps: list[Step]) -> Iterator[list[_Json]]:
    arm, state = (max(map(len, map(orjson.dumps, n))) for n in (log.arms, log.states + states))
    size = min(
        _OBSERVATIONS_PER_REQUEST, _BYTES_PER_REQUEST // (arm + 2 * state + _BYTES_BESIDE_NAMES)
    )
    observations = _chained(log, states, steps) if states else _values(log)
    while part := list(islice(observations, size)):
        yield part


def _chained(log: Log, states: list[str], steps: list[Step]) -> Iterator[_Json]:
    """Each names the state before it, so that no transition is lost between two requests."""
    outcomes = [
        {"state": name} if name == states[state] else {"value": value}
        for name, (state, value) in zip(log.states, steps, strict=True)
    ]
    for arm, runs in zip(log.arms, log.sequences, strict=True):
        for run in runs:
            previous = None
            for index in run.tolist():
                yield {"arm": arm, **outcomes[index], "previous_state": previous}
                previous = states[steps[index][0]]


def _values(log: Log) -> Iterator[_Json]:
    for position, arm in enumerate(log.arms):
        for state in log.chain(position).tolist():
            yield {"arm": arm, "value": log.rewards[state]}
