"""Power costs at the far ends of their parameters, where a hierarchy can send its subjects."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from test_likelihood import model_of

import bayesactor as ba
from bayesactor.actor.batches import elementwise, log_densities
from bayesactor.actor.model import EXACT, KINKED, LADDER, Model
from bayesactor.actor.points import Points
from bayesactor.inference.accuracy import by_speed, ladder
from bayesactor.inference.request import study_from
from bayesactor.parameters.costs import COSTS
from bayesactor.trials.grid import Grid

NOISES = {"sigma": 0.2, "sigma_0": 0.17, "mu_0": 3.5, "sigma_r": 0.012, "lapse": 0.002}


def near_linear(bend, knee):
    """Without noise, this actor would fall short by `knee`."""
    return {"alpha": 1 + bend, "beta": 1 / (1 + (1 + bend) * knee**bend)}


def test_the_action_holds_however_near_alpha_is_to_1():
    """Against the root of the expected cost's slope, for an actor that is sure of the stimulus."""
    bend, knee = (own.ravel() for own in np.meshgrid([1e-3, 1e-5, 1e-8, 1e-11], [0.1, 0.45, 0.8]))

    def slope(shift, bend, knee):
        log_r = stats.norm(shift + 0.12**2, 0.12)
        under, over = (
            integrate.quad(
                lambda d: log_r.pdf(d) * np.expm1(bend * np.log(abs(np.expm1(d)))) / bend, *ends
            )[0]
            for ends in ((shift - 1.2, 0), (0, 1))
        )
        return over - under + (2 * log_r.sf(0) + np.expm1(bend * np.log(knee))) / bend

    expected = [optimize.brentq(slope, -2, -0.1, own) for own in zip(bend, knee, strict=True)]
    values = dict(COSTS["power+linear"].constants) | near_linear(bend, knee)
    values |= {"sigma": 1e-4, "sigma_0": 1, "mu_0": 1, "sigma_r": 0.12}
    found = elementwise(Model.log_ratio, model_of("power+linear", "auto", KINKED[0]), values, 0)
    assert found == pytest.approx(expected, abs=4e-4)


@pytest.mark.parametrize(
    ("cost", "own"),
    [
        ("power+linear", near_linear(1e-9, 1.0)),
        ("asymmetric_quadratic+linear", {"asymmetry": 1 - 1e-10, "beta": 1 / (1 + 4e-10)}),
    ],
)
def test_a_curve_follows_a_kink(cost, own):
    rng, values = np.random.default_rng(0), NOISES | own
    stimulus = np.geomspace(0.4, 1.6, 200)
    response = ba.Actor(cost, scale=1, **values).simulate(stimulus)["response"].to_numpy()
    response = np.where(response > 0, response, rng.uniform(0.1, 0.3, 200))
    points = Points.of(np.zeros(200, int), stimulus, response, Grid(), 1.0)
    exact, plain, *kinked = (
        log_densities(model_of(cost, *rung), dict(COSTS[cost].constants) | values, points)
        for rung in (("exact", EXACT), *(("auto", own) for own in (LADDER[4], *KINKED)))
    )
    errors = [np.sqrt(((own - exact) ** 2).mean()) for own in (plain, *kinked)]
    assert errors[1] < 0.02 and errors[2] < 0.005 and not errors[0] < 0.05


def test_kinked_rungs_come_before_the_polylines_but_leave_them_their_saved_places(one_subject):
    models = ladder(study_from(one_subject, "power+linear", {}))
    assert [model.table for model in models[:8]] == 5 * ["curve"] + 3 * ["polyline"]
    assert by_speed(models)[:8] == [*models[:2], models[-2], *models[2:5], models[-1], models[5]]
    assert by_speed(models)[-1].precision.dtype == "float64"


@pytest.mark.study
def test_a_fit_climbs_to_a_kinked_curve_and_keeps_it_when_saved(tmp_path):
    cost, fix = "asymmetric_quadratic+linear", {"asymmetry": 1 - 1e-9, "beta": 1 / (1 + 4e-9)}
    trials = ba.Actor(cost, scale=1, **NOISES, **fix).simulate(np.geomspace(0.6, 1.6, 150))
    ba.fit(trials, cost, fix=fix, scale=1, zeros="set-aside").save(tmp_path / "fit.nc")
    fit = ba.load(tmp_path / "fit.nc")
    assert fit.diagnostics["trustworthy"] and fit.posterior.model.precision.kinked
    assert fit.datatree["coefficients"]["b"].dtype == float
    found = fit.summary().set_index("parameter").loc[["sigma", "sigma_0", "mu_0"]]
    assert (abs(found["mean"] - found.index.map(NOISES)) < 3 * found["sd"]).all()
