"""How stable each parameter is within a subject (docs/conditions.md, "Reliability")."""

import numpy as np
import pandas as pd

from bayesactor.errors import InputError
from bayesactor.inference.formulas import Factor, factor_of
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import subject_rows
from bayesactor.inference.study import Study
from bayesactor.inference.summary import INTERVAL, PRIOR_DRIVEN, narrowing

_FEWEST_SUBJECTS = 3


def repeated_factor(study: Study, column: str) -> Factor:
    factor = factor_of(column, study.trials)
    seen = study.trials.used.groupby("subject")[factor.column].nunique()
    if (seen == len(factor.levels)).sum() < _FEWEST_SUBJECTS:
        raise InputError(
            f'Reliability needs {_FEWEST_SUBJECTS} subjects with every level of "{column}".'
        )
    return factor


def reliability(posterior: Posterior, factor: Factor) -> pd.DataFrame:
    prior, table = Posterior.prior(posterior.study, 2000), []
    for name, block in posterior.study.design.blocks.items():
        if factor in block.within:
            after, before = (_consistency(draws, name, factor) for draws in (posterior, prior))
            (low, high), wide = np.quantile(after, INTERVAL), np.quantile(before, INTERVAL)
            driven = bool(narrowing(np.array([low, high]), wide) < PRIOR_DRIVEN)
            table.append((name, np.median(after), low, high, *wide, driven))
    columns = ["parameter", "icc", "low", "high", "prior_low", "prior_high", "prior_driven"]
    return pd.DataFrame(table, columns=columns)


def _consistency(posterior: Posterior, name: str, factor: Factor) -> np.ndarray:
    """The intraclass correlation ICC(3,1) of the subjects' t, for each draw."""
    design, draws = posterior.study.design, posterior.draws.flat()
    rows = subject_rows(posterior.study, design.blocks[name].formula.factors)
    t = design.map_of(rows).only(design.names.index(name)).t(draws.b, draws.effects)[..., 0]
    means = pd.DataFrame(t.T).groupby([design.subject_codes(rows), factor.codes(rows)]).mean()
    count = len(factor.levels)
    complete = means[means.groupby(level=0)[0].transform("size") == count]
    t = complete.to_numpy().reshape(-1, count, len(draws.b))
    t = t - t.mean(axis=0)
    subjects = count * (t.mean(axis=1) ** 2).sum(axis=0)
    residual = ((t - t.mean(axis=1, keepdims=True)) ** 2).sum(axis=(0, 1)) / (count - 1)
    return (subjects - residual) / (subjects + (count - 1) * residual)
