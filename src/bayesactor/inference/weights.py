"""Importance weights: what they are worth, and equally weighted draws from them."""

import numpy as np


def scaled(log_weight: np.ndarray) -> np.ndarray:
    """Weights that sum to their effective number."""
    weight = np.exp(log_weight - log_weight.max())
    return weight * weight.sum() / (weight @ weight)


def pareto_k(log_weight: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):  # a tail of equal weights has no shape
        return float(array_stats.psislw(-log_weight)[1])


def resampled(log_weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Places, in order. Copies stay together, so that each value's ESS reflects its own weights."""
    cumulative = np.cumsum(scaled(log_weight))
    return np.searchsorted(cumulative, (rng.random() + np.arange(count)) / count * cumulative[-1])
