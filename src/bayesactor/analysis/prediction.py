"""Responses that the fitted actors would give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.actor.arrays import magnitudes
from bayesactor.actor.simulation import simulate_trials
from bayesactor.errors import InputError
from bayesactor.inference.circumstances import with_cue_labels
from bayesactor.inference.formulas import Factor
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import subject_rows
from bayesactor.inference.study import Study
from bayesactor.inference.summary import INTERVAL
from bayesactor.inference.target import valuation_of
from bayesactor.trials.table import Trials

_AT_A_TIME = 500_000  # draws times rows


def predict(
    posterior: Posterior, given: Any, new_subject: bool, seed: int, summary: bool
) -> pd.DataFrame:
    study = posterior.study
    rows = _complete(study, given, new_subject)
    cues = [study.trials.column(cue) for cue in study.cost.parts.cues]
    conflicts = [
        np.log(rows[c] / rows["stimulus"]).fillna(0).to_numpy(float) for c in cues if c in rows
    ]
    responses = simulate_rows(posterior, rows, np.random.default_rng(seed), features=conflicts)
    rows = rows[
        [
            c
            for c in ("subject", *(v.column for v in study.design.variables), "stimulus")
            if c in rows
        ]
    ]
    if not summary:
        long = rows.iloc[np.tile(np.arange(len(rows)), len(responses))].reset_index(drop=True)
        return long.assign(
            draw=np.repeat(np.arange(len(responses)), len(rows)), response=responses.ravel()
        )
    low, median, high = response_quantiles(study, responses, [INTERVAL[0], 0.5, INTERVAL[1]])
    return rows.assign(median=median, low=low, high=high, gave_up=(responses == 0).mean(axis=0))


def response_quantiles(study: Study, responses: np.ndarray, levels: list[float]) -> np.ndarray:
    """Over the draws; of the positive responses, unless zeros count as giving up."""
    ordered, count = np.sort(responses, axis=0), len(responses)
    skipped = (responses == 0).sum(axis=0) * (study.settings.zeros != "gave-up")
    places = skipped + np.array(levels)[:, None] * (count - 1 - skipped)
    return np.take_along_axis(ordered, places.round().astype(int).clip(0, count - 1), axis=0)


def simulate_rows(
    posterior: Posterior,
    rows: pd.DataFrame,
    rng: np.random.Generator,
    common_noise: bool = False,
    features: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """A response for each draw and row. Rows without a subject are a new subject's.

    Without `features`, cues agree, and a learning prior stands where it does on a typical trial.
    """
    study, draws = posterior.study, posterior.draws.flat()
    study.cost.require_actor()
    valuation, design, parts = valuation_of(study), study.design, []
    stranger = None if "subject" in rows else rng.normal(size=draws.b[:, 0].shape)
    step = max(1, _AT_A_TIME // len(draws.b))
    for at in range(0, len(rows), step):
        part, own = rows[at : at + step], [feature[at : at + step] for feature in features]
        if stranger is None:
            keys = ["subject", *(variable.column for variable in design.variables)]
            cell = part.groupby(keys, sort=False).ngroup().to_numpy()
            t = design.map_of(part.drop_duplicates(keys)).t(draws.b, draws.effects)
        else:
            cell, t = np.arange(len(part)), _new_subject(posterior, part, stranger)
        values = {name: value[:, cell] for name, value in valuation.values(t).items()}
        stimulus = part["stimulus"].to_numpy(float)
        parts.append(
            simulate_trials(
                posterior.model, values, stimulus, study.scale, rng, common_noise, own
            ).response
        )
    return np.concatenate(parts, axis=1)


def _new_subject(posterior: Posterior, rows: pd.DataFrame, z: np.ndarray) -> np.ndarray:
    design, draws = posterior.study.design, posterior.draws.flat()
    like = np.zeros(len(rows), int)  # a subject with the same spreads
    if design.groups:
        groups = design.groups.codes(design.cells.drop_duplicates("subject"))
        like = np.unique(groups, return_index=True)[1][design.groups.codes(rows)]
    sd = np.sqrt(design.hierarchy.moments(draws.effects, draws.log_spreads)[1])[:, like]
    own = design.map_of(rows.assign(subject=design.subjects[0]))
    typical = posterior.population_values_t(rows).reshape(len(z), len(rows), -1)
    return typical + (own.own * sd * z[:, None]) @ own.own_parameter


def _complete(study: Study, given: Any, new_subject: bool) -> pd.DataFrame:
    """With every subject and level that the table leaves open, and covariates at their means."""
    design = study.design
    if not isinstance(given, pd.DataFrame):
        given = pd.DataFrame({"stimulus": magnitudes("stimulus", given).ravel()})
    own_names = {str(own).casefold(): role for role, own in study.trials.columns.items()}
    given = given.rename(columns=lambda name: own_names.get(str(name).casefold(), name))
    if "stimulus" not in given:
        raise InputError(f'The table needs a column "{study.trials.columns["stimulus"]}".')
    rows = given.assign(stimulus=magnitudes("stimulus", given["stimulus"])).reset_index(drop=True)
    if any(study.trials.column(cue) in rows for cue in study.cost.parts.cues):
        own = rows.assign(source_file="table", source_row=rows.index + 1, set_aside="")
        rows = with_cue_labels(Trials(own, {}), study.cost.parts).table
    factors = list(dict.fromkeys([*design.factors, *filter(None, [design.groups])]))
    if new_subject and not design.pooled:
        raise InputError("Only a hierarchical fit of several subjects can predict a new subject.")
    rows = rows.drop(columns="subject", errors="ignore") if new_subject else rows
    for factor in [Factor("subject", tuple(design.subjects)), *factors]:
        if factor.column in rows:
            rows[factor.column] = pd.Series(
                np.array(factor.levels, object)[factor.codes(rows)], dtype=object
            )
    for covariate in (c for c in design.formula.covariates if c.column in rows):
        if not np.isfinite(covariate.numbers(rows)).all():
            raise InputError(f"Every value of {covariate.name} must be a finite number.")
    columns = list({f.column for f in factors} | {c.column for c in design.formula.covariates})
    if new_subject:
        for factor in (f for f in factors if f.column not in rows):
            rows = pd.DataFrame({factor.column: factor.levels}, dtype=object).merge(
                rows, how="cross"
            )
        return rows.assign(
            **{c.column: c.at(0) for c in design.formula.covariates if c.column not in rows}
        )
    open_factors = [factor for factor in design.factors if factor.column not in rows]
    known = subject_rows(study, open_factors)[["subject", *(c for c in columns if c not in rows)]]
    return rows.merge(known, on="subject") if "subject" in rows else known.merge(rows, how="cross")
