"""Which costs a design cannot tell apart, worked out from what each can predict.

Each fitted cost generates evenly spread trials on the design, and every other cost is fitted to
them. Two costs are equivalent if neither loses much on the other's trials.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesactor.actor.simulation import actions
from bayesactor.inference.accuracy import ladder
from bayesactor.inference.formulas import level_codes
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import typical_rows
from bayesactor.inference.samplers.climbing import Surface
from bayesactor.inference.study import Study
from bayesactor.inference.target import Target, valuation_of
from bayesactor.parameters.parts import Parts
from bayesactor.trials.grid import Grid
from bayesactor.trials.table import Trials

EQUIVALENT = 2.0  # expected loss in ELPD, well below what a clear difference needs
CHANGES = {
    "noise": "a second level of perceptual noise that shares the prior",
    "range": "a range of stimuli twice as wide on a log scale",
}
_TRIALS = 600
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])  # of the R2 low-discrepancy sequence
_PRONOUNCED = {"beta": -1.0, "asymmetry": 1.0}  # in prior sds, so that a faint effect is no excuse
_LOOSE = 9  # the priors' variances times this, so that they hardly bind


def expected_losses(fits: Mapping[str, Posterior], change: str = "") -> pd.DataFrame:
    """The ELPD that each column's cost would lose if the row's cost were true.

    It is worked out with the default actor's parts, and is missing where two actors' parts differ.
    """
    by_parts: dict[Parts, dict[str, Posterior]] = {}
    for name, fit in fits.items():
        by_parts.setdefault(fit.study.cost.parts, {})[name] = fit
    blocks = [
        _losses(own, change) if len(own) > 1 else pd.DataFrame(0.0, [*own], [*own])
        for own in by_parts.values()
    ]
    return pd.concat(blocks).loc[[*fits], [*fits]]


def _losses(fits: Mapping[str, Posterior], change: str) -> pd.DataFrame:
    sources = [(name, pronounced) for name in fits for pronounced in (False, True)]
    parts = [_ideal_trials(fits[name], pronounced, change) for name, pronounced in sources]
    table = pd.concat(
        [part.assign(subject=index) for index, part in enumerate(parts)], ignore_index=True
    )
    best = pd.DataFrame({name: _best_fits(fit.study, table, change) for name, fit in fits.items()})
    own = np.array([best.loc[index, name] for index, (name, _) in enumerate(sources)])
    return (
        (-best)
        .add(own, axis=0)
        .groupby(np.array([name for name, _ in sources]), sort=False)
        .max()
        .clip(lower=0)
    )


def equivalent_pairs(losses: pd.DataFrame) -> pd.DataFrame:
    return (losses < EQUIVALENT) & (losses.T < EQUIVALENT)


def _ideal_trials(fit: Posterior, pronounced: bool, change: str) -> pd.DataFrame:
    study, design = fit.study, fit.study.design
    used = study.trials.used.assign(level_=level_codes(design.factors, study.trials.used))
    rows = used.sort_values(["level_", "stimulus"]).iloc[
        np.linspace(0, len(used) - 1, _TRIALS).astype(int)
    ]
    t = np.median(fit.thinned(400).population_values_t(typical_rows(study)), axis=(0, 1))[
        rows["level_"]
    ]
    for name in _PRONOUNCED.keys() & design.blocks.keys() if pronounced else ():
        prior, column = study.priors[name], design.names.index(name)
        away = np.sign(t[:, column].mean() - prior.mean) if name == "asymmetry" else 1
        t[:, column] = prior.mean + _PRONOUNCED[name] * away * prior.sd
    values, noisier = valuation_of(study).values(t), np.arange(_TRIALS) % 2
    if change == "noise":
        values["sigma"] = values["sigma"] * np.where(noisier, 2, 0.5)
    stimulus = study.typical * (rows["stimulus"].to_numpy() / study.typical) ** (
        2 if change == "range" else 1
    )
    sensory, motor = ndtri((0.5 + np.arange(1, _TRIALS + 1)[:, None] * _STEPS) % 1).T
    action = study.scale * actions(
        getattr(fit.model, "plain", fit.model),
        values,
        stimulus / study.scale * np.exp(values["sigma"] * sensory),
    )
    # A trial on which the actor gives up becomes a slip, which every cost explains alike.
    response = np.where(action > 0, action * np.exp(values["sigma_r"] * motor), stimulus / 100)
    return rows.assign(stimulus=stimulus, response=response, noisier_=noisier)


def _best_fits(study: Study, table: pd.DataFrame, change: str) -> np.ndarray:
    """The highest log-likelihood for each source, on the scale of the real number of trials."""
    vary = {}
    design, plain = study.design, study.cost.plain
    for name in (
        name for name in plain.parameters if name in design.blocks or name not in study.priors
    ):
        factors = design.blocks[name].formula.factors if name in design.blocks else design.factors
        codes = level_codes(factors, table)
        codes = 2 * codes + table["noisier_"] if change == "noise" and name == "sigma" else codes
        if np.ptp(codes):
            table, vary[name] = table.assign(**{f"{name}_": codes}), f"C({name}_)"
    fix = {**study.settings.fix, "lapse": 0.01}
    vary.pop("lapse", None)
    settings = replace(
        study.settings, pooling="none", vary=vary, fix=fix, spread_by=None, solver="auto"
    )
    ideal = replace(
        study,
        cost=plain,
        trials=Trials(table, study.trials.columns),
        settings=settings,
        grid=Grid(),
    )
    target = Target.of(ideal, ladder(ideal)[0])
    share = len(study.trials.used) / _TRIALS
    target = replace(target, points=replace(target.points, count=share * target.points.count))
    variance, surface = target.hierarchy.own_variance, Surface(target, np.zeros(0))
    b = surface.climb(0 * variance[None], 0 * variance, variance / 4, steps=6)
    return surface.heights(surface.climb(b, 0 * variance, _LOOSE * variance, steps=30))[0]
