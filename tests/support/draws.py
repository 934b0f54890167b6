"""The draws that the server and both clients must agree on.

`python -m tests.support.draws` writes them anew. Clients in the field hold the old arithmetic, so
only add cases.
"""

import json
from pathlib import Path

from service.core.subject_draws import ARMS, HOLDOUT, ROTATION, SubjectDraws
from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.deciding import Decide
from service.experiments.commands.managing import ChangeExperiment
from service.experiments.in_memory import InMemory
from service.experiments.schemas.definition import Definition, ExperimentChanges
from service.experiments.schemas.requests import DecisionRequest
from service.experiments.slates import Slates

VECTORS = Path(__file__).parents[2] / "clients/draws.json"

_PLAIN = {
    "version": 1,
    "status": "running",
    "plays": 1,
    "arms": ["a", "b", "c", "d", "é"],
    "raw_weights": [0.1, 0.55, 1e-9, 0.3, 0.05],
    "order": [0, 1, 2, 3, 4],
    "retired_arms": ["z"],
    "default_arms": ["a", "b", "c", "d", "é"],
    "floor": 0.001,
    "min_share": 0.0,
    "max_share": 1.0,
    "mixing": 0.0,
    "slot_ranks": None,
    "holdout_share": 0.0,
    "holdout_arms": [],
    "sticky_seconds": None,
    "subject_seconds": None,
    "traffic": 1.0,
    "highest_traffic": 1.0,
    "audience": None,
    "overrides": None,
    "payloads": None,
    "salt": "f3a91c07d2e84b65",
}
_RANKED = {"plays": 3, "order": [1, 3, 0, 4, 2], "mixing": 0.4}
_ARITHMETIC = {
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
    "shares by arm": {"min_share": [0.3, 0, 0.2, 0, 0], "max_share": [1, 0.25, 1, 0.15, 1]},
    "least shares by arm that cannot be met": {"min_share": [0.6, 0.2, 0.3, 0.1, 0]},
    "most shares by arm that cannot be met": {"max_share": [0.1, 0.6, 0.1, 0.2, 0.1]},
    "floors by arm": {"floor": [0.1, 0.1, 0.2, 0.0, 0.3], "min_share": [0.4, 0, 0, 0, 0]},
    "a later enrolment": _RANKED
    | {"holdout_share": 0.3, "subject_seconds": 1, "sticky_seconds": 1},
}
_SUBJECTS = ["7", "ann", "visitor-000123", "Zoë", "访客", "🙂 x", "a" * 40, "u1", "u2", "u3"]

_EXPERIMENT = {
    "key": "vectors",
    "arms": ["a", "b", "c", "d", "z"],
    "model": {"family": "bernoulli"},
    "policy": {"name": "fixed"},
}
_EVERYTHING = {
    "control": "c",
    "traffic": 0.85,
    "audience": {"country": ["NO", None]},
    "overrides": {"ann": "b", "u1": "d"},
    "payloads": {"b": {"steps": 3}, "c": "old"},
    "holdout": {"share": 0.4, "arms": ["a"]},
}
# By name: fields of the definition, and then a PATCH.
LAUNCHES = {
    "traffic": ({"traffic": 0.75}, {}),
    "an audience": ({"audience": {"country": ["NO", "SE"], "bot": [False, None]}}, {}),
    "an audience of numbers": ({"audience": {"bot": [1, "7"]}}, {}),
    "an audience of nested features": ({"audience": {"team.size": [4], "roles.qa": [None]}}, {}),
    "every launch option": (_EVERYTHING, {}),
    "every launch option, and two plays": (_EVERYTHING | {"plays": 2, "holdout": None}, {}),
    "shipped": (_EVERYTHING, {"status": "shipped", "winners": ["b"]}),
}
_CONTEXTS = [
    {"country": "NO", "team": {"size": 4.0}},
    {"country": "SE", "bot": 1.0, "team.size": 4, "roles": ["editor"]},
    None,
    {"country": "NO", "bot": False, "team": {"size": 4}, "roles": ["qa"]},
    {"country": "NO", "bot": True, "team": {"size": [4]}},
    {"country": "NO", "bot": 0, "team": [{"size": 4}]},
    {"country": ["NO"], "bot": 7},
    {"country": {"code": "NO"}, "bot": "7"},
    {"country": [], "bot": None},
    {"country": "no", "team": {"size": "4"}},
]


def server_draw(allocation, subject, exclude, enrolment=0):
    """What the server's arithmetic gives an enrolled subject."""
    names, draws = allocation["arms"], SubjectDraws(allocation["salt"])
    slates = Slates(allocation, {index for index, name in enumerate(names) if name in exclude})
    holdout = draws.uniform(subject, HOLDOUT) < allocation["holdout_share"]
    uniforms = (draws.uniform(subject, stream + 4 * enrolment) for stream in (ARMS, ROTATION))
    arms = (slates.control if holdout else slates.policy).draw(*uniforms)
    assert slates.is_possible(arms, holdout)
    return {
        "arms": [names[arm] for arm in arms],
        "holdout": holdout,
        "propensities": slates.propensities(arms),
    }


def launched(name):
    """The experiment of that case, in memory, and the allocation that it publishes."""
    fields, changes = LAUNCHES[name]
    memory = InMemory(Definition.model_validate(_EXPERIMENT | fields), seed=1)
    if changes:
        memory.run(ChangeExperiment(ExperimentChanges.model_validate(changes)), 0)
    return memory, json.loads(memory.run(ReadAllocation(), 0).document)


def server_answer(memory, allocation, request):
    """The server's own decision says who is enrolled, and what the others get."""
    decision = json.loads(memory.run(Decide(DecisionRequest.model_validate(request)), 0))
    if not decision["enrolled"]:
        return {field: decision[field] for field in ("reason", "arms", "payloads")}
    draw = server_draw(allocation, request["subject"], request["exclude"])
    assert draw["holdout"] == decision["holdout"]
    return draw


def _cases():
    exclusions = [], ["b", "z"]
    for name, changes in _ARITHMETIC.items():
        allocation = _PLAIN | changes
        later = {"enrolment": 2} if allocation["subject_seconds"] else {}
        requests = [{"subject": s, "exclude": e, **later} for e in exclusions for s in _SUBJECTS]
        yield name, allocation, [(each, server_draw(allocation, **each)) for each in requests]
    for name in LAUNCHES:
        memory, allocation = launched(name)
        requests = [
            {"subject": subject, "exclude": exclude, "context": context}
            for exclude, contexts in zip(exclusions, (_CONTEXTS, _CONTEXTS[::-1]), strict=True)
            for subject, context in zip(_SUBJECTS, contexts, strict=True)
        ]
        answers = [server_answer(memory, allocation, each) for each in requests]
        yield name, allocation, zip(requests, answers, strict=True)


def _case_text(name, allocation, draws):
    """One draw a line, so that a change is easy to review."""
    head = json.dumps({"name": name, "allocation": allocation})[:-1]
    lines = (f"  {json.dumps(request | answer)}" for request, answer in draws)
    return f'{head}, "draws": [\n' + ",\n".join(lines) + "\n]}"


if __name__ == "__main__":
    VECTORS.write_text("[\n" + ",\n".join(_case_text(*case) for case in _cases()) + "\n]\n")
