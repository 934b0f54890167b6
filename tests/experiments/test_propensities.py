from collections import defaultdict

import orjson
import pytest

from service.experiments.commands.deciding import DecideBatch
from service.experiments.commands.managing import ChangeExperiment
from service.experiments.in_memory import InMemory
from service.experiments.schemas.definition import Definition, ExperimentChanges
from service.experiments.schemas.requests import BatchRequest
from tests.support.experiments import BERNOULLI, definition


@pytest.mark.parametrize("control", [None, ["c", "a"]])
@pytest.mark.parametrize("status", ["running", "frozen"])
def test_propensities_allow_for_both_sides_of_a_holdout(control, status):
    """Plays weighed by 1/propensity count each arm that a slot can get once a round."""
    holdout = {"share": 0.4, "arms": control}
    fields = definition(arms=list("abcd"), plays=2, model=BERNOULLI, holdout=holdout)
    service = InMemory(Definition.model_validate(fields | {"propensities": True}), seed=1)
    service.run(ChangeExperiment(ExperimentChanges(status=status)), 0)
    weights, rounds = defaultdict(list), 4000
    for _ in range(rounds // 1000):
        batch = service.run(DecideBatch(BatchRequest(count=1000, exclude=["a"])), 0)
        for decision in orjson.loads(batch)["items"]:
            for slot, arm in enumerate(decision["arms"]):
                weights[slot, arm].append(1 / decision["propensities"][slot] / rounds)
    assert len(weights) >= 3
    for found in weights.values():
        standard_error = sum(weight**2 for weight in found) ** 0.5
        assert sum(found) == pytest.approx(1, abs=3 * standard_error)
