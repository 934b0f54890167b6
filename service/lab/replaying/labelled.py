"""A labelled table as a contextual problem: the labels are arms, and the right one earns 1."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed

from service.core.decision import Context
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.observation import Observation
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import MAX_ARMS
from service.lab.connection import connect
from service.lab.errors import BadInput
from service.lab.logs.plays import DEFAULT_LAYOUT, Layout
from service.lab.logs.prompts import read_labelled
from service.lab.replaying.players import (
    ContextPlayer,
    LocalPlayer,
    ServedPlayer,
    policy_seed,
    shuffled_rows,
)
from service.lab.replaying.replay import Replay
from service.lab.simulation.contenders import Contender, Entry, checked_definition, contenders
from service.lab.simulation.engine import Advance, progress_bar
from service.lab.simulation.feedback import IMMEDIATE, DelayedRewards, Feedback
from service.lab.simulation.results import Outcome, summarise

CLICKS = Model(Bernoulli(), (0.0, 1.0))
_CURVE_POINTS = 100


@dataclass(frozen=True)
class LabelledTable:
    arms: list[str]
    labels: list[int]
    contexts: list[Context]
    warnings: list[str]

    @classmethod
    def read(
        cls, path: Path, label_column: str, layout: Layout = DEFAULT_LAYOUT
    ) -> "LabelledTable":
        names, contexts, warnings = read_labelled(path, label_column, layout)
        arms = {name: position for position, name in enumerate(sorted(set(names)))}
        if not 2 <= len(arms) <= MAX_ARMS:
            raise BadInput(
                f"{path}: the column {label_column!r} has {len(arms):,} different labels, "
                f"and a replay needs from 2 to {MAX_ARMS:,}"
            )
        return cls(list(arms), [arms[name] for name in names], contexts, warnings)

    def definition(self) -> Definition:
        fields = {"key": "replay", "description": "Replay of a labelled table", "arms": self.arms}
        return checked_definition(fields | {"model": {"family": "bernoulli"}})


def replay_table(
    table: Path | str,
    label_column: str,
    policies: Sequence[Entry] | None = None,
    *,
    layout: Layout = DEFAULT_LAYOUT,
    rounds: int = 10_000,
    half_life: float | None = None,
    runs: int = 1,
    seed: int = 0,
    delay: int = 0,
    jitter: int = 0,
    loss: float = 0.0,
    url: str | None = None,
    key: str | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Replay:
    """Plays the rows, with the other columns as context. Regret is the number of wrong choices.

    With `url`, each run of a served policy is a new experiment on that server. Raises `BadInput`.
    """
    if min(rounds, runs, 1 if jobs is None else jobs) < 1 or seed < 0:
        raise BadInput("rounds, runs and jobs must be at least 1, and the seed at least 0")
    feedback = Feedback(delay, jitter, loss)
    read = LabelledTable.read(Path(table), label_column, layout)
    entries = [policies] if isinstance(policies, str) else policies
    entered = contenders(
        ["contextual"] if entries is None else entries, CLICKS, read.arms, half_life
    )
    entered += contenders(["uniform"], CLICKS, read.arms)
    workers = 1 if url else jobs or min(cpu_count(), runs)
    experiments: list[str] = []
    with ExitStack() as stack:
        server = stack.enter_context(connect(url, key)) if url else None
        advance = stack.enter_context(progress_bar(len(entered) * runs * rounds, progress))
        within_run = advance if workers == 1 else None

        def one_run(contender: Contender, run: int) -> Outcome:
            if server and contender.spec:
                served = ServedPlayer(server, contender, read.definition(), policy_seed(seed, run))
                experiments.append(served.key)
                return play(read, served, rounds, seed, run, feedback, within_run)
            local = LocalPlayer(contender, len(read.arms), policy_seed(seed, run))
            return play(read, local, rounds, seed, run, feedback, within_run)

        outcomes = []
        tasks = (delayed(one_run)(each, run) for run in range(runs) for each in entered)
        for outcome in Parallel(workers, return_as="generator")(tasks):
            outcomes.append(outcome)
            advance(0 if within_run else rounds)
    *results, uniform = (
        summarise(each.policy, each.label, _checkpoints(rounds), outcomes[index :: len(entered)])
        for index, each in enumerate(entered)
    )
    shares = (np.bincount(read.labels) / len(read.labels)).tolist()
    return Replay(read.arms, shares, results, uniform, experiments, read.warnings)


def play(
    table: LabelledTable,
    player: ContextPlayer,
    rounds: int,
    seed: int,
    run: int = 0,
    feedback: Feedback = IMMEDIATE,
    advance: Advance | None = None,
) -> Outcome:
    held = DelayedRewards(feedback, np.random.default_rng([seed, run, 2]))
    checkpoints, regret, wrong, plays = set(_checkpoints(rounds)), [], 0, Counter[int]()
    rows = shuffled_rows(len(table.labels), seed, run)
    for round_, row in zip(range(1, rounds + 1), rows, strict=False):
        arm, label = player.decide(table.contexts[row]), table.labels[row]
        plays[arm] += 1
        wrong += arm != label
        reward = Observation(round_, plays[arm], int(arm == label), float(arm == label))
        for _, due in held.exchange(round_, [(arm, reward)]):
            player.reward(due.round, due.value)
        if round_ in checkpoints:
            regret.append(wrong)
        if advance:
            advance(1)
    by_arm = [plays[arm] for arm in range(len(table.arms))]
    return Outcome(np.array(regret, float), by_arm, rounds - wrong)


def _checkpoints(rounds: int) -> list[int]:
    return sorted({math.ceil(rounds * at / _CURVE_POINTS) for at in range(1, _CURVE_POINTS + 1)})
