"""Odd but real studies give a sound answer or a clear message."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_fits_agree

import bayesactor as ba

VALUES = {"sigma": 0.15, "sigma_0": 0.5, "sigma_r": 0.1, "lapse": 0}


def simulated(stimuli, repeats, **options):
    return ba.simulate("quadratic", stimuli=stimuli, repeats=repeats, values=VALUES, **options)


def sound_fit(trials):
    fit = ba.fit(trials, "quadratic")
    assert fit.diagnostics["trustworthy"], fit.diagnostics["problems"]
    assert "nan" not in repr(fit).split()
    return fit, fit.summary().set_index("parameter")


def test_one_trial_leaves_the_priors_in_charge(tmp_path):
    fit, rows = sound_fit(pd.DataFrame({"stimulus": [2.0], "response": [1.8]}))
    assert rows.loc[["sigma", "sigma_0", "sigma_r", "lapse"], "prior_driven"].all()
    ba.write_report(fit, tmp_path / "report.html")


def test_one_stimulus_level_tells_the_bias_but_not_the_slope():
    trials = simulated([2], 100)
    _, rows = sound_fit(trials)
    assert rows.loc["slope", "prior_driven"]
    assert rows.loc["bias", "median"] == pytest.approx(
        np.exp(np.log(trials["response"] / 2).mean()) - 1, abs=0.01
    )


def test_eight_trials_for_each_subject():
    _, rows = sound_fit(simulated([1, 2, 3, 4], 2, subjects=8))
    true = 0.5**2 / (0.5**2 + 0.15**2)
    assert (
        (rows.loc["slope", "low"] < true).mean() > 0.8 < (rows.loc["slope", "high"] > true).mean()
    )


def test_a_subject_who_ignores_the_stimulus_has_no_slope():
    trials = simulated([1, 2, 3, 4], 25)
    _, rows = sound_fit(trials.assign(response=np.random.default_rng(0).lognormal(0.8, 0.2, 100)))
    assert rows.loc["slope", "high"] < 0.15


def test_stimuli_over_a_hundredfold_range():
    _, rows = sound_fit(simulated(np.geomspace(1, 100, 10), 10))
    assert rows.loc["slope", "median"] == pytest.approx(0.5**2 / (0.5**2 + 0.15**2), abs=0.04)


def test_missing_responses_come_with_a_warning_about_timeouts(caplog):
    trials = simulated([1, 2, 3, 4], 25)
    fit, _ = sound_fit(trials.assign(response=trials["response"].mask(trials.index % 3 == 0)))
    assert fit.diagnostics["trials_set_aside"] == 34 and "timed out" in caplog.text


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_vastly_other_units_change_nothing(one_subject, factor):
    other = one_subject.assign(**{n: one_subject[n] * factor for n in ("stimulus", "response")})
    assert_fits_agree(ba.fit(one_subject), ba.fit(other, seed=1), factor)
