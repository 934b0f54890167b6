"""Drives a real bandit through some traffic, and looks at its verdict now and then."""

from collections.abc import Callable, Iterator

from benchmarks.verdicts.traffic import Traffic
from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit, Decision, Policy
from service.core.observation import NO_STATE, Arrival, Observation


def looks(
    traffic: Traffic,
    policy: Policy,
    every: int,
    batch: int = 1,
    split: Callable[[int], list[int]] | None = None,
) -> Iterator[Assessment]:
    """Rewards come after each `batch` of decisions. A `split` chooses in the policy's place."""
    arms, plays, rounds = traffic.values.shape
    bandit = watch(Bandit(traffic.model, policy, arms, plays))
    values, subjects = traffic.values.tolist(), traffic.subjects
    promised: dict[int, list[int]] = {}
    earlier: dict[int, tuple[int, float]] = {}

    def decide(index: int) -> Decision:
        if split is not None:
            return bandit.serve(split(index))
        if subjects is None:
            return bandit.decide()
        if (kept := promised.get(subjects[index])) is not None:
            return bandit.serve(kept)
        decision = bandit.decide()
        promised[subjects[index]] = decision.arms
        return decision

    def reward(decision: Decision) -> None:
        round_ = decision.round
        for slot, (arm, play) in enumerate(zip(decision.arms, decision.play_numbers, strict=True)):
            value = values[arm][slot][(play if traffic.rested else round_) - 1]
            state = int(value) if traffic.model.rewards else NO_STATE
            observation = Observation(round_, play, state, value, slot)
            if subjects is not None:
                count, total = observation.earlier = earlier.get(subjects[round_ - 1], (0, 0.0))
                earlier[subjects[round_ - 1]] = count + 1, total + value
            bandit.arrived(arm, Arrival(round_, play, "reported", 0, 0, value))
            bandit.observe(arm, observation)

    for first in range(0, rounds, batch):
        for decision in [decide(index) for index in range(first, min(first + batch, rounds))]:
            reward(decision)
        if bandit.round // every > first // every:
            yield Assessment(bandit)
