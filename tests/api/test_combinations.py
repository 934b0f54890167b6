"""Random combinations of every option, each driven through an experiment's whole life."""

from itertools import islice
from random import Random

import pytest

from service.store import connecting, recounting
from tests.support.experiments import LEARNED, STICKY, Trial, answer, definition, reward
from tests.support.servers import Server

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
POLICIES = [
    *("round_robin_klucb", "klucb", "thompson", "top_two", "fixed"),
    *("restless", "load_aware", "contextual"),
]
OPTIONS = {
    "goal": ["minimize"],
    "plays": [2],
    "half_life_rounds": [1, 30],
    "holdout": [{"share": 0.3}, {"share": 0.3, "arms": ["b"]}],
    "sticky_seconds": [3600, 0.1],
    "unit": ["subject"],
    "slots": ["learn", [1, 0.5]],
    "min_share": [0.1, {"b": 0.3}],
    "max_share": [0.6, {"c": 0.2}],
    "max_pending": [500],
    "propensities": [True],
    "reward_window": [{"seconds": 0.2}, {"seconds": 0.2, "learn_early": True}],
    "control": ["b", "c"],
    "traffic": [0.5],
    "audience": [{"kind": ["p", None]}],
    "overrides": [{"u1": "b", "u2": "d"}],
    "payloads": [{"a": {"n": 1}, "b": "two", "d": [4]}],
    "metrics": [{"harm": {"goal": "minimize", "guardrail": 0.5, "on_breach": "warn"}}],
    "segments": [["kind"]],
    "covariate": ["x"],
}


def accepted_definition(http, random, model, draw, policy):
    """Tries options at random until they combine, or gives None if the policy never does."""
    for _ in range(100):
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


class Life:
    """An experiment, and what its operator expects of it so far."""

    def __init__(self, http, body, random, draw):
        self.trial, self.body, self.random, self.draw = Trial(http, **body), body, random, draw
        self.plays, self.by_subject = body.get("plays", 1), body.get("unit") == "subject"
        self.active, self.winners = list("abcd"), None
        self.rounds = {}  # Of the subjects who are enrolled for good.

    def stages(self):
        """Yields after each change, before the traffic that must already follow it."""
        trial, random = self.trial, self.random
        trial.remember(a=[self.draw(random) for _ in range(3)])
        yield "created"
        trial.change(traffic=0.8, control="b", overrides={"u1": "b", "u3": "c"})
        yield "ramped"
        answer(trial.post("arms", {"names": ["e"]}))
        answer(trial.set_arms("retired", "b"))
        self.active = list("acde")
        yield "retired"
        trial.change(status="frozen", metrics={"views": {}})
        yield "frozen"
        named = random.choice([None, random.sample(self.active, self.plays)])
        self.winners = trial.change(status="shipped", winners=named)["winners"]
        assert named in (None, self.winners)
        yield "shipped"
        trial.change(status="running", audience=None)
        self.winners = None
        yield "reopened"
        answer(trial.post("forget", {"subjects": ["u4", "u5"]}))
        self.rounds = {name: n for name, n in self.rounds.items() if name not in ("u4", "u5")}
        answer(trial.post("prune", {"older_than_seconds": 0}))
        yield "pruned"

    def visit(self):
        trial, random = self.trial, self.random
        excludable = [arm for arm in self.active if arm not in (self.winners or ())]
        requests = [
            {
                "subject": f"u{random.randrange(60)}",
                "context": {"x": random.random(), "kind": random.choice("ppq")},
                "exclude": random.sample(excludable, random.randrange(2)),
            }
            for _ in range(30)
        ]
        round_ = trial.report()["round"]
        made = trial.post("decisions/batch", {"requests": requests[1:]}).json()["items"]
        made.insert(0, trial.post("decisions", requests[0]).json())
        for request, decision in zip(requests, made, strict=True):
            self.check(request, decision)
        if self.by_subject:
            events = [
                {"id": str(random.random()), "subject": each["subject"], "value": self.draw(random)}
                for each in random.sample(requests, 15)
            ]
            answer(trial.post("events", {"events": events}))
        else:
            rewards = [reward(d, self.draw(random), arm) for d in made for arm in d["arms"]]
            trial.tell(*random.sample(rewards, 20 * self.plays))
        report = trial.report()
        assert set(report["leaders"]) <= set(self.active)
        assert report["round"] == max(round_, *(decision["round"] or 0 for decision in made))

    def check(self, request, decision):
        arms, payloads = decision["arms"], self.body.get("payloads")
        assert len(set(arms)) == self.plays
        assert set(arms) <= set(self.active) - set(request["exclude"])
        assert decision["enrolled"] == (decision["round"] is not None)
        assert decision["payloads"] == (payloads and [payloads.get(arm) for arm in arms])
        assert all(0 < chance <= 1 + 1e-9 for chance in decision["propensities"] or ())
        if self.winners:
            assert (arms, decision["enrolled"]) == (self.winners, False)
        elif self.by_subject and "sticky_seconds" not in self.body and decision["enrolled"]:
            assert decision["round"] == self.rounds.setdefault(
                request["subject"], decision["round"]
            )

    def audit(self, database_url):
        trial = self.trial
        assert trial.total("plays") == 3 + trial.report()["round"] * self.plays
        for route in ("timeline", "decisions", "changes", "export?format=parquet"):
            assert trial.http.get(f"{trial.path}/{route}").is_success
        assert answer(trial.http.put(trial.path, json=trial.get("definition")))["changes"] == []
        with connecting.open_database(database_url) as database:
            assert recounting.verify(database, trial.key) == []


def new_lives(http, random, policy):
    for model, draw in random.sample(MODELS, len(MODELS)):
        if body := accepted_definition(http, random, model, draw, policy):
            print(body)  # Shown if the test fails.
            yield Life(http, body, random, draw)


@pytest.mark.parametrize("policy", POLICIES)
def test_options_that_are_accepted_together_work_together(server, policy):
    lives = list(islice(new_lives(server.http, Random(policy), policy), 5))
    assert len(lives) >= 4
    for life in lives:
        for _ in life.stages():
            life.visit()
        life.audit(server.database_url)


def test_a_retirement_and_a_shipment_hold_across_restarts(database_url):
    random = Random(database_url.partition(":")[0])
    with Server(database_url) as server:
        lives = [next(new_lives(server.http, random, policy)) for policy in POLICIES]
        assert any(life.by_subject for life in lives)
        for stage, *_ in zip(*(life.stages() for life in lives), strict=True):
            if stage in ("retired", "shipped", "pruned"):
                server.kill()
                server.start()
            for life in lives:
                life.visit()
        for life in lives:
            life.audit(database_url)
