"""The statistics that the report reads, whatever the policy."""

from service.core.model import Model
from service.core.statistics.base import Statistic
from service.core.statistics.extremes import Extremes
from service.core.statistics.lateness import Lateness
from service.core.statistics.periods import Periods
from service.core.statistics.reporting import Reporting
from service.core.statistics.subjects import Subjects, Visits


def report_statistics(model: Model) -> tuple[type[Statistic], ...]:
    kinds: list[type[Statistic]] = [Reporting, Lateness, Subjects, Visits]
    if not model.is_markov:
        kinds.append(Periods)
    if not model.rewards:
        kinds.append(Extremes)
    return tuple(kinds)
