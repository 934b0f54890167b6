"""What happens to the experiments of schema 0001, under its release and then under this version."""

import csv
import io
import json
import random
import time

from tests.support.experiments import BERNOULLI, LEARNED, STICKY, Trial, answer, reward
from tests.support.servers import wait_until

LONGEST = 315_360_000  # Ten years, in seconds.
THREE_STATES = {
    "family": "markov",
    "states": [{"name": n, "reward": r} for n, r in [("bad", -1), ("fair", 0.5), ("good", 2)]],
    "transitions": [[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]],
}
GAUSSIAN = {"family": "gaussian", "sigma": 2}
POISSON = {"family": "poisson"}
EXPONENTIAL = {"family": "exponential"}
KLUCB, THOMPSON, RESTLESS = ({"name": name} for name in ("klucb", "thompson", "restless"))
FADING = {"half_life_rounds": 15}
SUBJECTS = {"holdout": {"share": 0.3}, "sticky_seconds": LONGEST}
OPEN_WINDOW = {"reward_window": {"seconds": LONGEST, "value": 0}}
SHORT_WINDOW = {"reward_window": {"seconds": 0.5, "state": "bad"}}
TUNED = {"name": "round_robin_klucb", "delta": 0.05, "loglog_weight": 1}

# A key's words `pruned`, `paused` and `frozen` say what is done to it.
DEFINITIONS = {
    "markov": {"model": STICKY, "description": "Grüße"},
    "markov-fading-pruned": {"model": THREE_STATES, "plays": 2, "policy": TUNED, **FADING},
    "markov-klucb-pruned": {"model": THREE_STATES, "plays": 2, "policy": KLUCB, **SUBJECTS},
    "markov-closed-windows": {"model": STICKY, "plays": 2, **SHORT_WINDOW, **SUBJECTS},
    "markov-restless-paused": {"model": STICKY, "policy": RESTLESS},
    "learned-thompson-pruned": {"model": LEARNED, **SHORT_WINDOW, **FADING},
    "learned-restless-pruned": {"model": LEARNED, "plays": 2, "policy": RESTLESS, **FADING},
    "bernoulli-open-windows": {"model": BERNOULLI, "plays": 2, **OPEN_WINDOW, **SUBJECTS},
    "bernoulli-thompson": {"model": BERNOULLI, "policy": THOMPSON | {"seed": 7}, **SUBJECTS},
    "bernoulli-frozen": {"model": BERNOULLI, "holdout": {"share": 0.2, "arms": ["a"]}},
    "gaussian-pruned": {"model": GAUSSIAN, "plays": 3},
    "gaussian-thompson-open-windows": {"model": GAUSSIAN, "policy": THOMPSON, **OPEN_WINDOW},
    "poisson-klucb": {"model": POISSON, "policy": KLUCB, **FADING},
    "poisson-restless": {"model": POISSON, "policy": RESTLESS, "sticky_seconds": LONGEST},
    "exponential": {"model": EXPONENTIAL, "plays": 2, **FADING},
    "exponential-thompson-pruned": {"model": EXPONENTIAL, "policy": THOMPSON},
}
ARMS = ["a", "b", "c", "d", "é"]
REPORT_FIELDS = ("status", "round", "total_reward", "pending", "late", "defaulted")
ARM_FIELDS = (
    *("name", "status", "plays", "observations", "effective_observations", "skipped", "pending"),
    *("mean", "lifetime_mean", "state_counts", "transition_counts"),
)


class Story(Trial):
    columns = 14  # Of the export, which may add more after them.
    # Schema 0001 took the fingerprint of a /history request otherwise, so a repeat is refused.
    repeats_history = False

    def __init__(self, http, key):
        self._begin(http, key, DEFINITIONS[key])

    def _begin(self, http, key, fields):
        self.http, self.key, self.path = http, key, f"/v1/experiments/{key}"
        self.definition = {"key": key, "arms": ARMS[:4], **fields}
        self.random = random.Random(key)
        self.window = self.definition.get("reward_window", {}).get("seconds")

    def write(self):
        """The part that the release plays."""
        answer(self.http.post("/v1/experiments", json=self.definition), 201)
        self.remember(**{arm: [self._outcome(arm) for _ in range(4)] for arm in "abc"})
        self._traffic(12, losing=0.2)
        if "pruned" in self.key:
            self._let_windows_close()
            self._reward_what_is_pending()
            assert answer(self.post("prune", {"older_than_seconds": 0}))["decisions"]
        answer(self.post("arms", {"names": ARMS[4:]}))
        answer(self.set_arms("retired", "b"))
        self._keyed_decisions()
        self._keyed_history()
        self._traffic(15, losing=0.3)
        self._let_windows_close()
        if self.window not in (None, LONGEST):
            late = self.get("decisions")["items"][-3:]
            assert self.tell(*(reward(decision, "good") for decision in late))[2]
        for status in {"paused", "frozen"} & set(self.key.split("-")):
            self.change(status=status)

    def go_on(self):
        """Everything that is seen when the stored experiment is used again."""
        seen = {"stored": self._stored(), "repeats": self._keyed_decisions()}
        if self.repeats_history:
            seen["repeats"] += self._keyed_history()
        seen["old rewards"] = self._reward_what_is_pending()
        seen["after old rewards"] = self._counts()
        if "paused" in self.key:
            seen["paused"] = self.post("decisions").status_code
            self.change(status="running")
        answer(self.set_arms("active", "b"))
        # How soon a short window closes would steer the decisions that follow a reward.
        made = self._traffic(25, losing=0.1) if self.window in (None, LONGEST) else self.batch(9)
        fields = ["round", "holdout"]
        if seen["stored"]["experiment"]["policy"]["name"] in ("round_robin_klucb", "klucb"):
            fields += ["arms", "explored"]
        seen["next decisions"] = [_only(fields, decision) for decision in made]
        return seen

    def _stored(self):
        experiment = answer(self.http.get(self.path))
        del experiment["warnings"]
        jsonl, table = (self.http.get(f"{self.path}/export?format={f}") for f in ("jsonl", "csv"))
        return {
            "experiment": experiment,
            "counts": self._counts(),
            "timeline": self.get("timeline"),
            "adjacent": self.get("arm", name="a")["adjacent_transition_counts"],
            "decisions": self.get("decisions")["items"],
            "jsonl": [json.loads(line) for line in jsonl.iter_lines()],
            "csv": [row[: self.columns] for row in csv.reader(io.StringIO(table.text))],
        }

    def _counts(self):
        report = self.report()
        arms = [_only(ARM_FIELDS, arm) for arm in report["arms"]]
        return _only(REPORT_FIELDS, report) | {"arms": arms}

    def _keyed_decisions(self):
        return [
            answer(self.post("decisions", {"subject": "u1", "exclude": ["c"]}, key="one"), 201),
            answer(self.post("decisions", key="bare"), 201),
            answer(self.post("decisions/batch", {"count": 2}, key="batch"), 201),
        ]

    def _keyed_history(self):
        outcome = {"state": "bad"} if "states" in self.definition["model"] else {"value": 1}
        past = [{"arm": "a", **outcome}, {"arm": "a", **outcome, "previous_state": None}]
        return [
            answer(self.post("history", {"observations": past[:1] * 2}, key="past")),
            answer(self.post("history", {"observations": past}, key="past with a gap")),
        ]

    def _traffic(self, rounds, losing):
        made = []
        for turn in range(rounds):
            exclude = {"exclude": ["d"]} if turn % 4 == 3 else {}
            # A subject with a promise is never sent exclusions: stand-ins follow the ranking.
            subject = {"subject": f"u{turn % 6 + 2}"} if turn % 2 == 0 else {}
            made.append(self.decide(**exclude, **subject))
            draws = [(arm, self.random.random(), self._outcome(arm)) for arm in made[-1]["arms"]]
            self.tell(
                *(
                    reward(made[-1], None if draw > 0.93 else outcome, arm)
                    for arm, draw, outcome in draws
                    if draw > losing
                )
            )
        return made

    def _reward_what_is_pending(self):
        newest_first = reversed(self.get("decisions")["items"])
        plays = [(decision, arm) for decision in newest_first for arm in decision["pending"]]
        rewards = [reward(decision, self._outcome(arm), arm) for decision, arm in plays]
        return [list(self.tell(*rewards)) for _ in ("first", "repeat")]

    def _let_windows_close(self):
        if self.window not in (None, LONGEST):
            time.sleep(self.window)
            wait_until(lambda: self.report()["pending"] == 0)

    def _outcome(self, arm):
        model, draw = self.definition["model"], self.random.random() ** (1 + ARMS.index(arm) / 3)
        if "states" in model:
            return model["states"][int(draw * len(model["states"]))]["name"]
        values = {"bernoulli": round(draw), "poisson": int(6 * draw)}
        return values.get(model["family"], round(0.01 + 5 * draw, 3))


KEYS, story = list(DEFINITIONS), Story


def _only(fields, document):
    return {field: document[field] for field in fields}
