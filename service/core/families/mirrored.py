"""A family seen upside down, so that policies which maximise can serve costs."""

from service.core.families.base import Family, Floats


class Mirrored(Family):
    """The negated rewards of `family`."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.lowest, self.highest = 0.0 - family.highest, 0.0 - family.lowest
        self.start_up, self.warnings = family.start_up, family.warnings

    def divergence(self, x: float, y: float) -> float:
        return self.family.divergence(-x, -y)

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        return 0.0 - self.family.bounds(0.0 - means, -radii)

    def rough_bounds(self, means: Floats, radii: Floats) -> Floats:
        return 0.0 - self.family.rough_bounds(0.0 - means, -radii)

    def variances(self, means: Floats) -> Floats:
        return self.family.variances(-means)

    def correlation_times(self, means: Floats) -> Floats:
        return self.family.correlation_times(-means)
