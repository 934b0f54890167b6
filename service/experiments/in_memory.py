"""An experiment with its log in memory, for running the service's own commands on any clock."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict

from service.experiments.commands.closing import CloseWindows
from service.experiments.commands.unit_of_work import Answer, Command, UnitOfWork
from service.experiments.experiment import Experiment, Settings
from service.experiments.schemas.definition import Definition

_PLAYS_AT_A_TIME = 200


class InMemory:
    """Times are microseconds. With a `seed`, every draw and hash follows from it."""

    def __init__(self, definition: Definition, seed: int | None = None) -> None:
        settings = Settings.new(definition)
        if seed is not None:
            settings.secret = f"{seed:032x}"
        self.experiment = Experiment.new(settings)
        self.log = UnitOfWork(0)
        self._rewarded_rounds: defaultdict[int, list[int]] = defaultdict(list)  # By arm.

    def run(self, command: Command[Answer], now: int) -> Answer:
        experiment = self.experiment
        unit = UnitOfWork(experiment.advance_clock(now), self.log.tables)
        unit.waiting = self.log.waiting
        command.want_keys(experiment, unit)
        command.want_decisions(experiment, unit)
        command.want_details(experiment, unit)
        for arm, round_ in unit.wanted_neighbours:
            rounds = self._rewarded_rounds[arm]
            near = rounds[
                max(0, bisect_left(rounds, round_) - 1) : bisect_right(rounds, round_) + 1
            ]
            unit.neighbours[arm] += [unit.rewards[arm, each] for each in near]
        answer = command.apply(experiment, unit)
        experiment.progress.clock = unit.now
        if experiment.definition.learns_early:
            for record in unit.rewards.changed.values():
                if record.value is not None:
                    insort(self._rewarded_rounds[record.arm], record.round)
        for rows in unit.tables.values():
            rows.wanted.clear()
            rows.changed.clear()
        return answer

    def close_windows(self, now: int) -> None:
        """Does what the service does in the background, up to that time."""
        while (due := self.experiment.progress.next_deadline()) is not None and due < now:
            self.run(CloseWindows(_PLAYS_AT_A_TIME), now)
