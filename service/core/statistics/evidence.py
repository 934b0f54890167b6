"""The statistic behind `arm.evidence`: counts of observations, states and transitions."""

from array import array
from collections.abc import Sequence
from typing import Any

from service.core.arm import Evidence, RewardStats
from service.core.observation import NO_STATE, Arrival, Neighbours, Observation, Run
from service.core.statistics.base import Figures, Statistic


class Evidences(Statistic):
    """Every bandit keeps this one. It also keeps the bandit's totals over the arms."""

    name = "evidence"

    def arrived_together(self, arm: int, arrivals: Sequence[Arrival]) -> None:
        for arrival in arrivals:
            if arrival.kind == "skipped":
                self.state.arms[arm].evidence.skipped += 1
                self.changed.add(arm)

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        state, (before, after) = self.state, neighbours
        evidence, rewards = state.arms[arm].evidence, state.model.rewards
        lifetime = evidence.lifetime
        if not lifetime.count:
            state.observed_arms += state.arms[arm].usage.active
        lifetime.add(run, 1.0, rewards)
        state.observations += len(run)
        if evidence.weighted is not lifetime:
            for observation in run:
                self._add_faded(evidence.weighted, observation)
        self.changed.add(arm)
        if after is None:
            evidence.latest = run[-1]
        if rewards:
            self._link(evidence, before, run, 1.0)
        if rewards and after is not None:
            self._link(evidence, run[-1], (after,), 1.0)
            self._link(evidence, before, (after,), -1.0)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        """An import is a sequence of its own, so the arm's latest observation stays."""
        evidence, earlier = self.state.arms[arm].evidence, None
        if previous_state != NO_STATE:
            earlier = Observation(observation.round, observation.play - 1, previous_state, 0.0)
        latest = evidence.latest
        self.learn_run(arm, (observation,), (earlier, None))
        evidence.latest = latest

    def dump(self, part: int) -> Any:
        evidence = self.state.arms[part].evidence
        lifetime, weighted, last = evidence.lifetime, evidence.weighted, evidence.latest
        return [
            lifetime.dump(),
            None if weighted is lifetime else weighted.dump(),
            evidence.adjacent.tolist(),
            evidence.skipped,
            last and [last.round, last.play, last.state, last.value],
        ]

    def load(self, part: int, data: Any) -> None:
        stored, faded, adjacent, skipped, last = data
        lifetime = RewardStats.load(stored)
        weighted = RewardStats.load(faded) if faded else lifetime
        self._add_to_totals(part, -1)
        self.state.arms[part].evidence = Evidence(
            lifetime, weighted, array("d", adjacent), skipped, last and Observation(*last)
        )
        self._add_to_totals(part, 1)
        self.state.journal.mark(part)

    def figures(self) -> Figures:
        figures: dict[str, list[float]] = {}
        for position, arm in enumerate(self.state.arms):
            evidence, lifetime = arm.evidence, arm.evidence.lifetime
            last, weighted = evidence.latest, evidence.weighted
            own: dict[str, list[float]] = {
                "observations": [int(lifetime.count)],
                "skipped": [evidence.skipped],
                "total reward and mean": [lifetime.total, lifetime.mean],
                "state counts": list(map(int, lifetime.state_counts)),
                "transition counts": list(map(int, lifetime.transitions)),
                "adjacent transition counts": list(map(int, evidence.adjacent)),
                "latest round and state": [last.round, last.state] if last else [0, 0],
            }
            if weighted is not lifetime:
                counts = [*weighted.state_counts, *weighted.transitions]
                own["faded evidence"] = [weighted.count, weighted.mean, weighted.as_of, *counts]
            figures |= {f"arm {position}: {name}": numbers for name, numbers in own.items()}
        return figures

    def _add_to_totals(self, position: int, sign: int) -> None:
        state = self.state
        arm = state.arms[position]
        count = arm.evidence.lifetime.count
        state.observed_arms += sign * (arm.usage.active and count > 0)
        state.observations += sign * count
        state.faded_observations += sign * state.effective_observations(arm)

    def _add_faded(self, weighted: RewardStats, observation: Observation) -> None:
        state, round_ = self.state, observation.round
        if round_ > weighted.as_of:
            weighted.fade(state.decay.weight(weighted.as_of, round_), round_)
        weight = state.decay.weight(round_, weighted.as_of)
        weighted.add((observation,), weight, state.model.rewards)
        state.faded_observations += state.weight(round_)

    def _link(self, evidence: Evidence, earlier: Observation | None, run: Run, sign: float) -> None:
        """Counts the transitions from `earlier` through the run, or takes them back."""
        lifetime, weighted = evidence.lifetime, evidence.weighted
        states = len(lifetime.state_counts)
        for later in run:
            if earlier is not None:
                cell = earlier.state * states + later.state
                lifetime.transitions[cell] += sign
                if later.play == earlier.play + 1:
                    evidence.adjacent[cell] += sign
                if weighted is not lifetime:
                    change = sign * self.state.decay.weight(later.round, weighted.as_of)
                    # Taking a weight back can round to just below zero.
                    weighted.transitions[cell] = max(0.0, weighted.transitions[cell] + change)
            earlier = later
