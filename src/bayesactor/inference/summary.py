"""The summary table: one row for each posterior value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesactor.inference.diagnostics import Convergence
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import SUMMARY_COLUMNS, Quantity, quantities
from bayesactor.inference.study import Study

INTERVAL = (0.025, 0.975)
_PRIOR_DRAWS = 2000
PRIOR_DRIVEN = 0.5  # the data narrowed the prior's interval by less than this share


def summarise(study: Study, found: Sequence[Quantity], convergence: Convergence) -> pd.DataFrame:
    prior = Posterior.prior(study, _PRIOR_DRAWS)
    priors = quantities(study, prior.model, prior.draws)
    table = pd.concat(map(_rows, found, priors), ignore_index=True).assign(**convergence._asdict())
    labels = dict.fromkeys(["parameter", "subject", "condition", *table.columns])
    return table.reindex(
        columns=[*(c for c in labels if c not in SUMMARY_COLUMNS), *SUMMARY_COLUMNS]
    )


def describe(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Over the first two axes, chain and draw."""
    low, median, high = np.quantile(draws, [INTERVAL[0], 0.5, INTERVAL[1]], axis=(0, 1))
    mean, sd = draws.mean(axis=(0, 1), dtype=float), draws.std(axis=(0, 1), dtype=float)
    return {"mean": mean, "sd": sd, "median": median, "low": low, "high": high}


def narrowing(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The share of the prior's interval that the data removed."""
    kept = np.minimum(after[1], before[1]) - np.maximum(after[0], before[0])
    return 1 - kept.clip(0) / np.ptp(before, axis=0).clip(1e-12)


def _rows(posterior: Quantity, prior: Quantity) -> pd.DataFrame:
    after, before = (np.quantile(q.t, INTERVAL, axis=(0, 1)) for q in (posterior, prior))
    narrowed = narrowing(after, before)
    prior_low, prior_high = prior.link(before)
    return posterior.labels.assign(
        **describe(posterior.values),
        prior_low=prior_low,
        prior_high=prior_high,
        narrowing=narrowed,
        prior_driven=narrowed < PRIOR_DRIVEN,
    )
