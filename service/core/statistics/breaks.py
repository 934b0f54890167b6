"""Notices that a leader has changed, tells that from a move of the base rate, and drops the past.

1. Each arm's running sums are kept at a few checkpoints. A likelihood ratio test at each of them
   asks whether its mean has fallen since.
2. If a leader has, to below what a rival used to give, it is a suspect. `state.probed` asks the
   policy to play its rivals half of the time, for a bounded number of rounds.
3. If they have fallen too, or the leader has recovered, the suspicion is dropped. If they have not,
   everything from before it is stale, for every arm.

No sum is altered: readers leave out `state.stale`, or the periods before `state.stale_before`.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from service.core.effects import Effects, chain_streak_factors
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli
from service.core.observation import Neighbours, Observation, Run
from service.core.state import BanditState, Stale
from service.core.statistics.base import Statistic
from service.core.statistics.cells import ratio
from service.core.statistics.periods import Periods

_SUSPICION, _CONFIRMED, _SCALES = -1, -2, -3  # Parts. The others are the arms' checkpoints.

_BLOCK = 32  # An arm's rewards from one checkpoint to the next.
_LOOK_BACK = 6  # In checkpoints: the stretch that a fall is measured against.
# Log likelihood ratios.
_SUSPECT_AT, _CONFIRM_AT, _DISMISS_AT = 9.0, 5.0, 4.0
_PROBE_FOR = 12.0  # A probe is long enough to give this much on average, if the leader has changed.
_LONGEST_PROBE = 2000
_LEAST_FALL = 0.25  # As a share of the mean, for rewards that start at 0.


@dataclass(frozen=True, slots=True)
class Break:
    """A leader's mean score before and after about that round."""

    arm: int
    round: int
    before: float
    after: float


@dataclass(slots=True)
class _Suspicion:
    """`usual` is what each arm gives if only the suspect has changed, and `doubt` its error.

    Rewards from round `fresh_from` on decide, and `stale` holds the sums from before.
    """

    fall: Break
    usual: list[float]
    doubt: list[float]
    stale: list[Stale]
    fresh_from: int
    probe_rounds: float
    probe_until: float
    retest_at: float = 0.0  # In observations.


class Breaks(Statistic):
    """It acts after a decision, so that every replica sees the same and a batch is whole."""

    name = "breaks"
    stage = 1

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.latest: Break | None = None
        """The last one that was confirmed."""
        self._periods = state.statistic(Periods)
        self._suspicion: _Suspicion | None = None
        self._checkpoints: dict[int, list[list[float]]] = {}  # Count, exposure, total and round.
        self._exposures: dict[int, float] = {}  # Kept only where slots differ.
        self._noise: list[float] = []  # By arm: how many rewards tell as much as one of `_family`.
        self._slot_weights = [1.0] * state.plays
        self._measured_at = 0.0  # In observations.

    def suspicion(self) -> Break | None:
        """A leader's fall that its rivals have yet to explain, counting the very latest rewards."""
        state = self.state
        if state.abilities.follows_moving_arms:
            return None
        if (known := self._suspicion) is not None:
            is_confirmed = self._is_confirmed(known, known.fresh_from, self._noise)
            return None if is_confirmed is False else known.fall
        fallen = [arm for arm in self._checkpoints if self._fall(arm, self._noise)]
        effects = self._effects(state.stale_before) if fallen else None
        found = (self._suspect(arm, effects, self._noise_of(effects)) for arm in fallen if effects)
        return next((each.fall for each in found if each), None)

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        state = self.state
        if state.abilities.follows_moving_arms:
            return
        if self._suspicion is not None:
            self._review(self._suspicion)
            return
        for arm in arms:
            marks = self._checkpoints.get(arm)
            if not marks or state.arms[arm].evidence.lifetime.count >= marks[-1][0] + _BLOCK:
                self._check(arm)
                if self._suspicion is not None:
                    return

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        if self.state.model.slots is not None:
            weight = sum(self._slot_weights[each.slot] for each in run)
            self._exposures[arm] = self._exposures.get(arm, 0.0) + weight
            self.changed.add(arm)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        """History says nothing about how the arm is doing now."""
        if self._checkpoints.pop(arm, None):
            self.changed.add(arm)

    def dump(self, part: int) -> Any:
        state = self.state
        if part == _SUSPICION:
            return self._suspicion and [state.probed, *astuple(self._suspicion)]
        if part == _CONFIRMED:
            return self.latest and [astuple(self.latest), state.stale_before, state.stale]
        if part == _SCALES:
            return [self._measured_at, self._noise, self._slot_weights]
        return [self._exposures.get(part, 0.0), self._checkpoints.get(part)]

    def load(self, part: int, data: Any) -> None:
        state = self.state
        if part == _SUSPICION:
            state.probed = data[0] if data else None
            self._suspicion = _Suspicion(Break(*data[1]), *data[2:]) if data else None
        elif part == _CONFIRMED:
            self._drop_past(Break(*data[0]), *data[1:])
        elif part == _SCALES:
            self._measured_at, self._noise, self._slot_weights = data
        else:
            self._exposures[part], self._checkpoints[part] = data[0], data[1] or []

    def convert(self, earlier: Any) -> bool:
        return True  # It watches from the upgrade on.

    # Step 1

    def _check(self, arm: int) -> None:
        state, marks = self.state, self._checkpoints.setdefault(arm, [])
        self.changed.add(arm)
        # A fit costs in proportion to the arms, so there are at least as many rewards between two.
        since_fit = state.observations - self._measured_at
        is_due = since_fit >= self._measured_at or arm >= len(self._noise)
        if marks and since_fit >= len(state.arms) and (is_due or self._fall(arm, self._noise)):
            effects = self._effects(state.stale_before)
            self._measured_at, self._noise = state.observations, self._noise_of(effects)
            self._slot_weights = np.resize(effects.slot_weights, state.plays).tolist()
            self.changed.add(_SCALES)
            if found := self._suspect(arm, effects, self._noise):
                self._set_suspicion(found)
                state.begin_period()
                return
            if self._fall(arm, self._noise):  # It is real, but changes no choice.
                marks.clear()
        marks.append(self._sums(arm))
        # Each stretch between checkpoints may grow to half of its distance from the present.
        for index in range(len(marks) - 2, 0, -1):
            if (
                2 * (marks[index + 1][0] - marks[index - 1][0])
                <= marks[-1][0] - marks[index + 1][0]
            ):
                del marks[index]

    def _sums(self, arm: int) -> list[float]:
        evidence = self.state.arms[arm].evidence
        count, round_ = evidence.lifetime.count, evidence.latest.round if evidence.latest else 0
        exposure = count if self.state.model.slots is None else self._exposures.get(arm, 0.0)
        return [count, exposure, evidence.lifetime.total, round_]

    def _fall(self, arm: int, noise: list[float]) -> Break | None:
        """The likeliest checkpoint for a fall, if the evidence for one is strong enough."""
        if arm >= len(noise) or not self.state.arms[arm].usage.active:
            return None
        marks, (_, exposure, total, _) = self._checkpoints[arm], self._sums(arm)
        found, strongest = None, _SUSPECT_AT * noise[arm]
        for index in range(1, len(marks)):
            start, split = marks[max(index - _LOOK_BACK, 0)], marks[index]
            earlier, later = split[1] - start[1], exposure - split[1]
            if earlier <= 0 or later <= 0:
                continue
            before, after = (split[2] - start[2]) / earlier, (total - split[2]) / later
            if before <= after or before - after <= self._least_fall(before, after):
                continue
            both = (total - start[2]) / (earlier + later)
            evidence = earlier * self._divergence(before, both)
            if (evidence := evidence + later * self._divergence(after, both)) > strongest:
                found, strongest = Break(arm, int(split[3]), before, after), evidence
        return found

    # Step 2

    def _suspect(self, arm: int, effects: Effects, noise: list[float]) -> _Suspicion | None:
        state, fall = self.state, self._fall(arm, noise)
        active = np.array([each.usage.active for each in state.arms]) & (effects.counts > 0)
        if fall is None or not active[arm] or active.sum() <= state.plays:
            return None
        usual = self._moved(effects.means, float(effects.means[arm]), fall.before)
        doubt = np.sqrt(ratio(self._variances(usual) * noise, effects.worth))
        ranked = np.argsort(np.where(active, doubt - usual, np.inf), kind="stable")
        rivals = ranked[state.plays : active.sum()]
        if arm not in ranked[: state.plays] or (usual + 2 * doubt)[rivals].max() <= fall.after:
            return None
        rival = min(float((usual + doubt)[rivals[0]]), fall.before)
        each_round = self._disagreement([fall.after, rival], [fall.before, rival], [0.5, 0.5])
        rounds = _BLOCK + min(_PROBE_FOR * noise[arm] / (each_round or 1e-300), _LONGEST_PROBE)
        stale = [
            (tally.count, tally.total, tally.as_of)
            for tally in (each.evidence.weighted for each in state.arms)
        ]
        fresh_from = int(self._sums(arm)[3]) + 1
        found = _Suspicion(
            fall, usual.tolist(), doubt.tolist(), stale, fresh_from, rounds, state.round + rounds
        )
        # Rivals that were being played anyway may have shown already that they fell too.
        return None if self._is_confirmed(found, fall.round, noise) is False else found

    def _set_suspicion(self, suspicion: _Suspicion | None) -> None:
        self._suspicion, self.state.probed = suspicion, suspicion.fall.arm if suspicion else None
        self.changed.add(_SUSPICION)

    # Step 3

    def _review(self, suspicion: _Suspicion) -> None:
        state = self.state
        if state.probed is not None and state.round >= suspicion.probe_until:
            state.probed = None
            self.changed.add(_SUSPICION)
        if state.observations < suspicion.retest_at:
            return
        is_confirmed = self._is_confirmed(suspicion, suspicion.fresh_from, self._noise)
        if is_confirmed is None:
            step = max(_BLOCK, len(state.arms), suspicion.probe_rounds / 8)
            suspicion.retest_at = state.observations + step
            # Another probe follows only once the last has been heard, however late rewards are.
            if self._sums(suspicion.fall.arm)[3] > suspicion.probe_until - _BLOCK:
                state.probed = suspicion.fall.arm
                suspicion.probe_until = state.round + suspicion.probe_rounds
            self.changed.add(_SUSPICION)
            return
        self._set_suspicion(None)
        restarted = list(self._checkpoints) if is_confirmed else [suspicion.fall.arm]
        self._checkpoints |= {each: [] for each in restarted}
        self.changed.update(restarted)
        if is_confirmed:
            self._drop_past(suspicion.fall, suspicion.fresh_from, suspicion.stale)
            self.changed.add(_CONFIRMED)

    def _is_confirmed(self, suspicion: _Suspicion, since: int, noise: list[float]) -> bool | None:
        """Whether the suspect alone has fallen, or None if the rewards since then cannot tell."""
        fall = suspicion.fall
        if not self.state.arms[fall.arm].usage.active:
            return False
        effects, known = self._effects(since), len(suspicion.usual)
        means, worth = effects.means[:known], effects.worth[:known] / noise[:known]
        own, own_worth = float(means[fall.arm]), float(worth[fall.arm])
        halfway = (fall.before + fall.after) / 2
        against = own_worth * self._divergence(own, halfway) if own > halfway else 0.0
        worth = worth * (np.array(suspicion.doubt) > 0)
        worth[fall.arm] = 0.0
        if not own_worth or not (rivals_worth := float(worth.sum())):
            return False if against > _DISMISS_AT else None

        rivals, usual = (float(worth @ each) / rivals_worth for each in (means, suspicion.usual))
        # Each side gets the benefit of the doubt about what the rivals used to give.
        doubt = float(np.linalg.norm(worth * suspicion.doubt)) / rivals_worth
        if rivals < usual - doubt:
            against += rivals_worth * self._divergence(rivals, usual - doubt)
        expected = [fall.before, min(usual + doubt, fall.before)]
        support = self._disagreement([own, rivals], expected, [own_worth, rivals_worth])
        if support > _CONFIRM_AT:
            return True
        if min(own_worth, rivals_worth) * noise[fall.arm] > suspicion.probe_rounds:
            return support > against + 1
        return False if against - support > _DISMISS_AT else None

    def _drop_past(self, fall: Break, before: int, stale: list[Stale]) -> None:
        state = self.state
        self.latest, state.stale_before, state.stale = fall, before, stale
        state.journal.mark_all(len(state.arms))

    # The model

    def _effects(self, since: int) -> Effects:
        state = self.state
        cells = self._periods.cells().since(since)
        active = np.array([arm.usage.active for arm in state.arms])
        return Effects(state.model, cells, len(state.arms), state.plays, active=active)

    def _noise_of(self, effects: Effects) -> list[float]:
        state = self.state
        if state.model.is_markov:
            tallies = [arm.evidence.weighted for arm in state.arms]
            noise = chain_streak_factors(tallies, state.model.rewards)
        else:
            noise = np.maximum(effects.dispersion, effects.own_dispersion) * effects.streak_factors
        return [max(each, 1e-300) for each in noise.tolist()]

    def _disagreement(self, means: list[float], usual: list[float], counts: list[float]) -> float:
        """The evidence that the first of two means has fallen further than the second has."""
        seen, expected = (np.dot(counts, each) / sum(counts) for each in (means, usual))
        fitted = self._moved(np.array(usual), float(expected), float(seen)).tolist()
        if means[0] >= fitted[0]:
            return 0.0
        pairs = zip(means, fitted, counts, strict=True)
        return sum(count * self._divergence(mean, fit) for mean, fit, count in pairs)

    def _moved(self, scores: Floats, level: float, to: float) -> Floats:
        """The scores after a move of the base rate that takes `level` to `to`."""
        family, origin, unit = self._family()
        if family.lowest < 0 or level == origin:
            return scores + (to - level)
        values = (scores - origin) / unit * (to - origin) / (level - origin)
        return origin + unit * np.minimum(values, family.highest - 1e-3)

    def _least_fall(self, before: float, after: float) -> float:
        model = self.state.model
        if model.is_additive:
            return 0.0
        size = max(abs(before), abs(after))
        return _LEAST_FALL * (
            min(size, 1 - min(abs(before), abs(after))) if model.has_states else size
        )

    def _divergence(self, score: float, other: float) -> float:
        family, origin, unit = self._family()
        return family.divergence((score - origin) / unit, (other - origin) / unit)

    def _variances(self, scores: Floats) -> Floats:
        """Never 0, so that an arm which has earned nothing so far is in some doubt."""
        family, origin, unit = self._family()
        variances = family.variances((scores - origin) / unit) * unit**2
        return np.asarray(np.maximum(variances, 0.1 * variances.max()))

    def _family(self) -> tuple[Family, float, float]:
        """A family, and the origin and unit that turn scores into its values."""
        model = self.state.model
        if not model.is_markov:
            return model.shape, 0.0, model.sign
        lowest, highest = model.score_range
        return Bernoulli(), lowest, highest - lowest
