"""The samplers' changes of coordinates: a wrong volume would bias every posterior."""

import jax
import numpy as np
import pytest
from helpers import LEVELS, assert_quantiles, draws_of
from scipy.special import expit

import bayesactor as ba
from bayesactor.inference import accuracy
from bayesactor.inference.request import study_from
from bayesactor.inference.samplers.climbing import Quadratic, posterior_precision
from bayesactor.inference.samplers.coordinates import Chart, bent_draws, find_bend
from bayesactor.inference.samplers.landscape import lay_out
from bayesactor.inference.samplers.pilot import find_pilot
from bayesactor.inference.samplers.transport import Transport
from bayesactor.inference.target import Target
from bayesactor.parts.perception import perceive


def strong_effort(cost, values, repeats, **options):
    trials = ba.simulate(cost, stimuli=[1, 2, 4], repeats=repeats, values=values)
    study = study_from(trials, cost, {"zeros": "gave-up", **options})
    target = Target.of(study, accuracy.ladder(study)[0])
    return target, find_bend(target, find_pilot(target))


def test_the_bend_reports_its_volume_and_can_be_undone():
    values = {"beta": 0.6, "asymmetry": 0.5, "alpha": 1.2}
    sharp = {"alpha": "Uniform(1, 1.4)"}
    target, bend = strong_effort("asymmetric_power+linear", values, 10, prior=sharp)
    given = target.model, jax.device_put(target.valuation), target.cell_map

    def facts(u):
        b, log_volume = bend.b(*given, u)
        return log_volume[0], jax.jacrev(lambda u: bend.b(*given, u)[0][0])(u), bend.u(*given, b)

    u = bend.centre + 0.3 * np.random.default_rng(0).normal(size=(20, *bend.centre.shape))
    u -= np.linspace(0, 3, 20)[:, None, None] * bend.wall.direction  # up to the wall and beyond
    log_volume, jacobian, back = jax.jit(jax.vmap(facts))(u)
    assert log_volume.min() < -0.5
    assert log_volume == pytest.approx(np.linalg.slogdet(jacobian[:, :, 0])[1], abs=2e-3)
    assert back == pytest.approx(u, abs=5e-3)


def test_the_level_is_linear_in_the_coordinates_along_the_wall():
    """Thousands of trials pin it to a few thousandths, so any curve in it would stall a chain."""
    values = {
        "beta": 0.45,
        "alpha": 1.4,
        "sigma": 0.15,
        "sigma_0": 0.15,
        "mu_0": 4,
        "sigma_r": 0.03,
    }
    target, bend = strong_effort("power+linear", values, 300)
    mode, alpha = find_pilot(target).main, target.design.own_columns("alpha")[0]
    covariance = np.linalg.inv(posterior_precision(mode, target.hierarchy.own_variance))[0]
    along = covariance[alpha] / covariance[alpha, alpha]
    u = bend.centre + np.linspace(-1, 1, 5)[:, None, None] * along
    b, _ = bent_draws(target.model, bend, target.valuation, target.cell_map, u)
    straight, bent = (mode.value - target.log_likelihoods(own, np.zeros(0)) for own in (u, b))
    assert straight.max() > 20 and bent.max() < 3


def test_without_shears_the_total_noise_stays_as_motor_noise_takes_over():
    trials = ba.simulate("quadratic", stimuli=[1, 2, 4], repeats=30, values={"sigma_r": 0.02})
    study = study_from(trials, "quadratic", {})
    target = Target.of(study, accuracy.ladder(study)[0])
    bend = find_bend(target, find_pilot(target), plain=np.ones(1, bool))
    given = target.model, target.valuation, target.cell_map
    u = np.tile(bend.centre, (9, 1, 1))
    u[:, 0, target.design.own_columns("sigma_r")[0]] += np.linspace(-3, 4, 9)
    scaled = bend._replace(trade=bend.trade._replace(drift=0 * bend.trade.drift))
    b, only_scaled = (bent_draws(target.model, own, *given[1:], u)[0] for own in (bend, scaled))
    assert (
        np.diff(target.log_likelihoods(np.stack([only_scaled[6], b[6]]), np.zeros(0)), axis=0) > 0
    )
    values = target.valuation.values(target.cell_map.t(only_scaled, np.zeros(0)))
    total = np.hypot(perceive(values).scatter, values["sigma_r"]).ravel()
    share = values["sigma_r"].ravel() / total
    assert total == pytest.approx(total[0], rel=1e-4) and share[0] < 0.2 < 0.9 < share[-1]
    jacobian = jax.jacrev(lambda u: bend.b(*given, u)[0][0])(u[5] + 0.2)[:, 0]
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-4)
    assert np.array(bend.u(*given, b[5])) == pytest.approx(u[5], abs=1e-4)


def test_subjects_that_only_pad_a_study_are_not_bent():
    trials = ba.simulate("power+linear", stimuli=[1, 2, 4], repeats=10, subjects=3)
    study = study_from(trials, "power+linear", {})
    target = Target.of(study, accuracy.ladder(study)[0])
    land, _ = lay_out(target, find_pilot(target), np.zeros(3, bool))
    u = land.bend.centre + np.random.default_rng(0).normal(size=(8, *land.bend.centre.shape))
    b, log_volume = bent_draws(target.model, land.bend, land.valuation, land.cells, u)
    assert b[:, 3] == pytest.approx(u[:, 3], abs=1e-5) and abs(log_volume[:, 3]).max() < 1e-5


def test_a_thin_curved_ridge_is_sampled_to_its_ends(monkeypatch):
    """Far above its cap an actor's action reveals only (1 - asymmetry)·beta/(1 - beta)."""
    cost, fix = (
        "asymmetric_absolute+quadratic",
        {"sigma": 0.05, "sigma_0": 1, "mu_0": 2, "lapse": 0},
    )
    values = fix | {"sigma_r": 0.02, "asymmetry": 0.5, "beta": 0.375}
    trials = ba.simulate(cost, stimuli=[1.5, 2, 3], repeats=15, values=values)
    monkeypatch.setattr(accuracy, "LADDER", accuracy.LADDER[4:5] * 5)  # only the sampler can err
    fit = ba.fit(trials, cost, fix=fix)
    t = np.linspace(-8, 8, 4001)
    logit_beta = np.log(0.3) + np.logaddexp(0, t)
    mass = np.exp(-((t / 1.2) ** 2 + ((logit_beta - 2) / 1.25) ** 2) / 2).cumsum()
    quantiles = expit(np.interp(LEVELS, mass / mass[-1], t))
    assert_quantiles(fit, draws_of(fit, "asymmetry"), quantiles, np.inf, "asymmetry")


def test_a_moved_chart_reports_its_volume_and_can_be_undone():
    rng = np.random.default_rng(0)
    b, gradient, mean, offset, z = rng.normal(size=(5, 1, 4))
    root, (variance, other, scale) = rng.normal(size=(1, 4, 4)), rng.lognormal(size=(3, 1, 4))
    chart = Chart.of(Quadratic(b, 0, gradient, root @ root.swapaxes(1, 2)), variance)
    plain = chart.given(mean, other)
    moved = plain.moved(offset, scale)
    assert abs(moved.u(z) - plain.u(offset + scale * z)).max() < 1e-4
    assert moved.z(moved.u(z)) == pytest.approx(z, abs=1e-3)
    jacobian = jax.jacfwd(moved.u)(z)[0, :, 0]
    assert moved.log_volume[0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)


def test_in_an_uncoupled_chart_the_population_moves_only_its_own_coefficient():
    rng = np.random.default_rng(0)
    b, gradient, mean, z = rng.normal(size=(4, 1, 4))
    root, variance = rng.normal(size=(1, 4, 4)), rng.lognormal(size=(1, 4))
    mode = Quadratic(b, 0, gradient, root @ root.swapaxes(1, 2))
    chart, first = Chart.of(mode, variance).uncoupled(), np.arange(4) == 0
    before, after = chart.given(mean, variance), chart.given(mean + first, variance * (1 + first))
    assert (abs(after.u(z) - before.u(z)) > 1e-5)[0].tolist() == first.tolist()
    precision = mode.curvature[0].diagonal() + 1 / variance
    centre = b + (gradient + (mean - b) / variance) / precision
    assert np.array(before.u(z)) == pytest.approx(centre + z / np.sqrt(precision), abs=1e-4)


def test_a_transport_learns_how_a_normal_moves_and_widens():
    rng, shift, stretch = np.random.default_rng(0), np.array([0.5, -1]), np.array([0.3, 0])
    population, standard = 0.1 * rng.normal(size=(2000, 1)), rng.normal(size=(2000, 2))
    sd = np.exp(stretch * population)
    z, by_z = shift * population + sd * standard, -standard / sd
    pull = (-by_z * shift + (standard**2 - 1) * stretch).sum(axis=1)
    found = Transport.fitted(population, z[:, None], by_z[:, None], pull[:, None, None], 1)
    assert found.shift.ravel() == pytest.approx(shift, abs=0.03)
    assert found.stretch.ravel() == pytest.approx(stretch, abs=0.03)
