"""The kinds of metric: what the values that one play got under a name count as."""

from collections.abc import Callable
from typing import NamedTuple

from service.core.analysis.comparison import Scale


class MetricFamily(NamedTuple):
    """`value` takes the sum of a play's values from 0, and that of its negative ones.

    `scale` says how arms are compared. A family that `sums` can also be averaged over reports.
    """

    value: Callable[[float, float], float]
    scale: Scale
    sums: bool = False


FAMILIES = {
    "amount": MetricFamily(lambda earned, refunded: max(earned + refunded, 0.0), "amount", True),
    "bernoulli": MetricFamily(lambda earned, refunded: float(earned > 0), "rate"),
    "gaussian": MetricFamily(lambda earned, refunded: earned + refunded, "real", True),
}
