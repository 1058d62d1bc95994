"""The search for parts of a subject's posterior that its jumps miss."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

from bayesactor.inference.accuracy import ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.request import study_from
from bayesactor.inference.samplers import density
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.landscape import lay_out, with_coreset
from bayesactor.inference.samplers.pilot import pilot_at
from bayesactor.inference.samplers.prospecting import BentSurface, prospect
from bayesactor.inference.target import Target


def laid_out(target, effects, log_spreads, rng):
    """Without shears, and with jumps that know only the pilot's modes."""
    b, _ = target.hierarchy.moments(effects, log_spreads)
    pilot = pilot_at(target, Draws(b, effects, log_spreads), search=True)
    land, proposals = lay_out(target, pilot, np.ones(len(b), bool))
    u = np.stack([own.draw(2000, rng) for own in proposals.mixtures], axis=1)
    proposals.learn(land, u, np.append(effects, log_spreads)[None], rng)
    return BentSurface(target, effects, log_spreads, land), proposals


def weighted_jumps(surface, proposals, subject, rng):
    mixture, count = proposals.mixture(subject), len(surface.target.hierarchy.own_variance)
    u = np.tile(mixture.draw(8000, rng)[:, None], (1, count, 1))
    heights = (surface.heights(u) + surface.log_priors(u))[:, subject]
    return u[:, subject], softmax(heights - np.log(mixture.densities(u[:, subject]).sum(axis=0)))


def test_the_surface_is_the_density_that_the_chains_follow(study_fit):
    target, rng = study_fit.posterior.target, np.random.default_rng(0)
    _, effects, log_spreads = study_fit.posterior.draws.mean()
    surface, _ = laid_out(target, effects, log_spreads, rng)
    land = with_coreset(surface.land, target, build_coreset(target, None, 64))
    population = np.append(effects, log_spreads)

    def height(u):
        b, log_volume = density.bent(target.model, land, u)
        own = density.log_likelihoods(target.model, land, b, population) + log_volume
        return (own + land.log_priors(b, population).sum(axis=-1)).sum()

    u = land.chart.centre + 0.1 * rng.normal(size=land.chart.centre.shape)
    expected, gradient = jax.device_get(jax.jit(jax.value_and_grad(height))(u))
    near, (mean, variance) = surface.near(u[None]), target.hierarchy.moments(effects, log_spreads)
    assert (near.value + surface.log_priors(u)).sum() == pytest.approx(expected, abs=0.01)
    assert near.gradient[0] - (u - mean) / variance == pytest.approx(gradient, rel=0.02, abs=0.05)


def test_jumps_that_miss_half_of_a_posterior_learn_it(study_fit):
    """The subject's true mean comes from the chains."""
    target, rng = study_fit.posterior.target, np.random.default_rng(0)
    draws, lapse = study_fit.posterior.draws, target.design.own_columns("lapse")[0]
    surface, proposals = laid_out(target, *draws.mean()[1:], rng)
    usual, true = proposals.mixtures[0], draws.b[:, :, 0, lapse]
    usual.mean[:, lapse], usual.root[:, lapse] = (
        true.mean() + true.std(),
        0.1 * usual.root[:, lapse],
    )

    def miss():
        u, weight = weighted_jumps(surface, proposals, 0, rng)
        return abs(weight @ u[:, lapse] - true.mean()) / true.std()

    assert miss() > 0.5
    prospect(surface, proposals, rng)
    assert miss() < 0.2


@pytest.mark.study
def test_a_heavy_mode_on_the_wall_is_found(shared):
    """Chains take thousands of draws to find it, and then spend 56% of their time there."""
    study = study_from(
        shared / "data/xiang-numerosity/trials.csv", "power+linear", {"vary": "sigma"}
    )
    study, rng = study.of_subjects(np.arange(99) == 69), np.random.default_rng(0)
    target = Target.of(study, next(model for model in ladder(study) if model.kinked))
    effects = np.array([0.57, 0.21, -0.12, -0.17, -3.26, 0.52, 0.85, -1.95])
    log_spreads = np.array([-1.02, 0.01, 2.11, -0.11, 6.02, 2.74, 0.62, 0.03])
    surface, proposals = laid_out(target, effects, log_spreads, rng)
    for _ in range(3):  # as in the shortest of such fits
        prospect(surface, proposals, rng)
    u, weight = weighted_jumps(surface, proposals, 0, rng)
    on_wall = u[:, study.design.own_columns("alpha")[0]] < -5
    assert weight @ on_wall == pytest.approx(0.56, abs=0.2)
