import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE
from scipy import integrate, stats

import bayesactor as ba
from bayesactor.parameters.costs import COSTS

ACTIONS = pd.read_csv(REFERENCE / "actions.csv")
LIKELIHOODS = pd.read_csv(REFERENCE / "likelihoods.csv")
SENSES = {"sigma": 0.2, "sigma_0": 0.35, "mu_0": 2.0, "sigma_r": 0.15}


def actor_of(row, **options):
    parameters = {name: row[name] for name in COSTS[row["cost"]].parameters if name != "lapse"}
    return ba.Actor(row["cost"], scale=1, **parameters, **options)


def belief_median(row, measurement):
    weight = row["sigma_0"] ** 2 / (row["sigma_0"] ** 2 + row["sigma"] ** 2)
    return measurement**weight * row["mu_0"] ** (1 - weight)


@pytest.mark.parametrize("cost", COSTS)
def test_actions_match_the_reference(cost):
    rows = ACTIONS[ACTIONS["cost"] == cost].to_dict("records")
    assert len(rows) == 14
    for row in rows:
        size = max(row["action"], 0.01 * belief_median(row, row["measurement"]))
        assert abs(actor_of(row).action(row["measurement"]) - row["action"]) <= 1e-5 * size, row


@pytest.mark.parametrize("cost", LIKELIHOODS["cost"].unique())
def test_likelihoods_match_the_reference(cost):
    for row in LIKELIHOODS[LIKELIHOODS["cost"] == cost].to_dict("records"):
        found = actor_of(row).log_likelihood(row["stimulus"], row["response"])
        assert abs(found - row["log_likelihood"]) <= (0.02 if row["hard"] else 0.002), row


@pytest.mark.parametrize(
    ("cost", "own"),
    [
        ("power+linear", {"alpha": 1.7, "beta": 0.25}),
        ("inverted_gaussian+linear", {"width": 0.8, "beta": 0.75}),
    ],
)
def test_simulation_follows_the_likelihood_with_giving_up_and_lapses(cost, own):
    actor = ba.Actor(cost, scale=1, lapse=0.05, **SENSES, **own)
    responses = actor.simulate(np.full(8000, 2.0), seed=1)["response"].to_numpy()
    logs = np.linspace(-12, 9, 8001)
    density = np.exp(actor.log_likelihood(2.0, np.exp(logs)) + logs)
    gives_up = float(np.exp(actor.log_likelihood(2.0, 0.0)))
    cumulative = integrate.cumulative_trapezoid(density, logs, initial=0)
    assert 0.02 < gives_up < 0.9
    assert gives_up + cumulative[-1] == pytest.approx(1, abs=2e-3)
    assert stats.binomtest(int((responses == 0).sum()), len(responses), gives_up).pvalue > 1e-3
    acted = np.log(responses[responses > 0])
    assert (
        stats.kstest(acted, lambda y: np.interp(y, logs, cumulative / cumulative[-1])).pvalue > 1e-3
    )


def test_a_narrow_target_under_wide_motor_noise_is_still_aimed_at():
    """For a small width the chance of a hit is highest near a = exp(x - sigma_p² - width²)."""
    rng = np.random.default_rng(0)
    for sigma_r, sigma in zip(rng.uniform(0.3, 1, 60), rng.uniform(0.03, 0.2, 60), strict=True):
        actor = ba.Actor(
            "inverted_gaussian",
            sigma=sigma,
            sigma_0=9,
            mu_0=1,
            sigma_r=sigma_r,
            width=0.06,
            scale=1,
        )
        assert actor.action(1.0) == pytest.approx(np.exp(-(sigma**2) - 0.06**2), abs=0.01)


@pytest.mark.parametrize("solver", ["exact", "neural"])
def test_a_target_far_narrower_than_the_noise_is_aimed_at_the_beliefs_mode(solver):
    rng = np.random.default_rng(0)
    for sigma, sigma_r in rng.uniform(0.05, 0.35, (20, 2)):
        senses = {"sigma": sigma, "sigma_0": 99, "mu_0": 1, "sigma_r": sigma_r}
        actor = ba.Actor("inverted_gaussian", width=0.004, scale=1, solver=solver, **senses)
        assert actor.action(1.0) == pytest.approx(np.exp(-(sigma**2)), rel=2e-4)


def test_a_change_of_unit_only_rescales():
    own = {"sigma": 0.2, "sigma_0": 0.35, "sigma_r": 0.15, "beta": 0.9}
    metres = ba.Actor("inverted_gaussian+linear", mu_0=2, width=0.7, scale=1.5, **own)
    millimetres = ba.Actor("inverted_gaussian+linear", mu_0=2000, width=700, scale=1500, **own)
    assert millimetres.action([1000, 3000]) == pytest.approx(1000 * metres.action([1, 3]))
    assert millimetres.log_likelihood(2000, 1700) == pytest.approx(
        metres.log_likelihood(2, 1.7) - np.log(1000)
    )


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        ("quadratic+linear", {"beta": 0.8}, "needs a scale"),
        ("quadratic+linear", {"scale": 1}, "needs beta"),
        ("quadratic+linear", {"beta": 1.2, "scale": 1}, "at most 1"),
        ("quadratic", {"alpha": 2}, 'no parameter "alpha"'),
        ("quadratik", {}, 'Did you mean "quadratic"'),
    ],
)
def test_bad_actors_are_refused(cost, options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.Actor(cost, **SENSES, **options)


def test_bad_arrays_are_refused():
    actor = ba.Actor("quadratic", **SENSES)
    with pytest.raises(ba.InputError, match="number 2 is -1"):
        actor.action([1, -1])
    with pytest.raises(ba.InputError, match="2 stimuli but 3 responses"):
        actor.log_likelihood([1, 2], [1, 2, 3])
