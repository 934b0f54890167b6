"""Named metrics and segments, through the server and with local decisions."""

import json

import pytest
from markov_bandit_client import Local, Reward

pytestmark = pytest.mark.parametrize("connect", ["sync"], indirect=True)
either_way = pytest.mark.parametrize("local", [False, Local(poll=0.02, upload=60)])


def means(metric):
    return {arm["name"]: arm["mean"] for arm in metric["arms"]}


@either_way
def test_metrics_come_with_a_reward_or_alone_and_are_split_by_context(
    server, connect, create, local
):
    metrics = {"latency": {"goal": "minimize", "per": "report"}, "cost": {"goal": "minimize"}}
    create(arms=["a", "b"], policy={"name": "fixed"}, metrics=metrics, segments=["device"])
    experiment, latencies = connect(server.url, local=local), {"phone": 30, "desktop": 10}
    for device, latency in latencies.items():
        requests = [{"subject": f"{device}-{n}", "context": {"device": device}} for n in range(200)]
        made = experiment.decide_batch(requests=requests)
        experiment.reward_many(Reward(d, d.arm, metrics={"cost": d.arm == "b"}) for d in made)
        experiment.reward_many(
            Reward(d, d.arm, value=1, metrics={"latency": latency}) for d in made
        )
    experiment.flush()
    assert means(experiment.report()["metrics"][2]) == {"a": 0, "b": 1}
    by_value = {each["value"]: each["metrics"][1] for each in experiment.segments()}
    for device, latency in latencies.items():
        assert means(by_value[device]) == pytest.approx({"a": latency, "b": latency})
    first_row = json.loads(b"".join(experiment.export("jsonl")).splitlines()[0])
    assert experiment.subject_hashes(["phone-0"]) == {"phone-0": first_row["subject"]}


@either_way
def test_an_event_adds_to_the_metric_that_it_names(server, connect, create, local):
    window = {"seconds": 600, "value": 0}
    create(unit="subject", reward_window=window, metrics={"refund": {"goal": "minimize"}})
    experiment = connect(server.url, local=local)
    arm = experiment.decide(subject="ann").arm
    experiment.event("ann", 20, name="refund")
    experiment.flush()
    report = experiment.report()
    assert (means(report["metrics"][1])[arm], report["reward_so_far"]) == (20, 0)
