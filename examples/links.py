"""Four made-up network links for the tutorial. Run it to print their log as CSV.

python examples/links.py > links.csv
"""

import csv
import random
import sys
from datetime import datetime, timedelta

QUALITIES = ("down", "slow", "fast")
CHANCE_TO_WORSEN = {"fibre": 0.02, "cable": 0.03, "cellular": 0.045, "satellite": 0.07}
CHANCE_TO_IMPROVE = {"fibre": 0.05, "cable": 0.045, "cellular": 0.035, "satellite": 0.025}
LOGGED_MINUTES = 2000


class Links:
    """Each minute, every link may get one step better or worse, whether it is used or not."""

    def __init__(self, seed: int = 0) -> None:
        self._chance = random.Random(seed)
        self._levels = dict.fromkeys(CHANCE_TO_WORSEN, QUALITIES.index("slow"))

    def next_minute(self) -> dict[str, str]:
        for link, level in self._levels.items():
            draw = self._chance.random()
            step = (draw > 1 - CHANCE_TO_IMPROVE[link]) - (draw < CHANCE_TO_WORSEN[link])
            self._levels[link] = min(max(level + step, 0), len(QUALITIES) - 1)
        return {link: QUALITIES[level] for link, level in self._levels.items()}

    def send(self, link: str) -> str:
        """Uses the link for a minute, and returns how it did."""
        return self.next_minute()[link]


def print_log() -> None:
    links, log = Links(), csv.writer(sys.stdout, lineterminator="\n")
    log.writerow(["time", "link", "quality"])
    for minute in range(LOGGED_MINUTES):
        time = datetime(2025, 3, 1) + timedelta(minutes=minute)
        log.writerows([time.isoformat(), *row] for row in links.next_minute().items())


if __name__ == "__main__":
    print_log()
