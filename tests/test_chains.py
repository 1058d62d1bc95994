"""The Markov chains' moves and restarts."""

import numpy as np
import pytest
from helpers import assert_fits_agree

import bayesactor as ba
from bayesactor.inference import converging
from bayesactor.inference.diagnostics import all_moved
from bayesactor.inference.samplers import chains, schedule, scouts
from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.pilot import find_pilot
from bayesactor.inference.samplers.sliding import Lines
from bayesactor.jobs.progress import silent


def test_only_a_move_of_all_chains_counts_as_further_warm_up():
    draws = np.random.default_rng(0).normal(size=(4, 200, 500))
    assert not all_moved(draws)
    draws[:3, 120:, 7] += 3
    assert not all_moved(draws)
    draws[3, 140:, 7] += 3
    assert all_moved(draws)


def test_a_bridge_spans_a_valley_and_nothing_else():
    rng = np.random.default_rng(0)
    draws, even = rng.standard_t(4, (4, 500, 3)), np.ones((4, 500))
    assert not Bridge.over(draws, even).height.any()
    draws[..., 1] = rng.normal(np.where(rng.random((4, 500)) < 0.3, -1, 4))
    found = Bridge.over(draws, even)
    assert np.flatnonzero(found.height) == 1 and found.centre[1] == pytest.approx(1.3, abs=0.4)
    assert 2.4 < found.height[1] <= 3  # the true valley is 2.4 deep


def test_chains_on_a_bridge_find_the_same_posterior(study_fit, monkeypatch):
    """The bump lies to one side of a parameter's mean, so unweighted draws would be far off."""
    effect, warmed = study_fit.posterior.draws.effects[..., 0], []

    def bridged(own):
        own.bridge.height[0], own.bridge.width[0] = 2, effect.std()
        own.bridge.centre[0] = effect.mean() + 1.5 * effect.std()
        monkeypatch.setattr(Bridge, "over", lambda *_: own.bridge)
        warmed.append(own)
        return own, False

    monkeypatch.setattr(converging, "heaviest_population", bridged)
    assert_fits_agree(study_fit, study_fit.refit(seed=1))
    assert warmed[0].history.population[..., 0].mean() > effect.mean() + 0.4 * effect.std()


@pytest.mark.parametrize("sds", [0, 30])
def test_a_fit_with_a_rival_mode_is_trustworthy_only_if_it_gets_there(study_fit, monkeypatch, sds):
    def rivalled(own):
        population = own.history.population.copy()
        spread = population[..., 0].std()
        population[..., 0] -= sds * spread
        return own, scouts.Rival(population, 0, (sds + 3) * spread)

    monkeypatch.setattr(converging, "heaviest_population", rivalled)
    fit = study_fit.refit(seed=1)
    assert fit.diagnostics["unvisited_modes"] == ["the whole population"] * bool(sds)
    if not sds:
        assert_fits_agree(study_fit, fit)


def test_a_proposal_survives_learning_from_a_stuck_chain():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(300, 3)), np.tile([20.1, -7.3, 3.3], (300, 1))])
    start = Mixture.of(np.ones(2), points[[0, -1]], np.tile(np.eye(3), (2, 1, 1)))
    found = start.refitted(points, np.ones(600), 2, 40, rng)
    assert found.weight == pytest.approx(0.5) and found.mean[1] == pytest.approx(points[-1])


def test_scouts_have_not_returned_while_any_parameter_stays_away():
    home, wide = np.random.default_rng(0).normal(size=(2, 4, 20, 6))
    wide[..., 0] = 6 + 3 * wide[..., 0]
    assert scouts.visited(home, wide, 0, 1)
    assert not scouts.visited(home, wide + 8 * np.eye(6)[3], 0, 1)


def test_long_chains_are_thinned(study_fit, monkeypatch):
    monkeypatch.setattr(converging, "_FIRST_DRAWS", 900)
    monkeypatch.setattr(converging, "MOST_KEPT", 100)
    fit = study_fit.refit(ess=400)
    assert fit.diagnostics["draws"] >= 3600 and fit.datatree["posterior"].sizes["draw"] == 800
    assert_fits_agree(study_fit, fit)


def test_chains_without_joint_trajectories_or_shears_find_the_same_posterior(
    study_fit, monkeypatch
):
    """As large studies are sampled."""

    def started_over(own):
        own.proposals.rescuing = dict.fromkeys(range(0, 8, 2))
        schedule.start_over(own)
        bend = own.land.bend
        assert not bend.shears.gain[:, 0].any() and bend.trade.together[0].any()
        assert bend.shears.gain.any() and own.metric.loose.any()
        return own, False

    monkeypatch.setattr(schedule, "joint_pays", lambda *_: False)
    monkeypatch.setattr(converging, "heaviest_population", started_over)
    assert_fits_agree(study_fit, study_fit.refit(seed=1))


@pytest.mark.study
def test_a_population_moved_only_by_sliding_finds_the_same_posterior(study_fit, monkeypatch):
    """Here that holds for the lapses. Sweeps and joint trajectories leave them where they are."""
    lapse = study_fit.study.design.names.index("lapse")
    monkeypatch.setattr(schedule, "_MANY_SUBJECTS", 8)

    def started_over(own):
        own.proposals.rescuing = dict.fromkeys(range(8))
        schedule.start_over(own)
        land, others = own.land, np.arange(own.land.population_parameter.shape[1]) != lapse
        own.land = land._replace(population_parameter=land.population_parameter * others)
        own.lines = own.lines._replace(share=1.0 * ~others)
        monkeypatch.setattr(Lines, "of", lambda *_: own.lines)
        monkeypatch.setattr(own, "_order", lambda _: np.full(2 * chains.CHUNK, chains.ALONE))
        return own, False

    monkeypatch.setattr(schedule, "joint_pays", lambda *_: False)
    monkeypatch.setattr(converging, "heaviest_population", started_over)
    monkeypatch.setattr(converging._Run, "_began_again", lambda *_: False)
    assert_fits_agree(study_fit, study_fit.refit(seed=1))


@pytest.mark.study
def test_a_population_moved_only_by_carrying_finds_the_same_posterior(study_fit, monkeypatch):
    def started_over(own):
        schedule.start_over(own)
        own.land = own.land._replace(population_parameter=0 * own.land.population_parameter)
        monkeypatch.setattr(own, "_order", lambda _: np.full(2 * chains.CHUNK, chains.ALONE))
        return own, False

    monkeypatch.setattr(schedule, "carrying_pays", lambda *_: True)
    monkeypatch.setattr(schedule, "joint_pays", lambda *_: True)
    monkeypatch.setattr(converging, "heaviest_population", started_over)
    monkeypatch.setattr(converging._Run, "_began_again", lambda *_: False)
    assert_fits_agree(study_fit, study_fit.refit(seed=1))


def test_without_joint_trajectories_a_slope_within_subjects_still_moves(study, monkeypatch):
    """It enters the likelihood, so no sweep can move it."""
    monkeypatch.setattr(schedule, "joint_pays", lambda *_: False)
    fit = ba.fit(
        study.assign(time=np.arange(len(study)) % 7), "quadratic", vary="mu_0 ~ time", max_draws=200
    )
    slope = fit.summary().set_index("parameter").loc["mu_0_per_time"]
    assert slope["ess_bulk"] > 100 and slope["low"] < 0 < slope["high"]


def test_chains_that_split_are_reunited_and_others_are_left_alone(study_fit):
    target, rng = study_fit.posterior.target, np.random.default_rng(0)
    split = chains.Chains(target, find_pilot(target), "auto", rng, silent)
    schedule.warm_up(split)
    assert scouts.reunited(split) is None
    split.history.population[0, :, 0] += 2
    best, rivalled = scouts.reunited(split)
    truth = study_fit.posterior.draws.effects[..., 0]
    assert not rivalled and abs(best.draws.effects[..., 0].mean() - truth.mean()) < truth.std()


def test_the_default_sampler_agrees_with_nuts(study_fit):
    assert_fits_agree(study_fit, study_fit.refit(sampler="nuts", ess=2500))
