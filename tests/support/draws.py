"""The draws that the server and both clients must agree on.

`python -m tests.support.draws` writes them anew. Clients in the field hold the old arithmetic, so
only add cases.
"""

import json
from pathlib import Path

from service.core.subject_draws import ARMS, ROTATION, SubjectDraws
from service.experiments.local.slates import Slates

VECTORS = Path(__file__).parents[2] / "clients/draws.json"

_PLAIN = {
    "version": 1,
    "status": "running",
    "plays": 1,
    "arms": ["a", "b", "c", "d", "é"],
    "raw_weights": [0.1, 0.55, 1e-9, 0.3, 0.05],
    "order": [0, 1, 2, 3, 4],
    "retired_arms": ["z"],
    "floor": 0.001,
    "min_share": 0.0,
    "max_share": 1.0,
    "mixing": 0.0,
    "slot_ranks": None,
    "holdout_share": 0.0,
    "holdout_arms": [],
    "sticky_seconds": None,
    "subject_seconds": None,
    "salt": "f3a91c07d2e84b65",
}
_RANKED = {"plays": 3, "order": [1, 3, 0, 4, 2], "mixing": 0.4}
_CASES = {
    "one play": {},
    "another salt": {"salt": "0000000180000000"},
    "shares": {"min_share": 0.1, "max_share": 0.35},
    "shares that cannot be met": {"min_share": 0.3},
    "three plays": _RANKED,
    "slots out of order": _RANKED | {"slot_ranks": [2, 0, 1]},
    "a holdout with an arm": {"holdout_share": 0.4, "holdout_arms": ["b"]},
    "a random holdout": _RANKED | {"holdout_share": 0.5},
    "a holdout short of arms": _RANKED | {"holdout_share": 0.5, "holdout_arms": ["c", "b"]},
    "frozen": _RANKED | {"status": "frozen", "holdout_share": 0.3, "holdout_arms": ["a", "c", "d"]},
}
_SUBJECTS = ["7", "ann", "visitor-000123", "Zoë", "访客", "🙂 x", "a" * 40, "u1", "u2", "u3"]


def server_draw(allocation, subject, exclude):
    """What the server's own parts give a subject, in the form of a vector."""
    names, draws = allocation["arms"], SubjectDraws(allocation["salt"])
    slates = Slates(allocation, {index for index, name in enumerate(names) if name in exclude})
    holdout = draws.in_holdout(subject, allocation["holdout_share"])
    side = slates.control if holdout else slates.policy
    uniforms = draws.uniform(subject, ARMS), draws.uniform(subject, ROTATION)
    drawn = side.drawn.draw(*uniforms) if side.drawn else []
    arms = side.fixed + [drawn[rank] for rank in side.ranks or range(len(drawn))]
    assert slates.is_possible(arms, holdout)
    return {
        "subject": subject,
        "exclude": exclude,
        "arms": [names[arm] for arm in arms],
        "holdout": holdout,
        "propensities": slates.propensities(arms),
    }


def _case_text(name, allocation):
    """One draw a line, so that a change is easy to review."""
    draws = [server_draw(allocation, s, e) for e in ([], ["b", "z"]) for s in _SUBJECTS]
    head = json.dumps({"name": name, "allocation": allocation})[:-1]
    return f'{head}, "draws": [\n' + ",\n".join(f"  {json.dumps(draw)}" for draw in draws) + "\n]}"


if __name__ == "__main__":
    cases = (_case_text(name, _PLAIN | changes) for name, changes in _CASES.items())
    VECTORS.write_text("[\n" + ",\n".join(cases) + "\n]\n")
