"""The check against the exact likelihood, and reweighting."""

import numpy as np
import pytest

import bayesactor as ba
from bayesactor.inference import judging
from bayesactor.inference.accuracy import ExactCheck, by_speed, ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.reweighting import reweighted
from bayesactor.inference.samplers import importance
from bayesactor.inference.samplers.coreset import Coreset
from bayesactor.inference.samplers.pilot import find_pilot
from bayesactor.inference.target import Target


def test_reweighting_removes_a_poor_coresets_bias(one_subject):
    right, rng = ba.fit(one_subject, "quadratic"), np.random.default_rng(0)
    target = Target.of(right.study, ladder(right.study)[0])
    points = target.points
    residual = points.observed.low - points.observed.stimulus
    weight = points.count * (residual < np.quantile(residual, 0.99))
    coreset = Coreset(np.arange(len(weight))[None], weight[None])
    poor = coreset.within(target)
    b = importance.ImportanceSampler(poor, find_pilot(poor), rng).run(8000, 2000, rng)
    b = b.resampled(4, 4000, rng)[:, :, None]
    biased = Draws(b, b[..., 0, :0], b[..., 0, :0])
    check = ExactCheck(right.study, target, biased)
    mended, truth = reweighted(right.study, check, biased, rng, coreset), right.posterior.draws.b
    before, after = (
        abs(own.b.mean((0, 1, 2)) - truth.mean((0, 1, 2))) / truth.std((0, 1, 2))
        for own in (biased, mended.draws)
    )
    assert before.max() > 0.2 and after.max() < 0.08


def test_reweighting_moves_on_from_a_finer_model_that_errs_too(study_fit, monkeypatch):
    study, draws = study_fit.study, study_fit.posterior.draws.take(np.s_[:, :50])
    first, second, third = by_speed(ladder(study))[:3]
    monkeypatch.setattr(
        ExactCheck, "errors", lambda _, model: np.full(8, model in (first, second)) / 2
    )
    check = ExactCheck(study, Target.of(study, first), draws)
    mended = reweighted(study, check, draws, np.random.default_rng(0), fine=second)
    assert mended.model == third and mended.error == 0


def test_an_error_counts_unless_both_likelihoods_rule_the_draw_out(study_fit):
    posterior = study_fit.posterior
    check, fast = ExactCheck(study_fit.study, posterior.target, posterior.draws), np.zeros((9, 2))
    exact = fast.copy()
    fast[0], exact[0] = [-300, -3], -900
    check._evaluated = lambda model: fast if model == posterior.model else exact
    assert check.errors(posterior.model) == pytest.approx([0, 37 / 3])


def test_a_closer_look_is_at_the_doubtful_subjects_only(study_fit, monkeypatch):
    study, posterior = study_fit.study, study_fit.posterior
    target, sizes, true = Target.of(study, ladder(study)[0]), [], Target.log_likelihoods
    doubtful = study.trials.subjects[5]

    def erring(self, b, effects):
        sizes.append(b.shape[:2])
        off = np.equal(self.design.subjects, doubtful) * (self.model == target.model)
        return true(self, b, effects) + 10 * off * b[..., 0]

    monkeypatch.setattr(Target, "log_likelihoods", erring)
    errors = ExactCheck.careful(study, target, posterior.draws).errors(target.model)
    assert set(sizes) == {(16, 8), (64, 1)} and np.delete(errors, 5).max() < 0.1
    assert errors[5] == pytest.approx(10 * posterior.draws.thinned(64).b[:, 5, 0].std(), rel=0.2)


def test_some_subjects_likelihoods_do_not_need_the_others(study_fit):
    study, posterior = study_fit.study, study_fit.posterior
    draws, used = posterior.draws.thinned(5), study.trials.used
    part = Target.of(study.on_rows(used[used["subject"] == "s03"]), posterior.model)
    whole = posterior.target.log_likelihoods(draws.b, draws.effects)
    assert part.log_likelihoods(draws.b[:, [2]], draws.effects) == pytest.approx(whole[:, [2]])


def test_a_large_study_beyond_every_fast_model_stops_early_and_names_the_subject(
    study_fit, monkeypatch
):
    errors = np.where(np.arange(8) == 2, 5.0, 0.0)
    monkeypatch.setattr(judging, "_MANY_CELLS", 4)
    monkeypatch.setattr(ExactCheck, "errors", lambda self, model: errors * (not model.slow))
    fit = study_fit.refit(ess=20_000)
    assert fit.diagnostics["draws"] == 800 and "(by 5 for subject s03)" in str(fit)
    assert "Leave s03 out" in str(fit)
