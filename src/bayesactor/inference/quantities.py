"""From coefficients to everything that a fit reports, under the user's own labels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.actor.batches import elementwise
from bayesactor.actor.model import Model
from bayesactor.actor.points import NARROWEST, Anchor
from bayesactor.inference.coefficients import CellMap, Draws
from bayesactor.inference.design import Design
from bayesactor.inference.formulas import Factor, Formula, level_codes
from bayesactor.inference.study import Study
from bayesactor.inference.target import valuation_of

BEHAVIOUR = ("slope", "bias", "variability")
SUMMARY_COLUMNS = (
    *("mean", "sd", "median", "low", "high", "ess_bulk", "ess_tail", "r_hat"),
    *("prior_low", "prior_high", "narrowing", "prior_driven"),
)
_CELL_DRAWS_AT_A_TIME = 200_000


@dataclass(frozen=True, eq=False)
class Quantity:
    """`t` has the draws' axes, then one for the rows; `link` leads to natural units."""

    name: str
    levels: dict[str, Sequence]  # of each dimension
    codes: np.ndarray  # (rows, dimensions)
    t: np.ndarray
    link: Callable[[np.ndarray], np.ndarray] = np.asarray

    @property
    def values(self) -> np.ndarray:
        return self.link(self.t)

    @property
    def labels(self) -> pd.DataFrame:
        columns = {
            name: pd.Series([levels[code] for code in codes], dtype=object)
            for (name, levels), codes in zip(self.levels.items(), self.codes.T, strict=True)
        }
        return pd.DataFrame({"parameter": [self.name] * len(self.codes), **columns})


def dimension(column: str, design: Design) -> str:
    """A column's name in a form that netCDF allows, and that nothing else has."""
    name = re.sub(r"\W+", "_", column).strip("_") or "level"
    taken = {"chain", "draw", "parameter", *SUMMARY_COLUMNS, *BEHAVIOUR, *design.names}
    columns = [variable.column for variable in design.variables]
    for earlier in columns[: columns.index(column)] if column in columns else columns:
        taken.add(dimension(earlier, design))
    while name in taken:
        name += "_level"
    return name


def quantities(study: Study, model: Model, draws: Draws) -> list[Quantity]:
    design = study.design
    found = [*_population(design, draws)] if design.pooled else []

    @cache
    def laid_out(*factors: Factor) -> tuple[pd.DataFrame, CellMap, Any]:
        rows = subject_rows(study, factors)
        return rows, design.map_of(rows), _axes(design, rows, factors)

    for name, block in design.blocks.items():
        _, cells, (levels, codes) = laid_out(*block.formula.factors)
        t = cells.only(design.names.index(name)).t(draws.b, draws.effects)[..., 0]
        found.append(Quantity(name, levels, codes, t, block.prior.value))
    (rows, cells, (levels, codes)), flat = laid_out(*design.factors), draws.flat()
    step = max(1, _CELL_DRAWS_AT_A_TIME // len(rows))
    parts = (flat.take(np.s_[at : at + step]) for at in range(0, len(flat.b), step))
    described = [behaviour(study, model, cells.t(part.b, part.effects), rows) for part in parts]
    stacked = np.concatenate(described, axis=1).reshape(3, *draws.b.shape[:2], -1)
    return found + [
        Quantity(name, levels, codes, t) for name, t in zip(BEHAVIOUR, stacked, strict=True)
    ]


def behaviour(study: Study, model: Model, t: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """The slope, bias and variability of these actors, around each row's stimuli."""
    centre, sd = rows["log_stimulus"].to_numpy() - np.log(study.scale), rows["log_sd"].to_numpy()
    values = valuation_of(study).values(t)
    return elementwise(type(model).behaviour, model, values, Anchor(centre, sd, centre, sd))


def subject_rows(
    study: Study, factors: Sequence[Factor], trials: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each subject's observed levels, with its mean covariates and its stimuli's centre and sd."""
    design, used = study.design, study.trials.used if trials is None else trials
    keys = [design.subject_codes(used), *(factor.codes(used) for factor in factors)]
    group = used.groupby(keys).ngroup().to_numpy()
    rows = used.iloc[np.unique(group, return_index=True)[1]].reset_index(drop=True)
    for covariate in (v for v in design.variables if not isinstance(v, Factor)):
        mean = np.bincount(group, covariate.numbers(used)) / np.bincount(group)
        if all(factor.column != covariate.column for factor in design.factors):
            rows[covariate.column] = [
                covariate.at((m - covariate.mean) / covariate.sd) for m in mean
            ]
    return rows.assign(**stimulus_ranges(used, group).to_dict("list"))


def stimulus_ranges(trials: pd.DataFrame, group: np.ndarray) -> pd.DataFrame:
    logs = np.log(trials["stimulus"]).groupby(group)
    return pd.DataFrame({"log_stimulus": logs.mean(), "log_sd": logs.std(ddof=0).clip(NARROWEST)})


def typical_rows(study: Study) -> pd.DataFrame:
    """Every combination of all factors' levels, with the range of its stimuli."""
    design, used = study.design, study.trials.used
    rows, code = level_rows(design.formula), level_codes(design.factors, used)
    overall = stimulus_ranges(used, 0 * code).iloc[0]
    return rows.join(stimulus_ranges(used, code).reindex(rows.index).fillna(overall))


def level_rows(formula: Formula) -> pd.DataFrame:
    """Every combination of the factors' levels, at the covariates' means."""
    combinations = list(product(*(factor.levels for factor in formula.factors)))
    rows = pd.DataFrame(combinations, columns=[f.column for f in formula.factors], dtype=object)
    return rows.assign(**{c.column: c.at(0) for c in formula.covariates if c.column not in rows})


def _population(design: Design, draws: Draws) -> list[Quantity]:
    found, spreads = [], np.log(design.hierarchy.spreads(draws.log_spreads))
    for name, block in design.blocks.items():
        rows = level_rows(block.formula)
        axes = _axes(design, rows, block.formula.factors)
        t = design.population_t(name, rows, draws.effects)
        found.append(Quantity(f"{name}_population", *axes, t, block.prior.value))
        for covariate in block.formula.covariates:
            moved = rows.assign(**{covariate.column: covariate.at(1)})
            change = (design.population_t(name, moved, draws.effects) - t) / covariate.sd
            per = dimension(covariate.name, design)
            found.append(Quantity(f"{name}_per_{per}", *axes, change))
        for within, suffix in ((False, "spread"), (True, "level_spread")):
            own = [i for i, spread in enumerate(design.spreads) if spread[:2] == (name, within)]
            groups = [design.groups] if design.groups and not within else []
            axes = _axes(design, level_rows(Formula(tuple((g,) for g in groups))), groups)
            found += [Quantity(f"{name}_{suffix}", *axes, spreads[..., own], np.exp)] * bool(own)
    return found


def _axes(
    design: Design, rows: pd.DataFrame, factors: Sequence[Factor]
) -> tuple[dict[str, Sequence], np.ndarray]:
    levels: dict[str, Sequence] = {dimension(f.column, design): f.levels for f in factors}
    codes = [factor.codes(rows) for factor in factors]
    if "subject" in rows:
        levels, codes = {"subject": design.subjects, **levels}, [design.subject_codes(rows), *codes]
    return levels, np.array(codes, int).reshape(len(levels), len(rows)).T
