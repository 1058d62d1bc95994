"""Ranking models by their trials' leave-one-out scores."""

import numpy as np
import pandas as pd

_CLEAR = 4.0  # ELPD


def difference(
    scores: pd.DataFrame, subject: pd.Series, first: str, second: str
) -> tuple[float, float, float]:
    """The first's lead in ELPD, its standard error, and that error clustered by subject."""
    lead = scores[first] - scores[second]
    errors = [
        np.sqrt(len(part) * part.var()) if len(part) > 1 else 0.0
        for part in (lead, lead.groupby(subject).sum())
    ]
    return float(lead.sum()), float(errors[0]), float(errors[1])


def clearly_beats(scores: pd.DataFrame, subject: pd.Series, first: str, second: str) -> bool:
    lead, *errors = difference(scores, subject, first, second)
    return lead > max(_CLEAR, 2 * max(errors))


def rank(scores: pd.DataFrame, subject: pd.Series) -> pd.DataFrame:
    """`scores` has a row for each trial and a column for each model. Best first."""
    totals = scores.sum().sort_values(ascending=False)
    behind = np.array([difference(scores, subject, totals.index[0], name) for name in totals.index])
    return pd.DataFrame(
        {
            "model": totals.index,
            "elpd": totals.to_numpy(),
            "se": np.sqrt(len(scores) * scores[totals.index].var(ddof=0).to_numpy()),
            "elpd_diff": behind[:, 0],
            "dse": behind[:, 1],
            "dse_clustered": behind[:, 2],
            "weight": stacking_weights(scores[totals.index].to_numpy()),
        }
    )


def stacking_weights(scores: np.ndarray) -> np.ndarray:
    """The mixture of the models with the highest leave-one-out score."""
    from scipy.optimize import minimize

    densities, count = np.exp(scores - scores.max(axis=1, keepdims=True)), scores.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # The linear term makes the weights sum to 1 at the minimum.
        mixed = densities @ weights + 1e-300
        return len(mixed) * weights.sum() - np.log(mixed).sum(), len(mixed) - densities.T @ (
            1 / mixed
        )

    start, bounds = np.full(count, 1 / count), [(1e-12, 1)] * count
    weights = minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x
    return (weights / weights.sum()).round(6)
