"""What an experiment assumes about its arms' rewards."""

from dataclasses import dataclass

from service.core.families.base import Family


@dataclass(frozen=True, slots=True)
class Model:
    """A family of reward processes, and the states that they move between.

    `family` is None when the dynamics are learned. `rewards` is the paper's f, one entry a
    state: Bernoulli arms have the two states 0 and 1, and other i.i.d. families have none.
    """

    family: Family | None
    rewards: tuple[float, ...] = ()
