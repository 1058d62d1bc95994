import numpy as np
import pandas as pd
import pytest
from helpers import run
from scipy import integrate, stats

import bayesactor as ba
from bayesactor import fitting
from bayesactor.actor.batches import log_densities
from bayesactor.actor.points import Points
from bayesactor.actor.yardstick import Regression
from bayesactor.analysis import loo, ranking
from bayesactor.trials.grid import Grid

SENSES = {"sigma_0": 0.4, "mu_0": 2.2, "sigma_r": 0.1, "lapse": 0.01}
LEVELS = {"sigma[condition=a]": 0.1, "sigma[condition=b]": 0.3}


def test_loo_agrees_with_real_refits(one_subject):
    fit = ba.fit(one_subject[:16], "quadratic", fix={"sigma_0": 0.35})
    jacobian = fit.posterior.target.points.log_jacobian[fit.posterior.target.points.of_trial]
    refits = (
        np.concatenate([loo.held_out(fit.posterior, np.arange(16) == row) for row in range(16)])
        + jacobian
    )
    assert fit.loo["elpd"].to_numpy() == pytest.approx(refits, abs=0.2)
    assert fit.loo["elpd"].sum() == pytest.approx(refits.sum(), abs=0.4)


def test_a_trial_with_unreliable_weights_is_refitted(one_subject):
    trials = one_subject[:16].assign(
        response=lambda rows: rows["response"] * np.where(rows.index == 5, 6, 1)
    )
    scores = ba.fit(trials, "quadratic", fix={"sigma_0": 0.35, "lapse": 0}).loo
    assert scores.index[scores["refitted"]].tolist() == [5]


def test_the_regression_is_a_two_piece_students_t():
    values = {
        "intercept": 0.1,
        "exponent": 0.8,
        "noise": 0.2,
        "noise_slope": -0.3,
        "skew": 0.4,
        "degrees": 5.0,
        "lapse": 0.0,
    }
    logs = np.linspace(-14, 14, 8001)
    points = Points.of(np.zeros(len(logs), int), np.full(len(logs), 2.0), np.exp(logs), Grid(), 1.0)
    density = np.exp(log_densities(Regression(double=True), values, points)[0])
    assert integrate.trapezoid(density, logs) == pytest.approx(1, abs=1e-4)
    mode, scale = 0.1 + 0.8 * np.log(2), 0.2 * 2**-0.3 * np.exp(0.4)
    assert density[logs > mode] == pytest.approx(
        2 / (1 + np.exp(-0.8)) * stats.t.pdf(logs[logs > mode], 5, mode, scale)
    )


@pytest.mark.parametrize("noise", [0.005, 0.05, 0.5])
@pytest.mark.parametrize("degrees", [3.0, 30.0])
def test_the_regression_gives_a_rounded_response_its_intervals_chance(noise, degrees):
    values = {"intercept": 0.02, "exponent": 1.0, "noise_slope": 0.0, "skew": 0.4, "lapse": 0.0}
    responses = np.arange(1.0, 9)
    points = Points.of(np.zeros(8, int), np.full(8, 4.0), responses, Grid(step=1), 1.0)
    low, high = points.observed.low, points.observed.high
    model = Regression(double=False, pieces=1)
    found = log_densities(model, values | {"noise": noise, "degrees": degrees}, points)[0]
    chance = 0
    for side in (-1, 1):
        near, far = np.sort(side * (np.stack([low, high]) - 0.02 - np.log(4)), axis=0).clip(0)
        student = stats.t(degrees, scale=noise * np.exp(0.4 * side))
        chance += 2 / (1 + np.exp(-0.8 * side)) * (student.sf(near) - student.sf(far))
    assert found + np.log(high - low) == pytest.approx(np.log(chance), abs=0.01, rel=0.01)


def test_a_lead_from_one_subject_is_not_clear():
    subject = pd.Series(np.repeat(range(10), 50))
    everyone, one = (
        pd.DataFrame({"a": lead, "b": 0.0}) for lead in (np.full(500, 0.02), 0.2 * (subject == 0))
    )
    assert ranking.clearly_beats(everyone, subject, "a", "b") and not ranking.clearly_beats(
        one, subject, "a", "b"
    )


def test_stacking_finds_a_known_mixture():
    x = np.random.default_rng(0).normal(np.repeat([-2, 2], [6000, 2000]))
    assert ranking.stacking_weights(stats.norm.logpdf(x[:, None], [-2, 2, 9])) == pytest.approx(
        [0.75, 0.25, 0], abs=0.01
    )


def test_one_level_of_noise_cannot_tell_scale_free_costs_apart(one_subject):
    result = ba.compare(one_subject, ["quadratic", "absolute", "asymmetric_quadratic"])
    assert set(result.equivalents("quadratic")) == {"absolute", "asymmetric_quadratic"}
    assert len(result.best_actors) == 3 and "regression" in result.fits
    assert "indistinguishable" in repr(result) and not result.shows_effort


def test_two_levels_of_noise_reveal_an_asymmetry():
    design = {"stimuli": [1, 1.5, 2.2, 3.3, 5], "repeats": 100, "within": {"condition": ["a", "b"]}}
    trials = ba.simulate(
        "asymmetric_quadratic", values=SENSES | LEVELS | {"asymmetry": 0.9}, **design
    )
    result = ba.compare(trials, ["quadratic", "asymmetric_quadratic"], vary="sigma")
    assert result.best_actors == ["asymmetric_quadratic"]
    assert result.expected_losses.loc["quadratic", "asymmetric_quadratic"] < 0.5


def test_a_comparison_resumes_but_never_reuses_a_changed_fit(one_subject, tmp_path, monkeypatch):
    fitted, real = [], fitting.fit_study

    def counting(study):
        fitted.append(study.cost.name)
        if study.cost.name == "absolute":
            raise FloatingPointError("broken")
        return real(study)

    monkeypatch.setattr(fitting, "fit_study", counting)
    table = ba.compare(one_subject, "absolute,quadratic", out=tmp_path).table
    assert table["elpd"].notna().sum() == 2 and "broken" in table["error"].iloc[-1]
    edited = one_subject.assign(response=one_subject["response"] + 1e-6 * (one_subject.index == 0))
    for trials, options, refits in (
        (one_subject, {}, 0),
        (one_subject, {"seed": 1}, 2),
        (edited, {"seed": 1}, 2),
    ):
        fitted.clear()
        ba.compare(trials, "quadratic", out=tmp_path, **options)
        assert len(fitted) == refits


def test_saved_fits_join_only_if_their_trials_match(one_subject, tmp_path):
    first = ba.fit(one_subject, "quadratic")
    millis = one_subject.assign(
        stimulus=1000 * one_subject["stimulus"], response=1000 * one_subject["response"]
    )
    others = {
        "different rows": ba.fit(one_subject[1:], "quadratic"),
        "factor of 1000": ba.fit(millis, "quadratic"),
        "resolution": first.refit(resolution=0.01),
    }
    for reason, other in others.items():
        with pytest.raises(ba.InputError, match=reason):
            ba.compare([first, other])
    first.save(tmp_path / "a.nc")
    ba.fit(one_subject[::-1], "quadratic", seed=1).save(tmp_path / "b.nc")
    done = run("compare", "a.nc", "b.nc", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "out/comparison.csv").set_index("model")
    assert abs(table.loc["quadratic (a.nc)", "elpd"] - table.loc["quadratic (b.nc)", "elpd"]) < 0.5
    assert (tmp_path / "out/report.html").exists()
