import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_fits_agree, run
from scipy.special import lambertw

import bayesactor as ba
from bayesactor.actor.choice import build_model, network_for, shipped_network
from bayesactor.actor.model import NEURAL
from bayesactor.inference import accuracy, sampling
from bayesactor.inference.reweighting import reweighted
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import silent
from bayesactor.parameters.costs import COSTS, find_cost
from bayesactor.solvers.network import Network
from bayesactor.training.examples import measure_error

EXAMPLES = Path(__file__).parents[1] / "examples/my_costs.py"
LOG_ERROR = runpy.run_path(str(EXAMPLES))["log_error"]
SENSES = {"sigma": 0.2, "sigma_0": 0.35, "mu_0": 2.0, "sigma_r": 0.15, "scale": 2.0}


def log_error_action(measurement, beta):
    """2·beta·(log a - x) + (1 - beta)·a·exp(sigma_r²/2) = 0 has a solution by Lambert's W."""
    weight = 0.35**2 / (0.35**2 + 0.2**2)
    belief, price = (measurement / 2) ** weight, (1 - beta) / (2 * beta) * np.exp(0.15**2 / 2)
    return 2 * lambertw(price * belief).real / price


@pytest.mark.parametrize(
    "name", ["power+linear", "asymmetric_absolute+quadratic", "inverted_gaussian"]
)
def test_shipped_networks_are_accurate(name):
    cost = COSTS[name]
    model = build_model(cost, {n: p.default for n, p in cost.parameters.items()}, "neural", NEURAL)
    error = measure_error(cost, model, 20_000, seed=7)
    assert error["mean"] <= 4e-4 and error["p99"] <= 3e-3


def test_outside_its_range_the_exact_solver_takes_over():
    wild = SENSES | {"sigma_r": 2.2, "alpha": 1.5, "beta": 0.9}
    neural, exact = (
        ba.Actor("power+linear", solver=solver, **wild) for solver in ("neural", "exact")
    )
    assert neural.action([1, 3]) == pytest.approx(exact.action([1, 3]), rel=1e-6)
    assert neural.log_likelihood(2, 0.1) == exact.log_likelihood(2, 0.1)


def test_a_fit_corrects_a_wrong_network(one_subject, monkeypatch):
    good = shipped_network("power")
    *hidden, (weights, bias) = good.layers
    wrong = Network([*hidden, (weights, bias + 2)], good.record)
    monkeypatch.setattr("bayesactor.actor.choice.shipped_network", lambda _: wrong)
    fit = ba.fit(one_subject, "power")
    assert (
        fit.diagnostics["solver"] == "exact"
        and fit.diagnostics["likelihood_error"] < accuracy.TOLERANCE
    )


def test_reweighting_removes_a_wrong_networks_bias(one_subject, monkeypatch):
    right, good = ba.fit(one_subject, "power"), shipped_network("power")
    *hidden, (weights, bias) = good.layers
    wrong = Network([*hidden, (weights, bias + 0.1)], good.record)
    monkeypatch.setattr("bayesactor.actor.choice.shipped_network", lambda _: wrong)
    study = right.study
    target = Target.of(study, accuracy.ladder(study)[0])
    monkeypatch.setattr(sampling, "TOLERANCE", np.inf)
    biased = sampling.sample(study, silent, plenty=True).draws
    check = accuracy.ExactCheck(study, target, biased)
    mended = reweighted(study, check, biased, np.random.default_rng(0)).draws
    truth, column = right.posterior.draws.b, study.design.own_columns("mu_0")[0]
    before, after = (
        (d.b.mean((0, 1, 2)) - truth.mean((0, 1, 2))) / truth.std((0, 1, 2))
        for d in (biased, mended)
    )
    assert abs(before[column]) > 0.2 and abs(after).max() < 0.08


def test_an_own_cost_works_at_once():
    measurement = np.array([0.5, 2, 9])
    assert ba.Actor(LOG_ERROR, beta=0.7, **SENSES).action(measurement) == pytest.approx(
        log_error_action(measurement, 0.7), rel=1e-6
    )


@pytest.mark.parametrize("method", ["examples", "cost"])
def test_both_ways_of_training_learn_the_action(method, one_subject, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesactor.actor.choice.cache_folder", lambda: tmp_path)
    error = ba.train(LOG_ERROR, method=method, steps=25).record["error"]
    assert error["mean"] < 2e-3 and error["network_alone"]["median"] < 0.01
    actor, measurement = (
        ba.Actor(LOG_ERROR, beta=0.7, solver="neural", **SENSES),
        np.array([1.0, 3]),
    )
    assert actor.action(measurement) == pytest.approx(log_error_action(measurement, 0.7), rel=1e-4)
    record = ba.fit(one_subject[:30], LOG_ERROR, fix={"sigma_0": 0.35, "lapse": 0}).diagnostics
    assert record["trustworthy"] and record["solver"] == "neural"
    changed = ba.cost(beta="Beta(8, 2)")(
        lambda r, s, beta: beta * jnp.log(r / s) ** 2 + (1 - beta) * r**1.01
    )
    assert network_for(find_cost(LOG_ERROR)) and not network_for(find_cost(changed))


def test_a_changed_global_changes_the_cost():
    target = {"share": 1.0}

    def aimed(response, stimulus):
        return (response - target["share"] * stimulus) ** 2

    before = ba.Actor(aimed, **SENSES).action(2.0)
    target["share"] = 0.9
    assert ba.Actor(aimed, **SENSES).action(2.0) == pytest.approx(0.9 * before)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r, s: jnp.exp(r - s) - (r - s) - 1, "is infinite"),
        (lambda r, s: jnp.exp(s - r) - (s - r) - 1, "is infinite"),
        (lambda r, s: (r - s) ** 1.5, "NaN"),
        (lambda r, s: -((r - s) ** 2), "no minimum"),
        (lambda r, s: s / r, "no minimum"),
        (lambda r, s: 1.0 * (abs(r - s) > 0.2), "has a step"),
        (lambda r, s: np.abs(r - s), "jax.numpy"),
        (lambda r, s, k: k * (r - s) ** 2, "one argument for each prior"),
    ],
)
def test_costs_without_an_answer_are_refused(function, message):
    with pytest.raises(ba.InputError, match=message):
        ba.Actor(function, **SENSES)


def test_a_fit_with_an_own_cost_opens_without_it(one_subject, tmp_path):
    (tmp_path / "mine.py").write_text("def squared(r, s):\n    return (r - s) ** 2\n")
    one_subject.to_csv(tmp_path / "t.csv")
    options = ("--cost", "mine.py:squared", "--fix", "sigma_0=0.35", "--no-report", "--out", "out")
    done = run("fit", "t.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    fit = ba.load(tmp_path / "out/fit.nc")
    assert_fits_agree(fit, ba.fit(one_subject, "quadratic", fix={"sigma_0": 0.35}))
    with pytest.raises(ba.InputError, match="needs the function"):
        fit.predict([2])
    with pytest.raises(ba.InputError, match="not the same function"):
        ba.load(tmp_path / "out/fit.nc", cost=f"{EXAMPLES}:huber")
    again = ba.load(tmp_path / "out/fit.nc", cost=f"{tmp_path / 'mine.py'}:squared")
    assert 1.5 < again.predict([2], draws=200)["median"][0] < 2.3


def test_solvability_matches_a_closed_form():
    """absolute+linear gives up exactly where beta is at most 0.5."""
    found = ba.solvability("absolute+linear", prior={"beta": "Uniform(0.2, 1)"}, draws=2000)
    assert (found.draws["gave_up"] == (found.draws["beta"] <= 0.5)).all()
    assert found.table.query("parameter == 'beta'")["gave_up"].iloc[[0, 4]].tolist() == [1, 0]
    assert len(ba.plot.solvability(found).axes) == 6
