"""Finds the headline that gets the most clicks, while reporting nothing but the clicks.

A page knows when it is clicked, and never that it will not be. The reward window fills that
gap: a play with no click after a while counts as a 0. A holdout keeps some visitors on the
old headline, so the report can say what the experiment gained.

    markov-bandit serve &
    python examples/clicks.py
"""

import argparse
import asyncio
import os
import random
from collections.abc import Iterator

from markov_bandit_client import AsyncClient, AsyncExperiment, Fallback

CLICK_RATES = {"Our spring range": 0.03, "New this week": 0.06, "Free delivery": 0.35}
OLD_HEADLINE = "Our spring range"
WINDOW_SECONDS = 0.5  # These visitors are quick. Real ones need minutes.
VISITORS_AT_ONCE = 4


async def visit(headlines: AsyncExperiment, visitor: int) -> None:
    decision = await headlines.decide(subject=f"visitor-{visitor}")
    # A real page carries decision.id and the arm in its link, for the click's handler to report.
    if random.Random(visitor).random() < CLICK_RATES[decision.arm]:
        await headlines.reward(decision.id, decision.arm, value=1)


async def serve_queue(headlines: AsyncExperiment, queue: Iterator[int]) -> None:
    for visitor in queue:
        await visit(headlines, visitor)


async def main(url: str, visitors: int) -> None:
    async with AsyncClient(url, key=os.environ.get("BANDIT_KEY")) as client:
        headlines = client.experiment("headlines", fallback=Fallback([OLD_HEADLINE], after=5))
        await headlines.create(
            CLICK_RATES,
            {"family": "bernoulli"},
            policy={"name": "thompson"},
            reward_window={"seconds": WINDOW_SECONDS, "value": 0},
            holdout={"share": 0.1, "arms": [OLD_HEADLINE]},
            sticky_seconds=3600,
        )
        queue = iter(range(visitors))
        await asyncio.gather(*(serve_queue(headlines, queue) for _ in range(VISITORS_AT_ONCE)))
        while (report := await headlines.report())["pending"]:
            await asyncio.sleep(WINDOW_SECONDS)  # The last windows are still open.

    for arm in report["arms"]:
        print(f"{arm['name']:<18}{arm['plays']:>7,} views{arm['mean'] or 0:>8.1%} clicked")
    print(f"Leader: {report['leaders'][0]}")
    if (lift := report["lift"]) and lift["estimate"] is not None:
        print(f"Clicks gained per 100 visitors: {100 * lift['estimate']:.1f}")
    print(f"See {url}/ui/headlines")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Choose a headline by its clicks.")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--visitors", type=int, default=1500)
    asyncio.run(main(**vars(parser.parse_args())))
