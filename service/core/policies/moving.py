"""What a policy that follows moving arms can tell the report."""

from abc import abstractmethod

from service.core.policies.base import SlatePolicy
from service.core.state import BanditState


class MovingArms(SlatePolicy):
    """Its arms' plain means describe the past, and the moments at which it chose to play them."""

    @abstractmethod
    def current_means(self, state: BanditState, now: int) -> list[float | None]:
        """The score that each arm is expected to give now, or None if nothing is known of it."""

    @abstractmethod
    def down_arms(self, state: BanditState) -> list[int]:
        """The active arms whose latest plays went wrong more often than chance explains."""

    def long_run_means(self, state: BanditState) -> list[float | None] | None:
        """The mean score of each arm had it been played in every round, if that can be told."""
        return None
