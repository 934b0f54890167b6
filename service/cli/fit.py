"""`markov-bandit fit`."""

import json
from typing import Any

from service.cli import log_options


def fit(
    log: log_options.LogFile,
    arm_column: log_options.ArmColumn = "arm",
    state_column: log_options.StateColumn = "state",
    time_column: log_options.TimeColumn = None,
    reward: log_options.Rewards = None,
    wide: log_options.Wide = False,
    levels: log_options.Levels = None,
    minimize: log_options.Minimize = False,
) -> None:
    """Estimate a Markov model from a log: the `model` on stdout, how well it fits on stderr."""
    from rich.console import Console

    from service.lab.fitting.fit import fit as fit_log
    from service.lab.fitting.report import fit_report

    layout = log_options.layout(
        arm_column, state_column, time_column, reward, wide, levels, minimize
    )
    fitted = fit_log(log, layout)
    log_options.warn(fitted.warnings)
    Console(stderr=True).print(fit_report(fitted, minimize))
    print(_row_by_row(fitted.model))


def _row_by_row(model: dict[str, Any]) -> str:
    """JSON with a line for each state and each row, so that the matrix reads as one."""

    def field(name: str, value: Any) -> str:
        if not isinstance(value, list):
            return f'  "{name}": {json.dumps(value)}'
        rows = ",\n".join(f"    {json.dumps(row)}" for row in value)
        return f'  "{name}": [\n{rows}\n  ]'

    return "{\n" + ",\n".join(field(name, value) for name, value in model.items()) + "\n}"
