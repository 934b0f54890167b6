"""The public Python API: the families, the policies, the bandit and the lab."""

from service.core.analysis.sums import Setting
from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.families.base import lower_bound_constant
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE, Observation, ObservationOrder
from service.core.policies.base import Choice, Policy, Request, Slate, SlatePolicy
from service.core.policies.budget import Terms, set_terms
from service.core.policies.contextual.policy import Contextual
from service.core.policies.contextual.training import Trainer
from service.core.policies.klucb import KLUCB
from service.core.policies.load_aware.policy import LoadAware
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.policies.weighted import Fixed
from service.core.statistics.base import Statistic
from service.lab.errors import BadInput
from service.lab.evaluation.evaluate import evaluate
from service.lab.fitting.fit import fit
from service.lab.logs.log import Layout
from service.lab.replaying.labelled import replay_table
from service.lab.replaying.prompts import replay_prompts
from service.lab.replaying.replay import replay
from service.lab.simulation.contenders import OwnPolicy
from service.lab.simulation.simulate import simulate

__all__ = [
    "KLUCB",
    "NO_STATE",
    "Assessment",
    "BadInput",
    "Bandit",
    "Bernoulli",
    "Choice",
    "Contextual",
    "Exponential",
    "Fixed",
    "Gaussian",
    "InvalidModel",
    "Layout",
    "LoadAware",
    "MarkovFamily",
    "Model",
    "Observation",
    "ObservationOrder",
    "OwnPolicy",
    "Poisson",
    "Policy",
    "Request",
    "Restless",
    "RoundRobinKLUCB",
    "Setting",
    "Slate",
    "SlatePolicy",
    "Statistic",
    "Terms",
    "Thompson",
    "TopTwo",
    "Trainer",
    "evaluate",
    "fit",
    "lower_bound_constant",
    "replay",
    "replay_prompts",
    "replay_table",
    "set_terms",
    "simulate",
    "watch",
]
