"""Bayesian linear regression for each arm, with what the arms have in common learned together.

An arm's coefficients are the sum of a part common to all arms, a part that follows from its
traits, and a part of its own. How large each part may be is chosen by marginal likelihood.
A ridge is a prior's precision in units of the noise's: the number of rows that it is worth.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from service.core.policies.contextual.sample import Floats

_RIDGES = 3.0 ** np.arange(-3, 12)
_FIRST_RIDGE = 4
_YOUNG_RIDGE, _MOST_YOUNG_ROWS, _ARMS_WITH_TRAITS = 0.34, 4_000, 6
_STRONG_CONTEXT, _EVEN_LEVELS = 10.0, 300.0
_SHARED_VARIANCES = 3.0 ** np.arange(-11, 3)
_MOST_TRAIT_COEFFICIENTS = 480
# The log likelihood that the context must add, since its scaling was fitted on the same rows.
_MARGIN = 3.0


@dataclass(slots=True)
class Moments:
    """Weighted sums over each observed arm's rows, of basis values b and scores y."""

    grams: Floats  # b bᵀ
    crosses: Floats  # b y
    squares: float  # y², over all arms
    rows: float

    def constant_only(self) -> "Moments":
        return Moments(self.grams[:, :1, :1], self.crosses[:, :1], self.squares, self.rows)


@dataclass(slots=True)
class Separate:
    """Each arm fitted alone. `factors` are the Cholesky factors of the precisions."""

    prior: Floats
    factors: Floats
    coefficients: Floats
    noise: float
    log_likelihood: float


@dataclass(slots=True)
class Regression:
    """An arm's own part has the covariance `noise * root @ root.T`."""

    coefficients: Floats
    roots: Floats
    noise: float
    log_likelihood: float
    shares_much: bool


Fitted = TypeVar("Fitted", Separate, Regression)


def regress(moments: Moments, traits: Floats) -> Regression:
    """The likeliest posterior. It has only the constant if the context does not seem to matter."""
    arms, size = moments.crosses.shape
    constants = moments.constant_only()
    level_ridges = _RIDGES[(_RIDGES >= 1) & (2 * arms >= _RIDGES)]
    level, flat = _climb(lambda ridge: _posterior(constants, traits, ridge, 1.0), level_ridges)
    if size == 1:
        return flat
    # Early on the ridge is capped. A few rewards cannot show that the context matters, and a policy
    # that ignored it would keep to the first arm that paid. Arms with traits share their rows, so
    # for them the cap lifts as soon as it would for a few arms.
    separate_arms = min(arms, _ARMS_WITH_TRAITS) if traits.size else arms
    maturity = moments.rows / min(4 * separate_arms**2, _MOST_YOUNG_ROWS)
    ridges = _RIDGES[_YOUNG_RIDGE * 3 ** min(maturity**2, 20) >= _RIDGES]
    # Fitting the arms separately is quick, and gives a lower bound on the ridge of the full model.
    first = min(_FIRST_RIDGE, len(ridges) - 1)
    least, separate = _climb(lambda ridge: _separately(moments, level, ridge), ridges, first)
    if least <= _STRONG_CONTEXT:
        # Prefer equal intercepts where the context is strong. An arm that failed wherever it was
        # tried may be the best elsewhere, and a low intercept would rule it out everywhere.
        even = _separately(moments, max(level, _EVEN_LEVELS), least)
        if even.log_likelihood > separate.log_likelihood - _MARGIN * arms or maturity < 1:
            level = max(level, _EVEN_LEVELS)
    best = _posterior(moments, traits, level, least)
    if best.shares_much:
        ridges = ridges[ridges >= least]
        _, best = _climb(lambda ridge: _posterior(moments, traits, level, ridge), ridges)
    is_better = best.log_likelihood > flat.log_likelihood + _MARGIN
    return best if is_better or maturity < 1 else flat


def _climb(fit: Callable[[float], Fitted], ridges: Floats, at: int = 0) -> tuple[float, Fitted]:
    start, best = at, fit(float(ridges[at]))
    for step in (1, -1):
        while 0 <= at + step < len(ridges):
            trial = fit(float(ridges[at + step]))
            if trial.log_likelihood < best.log_likelihood + 0.01:
                break
            best, at = trial, at + step
        if at != start:
            break
    return float(ridges[at]), best


def _separately(moments: Moments, level_ridge: float, ridge: float) -> Separate:
    prior = np.full(moments.crosses.shape[1], ridge)
    prior[0] = level_ridge
    factors, solved, diagonal = moments.grams.copy(), moments.crosses.copy(), np.arange(len(prior))
    factors[:, diagonal, diagonal] += prior
    for factor, crosses in zip(factors, solved, strict=True):
        # LAPACK reads the transpose, and so works in place.
        if lapack.dpotrf(factor.T, lower=True, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("an arm's Gram matrix is not positive definite")
        crosses[:] = lapack.dpotrs(factor.T, crosses, lower=True)[0]
    misfit = moments.squares - float(np.vdot(solved, moments.crosses))
    noise = (max(misfit, 0.0) + 1) / (moments.rows + 1)
    log_ratios = 2 * np.log(factors[:, diagonal, diagonal]) - np.log(prior)
    log_likelihood = -(moments.rows * np.log(noise) + log_ratios.sum()) / 2
    return Separate(prior, factors, solved, noise, float(log_likelihood))


def _posterior(moments: Moments, traits: Floats, level_ridge: float, ridge: float) -> Regression:
    arms, size = moments.crosses.shape
    separate = _separately(moments, level_ridge, ridge)
    prior, roots, noise = separate.prior, separate.factors, separate.noise
    for factor in roots:
        lapack.dtrtri(factor.T, lower=True, overwrite_c=True)

    def pulled_to(shared: Floats) -> Floats:
        halfway = (prior * shared)[:, None, :] @ roots
        return separate.coefficients + (roots @ halfway.mT)[:, :, 0]

    shared, trait_gain, common_gain, variance = np.zeros((arms, size)), 0.0, 0.0, 0.0
    # With its own part integrated out, each arm gives a Gaussian likelihood for the shared parts.
    # `pulls` is the gradient of its logarithm at 0, and `stiffness` its precision.
    pulls = separate.coefficients * prior
    if traits.size:
        width = min(size, _MOST_TRAIT_COEFFICIENTS // traits.shape[1])
        stiffness = _stiffness(roots[:, :width] @ roots[:, :width].mT, prior[:width])
        joint = np.einsum("ar,as,aij->risj", traits, traits, stiffness, optimize=True)
        force = (traits.T @ pulls[:, :width]).ravel()
        # A few arms cannot prove that traits matter, so their variance has a lower bound.
        variances = _SHARED_VARIANCES[min(1 / ridge, 1) <= _SHARED_VARIANCES]
        part, _, trait_gain = _shared_part(joint.reshape(len(force), -1), force, variances, noise)
        shared[:, :width] = traits @ part.reshape(-1, width)
        pulls = prior * (pulled_to(shared) - shared)
    if size > 1:
        covariance = sum(root[1:] @ root[1:].T for root in roots) / arms
        stiffness = arms * _stiffness(np.asarray(covariance), prior[1:])
        # A negative variance says that where one arm does well, the others do badly.
        opposed = -np.array([0.5, 0.9]) / (arms * ridge)
        variances = np.concatenate([[0], opposed, _SHARED_VARIANCES])
        part, variance, common_gain = _shared_part(stiffness, pulls.sum(0)[1:], variances, noise)
        shared[:, 1:] += part
    log_likelihood = separate.log_likelihood + trait_gain + common_gain
    shares_much = bool(traits.size) or variance * ridge > 0.3
    return Regression(pulled_to(shared), roots, noise, log_likelihood, shares_much)


def _stiffness(covariances: Floats, prior: Floats) -> Floats:
    return np.diag(prior) - covariances * np.outer(prior, prior)


def _shared_part(
    stiffness: Floats, force: Floats, variances: Floats, noise: float
) -> tuple[Floats, float, float]:
    """The posterior mean, the likeliest prior variance, and the log likelihood that it adds."""
    values, axes = np.linalg.eigh(stiffness)
    along = force @ axes
    spreads = 1 + variances[:, None] * np.maximum(values, 0)
    parts = variances[:, None] * along / spreads
    gains = (parts @ along / noise - np.log(spreads).sum(axis=1)) / 2
    best = gains.argmax()
    return axes @ parts[best], float(variances[best]), float(gains[best])
