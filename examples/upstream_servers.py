"""Sends each request to the upstream server that is most likely to be healthy right now.

Servers have good and bad spells whether they are used or not, so the policy is `restless`.
Nobody knows their dynamics, so the model lists only states and the service learns the rest.
If the bandit service itself goes down, requests go to the fallback server (after a wait that
suits a busy laptop; in production, keep the default of half a second).

    markov-bandit serve &
    python examples/upstream_servers.py
"""

import argparse
import os
import random
from dataclasses import dataclass

from markov_bandit_client import Client, Fallback

MODEL = {
    "family": "markov",
    "states": [{"name": "failed", "reward": 0}, {"name": "ok", "reward": 1}],
}


@dataclass
class Upstream:
    """Stands in for a real server: its chances, each moment, to break down and to recover."""

    breaks: float
    recovers: float
    healthy: bool = True

    def pass_time(self, chance: random.Random) -> None:
        if chance.random() < (self.breaks if self.healthy else self.recovers):
            self.healthy = not self.healthy


def main(url: str, requests: int) -> None:
    chance = random.Random(0)
    upstreams = {
        "frankfurt": Upstream(breaks=0.02, recovers=0.06),
        "dublin": Upstream(breaks=0.02, recovers=0.05),
        "virginia": Upstream(breaks=0.03, recovers=0.04),
    }
    served = 0
    served_by_one = dict.fromkeys(upstreams, 0)

    with Client(url, key=os.environ.get("BANDIT_KEY")) as client:
        routing = client.experiment("upstreams", fallback=Fallback(["frankfurt"], after=5))
        routing.create(upstreams, MODEL, policy={"name": "restless", "seed": 0})

        for _ in range(requests):
            decision = routing.decide()
            succeeded = upstreams[decision.arm].healthy  # Your real request goes here.
            routing.reward(decision, state="ok" if succeeded else "failed")

            served += succeeded
            for name, upstream in upstreams.items():
                served_by_one[name] += upstream.healthy
                upstream.pass_time(chance)

    print(f"Served with the bandit: {served / requests:.1%}")
    print(f"Served by the best single server: {max(served_by_one.values()) / requests:.1%}")
    print(f"See {url}/ui/upstreams")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Choose among upstream servers.")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--requests", type=int, default=1000)
    main(**vars(parser.parse_args()))
