import numpy as np
import pandas as pd
import pytest

import bayesactor as ba
from bayesactor.inference.accuracy import ladder
from bayesactor.inference.merging import Merged
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import quantities
from bayesactor.inference.request import study_from
from bayesactor.inference.target import Target

NOISES = {
    "sigma_r": 0.1,
    "sigma_r[group=patient]": 0.15,
    "sigma_r[session=pre]": 0.12,
    "sigma_r[group=patient,session=pre]": 0.36,
}
# In `quadratic`, with these fixed, sigma_r is the spread of the log responses.
FIXED = {"sigma": 0.05, "sigma_0": 0.5, "lapse": 0}
FORMULA = "sigma_r ~ group*session + age"


@pytest.fixture(scope="module")
def clinic():
    return ba.simulate(
        "quadratic",
        stimuli=[1, 2, 3],
        repeats=20,
        subjects=16,
        within={"session": ["pre", "post"]},
        between={"age": [20, 35, 50, 65], "group": ["patient", "control"]},
        values=NOISES | {"sigma_r[age]": 0.01} | FIXED,
        spread={"sigma_r": 0.1},
    ).drop(index=range(1800, 1830))


@pytest.fixture(scope="module")
def clinic_fit(clinic):
    lacking = clinic[(clinic["subject"] != "s03") | (clinic["session"] == "pre")]
    return ba.fit(lacking, "quadratic", vary=FORMULA, fix=FIXED, spread_by="group")


def assert_recovered(row, truth):
    assert abs(np.log(row["median"] / truth)) < 3.5 * row["sd"] / row["mean"]
    assert not row["low"] < 1 < row["high"]


def test_effects_are_recovered_under_the_right_labels(clinic_fit):
    assert clinic_fit.diagnostics["trustworthy"]
    table = clinic_fit.contrast("sigma_r").set_index("contrast")
    assert_recovered(table.loc["patient vs control"], np.sqrt(1.5 * 3))
    assert_recovered(table.loc["pre vs post"], np.sqrt(1.2 * 2.4))
    assert_recovered(table.loc["(patient vs control) × (pre vs post)"], 2)
    assert_recovered(table.loc["per unit of age"], np.exp(0.01))
    assert_recovered(clinic_fit.contrast("sigma_r", "group", at={"session": "pre"}).iloc[0], 3)
    assert set(table["could_also_be"]) == {"sigma, sigma_0"}
    assert clinic_fit.contrast("variability", "group", rope=(1.5, 3))["p_within"][0] > 0.9


def test_row_order_and_a_covariates_unit_do_not_matter(clinic_fit):
    rows = clinic_fit.trials.used[["subject", "stimulus", "response", "session", "group", "age"]]
    months = rows.sample(frac=1, random_state=1).assign(age=lambda table: 12 * table["age"])
    first = clinic_fit.contrast("sigma_r").set_index("contrast")
    second = (
        ba.fit(months, "quadratic", vary=FORMULA, fix=FIXED, spread_by="group")
        .contrast("sigma_r")
        .set_index("contrast")
    )
    second.loc["per unit of age", "median"] **= 12
    assert (
        abs(first["median"] - second["median"]) < 4 * 1.25 * first["sd"] * np.sqrt(2 / 400)
    ).all()


def test_a_lacking_level_has_no_row_and_groups_have_own_spreads(clinic_fit):
    summary, posterior = clinic_fit.summary(), clinic_fit.datatree["posterior"]
    assert summary.query("parameter == 'sigma_r' and subject == 's03'")["session"].tolist() == [
        "pre"
    ]
    assert posterior["sigma_r"].sel(subject="s03", session="post").isnull().all()
    assert posterior["sigma_r_spread"].dims == ("chain", "draw", "group")


def test_effects_without_pooling(clinic):
    fit = ba.fit(
        clinic[clinic["subject"] <= "s08"],
        "quadratic",
        vary="sigma_r ~ group*session",
        fix=FIXED,
        pooling="none",
    )
    assert_recovered(fit.contrast("sigma_r", "group:session").iloc[0], 2)


def test_a_covariate_may_change_from_trial_to_trial():
    design = {"within": {"contrast": [1, 2, 4, 8]}, "subjects": 4, "stimuli": [1, 2], "repeats": 20}
    trials = ba.simulate(
        "quadratic", values={"sigma_r": 0.2, "sigma_r[contrast]": -0.15} | FIXED, **design
    )
    fit = ba.fit(trials, "quadratic", vary="sigma_r ~ contrast", fix=FIXED)
    assert fit.diagnostics["trustworthy"]
    assert_recovered(
        fit.contrast("sigma_r").set_index("contrast").loc["per unit of contrast"], np.exp(-0.15)
    )


def test_merged_cells_keep_each_trials_likelihood(study, monkeypatch):
    trials = study.assign(hint=np.random.default_rng(0).lognormal(size=len(study)).round(1) + 1)
    own = study_from(trials, "quadratic+linear", {"vary": ["sigma", "mu_0 ~ condition*log(hint)"]})
    draws, model = own.design.prior_draws(5, np.random.default_rng(0)), ladder(own)[3]

    def densities():
        target = Target.of(own, model)
        found = target.log_densities(target.cell_map.t(draws.b, draws.effects))
        return len(target.cell_map.subject), found[:, target.points.of_trial]

    count, merged = densities()
    separate = Merged(own.design.cell_of_trial, own.design.cell_map, ())
    monkeypatch.setattr("bayesactor.inference.target.merged_cells", lambda _: separate)
    assert count == 16 and densities()[0] > 300
    assert merged == pytest.approx(densities()[1], abs=0.01)


def test_the_priors_of_effects_are_as_documented(study):
    three = study.assign(condition=np.array(["a", "b", "c"])[study["trial"] % 3])
    three.loc[three["condition"] == "c", ["stimulus", "response"]] *= 2
    prior = Posterior.prior(study_from(three, "quadratic", {}), 40_000)
    t = {
        quantity.name: quantity.t[0]
        for quantity in quantities(prior.study, prior.model, prior.draws)
    }
    population = t["sigma_population"]
    assert np.cov(population.T) == pytest.approx(0.8**2 * (1 + np.eye(3) - 1 / 3), abs=0.03)
    between, within = (median**2 * np.exp(2 * sd**2) for median, sd in ((0.32, 0.5), (0.2, 0.8)))
    assert np.cov((t["sigma"][:, :3] - population).T) == pytest.approx(
        between + within * np.eye(3), abs=0.02
    )
    means = np.log(three["stimulus"]).groupby(three["condition"]).mean()
    assert np.diff(t["mu_0_population"].mean(axis=0)) == pytest.approx(np.diff(means), abs=0.02)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("sigma ~ grop", 'no column "grop". Did you mean "group"'),
        ("sigma ~ group + twin", "twin is confounded"),
        ("sigma ~ group:session", r"Write group\*session"),
        ("sigma ~ gappy", 'row 3: the column "gappy" is empty'),
        ("sigma ~ log(centred)", "not a finite number"),
        ("sigma ~ age + exec('1/0')", "not allowed in a formula"),
        ("sigma ~ age +", "not valid"),
        ("sigma:trial", "more than 30 levels"),
        ("sigma", 'no column "condition"'),
    ],
)
def test_bad_designs_name_the_cause(clinic, vary, message):
    table = clinic.assign(
        twin=clinic["group"],
        gappy=clinic["age"].mask(clinic.index == 2),
        centred=clinic["age"] - 40,
    )
    with pytest.raises(ba.InputError, match=message):
        study_from(table, "quadratic", {"vary": vary})


def test_reliability_tells_a_trait_from_a_state():
    design = {
        "stimuli": [1, 2, 3],
        "repeats": 30,
        "subjects": 16,
        "values": FIXED,
        "spread": {"sigma_r": 0.5},
    }
    sessions = [ba.simulate("quadratic", seed=seed, **design) for seed in (0, 1)]
    trait = sessions[0].assign(session=sessions[0]["trial"] % 2)
    state = pd.concat([table[::2].assign(session=index) for index, table in enumerate(sessions)])
    stable, unstable = (
        ba.fit(t, "quadratic", fix=FIXED, vary="sigma_r:session").reliability("session").iloc[0]
        for t in (trait, state)
    )
    assert stable["low"] > 0.8 and unstable["high"] < 0.7


def test_reliability_refits_if_nothing_varies_by_the_column(clinic):
    few = clinic[clinic["subject"] <= "s04"].rename(columns={"session": "the session"})
    fit = ba.fit(few, "quadratic", fix=FIXED, pooling="none")
    assert fit.reliability("the session")["parameter"].tolist() == ["mu_0", "sigma_r"]


def test_a_refit_keeps_its_scale():
    values = {"sigma": 0.1, "sigma_0": 0.1, "sigma_r": 0.1, "lapse": 0}
    trials = ba.simulate("quadratic", stimuli=[2, 2.5, 3], repeats=5, values=values)
    fit = ba.fit(trials, "quadratic", priors="thesis", max_draws=100)
    assert fit.refit(priors="default").scale == 1


def test_predictions_follow_the_true_actor(study, study_fit):
    table = pd.DataFrame({"subject": "s02", "condition": ["clear", "dim"], "stimulus": 4.0})
    for row in study_fit.predict(table).itertuples():
        true = study.query("subject == 's02' and condition == @row.condition").iloc[0]
        own = {name: true[f"true_{name}"] for name in study_fit.study.priors}
        responses = ba.Actor("quadratic+linear", scale=study_fit.scale, **own).simulate(
            np.full(4000, 4.0)
        )["response"]
        assert row.median == pytest.approx(responses.median(), rel=0.08)
        assert 0.88 < responses.between(row.low, row.high).mean() < 0.99
    everyone, stranger = study_fit.predict([1, 2]), study_fit.predict([1, 2], new_subject=True)
    assert (len(everyone), len(stranger)) == (32, 4)
    assert (stranger["high"] / stranger["low"]).mean() > (
        everyone["high"] / everyone["low"]
    ).median()
