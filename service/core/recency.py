"""What the restless policy needs to know about when an arm's rewards came."""

from array import array

from service.core.observation import Observation


def empty_recency(states: int) -> "array[float]":
    return array("d")


def record_recency(
    recency: "array[float]",
    observation: Observation,
    before: Observation | None,
    after: Observation | None,
    half_life: float | None,
) -> None:
    """Adds an observation that falls between two others, with the same result in any order."""
