"""Random combinations of every option, each driven through an experiment's whole life."""

from random import Random

import pytest

from service.store import connecting, recounting
from tests.support.experiments import LEARNED, STICKY, Trial, answer, definition, reward

pytestmark = pytest.mark.slow

LEVELS = [{"name": "low", "reward": 1, "up_to": 2}, {"name": "high", "reward": 9}]
MODELS = [
    ({"family": "bernoulli"}, lambda random: random.random() < 0.3),
    ({"family": "amount"}, lambda random: random.choice([0, 0, random.paretovariate(1.5)])),
    ({"family": "amount", "cap": 5}, lambda random: random.expovariate(0.2)),
    ({"family": "gaussian"}, lambda random: random.gauss(-1000, 3)),
    ({"family": "gaussian", "sigma": 2}, lambda random: random.gauss(0, 2)),
    ({"family": "poisson"}, lambda random: random.randrange(4)),
    ({"family": "exponential"}, lambda random: 0.01 + random.expovariate(1)),
    ({"family": "markov", "states": LEVELS}, lambda random: random.uniform(0, 4)),
    (STICKY, lambda random: random.choice(["good", "bad"])),
    (LEARNED, lambda random: random.choice(["good", "bad"])),
]
POLICIES = ["round_robin_klucb", "klucb", "thompson", "restless", "load_aware", "contextual"]
OPTIONS = {
    "goal": ["minimize"],
    "plays": [2],
    "half_life_rounds": [1, 30],
    "holdout": [{"share": 0.3}],
    "sticky_seconds": [3600],
    "unit": ["subject"],
    "slots": ["learn", [1, 0.5]],
    "min_share": [0.1],
    "max_share": [0.6],
    "max_pending": [500],
    "propensities": [True],
    "reward_window": [{"seconds": 0.2}, {"seconds": 0.2, "learn_early": True}],
}


def accepted_definition(http, random, model, draw, policy):
    """Tries options at random until they combine, or gives None if the policy never does."""
    for _ in range(40):
        fields = {name: random.choice(OPTIONS[name]) for name in OPTIONS if random.random() < 0.45}
        if "reward_window" in fields:
            default = draw(random)
            outcome = {"state" if isinstance(default, str) else "value": default}
            fields["reward_window"] = fields["reward_window"] | outcome
        body = definition(arms=list("abcd"), model=model, policy={"name": policy}, **fields)
        if (status := http.post("/v1/experiments", json=body).status_code) == 201:
            http.delete(f"/v1/experiments/{body['key']}")
            return body
        assert status == 422
    return None


def traffic(experiment, random, draw, available):
    plays, by_subject = experiment.created["plays"], experiment.created["unit"] == "subject"
    requests = [
        {
            "subject": f"u{random.randrange(200)}",
            "context": {"x": random.random(), "kind": random.choice("pq")},
            "exclude": random.sample(available, random.randrange(2)),
        }
        for _ in range(25)
    ]
    made = answer(experiment.post("decisions/batch", {"requests": requests}), 201)["items"]
    for request, decision in zip(requests, made, strict=True):
        assert len(set(decision["arms"])) == plays
        assert by_subject or set(decision["arms"]) <= set(available) - set(request["exclude"])
        assert all(0 < chance <= 1 + 1e-9 for chance in decision["propensities"] or ())
    if by_subject:
        events = [
            {"id": str(random.random()), "subject": each["subject"], "value": draw(random)}
            for each in random.sample(requests, 15)
        ]
        answer(experiment.post("events", {"events": events}))
    else:
        rewards = [reward(d, draw(random), arm) for d in made for arm in d["arms"]]
        experiment.tell(*random.sample(rewards, 20 * plays))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(2))
def test_options_that_are_accepted_together_work_together(server, policy, seed):
    random, tried = Random(f"{policy} {seed}"), 0
    for model, draw in MODELS:
        body = accepted_definition(server.http, random, model, draw, policy)
        if body is None:
            continue
        tried += 1
        experiment, arms = Trial(server.http, **body), list("abcd")
        print(body)  # Shown if it fails.
        experiment.report()
        experiment.remember(a=[draw(random) for _ in range(3)])
        for step in range(8):
            traffic(experiment, random, draw, arms)
            if step == 1:
                answer(experiment.post("arms", {"names": ["e"]}))
                answer(experiment.set_arms("retired", "b"))
                arms = list("acde")
            elif step in (3, 4):
                experiment.change(status="frozen" if step == 3 else "running")
            elif step == 5:
                answer(experiment.post("forget", {"subjects": ["u1", "u2", "u3"]}))
                answer(experiment.post("prune", {"older_than_seconds": 0}))
            report = experiment.report()
            assert set(report["leaders"]) <= set(arms)
        assert experiment.total("plays") == 3 + report["round"] * body.get("plays", 1)
        for route in ("timeline", "decisions", "export?format=parquet"):
            assert server.http.get(f"{experiment.path}/{route}").is_success
        with connecting.open_database(server.database_url) as database:
            assert recounting.verify(database, experiment.key) == []
    assert tried >= 4
