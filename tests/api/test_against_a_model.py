"""Random sequences of every operation, beside a model that keeps the plays and recounts them."""

from dataclasses import dataclass
from itertools import count, pairwise, takewhile

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from service.store import recounting
from service.store.connecting import open_database
from tests.support.experiments import POLICIES, Trial, answer, problem, reward
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

NAMES = list("abcdef")
STATES = ["bad", "good"]
PENDING = "pending"
some_names = st.lists(st.sampled_from(NAMES), min_size=1, max_size=2, unique=True)


@dataclass
class Play:
    decision: dict
    arm: str
    outcome: str | None = PENDING
    pruned: bool = False
    closed: bool = False  # Its window is.
    late: str | None = PENDING


class ServiceAndModel(RuleBasedStateMachine):
    def __init__(self, server, database):
        super().__init__()
        self.server, self.database = server, database
        self.keys = count()

    @initialize(
        plays=st.integers(1, 2),
        options=st.fixed_dictionaries(
            {},
            optional={
                "half_life_rounds": st.just(5),
                "holdout": st.just({"share": 0.3}),
                "sticky_seconds": st.just(3600),
                "reward_window": st.fixed_dictionaries(
                    {"seconds": st.just(3600), "state": st.just("bad")},
                    optional={"learn_early": st.just(True)},
                ),
                "min_share": st.just(0.1),
            },
        ),
    )
    def create(self, plays, options):
        self.trial = Trial(self.server.http, plays=plays, **options)
        self.m, self.options = plays, options
        self.windowed = "reward_window" in options
        self.learns_early = options.get("reward_window", {"learn_early": True}).get("learn_early")
        self.active = dict.fromkeys("abc", True)
        self.status, self.before_pause, self.round = "running", "running", 0
        self.plays, self.imports, self.answered = [], [], []

    @rule()
    def delete_and_recreate(self):
        if self.round > 20:
            assert self.server.http.delete(self.trial.path).status_code == 204
            self.create(self.m, self.options)

    @rule(
        extra=st.sampled_from([{}, {"subject": "x"}, {"subject": "y"}, {"count": 2}, {"count": 5}]),
        exclude=st.just([]) | some_names,
    )
    def decide(self, extra, exclude):
        request = (
            "decisions/batch" if "count" in extra else "decisions",
            extra | {"exclude": exclude},
            f"k{next(self.keys)}",
        )
        response = self.trial.post(*request)
        available = {arm for arm, active in self.active.items() if active} - set(exclude)
        if self.status == "paused":
            problem(response, 409, "paused")
        elif set(exclude) - set(self.active) or len(available) < self.m:
            problem(response, 422)
        else:
            body = answer(response, 201)
            self.answered.append((request, body))
            for decision in body.get("items", [body]):
                self.round += 1
                assert decision["round"] == self.round
                assert len(set(decision["arms"]) & available) == len(decision["arms"]) == self.m
                self.plays += [Play(decision, arm) for arm in decision["arms"]]

    @precondition(lambda self: self.windowed and self.status != "paused")
    @rule(count=st.integers(1, 3))
    def let_windows_close(self, count):
        """These close while earlier ones, of an hour, stay open."""
        self.trial.change(reward_window={"seconds": 0.001})
        made = self.trial.batch(count)
        self.trial.change(reward_window={"seconds": 3600})
        self.round += count
        self.plays += [Play(d, arm, "bad", closed=True) for d in made for arm in d["arms"]]
        closed = sum(play.closed for play in self.plays)
        wait_until(lambda: self.trial.report()["defaulted"] == closed)

    @precondition(lambda self: self.answered)
    @rule(data=st.data())
    def repeat(self, data):
        request, first = data.draw(st.sampled_from(self.answered))
        assert self.trial.post(*request).json() == first

    @precondition(lambda self: self.plays)
    @rule(data=st.data(), careful=st.booleans())
    def send_rewards(self, data, careful):
        item = st.tuples(st.integers(0, len(self.plays) - 1), st.sampled_from([*STATES, None]))
        items = data.draw(st.lists(item, min_size=1, max_size=8))
        outcomes = [play.outcome for play in self.plays]
        late = [play.late for play in self.plays]
        receipt, conflict, sent = {"accepted": 0, "duplicates": 0, "late": 0}, False, []
        for index, outcome in items:
            play = self.plays[index]
            if careful and outcomes[index] != PENDING:
                outcome = outcomes[index]
            sent.append(reward(play.decision, outcome, play.arm))
            if play.pruned:
                receipt["late"] += 1
            elif play.closed:
                receipt["duplicates" if late[index] == outcome else "late"] += 1
                late[index] = outcome if late[index] == PENDING else late[index]
            elif outcomes[index] == PENDING:
                receipt["accepted"] += 1
                outcomes[index] = outcome
            else:
                receipt["duplicates"] += 1
                conflict |= outcomes[index] != outcome
        response = self.trial.send(*sent)
        if conflict:
            problem(response, 409, "reward-conflict")
        else:
            assert answer(response) == receipt | {"ignored": 0}
            for play, *said in zip(self.plays, outcomes, late, strict=True):
                play.outcome, play.late = said

    @rule(arm=st.sampled_from("abc"), states=st.lists(st.sampled_from(STATES), max_size=4))
    def import_history(self, arm, states):
        self.trial.remember(**{arm: states})
        self.imports.append((arm, states))

    @rule(names=some_names)
    def add_arms(self, names):
        answer(self.trial.post("arms", {"names": names}))
        self.active |= {name: True for name in names if name not in self.active}

    @rule(names=some_names, active=st.booleans())
    def retire_or_restore(self, names, active):
        response = self.trial.set_arms("active" if active else "retired", *names)
        wanted = self.active | dict.fromkeys(names, active)
        if len(wanted) > len(self.active):
            problem(response, 422)
        elif sum(wanted.values()) < self.m:
            problem(response, 409, "too-few-arms")
        else:
            answer(response)
            self.active = wanted

    @rule(
        status=st.sampled_from(["running", "running", "running", "paused", "frozen"]),
        policy=st.sampled_from(POLICIES),
    )
    def change(self, status, policy):
        resumes = (self.status, status) == ("paused", "running")
        self.status = self.trial.change(status=status, policy={"name": policy})["status"]
        assert self.status == (self.before_pause if resumes else status)
        if self.status != "paused":
            self.before_pause = self.status

    @precondition(lambda self: len(self.plays) > 8)
    @rule()
    def prune(self):
        assert answer(self.trial.post("prune", {"older_than_seconds": 0}))["done"]
        for play in takewhile(lambda play: play.closed or not self.windowed, self.plays):
            play.pruned = True

    @invariant()
    def the_report_is_a_recount(self):
        report = self.trial.report()
        assert (report["round"], report["status"]) == (self.round, self.status)
        assert [arm["name"] for arm in report["arms"]] == list(self.active)
        for arm in report["arms"]:
            own = [play for play in self.plays if play.arm == arm["name"]]
            live = [play.outcome for play in own]
            counted = [play.outcome for play in own if play.closed or self.learns_early]
            imported = [states for name, states in self.imports if name == arm["name"]]
            learned = [*imported, [state for state in counted if state in STATES]]
            seen = [state for sequence in learned for state in sequence]
            steps = [step for sequence in learned for step in pairwise(sequence)]
            issued = len(live) + sum(map(len, imported))
            assert arm == arm | {
                "status": "active" if self.active[arm["name"]] else "retired",
                "plays": issued,
                "observations": len(seen),
                "skipped": live.count(None),
                "pending": issued - len(seen) - live.count(None),
                "lifetime_mean": seen.count("good") / len(seen) if seen else None,
                "state_counts": [seen.count(state) for state in STATES],
                "transition_counts": [[steps.count((x, y)) for y in STATES] for x in STATES],
            }

    def teardown(self):
        if hasattr(self, "trial"):
            assert recounting.verify(self.database, self.trial.key) == []


def test_the_service_agrees_with_the_model(each_server):
    with open_database(each_server.database_url) as database:
        run_state_machine_as_test(
            lambda: ServiceAndModel(each_server, database),
            # Shrinking a failure would take many minutes of requests.
            settings=settings(max_examples=20, stateful_step_count=40, phases=[Phase.generate]),
        )
