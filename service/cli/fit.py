"""`markov-bandit fit`."""

import json
from typing import Any

from service.cli.log_options import ArmColumn, LogFile, Rewards, StateColumn, TimeColumn, layout


def fit(
    log: LogFile,
    arm_column: ArmColumn = "arm",
    state_column: StateColumn = "state",
    time_column: TimeColumn = None,
    reward: Rewards = None,
) -> None:
    """Estimate a Markov model from a log: the `model` on stdout, how well it fits on stderr."""
    from rich.console import Console

    from service.lab.fitting.fit import fit as fit_log
    from service.lab.fitting.report import fit_report

    fitted = fit_log(log, layout(arm_column, state_column, time_column, reward))
    Console(stderr=True).print(fit_report(fitted))
    print(_row_by_row(fitted.model))


def _row_by_row(model: dict[str, Any]) -> str:
    """JSON with a line for each state and each row, so that the matrix reads as one."""

    def field(name: str, value: Any) -> str:
        if not isinstance(value, list):
            return f'  "{name}": {json.dumps(value)}'
        rows = ",\n".join(f"    {json.dumps(row)}" for row in value)
        return f'  "{name}": [\n{rows}\n  ]'

    return "{\n" + ",\n".join(field(name, value) for name, value in model.items()) + "\n}"
