"""Tells rewards that have stopped arriving from those that are only slow or rare."""

from service.core.analysis.sums import Setting, Sums

QUIET_PLAYS = 30
MISSED_REPORTS = 20  # Chance alone misses this many expected reports with probability e^-20.
ENOUGH_TO_JUDGE = 10


def silent_arms(sums: Sums, setting: Setting) -> list[int]:
    """Active arms whose run of unanswered plays is too long to be delay or the usual loss."""
    arms, silent = sums.arms, []
    longest_delay = max(known.usual_delay for known in sums.reporting)
    pending = (arms.plays - arms.observations - arms.skipped).tolist()
    for arm, (known, plays) in enumerate(zip(sums.reporting, arms.plays.tolist(), strict=True)):
        unanswered = plays - known.imported - known.issued_until_newest
        if setting.window is None:
            unanswered = min(unanswered, pending[arm])
        elif known.reports < ENOUGH_TO_JUDGE:
            continue  # With a window, an arm that is seldom reported may just be a poor one.
        plays_per_report = (known.issued_until_newest + 1) / (known.reports + 1)
        delay = known.usual_delay if known.reports else longest_delay
        if unanswered > QUIET_PLAYS + MISSED_REPORTS * plays_per_report + 2 * delay:
            silent.append(arm)
    return [arm for arm in silent if arms.active[arm]]


def outage(sums: Sums, setting: Setting) -> int | None:
    """The last round that was reported, if windows have since been closing on silence alone."""
    if setting.window is None or not (silent := silent_arms(sums, setting)):
        return None
    newest = max(known.newest_round for known in sums.reporting)
    reports = sum(known.reports for known in sums.reporting)
    is_everywhere = len(silent) and (sums.round - newest) * reports > MISSED_REPORTS * newest
    return newest if newest and is_everywhere else None
