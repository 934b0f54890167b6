"""The public Python API: the families, the policies and their protocol, and the lab."""

from service.core.analysis.verdict import Assessment, watch
from service.core.bandit import Bandit, Decision
from service.core.errors import InvalidModel
from service.core.families.base import Family
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.lower_bound import lower_bound_constant
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE, Arrival, Neighbours, Observation, ObservationOrder
from service.core.policies.base import Choice, Policy, Request, Slate, SlatePolicy
from service.core.policies.contextual.policy import Contextual
from service.core.policies.contextual.trainer import Trainer
from service.core.policies.klucb import KLUCB
from service.core.policies.load_aware.policy import LoadAware
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.state import BanditState, Changes
from service.core.statistics.base import Statistic
from service.lab.errors import BadInput
from service.lab.evaluation.estimates import Estimate
from service.lab.evaluation.evaluate import Evaluation, evaluate
from service.lab.fitting.fit import Fit, fit
from service.lab.logs.log import Layout
from service.lab.replaying.labelled import replay_table
from service.lab.replaying.replay import Replay, replay
from service.lab.routing.results import RoutingSimulation
from service.lab.routing.simulate import simulate_routing
from service.lab.simulation.baselines import UCB1, BetaThompson, Uniform
from service.lab.simulation.contenders import OwnPolicy
from service.lab.simulation.results import Result
from service.lab.simulation.scenario import SCENARIOS
from service.lab.simulation.simulate import Simulation, simulate

__all__ = [
    "KLUCB",
    "NO_STATE",
    "SCENARIOS",
    "UCB1",
    "Arrival",
    "Assessment",
    "BadInput",
    "Bandit",
    "BanditState",
    "Bernoulli",
    "BetaThompson",
    "Changes",
    "Choice",
    "Contextual",
    "Decision",
    "Estimate",
    "Evaluation",
    "Exponential",
    "Family",
    "Fit",
    "Gaussian",
    "InvalidModel",
    "Layout",
    "LoadAware",
    "MarkovFamily",
    "Model",
    "Neighbours",
    "Observation",
    "ObservationOrder",
    "OwnPolicy",
    "Poisson",
    "Policy",
    "Replay",
    "Request",
    "Restless",
    "Result",
    "RoundRobinKLUCB",
    "RoutingSimulation",
    "Simulation",
    "Slate",
    "SlatePolicy",
    "Statistic",
    "Thompson",
    "Trainer",
    "Uniform",
    "evaluate",
    "fit",
    "lower_bound_constant",
    "replay",
    "replay_table",
    "simulate",
    "simulate_routing",
    "watch",
]
