"""The report's `context` section: the last training's summary, in the user's names and units."""

from typing import Any

from service.experiments.experiment import Experiment

_Z = 1.96


def context_section(experiment: Experiment) -> dict[str, Any] | None:
    if (models := experiment.models()) is None:
        return None
    trained, names = models.trained, experiment.settings.arm_names
    summary, sign = models.summary or {}, experiment.bandit.model.sign
    gain = _gain(summary["gain"], names, sign) if summary.get("gain") else None
    matters = bool(gain and summary["varies"] and gain["interval"][0] > 0)
    if gain:
        text = _in_words(gain, matters, summary["varies"], sign)
        if trained and trained.priced_metric:
            text += f" These figures are after the price of {trained.priced_metric!r}."
    elif trained:
        text = "There are too few rewards so far to say what context earns."
    else:
        text = "No model has been trained yet. The first comes after 20 rewards."
    if trained and trained.why_no_trees:
        text += " The model has no trees: XGBoost did not load. Install an OpenMP library."
    if failures := models.schedule.failures:
        text += f" Failed trainings in a row: {failures}. The server's log has the cause."
    segments = [
        {
            **{field: segment[field] for field in ("text", "share", "arm_share")},
            "arm": names[segment["arm"]],
            "mean": sign * segment["mean"],
            "best_single_mean": sign * segment["fixed"],
        }
        for segment in summary.get("segments", ())
    ]
    features = [{"name": name, "importance": share} for name, share in summary.get("features", ())]
    return {
        "model_version": models.schedule.version,
        "trained_at_round": trained.round if trained else 0,
        "rows": trained.rows if trained else 0,
        "matters": matters,
        "text": text,
        "gain": gain,
        "segments": segments if matters else [],
        "features": features if matters else [],
    }


def _gain(gain: dict[str, Any], names: list[str], sign: float) -> dict[str, Any]:
    estimate, margin = gain["earned"] - gain["fixed"], _Z * gain["error"]
    return {
        "estimate": estimate,
        "interval": [estimate - margin, estimate + margin],
        "best_single_arm": names[gain["arms"][0]],
        "best_fixed_arms": [names[arm] for arm in gain["arms"]],
        "best_single_mean": sign * gain["fixed"],
        "policy_mean": sign * gain["earned"],
    }


def _in_words(gain: dict[str, Any], matters: bool, varies: bool, sign: float) -> str:
    low, high = gain["interval"]
    arms = gain["best_fixed_arms"]
    fixed = f"always serving {arms[0]!r}" + (f" and {len(arms) - 1} more" if arms[1:] else "")
    interval = f"(95% interval {low:.3g} to {high:.3g})"
    if matters:
        verb = "earns" if sign > 0 else "saves"
        return f"Choosing by context {verb} {gain['estimate']:.3g} a play over {fixed} {interval}."
    lead = "Context may matter, but has not yet" if varies else "Context has not"
    return (
        f"{lead} been shown to beat {fixed}: the gain is {gain['estimate']:.3g} a play {interval}."
    )
