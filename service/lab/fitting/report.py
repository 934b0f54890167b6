"""Tells a reader how well a fitted model describes their log, and what to do about it."""

from collections.abc import Iterator
from operator import itemgetter

from rich.console import Group
from rich.table import Table
from rich.text import Text

from service.lab.fitting.fit import Fit
from service.lab.fitting.level_choices import LevelChoices
from service.lab.fitting.quality import Quality

_ARMS_SHOWN = 20
_ARMS_DIFFER = (
    "The arms differ in more than their means, so one shared model fits them only roughly. Under "
    "Algorithm 1 the report will say that they contradict it, and no refit can mend that. To have "
    "`thompson` learn each arm's own transitions, add --learn-dynamics to `import --create`, or "
    "for a live experiment run `markov-bandit fit --refit KEY --learn-dynamics --url URL`."
)


def fit_report(fitted: Fit, minimize: bool = False) -> Group:
    quality, log = fitted.quality, fitted.log
    plays = sum(arm.plays for arm in quality.arms)
    size = f"{plays:,} plays of {len(quality.arms):,} arms, in {len(log.states)} states"
    gaps = f", and {log.gaps:,} gap{'s' * (log.gaps > 1)}" * bool(log.gaps)
    tables = [_arm_table(quality, (log.measured or log).means(), minimize), _loss_table(quality)]
    remarks = list(findings(quality))
    if fitted.level_choices:
        tables.append(_levels_table(fitted.level_choices))
        remarks += level_findings(fitted.level_choices)
    if minimize:
        remarks.append('Lower is better, so give the experiment "goal": "minimize".')
    return Group(Text(f"{size}{gaps}."), *tables, *(Text(f"\n{remark}") for remark in remarks))


def warnings_for_algorithm_1(quality: Quality) -> list[str]:
    """The findings, if they are a reason not to rely on the fitted model."""
    is_rough = quality.too_short or quality.short_arms or quality.arms_differ
    return [each.removeprefix("Warning: ") for each in findings(quality)] if is_rough else []


def findings(quality: Quality) -> Iterator[str]:
    if quality.too_short:
        yield (
            "Most arms changed state fewer than 10 times, so the fit is rough and may understate "
            "streaks. Use a longer log, or leave `transitions` out and let the service learn them."
        )
    if quality.short_arms:
        yield (
            "Warning: the arms are short for their streaks, so the model overstates divergences "
            "and Algorithm 1 may explore too little. Longer arms would help; more arms would not."
        )
    if quality.arms_differ:
        yield _ARMS_DIFFER
    if quality.longer_memory:
        excess = quality.excess_variance or 1.0
        size = f": long-run means vary {excess:.1f} times as much as one predicts" * (excess > 1.2)
        yield (
            f"The data has longer memory than a first-order chain{size}. Bounds and intervals may "
            "be too narrow. If the arms drift, set `half_life_rounds`."
        )
    short = quality.too_short or quality.short_arms
    if not (short or quality.arms_differ or quality.longer_memory):
        yield "The model fits: neither a chain for each arm nor more memory does notably better."
    if not (quality.streaky or short or quality.longer_memory):
        yield "Rewards look independent, so allowing for streaks will change little."
    if quality.never_left:
        names = ", ".join(map(repr, quality.never_left))
        yield f"No arm was seen to leave {names}. The model assumes that arms can."
    if quality.unseen_transitions:
        yield (
            f"Transitions never seen: {quality.unseen_transitions}. "
            "The model keeps them possible, with a small probability."
        )


def level_findings(choices: LevelChoices) -> Iterator[str]:
    if not choices.used.keeps_best_arm:
        yield (
            "Warning: with these levels another arm looks best than by the values themselves. "
            "Use more levels, or the `amount` or `gaussian` family, which keep every value."
        )
    if choices.suggested != choices.used.levels:
        yield (
            f"Consider --levels {choices.suggested}. The best number is the lowest that keeps the "
            "arms' means, while the log still shows each transition often enough."
        )


def _levels_table(choices: LevelChoices) -> Table:
    table = Table(
        caption="The error is a share of the distance between the best and the worst arm.",
        caption_justify="left",
    )
    for heading in ("Levels", "Largest error in\nan arm's mean", "Same\nbest arm"):
        table.add_column(heading, justify="right")
    table.add_column("Plays for each\ntransition", justify="right")
    table.add_column()
    for choice in choices.tried:
        notes = ["used"] * (choice == choices.used)
        notes += ["suggested"] * (choice.levels == choices.suggested)
        table.add_row(
            str(choice.levels),
            f"{choice.mean_error:.0%}",
            "yes" if choice.keeps_best_arm else "no",
            f"{choice.plays_per_transition:,.0f}",
            ", ".join(notes),
        )
    return table


def _arm_table(quality: Quality, means: list[float], minimize: bool) -> Table:
    hidden = len(quality.arms) - _ARMS_SHOWN
    note = "A streak factor is the number of plays that tell as much as one independent play."
    table = Table(
        "Arm",
        caption=note + (f" {hidden:,} less played arms are not shown." if hidden > 0 else ""),
        caption_justify="left",
    )
    for heading in ("Plays", "Mean", "Switches", "Streak factor\nin the model", "Observed"):
        table.add_column(heading, justify="right")
    most_played = sorted(zip(quality.arms, means, strict=True), key=lambda row: -row[0].plays)
    for arm, mean in sorted(most_played[:_ARMS_SHOWN], key=itemgetter(1), reverse=not minimize):
        observed = arm.observed_streak_factor
        table.add_row(
            Text(arm.name),
            f"{arm.plays:,}",
            f"{mean:.6g}",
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
