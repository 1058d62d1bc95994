"""The likelihood as fits use it: its gradients, and rounded responses."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit

import bayesactor as ba
from bayesactor.actor.batches import elementwise, log_densities
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import CHECK, EXACT, LADDER, Model
from bayesactor.actor.points import Points
from bayesactor.actor.simulation import actions
from bayesactor.parameters.costs import COSTS, find_cost
from bayesactor.training.examples import situations
from bayesactor.trials.grid import Grid

MODELS = [
    ("asymmetric_power+power", "auto"),
    ("asymmetric_power+power", "exact"),
    ("quadratic+linear", "auto"),
    ("asymmetric_quadratic+linear", "auto"),
    ("asymmetric_absolute+linear", "auto"),
    ("inverted_gaussian+power", "auto"),
    ("inverted_gaussian+power", "exact"),
]


def model_of(cost, solver, precision):
    ranges = {name: parameter.default for name, parameter in COSTS[cost].parameters.items()}
    return build_model(COSTS[cost], ranges, solver, precision)


@pytest.mark.parametrize(("cost", "solver"), MODELS)
def test_gradients_are_finite_across_the_priors_and_match_finite_differences(cost, solver):
    rng, cells = np.random.default_rng(0), 200
    model = replace(model_of(cost, solver, replace(LADDER[1], dtype="float64")), zeros=True)
    values, _ = situations(COSTS[cost], cells, rng, widen=1.5)
    stimulus = rng.lognormal(0, 0.4, cells * 8)
    response = stimulus * rng.lognormal(-0.1, 0.3, cells * 8) * (np.arange(cells * 8) % 8 > 0)
    points = Points.of(np.arange(cells * 8) // 8, stimulus, response, Grid(), 1.0)
    trials = jax.tree.map(lambda array: array.reshape(cells, 8), points.observed)
    direction = {
        name: rng.normal(size=cells)
        * (name in COSTS[cost].parameters)
        * v
        * (1 - v if name in ("beta", "asymmetry") else 1)
        for name, v in values.items()
    }

    @jax.jit
    def evaluate(values):
        def total(values):
            densities = model.log_likelihood(model.policy(values, points.span), values, trials)
            acted = (densities * ~trials.gave_up).sum(axis=1)
            return densities.sum(axis=1), acted

        (_, acted), backward = jax.vjp(total, values)
        ones = np.ones(cells)
        (every,), (of_acted,) = backward((ones, 0 * ones)), backward((0 * ones, ones))
        return acted, sum(of_acted[name] * direction[name] for name in values), every

    with jax.enable_x64():
        _, slope, gradient = jax.device_get(evaluate(values))
        step = (
            1e-6 if solver == "exact" or cost.endswith("+linear") else 1e-3
        )  # networks are single
        above, below = (
            np.array(evaluate({n: v + h * direction[n] for n, v in values.items()})[0])
            for h in (step, -step)
        )
    assert all(np.isfinite(part).all() for part in gradient.values())
    errors = abs((above - below) / (2 * step) - slope) / (1 + abs(slope))
    # A few of these wide draws lie on a kink, where a node starts or stops giving up.
    assert np.quantile(errors, 0.9) < 0.01


@pytest.mark.parametrize("noise", [0.3, 0.08, 0.01])
def test_a_rounded_response_has_its_intervals_probability(noise):
    own = {
        "sigma": noise,
        "sigma_0": 0.5,
        "mu_0": 5.0,
        "sigma_r": noise,
        "alpha": 1.8,
        "beta": 0.8,
        "lapse": 0.02,
    }
    actor, response = ba.Actor("power+linear", scale=5, **own), np.arange(2.0, 9)
    grid = np.linspace(response - 0.5, response + 0.5, 2001)
    expected = np.log(integrate.simpson(np.exp(actor.log_likelihood(5.0, grid)), x=grid, axis=0))
    points = Points.of(np.zeros(7, int), np.full(7, 5.0), response, Grid(step=1), 5.0)
    values = dict(COSTS["power+linear"].constants) | own | {"mu_0": 1.0}
    fast = LADDER[0 if noise > 0.05 else 3]  # a fit climbs a rung where noise is far below a step
    for solver, precision, tolerance in (("exact", CHECK, 0.002), ("auto", fast, 0.03)):
        model = replace(model_of("power+linear", solver, precision), pieces=precision.pieces)
        assert log_densities(model, values, points)[0] + points.log_jacobian == pytest.approx(
            expected, abs=tolerance
        )


@pytest.mark.parametrize("noise", [0.2, 0.01])
@pytest.mark.parametrize("motor", ["gamma", "mixed"])
def test_so_it_has_with_another_motor_noise(motor, noise):
    """Also where the noise is far below a step, and the interval's middle far from the action."""
    own = {"sigma": noise, "sigma_0": 0.5, "mu_0": 1.0, "sigma_r": noise, "lapse": 0.02}
    own |= {"floor": 4 * noise} if motor == "mixed" else {}
    actor, response = ba.Actor("quadratic", motor=motor, scale=1, **own), np.arange(2.0, 7)
    grid = np.linspace(response - 0.5, response + 0.5, 801)
    expected = np.log(integrate.simpson(np.exp(actor.log_likelihood(3.4, grid)), x=grid, axis=0))
    points = Points.of(np.zeros(5, int), np.full(5, 3.4), response, Grid(step=1), 1.0)
    cost = find_cost(f"quadratic/motor={motor}")
    ranges = {name: parameter.default for name, parameter in cost.parameters.items()}
    for solver, precision, tolerance in (("exact", CHECK, 0.02), ("auto", LADDER[0], 0.2)):
        model = replace(build_model(cost, ranges, solver, precision), pieces=precision.pieces)
        found = log_densities(model, dict(cost.constants) | own, points)[0] + points.log_jacobian
        assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("motor", ["gamma", "mixed"])
def test_with_absurd_values_another_motor_noise_never_passes_for_a_good_fit(motor):
    cost, rng = find_cost(f"quadratic+linear/motor={motor}"), np.random.default_rng(0)
    ranges = {name: parameter.default for name, parameter in cost.parameters.items()}
    points = Points.of(np.zeros(20, int), np.ones(20), np.geomspace(1e-3, 20, 20), Grid(), 1.0)
    noises = {"sigma": (-2, 2), "sigma_0": (-2, 2), "sigma_r": (-8, -5), "floor": (-9, -1)}
    values = {name: np.exp(rng.uniform(*ends, (2000, 1))) for name, ends in noises.items()}
    values |= dict(cost.constants) | {"mu_0": 1e3, "beta": 0.5, "lapse": 0.01}
    found = log_densities(build_model(cost, ranges, "auto", LADDER[0]), values, points)
    assert np.nanmax(found) < 8  # the density of the narrowest noise is exp(7.1)


@pytest.mark.parametrize("pieces", [0, 1])
def test_with_a_noise_that_changes_with_the_action_the_gradient_is_that_of_the_value(pieces):
    """Exact or rounded. Any other gradient leaves the chains only tiny steps."""
    cost, rng = find_cost("quadratic+linear/motor=mixed"), np.random.default_rng(0)
    ranges = {name: parameter.default for name, parameter in cost.parameters.items()}
    model = replace(build_model(cost, ranges, "auto", LADDER[0]), pieces=pieces)
    model = replace(model, precision=replace(model.precision, dtype="float64"))  # for differences
    response, grid = np.arange(1.0, 9), Grid(step=1) if pieces else Grid()
    points = Points.of(np.zeros(8, int), rng.uniform(3, 7, 8), response, grid, 5.0)
    own = {"sigma": 0.3, "sigma_0": 0.6, "mu_0": 1.5, "sigma_r": 0.05, "floor": 0.1, "beta": 0.7}

    @jax.jit
    @jax.value_and_grad
    def total(logs):
        values = dict(cost.constants) | dict(zip(own, jax.numpy.exp(logs), strict=True))
        values = {
            name: jax.numpy.full(1, v, float) for name, v in (values | {"lapse": 0.01}).items()
        }
        trials = jax.tree.map(lambda array: array[None], points.observed)
        return model.log_likelihood(model.policy(values, points.span), values, trials).sum()

    logs = np.log([*own.values()])
    with jax.enable_x64():
        changes = [float(total(logs + h)[0] - total(logs - h)[0]) for h in 1e-5 * np.eye(6)]
        assert np.array(total(logs)[1]) == pytest.approx(np.array(changes) / 2e-5, abs=1e-4)


def test_a_fits_actions_need_no_search_where_the_motor_noise_vanishes(monkeypatch):
    values = {"sigma": 0.2, "sigma_0": 0.4, "mu_0": 1, "sigma_r": 1e-4, "width": 0.3}
    values, measured = values | {"beta": 1, "gamma": 1}, np.geomspace(0.5, 2, 9)
    exact = actions(model_of("inverted_gaussian", "exact", EXACT), values, measured)
    monkeypatch.delattr(Model, "exactly")
    fast = actions(model_of("inverted_gaussian", "auto", LADDER[2]), values, measured)
    assert fast == pytest.approx(exact, rel=2e-4)


@pytest.mark.parametrize("cost", ["power+linear", "inverted_gaussian+linear"])
def test_one_process_can_compile_a_likelihood_in_both_precisions(cost):
    model, values = (
        model_of(cost, "auto", LADDER[3]),
        situations(COSTS[cost], 1, np.random.default_rng(0), widen=1)[0],
    )
    points, programs = Points.of(np.zeros(2, int), np.ones(2), np.ones(2), Grid(), 1.0), []

    def densities(values, span, trials):
        return model.log_likelihood(model.policy(values, span), values, trials)

    for double in (True, False):
        with jax.enable_x64(double):
            trials = jax.tree.map(lambda array: array[None], points.observed)
            span = jax.tree.map(np.array, points.span)
            programs.append(jax.jit(densities).trace(jax.tree.map(np.array, values), span, trials))
            assert ("f64" in programs[-1].lower().as_text()) == double


@pytest.mark.parametrize(("rung", "tolerance"), [(0, 3e-3), (2, 3e-4)])
def test_the_action_holds_where_alpha_and_the_price_of_effort_are_near_1(rung, tolerance):
    """Against the root of the expected cost's slope, for an actor that is sure of the stimulus."""
    alpha, price = np.array([1.002, 1.01, 1.03, 1.1]), np.array([0.998, 0.99, 0.96, 0.9])

    def slope(shift, alpha, price):
        log_r = stats.norm(shift + 0.15**2, 0.15)
        under, over = (
            log_r.expect(lambda d: abs(np.expm1(d)) ** (alpha - 1), lb=low, ub=high)
            for low, high in ((-3, 0), (0, 3))
        )
        return over - under + price

    expected = [optimize.brentq(slope, -1.5, 0, own) for own in zip(alpha, price, strict=True)]
    values = dict(COSTS["power+linear"].constants) | {
        "alpha": alpha,
        "beta": 1 / (1 + alpha * price),
    }
    values |= {"sigma": 1e-4, "sigma_0": 1, "mu_0": 1, "sigma_r": 0.15}
    model = model_of("power+linear", "auto", LADDER[rung])
    assert elementwise(Model.log_ratio, model, values, 0) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("effort", ["", "+linear", "+quadratic"])
def test_an_asymmetric_quadratics_action_holds_for_any_asymmetry(effort):
    cost, rng = "asymmetric_quadratic" + effort, np.random.default_rng(0)
    values, x = situations(COSTS[cost], 512, rng, widen=1.2)
    values["asymmetry"] = expit(rng.uniform(-16, 10, 512))
    values["sigma_r"] = values["sigma_r"].clip(max=0.6)
    fast, exact = (
        np.exp(elementwise(Model.log_ratio, model_of(cost, *own), values, x))
        for own in (("auto", LADDER[0]), ("exact", EXACT))
    )
    assert fast == pytest.approx(exact, rel=5e-4, abs=1e-5)


@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_at_its_extreme_widths_an_inverted_gaussian_aims_at_the_mode_and_the_mean(solver):
    """A hierarchy can send its subjects there."""
    values = dict(COSTS["inverted_gaussian"].constants) | {
        "width": np.array([1e-12, 1e-4, 1e3, 1e9])
    }
    values |= {"sigma": 0.3, "sigma_0": 0.4, "mu_0": 1, "sigma_r": 0.2}
    mode, mean = -(0.24**2), 0.24**2 / 2 - 1.5 * 0.2**2
    found = elementwise(
        Model.log_ratio, model_of("inverted_gaussian", solver, LADDER[0]), values, 0
    )
    assert found == pytest.approx([mode, mode, mean, mean], abs=1e-4 if solver == "exact" else 3e-3)


@pytest.mark.parametrize(
    ("rung", "width", "beta"),
    [(0, 1.5, 0.8), (2, 0.25, 0.55), (3, 0.45, 0.44)],
    ids=["below a knee", "beyond a jump", "nearly everywhere"],
)
def test_an_inverted_gaussians_curve_gives_up_where_the_exact_policy_does(rung, width, beta):
    cost, rng = "inverted_gaussian+linear", np.random.default_rng(0)
    values = {"sigma": 0.15, "sigma_0": 0.6, "mu_0": 0.7, "sigma_r": 0.1, "lapse": 0.01}
    values |= {"width": width, "beta": beta}
    actor, stimulus = ba.Actor(cost, scale=1, **values), np.geomspace(0.4, 1.6, 60)
    response = actor.action(stimulus * rng.lognormal(0, 0.15, 60)) * rng.lognormal(0, 0.1, 60)
    assert 5 < (response == 0).sum() < 55
    points = Points.of(np.zeros(60, int), stimulus, response, Grid(), 1.0)
    curve, exact = (
        log_densities(replace(model, zeros=True), values | {"gamma": 1}, points)
        for model in (model_of(cost, "auto", LADDER[rung]), model_of(cost, "exact", CHECK))
    )
    assert curve == pytest.approx(exact, abs=0.1)
