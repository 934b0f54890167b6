"""Routes requests over three local HTTP servers, which slow down under load and go down.

The policy is `load_aware`: each request is a decision, and its seconds are the cost. The same
traffic also goes in turn to three other such servers, for comparison. If the bandit service itself
goes down, requests go to the fallback server (after a wait that suits a busy laptop; in
production, keep the default of half a second).

    markov-bandit serve &
    python examples/upstream_servers.py
"""

import argparse
import asyncio
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from statistics import fmean

import httpx
from markov_bandit_client import AsyncClient, Fallback

TIMEOUT = 2.0
MEDIAN_SECONDS = {"frankfurt": 0.05, "dublin": 0.08, "virginia": 0.2}
CAPACITY = 4
# What goes wrong in each sixth of the run.
TROUBLE = [{}, {"frankfurt": "refuses"}, {}, {"dublin": "hangs"}, {"frankfurt": "crawls"}, {}]


class Upstream(ThreadingHTTPServer):
    """Stands in for a real server. It takes twice as long behind `CAPACITY` other requests."""

    request_queue_size = 128

    def __init__(self, median: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.median, self.url = median, f"http://127.0.0.1:{self.server_port}/"
        self.trouble: str | None = None
        self.working: set[Handler] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Upstream

    def do_GET(self) -> None:
        upstream, trouble = self.server, self.server.trouble
        crowding = 1 + len(upstream.working) / CAPACITY
        seconds = upstream.median * crowding * random.lognormvariate(0, 0.4)
        troubled = {None: seconds, "refuses": 0, "crawls": 5 * seconds, "hangs": TIMEOUT}
        upstream.working.add(self)
        time.sleep(min(troubled[trouble], TIMEOUT))
        upstream.working.remove(self)
        with suppress(ConnectionError):  # The caller may have given up.
            self.send_response_only(503 if trouble in ("refuses", "hangs") else 204)
            self.end_headers()


async def cost_of_calling(http: httpx.AsyncClient, upstream: Upstream) -> float:
    """A request's seconds. A failure costs the whole timeout, however soon it comes."""
    start = time.monotonic()
    try:
        (await http.get(upstream.url)).raise_for_status()
    except httpx.HTTPError:
        return TIMEOUT
    return min(time.monotonic() - start, TIMEOUT)


async def send_traffic(
    route: Callable[[dict[str, Upstream]], Awaitable[float]], requests: int, rate: float
) -> list[float]:
    """Starts upstreams, and a request every so often. Returns what each request cost."""
    upstreams = {name: Upstream(median) for name, median in MEDIAN_SECONDS.items()}
    calls = []
    for request in range(requests):
        for name, upstream in upstreams.items():
            upstream.trouble = TROUBLE[request * len(TROUBLE) // requests].get(name)
        calls.append(asyncio.ensure_future(route(upstreams)))
        await asyncio.sleep(1 / rate)
    return await asyncio.gather(*calls)


async def main(url: str, requests: int, rate: float) -> None:
    async with (
        AsyncClient(url, key=os.environ.get("BANDIT_KEY")) as client,
        httpx.AsyncClient(timeout=TIMEOUT, trust_env=False) as http,
    ):
        routing = client.experiment("upstream-load", fallback=Fallback(["dublin"], after=5))
        await routing.create(
            MEDIAN_SECONDS,
            {"family": "amount"},
            goal="minimize",
            policy={"name": "load_aware", "failure_cost": TIMEOUT},
        )
        turns = cycle(MEDIAN_SECONDS)

        async def with_the_bandit(upstreams: dict[str, Upstream]) -> float:
            decision = await routing.decide()
            cost = await cost_of_calling(http, upstreams[decision.arm])  # Your request goes here.
            await routing.reward(decision, value=cost)
            return cost

        async def in_turn(upstreams: dict[str, Upstream]) -> float:
            return await cost_of_calling(http, upstreams[next(turns)])

        routers = {"With the bandit": with_the_bandit, "In turn": in_turn}
        results = await asyncio.gather(
            *(send_traffic(route, requests, rate) for route in routers.values())
        )

    for name, costs in zip(routers, results, strict=True):
        failed = costs.count(TIMEOUT) / requests
        print(f"{name}: {fmean(costs) * 1000:.0f} ms a request, {failed:.1%} failed")
    print(f"See {url}/ui/upstream-load")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Route requests over upstream servers.")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--requests", type=int, default=900)
    parser.add_argument("--rate", type=float, default=30, help="requests a second")
    asyncio.run(main(**vars(parser.parse_args())))
