"""The lease that lets one replica train an experiment's next model, and the publishing of it."""

from abc import abstractmethod
from dataclasses import dataclass

from service.core.policies.contextual.models import Models, Trained
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND

LEASE_SECONDS = 10


@dataclass
class _LeaseCommand(Command[bool]):
    """Answers whether `holder` had the lease, or got it."""

    holder: str

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bool:
        models = experiment.models()
        done = models is not None and self.act(models, unit.now)
        unit.changed |= done
        return done

    @abstractmethod
    def act(self, models: Models, now: int) -> bool: ...


class ClaimTraining(_LeaseCommand):
    def act(self, models: Models, now: int) -> bool:
        return models.claim(self.holder, now, LEASE_SECONDS * SECOND)


class RenewTraining(_LeaseCommand):
    def act(self, models: Models, now: int) -> bool:
        return models.renew(self.holder, now, LEASE_SECONDS * SECOND)


class GiveUpTraining(_LeaseCommand):
    def act(self, models: Models, now: int) -> bool:
        return models.give_up(self.holder, now)


@dataclass
class PublishModel(_LeaseCommand):
    trained: Trained

    def act(self, models: Models, now: int) -> bool:
        if models.schedule.holder != self.holder:
            return False
        models.publish(self.trained)
        return True
