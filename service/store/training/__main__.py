"""The training process. For each line of JSON that names an experiment, it writes one with a model.

It only reads the database, and it ends when its input does.
"""

import os
import sys
import traceback
from typing import Any

import orjson

from service.core.policies.budget import spending_of
from service.core.policies.contextual.training import train
from service.store import connecting, loading
from service.store.training.plays import newest_pages

_NICENESS = 5


def answer(url: str, key: str) -> dict[str, Any]:
    try:
        with connecting.open_database(url) as database:
            with database.reading() as bulk:
                experiment = loading.load(bulk, key).experiment
            spending = spending_of(experiment.bandit)
            cost = (spending.terms.source or spending.terms.metric) if spending else None
            pages = newest_pages(database, experiment), newest_pages(database, experiment, cost)
            return {"trained": train(experiment.bandit, *pages)}
    except Exception as error:
        # Without the error's own text, which could quote a context.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return {"failure": f"{type(error).__name__} at {place.filename}:{place.lineno}"}


def main() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # A library may print.
    for line in sys.stdin.buffer:
        answers.write(orjson.dumps(answer(**orjson.loads(line))) + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
