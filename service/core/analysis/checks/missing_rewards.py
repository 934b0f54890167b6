"""`missing-rewards` and `only-successes`: clients do not report what they should."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.arm import Arm
from service.core.statistics.reporting import ArmReporting, Reporting

_ENOUGH_TO_JUDGE = 10
_QUIET_PLAYS = 30
_MISSED_REPORTS = 20  # Chance alone misses this many expected reports with probability e^-20.


def missing_rewards(review: Review) -> Iterator[Finding]:
    if closed := _closed_unanswered(review):
        text = (
            f"No rewards have arrived in time for any of the {closed:,} plays whose windows have "
            "closed. Check that clients report them, and that the window is long enough."
        )
        yield Finding("missing-rewards", text, undermines=True)
    elif silent := silent_arms(review):
        text = (
            f"Rewards have stopped arriving for {review.named(silent)}, though plays go on. "
            "Check that clients report every play, failures too."
        )
        yield Finding("missing-rewards", text, undermines=True)


def only_successes(review: Review) -> Iterator[Finding]:
    bandit, rewards = review.bandit, review.model.rewards
    if review.setting.window is not None or not rewards:
        return
    # What clients leave out is the reward that means that nothing happened, whatever the goal.
    values = [review.model.sign * reward for reward in rewards]
    failures = [state for state, value in enumerate(values) if value == min(values)]
    reporting = review.estimates.kept(Reporting).arms
    for arm, known in zip(bandit.arms, reporting, strict=True):
        seen = sum(arm.evidence.lifetime.state_counts[state] for state in failures)
        if seen > known.imported_failures:
            return
    reports = sum(known.reports for known in reporting)
    # Plays that a later one has overtaken are not merely on their way.
    overtaken = sum(
        min(known.issued_until_newest - known.reports, arm.pending)
        for arm, known in zip(bandit.arms, reporting, strict=True)
    )
    if reports >= _ENOUGH_TO_JUDGE and overtaken >= max(_ENOUGH_TO_JUDGE, reports / 20):
        text = (
            "Only successes are being reported and there is no reward window, so every arm looks "
            "perfect. Report failures too, or create the experiment with a `reward_window`."
        )
        yield Finding("only-successes", text, undermines=True)


def silent_arms(review: Review) -> list[int]:
    """Active arms whose run of unanswered plays is too long to be delay or the usual loss."""
    reporting = review.estimates.kept(Reporting).arms
    longest_delay = max(known.usual_delay for known in reporting)
    has_window = review.setting.window is not None
    return [
        position
        for position, (arm, known) in enumerate(zip(review.bandit.arms, reporting, strict=True))
        if arm.usage.active and _is_silent(arm, known, has_window, longest_delay)
    ]


def _is_silent(arm: Arm, known: ArmReporting, has_window: bool, longest_delay: float) -> bool:
    if has_window and known.reports < _ENOUGH_TO_JUDGE:
        return False  # With a window, an arm that is seldom reported may just be a poor one.
    unanswered = arm.usage.plays - known.imported - known.issued_until_newest
    if not has_window:
        unanswered = min(unanswered, arm.pending)
    plays_per_report = (known.issued_until_newest + 1) / (known.reports + 1)
    delay = known.usual_delay if known.reports else longest_delay
    return unanswered > _QUIET_PLAYS + _MISSED_REPORTS * plays_per_report + 2 * delay


def _closed_unanswered(review: Review) -> int:
    """The plays that took the window's default, if they are many and no other kind exists."""
    reporting = review.estimates.kept(Reporting).arms
    if review.setting.window is None or any(known.reports for known in reporting):
        return 0
    closed = int(review.bandit.observations) - sum(known.imported for known in reporting)
    return closed if closed >= _QUIET_PLAYS + _MISSED_REPORTS else 0
