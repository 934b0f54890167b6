"""What one local decision costs, in Python and in Node.js, at ten arms."""

import statistics
import subprocess
import time
from pathlib import Path

from markov_bandit_client import Client, Local

from tests.support.experiments import BERNOULLI, Trial
from tests.support.servers import PLAIN_COMMAND, Server

ARMS = [f"arm-{number}" for number in range(10)]
DECISIONS, REPEATS = 10_000, 5


def speed() -> None:
    """Microseconds for a call, and of processor time once its upload is counted too."""
    with Server("sqlite:///bandit.db", command=(*PLAIN_COMMAND, "serve")) as server:
        trial = Trial(server.http, arms=ARMS, model=BERNOULLI, policy={"name": "thompson"})
        print("| Client | Decision | The call, µs | With its upload, µs |\n|---|---|--:|--:|")
        with Client(server.url, timeout=60, deadline=120) as client:
            _time_python(client, trial.key)
        script = Path(__file__).with_name("speed.mjs")
        subprocess.run(["node", script, server.url, trial.key, str(DECISIONS)], check=True)


def _time_python(client: Client, key: str) -> None:
    # A full batch is sent at once, so only rare polls and uploads keep the two costs apart.
    experiment = client.experiment(key, local=Local(poll=3600, upload=3600))
    experiment.decide()
    experiment.flush()
    visitors = [f"visitor-{number}" for number in range(DECISIONS)]
    for name, subjects in (("No subject", [None] * DECISIONS), ("With a subject", visitors)):
        calls, totals = [], []
        for _ in range(REPEATS):
            start, processor = time.perf_counter(), time.process_time()
            for subject in subjects:
                experiment.decide(subject=subject)
            calls.append(time.perf_counter() - start)
            experiment.flush()
            totals.append(time.process_time() - processor)
        call, total = (1e6 * statistics.median(each) / DECISIONS for each in (calls, totals))
        print(f"| Python | {name} | {call:.1f} | {total:.1f} |", flush=True)
