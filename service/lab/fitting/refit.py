"""Fits a live experiment's transitions again, and changes them in place."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from markov_bandit_client import Experiment
from pydantic import TypeAdapter

from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.experiments.schemas.policies import SPECS
from service.lab.errors import BadInput
from service.lab.fitting.fit import Fit, fit
from service.lab.logs.log import Log
from service.lab.logs.modelled_log import read_modelled_log
from service.lab.logs.plays import Layout


def refit(
    experiment: Experiment, path: Path | None, layout: Layout, learn_dynamics: bool = False
) -> Fit:
    """Fits the file at `path`, or else the experiment's own log. Its states stay as they are.

    With `learn_dynamics` the experiment drops its transitions, and learns each arm's own.
    """
    live = experiment.read()
    model: ModelSpec = TypeAdapter(ModelSpec).validate_python(live["model"])
    if not isinstance(model, MarkovModel):
        raise BadInput(f"{live['key']} is of the {model.family} family, which has no transitions")
    with TemporaryDirectory() as folder:
        if path is None:
            if not any(arm["observations"] for arm in experiment.report()["arms"]):
                raise BadInput(f"{live['key']} has no rewards yet; name a log to fit")
            path = Path(folder, f"{live['key']}.csv")
            with path.open("wb") as export:
                export.writelines(experiment.export("csv"))
        fitted = fit(_in_states_of(model, path, layout))
    transitions = None if learn_dynamics else fitted.model["transitions"]
    must_switch = learn_dynamics and SPECS[live["policy"]["name"]].abilities.needs_transitions
    policy = {"name": "thompson"} if must_switch else None
    changed = experiment.update(model={"transitions": transitions}, policy=policy)
    return replace(fitted, model=changed["model"])


def _in_states_of(model: MarkovModel, path: Path, layout: Layout) -> Log:
    """The log with all of the model's states in their order, whether it has seen them or not."""
    log, steps = read_modelled_log(path, layout, model)
    states = np.array([state for state, _ in steps])
    return replace(
        log,
        states=[state.name for state in model.states],
        rewards=[float(state.reward) for state in model.states],
        sequences=[[states[run] for run in runs] for runs in log.sequences],
    )
