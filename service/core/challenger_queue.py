"""Whose turn it is, and who has been played least."""

from collections import deque
from collections.abc import Sequence, Set
from heapq import heapify, heappop, heappush, heapreplace

from service.core.arm import Arm


class ChallengerQueue:
    """Two queues over the active arms. Neither costs more than log K a round."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        self._usage = usage = [arm.usage for arm in arms]
        active = [position for position, arm in enumerate(usage) if arm.active]
        self._waiting = deque(sorted(active, key=lambda position: usage[position].ticket))
        self._by_plays = [(usage[position].plays, position) for position in active]
        heapify(self._by_plays)
        self.next_ticket = max((arm.ticket for arm in usage), default=-1) + 1

    def take_turn(self, excluded: Set[int]) -> int:
        """The available arm that has waited longest, which then goes to the back."""
        waiting = self._waiting
        if excluded:
            challenger = next(position for position in waiting if position not in excluded)
            waiting.remove(challenger)
        else:
            challenger = waiting.popleft()
        waiting.append(challenger)
        self._usage[challenger].ticket = self.next_ticket
        self.next_ticket += 1
        return challenger

    def requeue(self, moved: Set[int]) -> None:
        """Sends active arms whose tickets were renewed from outside to the back."""
        waiting, left = self._waiting, set(moved)
        while left and waiting[0] in left:  # Without exclusions, they all stand at the front.
            left.remove(waiting.popleft())
        for position in left:
            waiting.remove(position)
        waiting.extend(sorted(moved, key=lambda position: self._usage[position].ticket))
        self.next_ticket = max(self.next_ticket, self._usage[waiting[-1]].ticket + 1)

    def least_played(self, count: int, excluded: Set[int]) -> list[int]:
        """The available arms with the fewest plays, ties going by position."""
        heap, usage = self._by_plays, self._usage
        chosen: list[int] = []
        passed_over: list[int] = []
        while len(chosen) < count:
            plays, position = heap[0]
            if plays < usage[position].plays:  # Entries are brought up to date as they surface.
                heapreplace(heap, (usage[position].plays, position))
            else:
                heappop(heap)
                (passed_over if position in excluded else chosen).append(position)
        for position in chosen + passed_over:
            heappush(heap, (usage[position].plays, position))
        return chosen
