"""Tells a reader how well a fitted model describes their log, and what to do about it."""

from collections.abc import Iterator

from rich.console import Group
from rich.table import Table
from rich.text import Text

from service.lab.fitting.fit import Fit
from service.lab.fitting.quality import Quality

_ARMS_SHOWN = 20


def fit_report(fitted: Fit) -> Group:
    quality = fitted.quality
    plays = sum(arm.plays for arm in quality.arms)
    return Group(
        Text(f"{plays:,} plays of {len(quality.arms):,} arms, in {len(fitted.log.states)} states."),
        _arm_table(quality),
        _loss_table(quality),
        *(Text(f"\n{finding}") for finding in findings(quality)),
    )


def findings(quality: Quality) -> Iterator[str]:
    if quality.too_short:
        yield (
            "Most arms changed state fewer than 10 times, so the fit is rough and may understate "
            "streaks. Use a longer log, or leave `transitions` out and let the service learn them."
        )
    if quality.arms_differ:
        yield (
            "The arms differ in more than their means, so one shared model fits them only roughly. "
            "Leaving `transitions` out lets the service learn each arm's own."
        )
    if quality.longer_memory:
        excess = quality.excess_variance or 1.0
        size = f": long-run means vary {excess:.1f} times as much as one predicts" * (excess > 1.2)
        yield (
            f"The data has longer memory than a first-order chain{size}. Bounds and intervals may "
            "be too narrow. If the arms drift, set `half_life_rounds`."
        )
    if not (quality.too_short or quality.arms_differ or quality.longer_memory):
        yield "The model fits: neither a chain for each arm nor more memory does notably better."
    if not (quality.streaky or quality.too_short or quality.longer_memory):
        yield "Rewards look independent, so allowing for streaks will change little."
    if quality.never_left:
        names = ", ".join(map(repr, quality.never_left))
        yield f"No arm was seen to leave {names}. The model assumes that arms can."
    if quality.unseen_transitions:
        yield (
            f"Transitions never seen: {quality.unseen_transitions}. "
            "The model keeps them possible, with a small probability."
        )


def _arm_table(quality: Quality) -> Table:
    hidden = len(quality.arms) - _ARMS_SHOWN
    note = "A streak factor is the number of plays that tell as much as one independent play."
    table = Table(
        "Arm",
        caption=note + (f" {hidden:,} less played arms are not shown." if hidden > 0 else ""),
        caption_justify="left",
    )
    for heading in ("Plays", "Mean", "Switches", "Streak factor\nin the model", "Observed"):
        table.add_column(heading, justify="right")
    most_played = sorted(quality.arms, key=lambda arm: -arm.plays)[:_ARMS_SHOWN]
    for arm in sorted(most_played, key=lambda arm: -arm.mean):
        observed = arm.observed_streak_factor
        table.add_row(
            Text(arm.name),
            f"{arm.plays:,}",
            f"{arm.mean:.6g}",
            f"{arm.switches:,}",
            f"{arm.model_streak_factor:,.1f}",
            "–" if observed is None else f"{observed:,.1f}",
        )
    return table


def _loss_table(quality: Quality) -> Table:
    table = Table("Predicting the next state with")
    table.add_column("Bits a play (fewer is better)", justify="right")
    for name, bits in quality.bits.items():
        table.add_row(name, f"{bits:.4f}")
    return table
