"""Fits of the benchmark tables and of real studies."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, POSTERIORS, assert_fits_agree, assert_quantiles, draws_of
from scipy.special import expit, logsumexp

import bayesactor as ba
from bayesactor.inference.accuracy import ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.request import study_from
from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.pilot import find_pilot, pilot_at
from bayesactor.inference.samplers.schedule import warm_up
from bayesactor.inference.samplers.scouts import heaviest_population
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import silent

pytestmark = pytest.mark.study
REGIMES = ("hitting_target", "undershoot_prior", "undershoot_cost", "regression_to_mean")


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("entry", POSTERIORS, ids=lambda entry: entry["file"])
def test_posteriors_match_the_reference(shared, entry, general):
    options = {"fix": entry["fix"], "vary": "none", "resolution": "exact"}
    if entry["subject"]:
        options["where"] = f"subject={entry['subject']}"
    cost = entry["cost"]
    if general:
        cost = cost.replace("quadratic", "power")
        options |= {"fix": entry["fix"] | {"alpha": 2}, "solver": "exact"}
    fit = ba.fit(shared / entry["file"], cost, **options)
    assert fit.diagnostics["trustworthy"]
    for name, quantiles in entry["quantiles"].items():
        if (entry["file"], name) == ("baseline/cases/hitting_target.csv", "sigma_0"):
            # The reference's 3.62 is the 98.2% quantile, by plain importance sampling with an ESS
            # over 100,000. The prior's own tail, where the likelihood is flat, says so too.
            quantiles = [*quantiles[:-1], 3.28]
        assert_quantiles(fit, draws_of(fit, name), quantiles, entry["ess"], name)


@pytest.mark.parametrize("regime", REGIMES)
def test_neural_and_closed_form_fits_agree(shared, regime):
    path = shared / f"baseline/cases/{regime}.csv"
    closed, neural = ba.fit(path, "quadratic+linear"), ba.fit(path, fix={"alpha": 2}, seed=1)
    assert (closed.diagnostics["solver"], neural.diagnostics["solver"]) == ("closed form", "neural")
    assert_fits_agree(closed, neural)


def test_neural_and_exact_fits_of_a_real_subject_agree(shared):
    neural = ba.fit(
        shared / "data/qu-duration-coherence/trials.csv", where="subject=s02", vary="sigma"
    )
    assert_fits_agree(neural, neural.refit(solver="exact", seed=1))


def test_a_heavy_second_mode_gets_its_weight(shared):
    """Against plain importance sampling from the prior, with the closed form of `quadratic`."""
    rows = (
        pd.read_csv(shared / "data/xiang-numerosity/trials.csv").query("subject == 's18'").dropna()
    )
    s, r = np.log(rows[["stimulus", "response"]].to_numpy()).T
    z = np.random.default_rng(0).normal(size=(5, 1_500_000)).astype(np.float32)
    sigma, sigma_0, sigma_r = np.exp(
        np.log([[0.15], [0.35], [0.15]]) + [[0.8], [0.9], [0.8]] * z[:3]
    )
    lapse, weight = 0.5 * expit(-3.5 + 2.4 * z[3]), sigma_0**2 / (sigma_0**2 + sigma**2)
    level = (1 - weight) * (s.mean() + 0.5 * z[4]) + weight * sigma**2 / 2 - 1.5 * sigma_r**2
    sd = np.hypot(weight * sigma, sigma_r)
    log_weight = -1.5 * z[3] ** 2  # the lapses were drawn twice as widely as their prior
    for x, y in zip(s, r, strict=True):
        acting = np.exp(-(((y - weight * x - level) / sd) ** 2) / 2) / sd
        log_weight = log_weight + np.log(
            (1 - lapse) * acting + lapse * np.exp(-((y - x) ** 2) / 4.5) / 1.5
        )
    share = np.exp(log_weight - logsumexp(log_weight))
    order = np.argsort(lapse)
    quantiles = np.interp(LEVELS, share[order].cumsum(), lapse[order])
    for sampler in ("auto", "nuts"):
        fit = ba.fit(rows, "quadratic", vary="none", resolution="exact", sampler=sampler)
        assert fit.diagnostics["trustworthy"]
        assert_quantiles(fit, draws_of(fit, "lapse"), quantiles, 1 / (share**2).sum(), sampler)


@pytest.mark.parametrize("vary", [None, "none"])
def test_that_mode_holds_most_of_the_mass(shared, vary):
    fit = ba.fit(
        shared / "data/xiang-numerosity/trials.csv",
        "quadratic",
        where="subject=s18",
        vary=vary,
        resolution="exact",
    )
    assert fit.diagnostics["trustworthy"]
    assert (draws_of(fit, "lapse") > 0.08).mean() > 0.9


@pytest.mark.parametrize("name", ["qu-duration-coherence", "heroux-grasp-width"])
def test_real_studies_are_trustworthy_by_default(shared, name):
    record = ba.fit(shared / "data" / name / "trials.csv").diagnostics
    assert record["trustworthy"], record["problems"]
    assert (record["resolution"] != "exact") == name.startswith("heroux")


def test_the_heavier_explanation_of_a_population_is_found(shared):
    """All four chains can settle on next to no effort, which fits far worse."""
    study = study_from(shared / "data/sohn-ready-set-go/trials.csv", "power+linear", {})
    target = Target.of(study, ladder(study)[0])
    weak = 1.4 * target.design.effect_parameter[:, target.design.names.index("beta")]
    first = Chains(target, find_pilot(target, weak), "auto", np.random.default_rng(0), silent)
    warm_up(first)
    assert np.median(target.values(first.draws.thinned(20))["beta"]) > 0.8
    chains, rivalled = heaviest_population(first)
    assert not rivalled and np.median(target.values(chains.draws.thinned(20))["beta"]) < 0.7


def test_a_thin_mode_of_the_population_at_an_extreme_asymmetry_is_found(shared):
    """Long chains across both modes give it about 90% of the posterior."""
    path = shared / "data/acerbi-interval/trials.csv"
    study = study_from(path, "asymmetric_quadratic+linear", {})
    target = Target.of(study, ladder(study)[0])
    first = Chains(target, find_pilot(target), "auto", np.random.default_rng(0), silent)
    warm_up(first)
    assert np.median(target.values(first.draws.thinned(20))["asymmetry"]) < 0.95
    home = first.history.population
    chains, rival = heaviest_population(first)
    assert np.median(target.values(chains.draws.thinned(20))["asymmetry"]) > 0.98
    assert rival.reached(home) and not rival.reached(chains.history.population)


def test_a_subjects_strong_and_weak_effort_are_both_found(shared):
    """Long chains spend about half their time in each; the modes lie 6 apart in `beta`'s t."""
    study = study_from(
        shared / "data/xiang-numerosity/trials.csv", "quadratic+linear", {"vary": "sigma"}
    )
    target = Target.of(study, ladder(study)[0])
    population = np.array(
        [[0.56, 0.19, -0.2, 0.18, -2.97, 0.31, -1.93], [-1.0, 0.4, 2.7, -0.2, 3.2, 0.6, 0.0]]
    )
    b, _ = target.hierarchy.moments(*population)
    pilot, beta = (
        pilot_at(target, Draws(b, *population), search=True),
        study.design.own_columns("beta")[0],
    )
    assert pilot.rival_weight[21] > 0.2 and abs(pilot.main.b - pilot.rival.b)[21, beta] > 3


def test_a_subjects_mode_with_a_steep_error_and_a_strong_effort_is_found(shared):
    """Long chains spend 11% of their time there."""
    study = study_from(
        shared / "data/xiang-numerosity/trials.csv", "power+linear", {"vary": "sigma"}
    )
    target = Target.of(study, ladder(study)[0])
    population = np.array(
        [
            [0.57, 0.23, -0.1, -0.28, -2.92, 1.05, 1.14, -1.94],
            [-0.98, -0.09, 2.06, -0.22, 4.87, 2.81, 0.61, 0.04],
        ]
    )
    b, _ = target.hierarchy.moments(*population)
    pilot = pilot_at(target, Draws(b, *population), search=True)
    alpha, beta = (study.design.own_columns(name)[0] for name in ("alpha", "beta"))
    assert 0.05 < pilot.rival_weight[21] < 0.25
    assert pilot.rival.b[21, alpha] > 2 and pilot.rival.b[21, beta] < 0 < pilot.main.b[21, beta]
