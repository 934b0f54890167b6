"""The simple rule that the restless policy is compared with."""

from collections.abc import Set

from service.core.bandit import Bandit
from service.core.policies.base import Choice


class KeepUntilDisappointed:
    """Keeps an arm until it disappoints, and then takes the one that has rested longest.

    An arm disappoints when its newest reward is below the mean of all rewards so far. Late
    rewards from before it was last dropped do not count against it.
    """

    def __init__(self) -> None:
        self._kept: list[int] = []
        self._dropped_in: dict[int, int] = {}

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        tallies = {
            position: arm.evidence.lifetime
            for position, arm in enumerate(bandit.arms)
            if arm.usage.active and arm.evidence.lifetime.count and position not in excluded
        }
        usual = sum(tally.total for tally in tallies.values()) / sum(
            tally.count for tally in tallies.values()
        )
        kept = []
        for position in self._kept:
            if position in tallies and not self._disappoints(bandit, position, usual):
                kept.append(position)
            else:
                self._dropped_in[position] = bandit.round
        rested = sorted(tallies.keys() - kept, key=lambda arm: self._dropped_in.get(arm, 0))
        self._kept = kept + rested[: bandit.plays - len(kept)]
        return self._kept.copy(), None

    def _disappoints(self, bandit: Bandit, position: int, usual: float) -> bool:
        latest = bandit.arms[position].evidence.latest
        since = self._dropped_in.get(position, 0)
        return latest is not None and latest.round > since and latest.value < usual
