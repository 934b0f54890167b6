"""What happens to the experiments of schema 0002, under its release and then under this version."""

import time

from tests.released import stories_0001
from tests.released.stories_0001 import ARMS, LONGEST, OPEN_WINDOW, THOMPSON
from tests.support.experiments import BERNOULLI, answer, reward
from tests.support.servers import wait_until

AMOUNT = {"family": "amount"}
BRIEF_WINDOW = {"reward_window": {"seconds": 1, "value": 0}}
HOLDOUT = {"holdout": {"share": 0.25, "arms": ["a"]}}
SALARY = 987654.32
VISITORS = [f"u{number}" for number in range(24)]


class Story(stories_0001.Story):
    """Each kind below says what its traffic is, and what it sends again after the upgrade."""

    columns = 16

    def __init__(self, http, key):
        self._begin(http, key, STORIES[key][1])

    def write(self):
        answer(self.http.post("/v1/experiments", json=self.definition), 201)
        self._visits(VISITORS[:12])
        if "pruned" in self.key:
            self._let_windows_close()
            if self.definition.get("unit") != "subject":
                self._reward_what_is_pending()
            assert answer(self.post("prune", {"older_than_seconds": 0}))["decisions"]
        answer(self.post("arms", {"names": ARMS[4:]}))
        self.change(description="Grüße", min_share=0.01)
        self._visits(VISITORS[12:])
        self._let_windows_close()

    def go_on(self):
        return {"stored": self._stored(), "changes": self.get("changes")["items"]} | self._again()

    def _let_windows_close(self):
        if self.window not in (None, LONGEST):
            time.sleep(self.window)
            wait_until(lambda: self.report()["pending"] == 0)

    def _answer_most(self, made):
        plays = [(decision, arm) for decision in made for arm in decision["arms"]]
        answered = (play for play in plays if self.random.random() < 0.8)
        self.tell(*(reward(decision, self._outcome(arm), arm) for decision, arm in answered))

    def _again(self):
        old_rewards = self._reward_what_is_pending()
        return {"old rewards": old_rewards, "after old rewards": self._counts()}


class Plain(Story):
    def _visits(self, visitors):
        self._answer_most(self.batch(3 * len(visitors)) + self.batch(4, exclude=["d"]))

    def _again(self):
        return super()._again() | {"next round": self.decide()["round"]}


class Shop(Story):
    """Subjects and their orders. One orders without ever being enrolled, and one is forgotten."""

    def _visits(self, visitors):
        self._enrol(visitors)
        self._order([*visitors[::2], f"stranger {visitors[0]}"], "first")
        self._order(visitors[::4], "second")
        answer(self.post("forget", {"subjects": visitors[1:2]}))

    def _again(self):
        seen = {"repeated orders": self._order(VISITORS[12::2], "first")}
        if self.window == LONGEST:
            seen["returns"] = self._enrol(VISITORS[14:])
            seen["new orders"] = self._order(VISITORS[15:18], "third")
        return seen | {"counts": self._counts(), "unmatched": self.report()["unmatched_events"]}

    def _enrol(self, visitors):
        requests = [{"subject": name, "context": {"country": "NO"}} for name in visitors]
        made = self.post("decisions/batch", {"requests": requests}).json()["items"]
        return [[decision["id"], decision["arms"]] for decision in made]

    def _order(self, visitors, which):
        events = [{"id": f"{which} {name}", "subject": name, "value": 12.5} for name in visitors]
        receipt = answer(self.post("events", {"events": events}))
        return [receipt["accepted"], receipt["duplicates"]]


class ShopWithReturns(Shop):
    """Half come back after their window, which this schema counted as further plays."""

    def write(self):
        answer(self.http.post("/v1/experiments", json=self.definition), 201)
        for visit, visitors in enumerate([VISITORS, VISITORS[:12]]):
            self._enrol(visitors)
            self._order(visitors[::3], f"visit {visit}")
            self._let_windows_close()

    def go_on(self):
        logged = self.get("decisions")["items"]
        return {"decisions": [[each["id"], each["arms"], each["created_at"]] for each in logged]}


class Router(Story):
    """Phones earn on arm a and desks on arm b, which the stored model has learned."""

    def _visits(self, visitors):
        for _ in range(6):
            requests = [
                {"subject": name, "context": {"device": device, "salary": self._salary(name)}}
                for name in visitors
                for device in ("phone", "desk") * 2
            ]
            made = answer(self.post("decisions/batch", {"requests": requests}), 201)["items"]
            best = ["a", "b"] * (len(made) // 2)
            self.tell(
                *(reward(d, int(d["arms"] == [arm])) for d, arm in zip(made, best, strict=True))
            )
            wait_until(self._has_learned_everything)

    def _has_learned_everything(self):
        report = self.report()
        return report["context"]["trained_at_round"] == report["round"]

    def _salary(self, name):
        return SALARY if name == VISITORS[-1] else 1000.0 * self.random.randint(20, 90)

    def _again(self):
        favourites = {}
        for device in ("phone", "desk"):
            made = self.batch(40, context={"device": device, "salary": 50_000})
            arms = [decision["arms"][0] for decision in made]
            favourites[device] = max(arms, key=arms.count)
        return {"favourites": favourites}


class Local(Story):
    """Decisions that a client made and uploaded."""

    def _visits(self, visitors):
        self._upload(visitors, self.get("allocation")["version"])
        if self.definition.get("unit") == "subject":
            orders = [{"id": name, "subject": name} for name in visitors[::2]]
            answer(self.post("events", {"events": orders}))
        else:
            self._answer_most([{"id": f"web {n}", "arms": [self._arm(n)]} for n in visitors])

    def _again(self):
        version = self.get("decisions")["items"][-1]["version"]
        seen = {} if self.definition.get("unit") == "subject" else super()._again()
        seen["repeated uploads"] = self._upload(VISITORS[12:], version)
        seen["uploads on a stored version"] = self._upload(["u30", "u31"], version)
        returns = (self.post("decisions", {"subject": name}) for name in VISITORS[12:])
        return seen | {"returns": [each.json()["arms"] for each in returns]}

    def _upload(self, visitors, version):
        assignments = [
            {"id": f"web {name}", "version": version, "arms": [self._arm(name)], "subject": name}
            for name in visitors
        ]
        receipt = answer(self.post("assignments", {"assignments": assignments}))
        return [receipt["accepted"], receipt["duplicates"]]

    def _arm(self, name):
        return ARMS[int(name[1:]) % 4]


class AsInTheFirstRelease(stories_0001.Story):
    repeats_history = True

    def __init__(self, http, key):
        self._begin(http, key, STORIES[key][1])


SUBJECTS = {"unit": "subject", "policy": THOMPSON}
SLOTS = {"model": BERNOULLI, "plays": 2, "policy": THOMPSON}
CONTEXTUAL = {"model": BERNOULLI, "policy": {"name": "contextual"}}
LOAD_AWARE = {"name": "load_aware", "failure_cost": 5}
ROUTING = {"model": AMOUNT, "goal": "minimize", "policy": LOAD_AWARE}
TIMEOUT = {"seconds": LONGEST, "value": 5, "learn_early": True}
LOCAL = {"model": BERNOULLI, "policy": THOMPSON}
STORIES = {
    "shop-open-windows": (Shop, {"model": AMOUNT, **SUBJECTS, **OPEN_WINDOW, **HOLDOUT}),
    "shop-closed-windows": (Shop, {"model": BERNOULLI, "unit": "subject", **BRIEF_WINDOW}),
    "shop-pruned": (Shop, {"model": AMOUNT | {"cap": 20}, **SUBJECTS, **BRIEF_WINDOW, **HOLDOUT}),
    "shop-returns": (ShopWithReturns, {"model": AMOUNT, **SUBJECTS, **BRIEF_WINDOW}),
    "slots-learned": (Plain, {**SLOTS, "slots": "learn", "propensities": True}),
    "slots-weighted-pruned": (Plain, {**SLOTS, "slots": [1, 0.5]}),
    "load-aware-pruned": (Plain, {**ROUTING, "max_pending": 500}),
    "load-aware-timeouts": (Plain, {**ROUTING, "reward_window": TIMEOUT}),
    "contextual": (Router, CONTEXTUAL | {"arm_features": {"a": {"size": 1}, "b": {"size": 2}}}),
    "local-pruned": (Local, {**LOCAL, "sticky_seconds": LONGEST}),
    "local-open-windows": (Local, {**LOCAL, **SUBJECTS, **OPEN_WINDOW}),
    **{
        key: (AsInTheFirstRelease, stories_0001.DEFINITIONS[key])
        for key in ("markov-fading-pruned", "markov-klucb-pruned", "learned-restless-pruned")
    },
}
KEYS = list(STORIES)


def story(http, key):
    return STORIES[key][0](http, key)
