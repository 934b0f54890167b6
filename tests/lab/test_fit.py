from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from service.experiments.schemas.models import MarkovModel
from service.lab.errors import BadInput
from service.lab.fitting.fit import fit, transition_counts
from service.lab.fitting.report import findings
from service.lab.logs.log import Log
from tests.support import chains

TRACES = Path(__file__).parents[3] / "shared" / "traces"
THREE_STATES = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.25, 0.7]])
LADDER = np.array([[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.8, 0.1], [0, 0, 0.1, 0.9]])


def log_of(paths, rewards):
    arms, states = list(map(str, range(len(paths)))), list(map(str, range(len(rewards))))
    sequences = [[np.array(path)] for path in paths]
    return Log(Path("log.csv"), arms, states, list(map(float, rewards)), sequences)


def simulated(members, rewards, steps):
    random = np.random.default_rng(0)
    return log_of([chains.walk(member, steps, random) for member in members], rewards)


def said(fitted):
    return " ".join(findings(fitted.quality))


@pytest.mark.parametrize(
    ("generator", "rewards", "thetas"),
    [
        (chains.two_states(0.01, 0.01), [0, 1], [-0.03, 0, 0.01, 0.05]),
        (chains.two_states(0.5, 0.5), [0, 1], [-3, -1, 1, 3]),
        (THREE_STATES, [0, 10, 250], [-0.004, -0.001, 0, 0.003]),
        (LADDER, [0, 1, 2, 3], [-0.1, -0.02, 0.02, 0.1]),
    ],
)
def test_a_known_familys_divergences_are_recovered(generator, rewards, thetas):
    members = [chains.member(generator, rewards, theta) for theta in thetas]
    means = [chains.law(member) @ rewards for member in members]
    fitted = fit(simulated(members, rewards, 60_000))
    for one, other in ((0, 3), (3, 0), (1, 2)):
        expected = chains.kl_rate(members[one], members[other])
        assert fitted.family.divergence(means[one], means[other]) == pytest.approx(
            expected, rel=0.1
        )
    assert fitted.means == pytest.approx(means, abs=0.05 * np.ptp(rewards))
    assert "The model fits" in said(fitted)
    assert ("look independent" in said(fitted)) == (generator[0, 0] == 0.5)


def test_no_general_optimiser_finds_a_likelier_model():
    rewards = [0, 0.3, 1]
    unlike = [THREE_STATES, THREE_STATES[::-1], 0.1 * THREE_STATES + 0.9 * np.eye(3)]
    log = simulated(unlike, rewards, 400)
    fitted, counts = fit(log), transition_counts(log)

    def loss(parameters):
        generator = np.exp(parameters[:9]).reshape(3, 3)
        members = [chains.member(generator, rewards, theta) for theta in parameters[9:]]
        return -(counts * np.log(members)).sum()

    ours = np.append(np.log(fitted.family.transitions), fitted.thetas)
    assert loss(ours) < minimize(loss, np.zeros(12)).fun + 0.01


@pytest.mark.parametrize(
    ("paths", "remark"),
    [
        ([[0] * 50 + [1] * 50], "No arm was seen to leave '1'"),
        ([[0] * 500, [1] * 500, [2]], "No arm was seen to leave '0', '1', '2'"),
        ([[0, 1] * 500], "never seen: 2"),
        ([[0, 1]], "fewer than 10 times"),
    ],
)
def test_sparse_logs_still_give_a_model_that_the_service_takes(paths, remark):
    top = max(map(max, paths))
    fitted = fit(log_of(paths, range(top + 1)))
    family = MarkovModel.model_validate(fitted.model).build().family
    assert (family.lowest, family.highest, family.warnings) == (0, top, ())
    assert 0.5 < family.upper_bound(0.5, 100, 5) <= top
    assert remark in said(fitted)


def test_arms_that_differ_in_stickiness_are_reported():
    unlike = [chains.two_states(0.02, 0.02), chains.two_states(0.4, 0.4)]
    quality = fit(simulated(unlike, [0, 1], 3000)).quality
    assert quality.arms_differ
    assert not quality.longer_memory


def test_a_second_order_chain_is_reported():
    interleaved = chains.walks([chains.two_states(0.2, 0.2)] * 2, 1500, np.random.default_rng(0))
    assert "longer memory" in said(fit(log_of([interleaved.T.ravel()], [0, 1])))


def test_slow_hidden_regimes_are_reported_though_two_plays_hardly_show_them():
    random = np.random.default_rng(0)
    regimes = np.array([chains.walk(chains.two_states(0.002, 0.002), 20_000, random)] * 3)
    plays = random.random(regimes.shape) < 0.45 + 0.1 * regimes
    quality = fit(log_of(plays.astype(int), [0, 1])).quality
    assert quality.longer_memory
    assert quality.excess_variance > 2


@pytest.mark.parametrize(
    ("paths", "rewards", "cause"),
    [
        ([[0, 0]], [1], "every play has the reward 1"),
        ([[0], [1]], [0, 1], "no arm has two plays in a row"),
        ([range(65)], range(65), "65 different states"),
        ([range(64)] * 245, range(64), "above the limit"),
    ],
)
def test_logs_that_hold_no_model_are_refused(paths, rewards, cause):
    with pytest.raises(BadInput, match=cause):
        fit(log_of(paths, rewards))


@pytest.mark.skipif(not TRACES.is_dir(), reason="the real traces are not beside the checkout")
def test_real_radio_channels_are_streaky_and_have_long_memory():
    quality = fit(TRACES / "radio_5g_cqi.csv").quality
    assert len(quality.arms) == 11
    assert quality.streaky
    assert quality.longer_memory


@pytest.mark.parametrize(("arms", "steps"), [(300, 60), (100, 300), (50, 600), (8, 8000)])
@pytest.mark.parametrize("generator", [chains.two_states(0.05, 0.05), THREE_STATES])
def test_divergences_are_right_or_come_with_a_warning(generator, arms, steps):
    rewards = range(len(generator))
    paths = chains.walks([generator] * arms, steps, np.random.default_rng(1))
    fitted = fit(log_of(paths, rewards))
    one, other = (chains.member(generator, rewards, theta) for theta in (-0.02, 0.02))
    found = fitted.family.divergence(*(chains.law(member) @ rewards for member in (one, other)))
    warned = "overstates divergences" in said(fitted)
    assert warned or found == pytest.approx(chains.kl_rate(one, other), rel=0.07)
    assert not (warned and steps == 8000)
