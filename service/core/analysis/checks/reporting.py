"""Checks that clients report what they should, and for every arm alike."""

from collections.abc import Iterator

import numpy as np

from service.core.analysis.intervals import threshold
from service.core.analysis.review import Review
from service.core.analysis.silence import ENOUGH_TO_JUDGE, MISSED_REPORTS, QUIET_PLAYS, silent_arms
from service.core.analysis.sums import Finding
from service.core.families.base import Floats
from service.core.families.iid import Bernoulli
from service.core.statistics.cells import ratio
from service.core.statistics.sample_counts import HOLDOUT

_FALSE_ALARMS = 0.01  # Over all arms and all looks.


def missing_rewards(review: Review) -> Iterator[Finding]:
    sums, nouns = review.sums, f"{review.noun}s"
    closed = int(sums.arms.observations.sum()) - sum(known.imported for known in sums.reporting)
    is_unheard = review.setting.window is not None and not any(
        known.reports for known in sums.reporting
    )
    if is_unheard and closed >= QUIET_PLAYS + MISSED_REPORTS:
        text = (
            f"No {nouns} have arrived in time for any of the {closed:,} plays whose windows have "
            "closed. Check that clients report them, and that the window is long enough."
        )
        yield Finding("missing-rewards", text, undermines=True)
    elif silent := silent_arms(sums, review.setting):
        text = (
            f"{nouns.capitalize()} have stopped arriving for {review.named(silent)}, though "
            "plays go on. Check that clients report every play, failures too."
        )
        yield Finding("missing-rewards", text, undermines=True)


def only_successes(review: Review) -> Iterator[Finding]:
    sums = review.sums
    if review.setting.window is not None or not review.model.has_states or sums.reported_failures:
        return
    reports = sum(known.reports for known in sums.reporting)
    if reports >= ENOUGH_TO_JUDGE and _overtaken(review).sum() >= max(
        ENOUGH_TO_JUDGE, reports / 20
    ):
        what = "successes" if review.model.sign > 0 else "plays with a cost"
        text = (
            f"Only {what} are being reported and nothing stands in for silence, so every arm "
            "looks the same. Report the other plays too, or start an experiment with a window, "
            "after which silence counts as 0."
        )
        yield Finding("only-successes", text, undermines=True)


def uneven_reporting(review: Review) -> Iterator[Finding]:
    """One arm is proved to lose more of its plays than another, by enough to sway the lead."""
    sums, setting = review.sums, review.setting
    if setting.counts_subjects or sums.policy.current is not None or any(only_successes(review)):
        return
    skipped = sums.arms.skipped
    most = least = np.zeros(len(skipped))
    if setting.window is None:  # With a window, silence is an answer.
        most = _overtaken(review)
        least = np.maximum(most - [known.usual_delay for known in sums.reporting], 0.0)
    if not (skipped + least).any():
        return
    due = sums.arms.observations - [known.imported for known in sums.reporting] + skipped + most
    radii = threshold(due, _FALSE_ALARMS / len(due)) / np.maximum(due, 1e-9)
    lows = Bernoulli().bounds(ratio(skipped + least, due), -radii)
    highs = Bernoulli().bounds(ratio(skipped + most, due), radii)
    arms = np.array(review.order)
    worst, best = int(arms[lows[arms].argmax()]), int(arms[highs[arms].argmin()])
    # The lost plays may all have been the worst possible, or the best.
    mean = float(review.estimates.adjusted[worst])
    reach = max(abs(end - mean) for end in (0.0, *review.model.score_range) if np.isfinite(end))
    if lows[worst] <= highs[best]:
        return
    shares = ratio(skipped + most, due)
    sway = (shares[worst] - shares[best]) * reach
    if sway > max(review.allowed_loss, min(review.margin(worst), review.margin(best)) / 2):
        text = (
            f"{shares[worst]:.1%} of the plays of {review.named([worst])} were skipped or never "
            f"reported, against {shares[best]:.1%} for {review.named([best])}. If the lost plays "
            "are unlike the others, the arms cannot be compared. Report every play of every arm, "
            "or start an experiment with a window, after which silence counts as a result."
        )
        yield Finding("uneven-reporting", text, undermines=True)


def sample_mismatch(review: Review) -> Iterator[Finding]:
    if review.sums.mismatch is None:
        return
    arm, logged, expected = review.sums.mismatch
    who = "The holdout" if arm == HOLDOUT else review.named([arm])
    text = (
        f"{who} is in {logged:,} of the local decisions, where their probabilities call for about"
        f" {expected:,.0f}. Clients lose or alter some decisions more than others, as when one arm"
        " crashes a page before the upload, so the arms cannot be compared. Mend that, and start a"
        " new experiment."
    )
    yield Finding("sample-mismatch", text, undermines=True)


def _overtaken(review: Review) -> Floats:
    """Each arm's unanswered plays that a later one has overtaken."""
    arms = review.sums.arms
    gaps = [known.issued_until_newest - known.reports for known in review.sums.reporting]
    return np.asarray(np.clip(gaps, 0.0, arms.plays - arms.observations - arms.skipped))
