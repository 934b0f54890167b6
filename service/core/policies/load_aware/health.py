"""Whether an arm is down or refuses plays, judged by its failures and by its silence."""

from dataclasses import dataclass
from math import exp, log

_LOG_ODDS_OF_DOWN = log(2.5e-4)
_USUAL_FAILURE_RATE, _PRIOR_ANSWERS = 0.002, 50.0
_KEPT_PER_ANSWER, _FAILURE_MEMORY_ROUNDS = 0.999, 10_000.0
_WAIT_MEMORY_ANSWERS = 33
_MOST_WAIT_RATIO = 8.0
_HAZARD, _HAZARD_BEND = 2.0, 0.6
_SILENCE_SMOOTHING, _MOST_SILENCE_RATIO = 0.02, 4.0
# Short of 1, so that costs still spread the load when every arm seems down.
MOST_DOUBT = 0.999
_MOST_LOG_ODDS = log(MOST_DOUBT / (1 - MOST_DOUBT))


@dataclass(slots=True)
class Health:
    """Answers are ordered by the rounds of their plays, as quick ones overtake slow ones.

    An arm that is up fails now and then, at a rate that is learned. One that is down fails every
    play, at once or after hanging. Its `streak` counts the failures of plays made since the newest
    that succeeded, and `silent` the plays made since the newest that was answered.
    """

    plays: int = 0
    answered: int = 0
    lost_share: float = 0.0  # Of plays: those that were given up without an answer.
    played_in: int = 0
    newest_answered: int = 0  # These three are the rounds of plays.
    newest_success: int = 0
    recovered_in: int = 0
    streak: int = 0
    silent: int = 0
    silent_rounds: int = 0  # The sum of the rounds of those plays.
    usual_silence: float = 1.0
    failures: float = 0.0
    trials: float = 0.0
    trials_as_of: int = 0
    successes: int = 0
    usual_wait: float = 0.0  # In rounds.
    usual_cost: float = 0.0
    least_cost: float | None = None

    def failure_rate(self, kept: float = 1.0) -> float:
        """While the arm is up, if the counts have faded to `kept`."""
        failures = kept * self.failures + _USUAL_FAILURE_RATE * _PRIOR_ANSWERS
        return failures / (kept * self.trials + _PRIOR_ANSWERS)

    def kept(self, round_: int) -> float:
        """What the counts of failures and trials fade to by that round."""
        return exp((self.trials_as_of - round_) / _FAILURE_MEMORY_ROUNDS)

    def wait(self, cost: float) -> float:
        """The rounds that a play of that cost should take, counting its own."""
        if cost >= _MOST_WAIT_RATIO * self.usual_cost:
            return 1 + self.usual_wait * (_MOST_WAIT_RATIO if cost else 1.0)
        return 1 + self.usual_wait * cost / self.usual_cost

    def silence(self, cost: float, round_: int) -> float:
        """Minus the log of the chance that an arm which is up has answered no silent play yet."""
        if not self.silent or not self.successes:
            return 0.0
        lateness = (round_ + 1 - self.silent_rounds / self.silent) / self.wait(cost)
        # Close to the cumulative hazard of a lognormal wait with σ = 0.6.
        hazard = _HAZARD * lateness * lateness / (1 + _HAZARD_BEND * lateness)
        if lost := self.lost_share:
            hazard = -log(lost + (1 - lost) * exp(-hazard))
        return self.silent * hazard

    def doubt(self, silence: float = 0.0) -> float:
        """The probability that the arm is down."""
        # Silence is scaled by its usual length, which is long where answers come in batches.
        usual = self.usual_silence
        log_odds = _LOG_ODDS_OF_DOWN + (silence / usual if usual > 1 else silence)
        if self.streak:
            log_odds -= self.streak * log(self.failure_rate())
        return 1 / (1 + exp(-log_odds)) if log_odds < _MOST_LOG_ODDS else MOST_DOUBT

    def served(self, round_: int) -> None:
        self.plays += 1
        self.played_in = round_
        self.silent += 1
        self.silent_rounds += round_

    def heard(self, load: int) -> None:
        """A play was answered or skipped, which leaves that load."""
        self.answered += 1
        self.lost_share = max(self.plays - self.answered - load, 0) / (self.plays or 1)

    def count(self, failed: bool, played_in: int, round_: int, weight: float) -> None:
        """An outage adds one failure to the rate, however many plays it takes down."""
        if played_in >= self.recovered_in and not (failed and self.streak):
            kept = _KEPT_PER_ANSWER * weight * self.kept(round_)
            self.failures = kept * self.failures + failed
            self.trials = kept * self.trials + 1
            self.trials_as_of = round_
        if failed and played_in > self.newest_success:
            self.streak += 1

    def succeeded(self, cost: float, played_in: int, round_: int, silence: float) -> None:
        """`silence` is what it had come to before this answer."""
        if played_in > self.newest_answered:
            if self.streak or self.doubt(silence) > 0.5:
                self.recovered_in, self.streak = played_in, 0
            usual = self.usual_silence
            most = _MOST_SILENCE_RATIO * (usual if usual > 1 else 1.0)
            self.usual_silence += _SILENCE_SMOOTHING * (min(silence, most) - usual)
        if played_in > self.newest_success:
            self.newest_success = played_in
        self.successes += 1
        self.least_cost = cost if self.least_cost is None else min(self.least_cost, cost)
        memory = min(self.successes, _WAIT_MEMORY_ANSWERS)
        self.usual_wait += (round_ - played_in - self.usual_wait) / memory
        self.usual_cost += (cost - self.usual_cost) / memory


_FAILURES_OF_AN_OUTAGE = 2
_ROUNDS_TO_RETRY = 500


@dataclass(slots=True)
class Ceiling:
    """The load at which an arm refuses plays, though it is up.

    A quick failure at a higher load than the arm has ever handled counts as a refusal. Counting it
    as an outage would take the arm out just when its capacity is needed most.
    """

    proven: int = 0  # The highest load that a play has met and succeeded.
    limit: int = 0  # The lowest that was refused, or 0.
    refused_in: int = 0

    def is_reached(self, load: int) -> bool:
        return 0 < self.limit <= load

    def retry_is_due(self, load: int, round_: int) -> bool:
        return load == self.limit and round_ - self.refused_in > _ROUNDS_TO_RETRY

    def succeeded(self, load: int) -> None:
        if load > self.proven:
            self.proven = load
        if load >= self.limit:
            self.limit = 0

    def explains(self, load: int, quick: bool, streak: int, round_: int) -> bool:
        """Learns from a failure that followed `streak` others. True if it was a refusal."""
        if quick and load > self.proven:
            self.limit, self.refused_in = min(self.limit or load, load), round_
            return True
        if streak >= _FAILURES_OF_AN_OUTAGE:
            self.limit = 0
        elif load and not streak:
            self.proven = min(self.proven, load - 1)  # Its capacity may have shrunk.
        return False
