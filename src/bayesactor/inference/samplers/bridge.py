"""Filling in the valley between two modes of the population, so that the chains cross it often.

Draws from the valley then count for less, which leaves the posterior as it is.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

_BINS = 100
_BANDWIDTH = 0.15  # in sds
_ENDS = (0.03, 0.97)  # quantiles; a lone draw beyond them is no mode
_REAL = 0.6  # depth in log density that is more than chance
_OVERFILL = 1.4  # smoothing hides part of a valley
_HIGHEST = 3.0
_SLOPES = np.linspace(-1, 1, 201)[:, None]  # of the log density, for each bin


class Bridge(NamedTuple):
    """A bump in the log density of each of the population's parameters."""

    height: Any
    centre: Any
    width: Any

    @classmethod
    def none(cls, size: int) -> "Bridge":
        return cls(np.zeros(size), np.zeros(size), np.ones(size))

    @classmethod
    def at(cls, size: int, column: int, centre: float, width: float) -> "Bridge":
        """For a valley of unknown depth."""
        return cls(_HIGHEST * np.eye(size)[column], np.full(size, centre), np.full(size, width))

    @classmethod
    def over(cls, population: np.ndarray, weight: np.ndarray) -> "Bridge":
        """The deepest valley among these draws, if there is any. They are as (chain, draw)."""
        valleys = [_valley(own.ravel(), weight.ravel()) for own in np.moveaxis(population, -1, 0)]
        depth, centre, width = np.reshape(valleys, (-1, 3)).T
        deepest = (depth == depth.max(initial=0)) & (depth > _REAL)
        return cls(deepest * (_OVERFILL * depth).clip(max=_HIGHEST), centre, width)

    def raised(self, population: Any, xp: Any) -> Any:
        return self.height * xp.exp(-(((population - self.centre) / self.width) ** 2) / 2)


def _valley(draws: np.ndarray, weight: np.ndarray) -> tuple[float, float, float]:
    """Its depth below the least concave log density that covers this one, its place and width."""
    mass, edges = np.histogram(draws, _BINS, tuple(np.quantile(draws, _ENDS)), weights=weight)
    step, tilts = edges[1] - edges[0], _SLOPES * np.arange(_BINS)
    height = np.log(gaussian_filter1d(mass, _BANDWIDTH * draws.std() / step + 1) + 1e-9)
    cover = ((height - tilts).max(axis=1, keepdims=True) + tilts).min(axis=0)
    depth = cover - height
    flooded = np.flatnonzero(depth >= depth.max() / 2)
    flooded = flooded[abs(flooded - depth.argmax()) < len(flooded)]
    return depth.max(), edges[flooded].mean() + step / 2, step * (1 + len(flooded) / 2)
