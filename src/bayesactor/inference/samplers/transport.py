"""How each subject's z shifts and stretches as the population moves, learned from the chains.

A chart is exact only for a Gaussian likelihood. What it misses leaves noise in the population's
gradient, which holds the population in place (docs/numerics.md, "Coordinates").
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

_MOST_STRETCH = 3.0  # in logs


class Transport(NamedTuple):
    """The chart's z is `offset + scale·z`; both are plain at the population `origin`."""

    origin: Any
    pivot: Any  # (subjects, coefficients)
    shift: Any  # (subjects, coefficients, population)
    stretch: Any

    @classmethod
    def none(cls, subjects: int, size: int, population: int) -> "Transport":
        slopes = np.zeros((subjects, size, population))
        return cls(np.zeros(population), np.zeros((subjects, size)), slopes, slopes)

    @classmethod
    def fitted(
        cls,
        population: np.ndarray,
        z: np.ndarray,
        by_z: np.ndarray,
        by_population: np.ndarray,
        weight: np.ndarray,
    ) -> "Transport":
        """The one that leaves the least variance in each subject's pull on the population.

        The draws run along the first axis. The gradients are in the chart's own z.
        """
        pivot, pulls = z.mean(axis=0), weight * by_population
        features = np.concatenate([by_z, (z - pivot) * by_z + 1], axis=-1)
        features, pulls = (weight * features).swapaxes(0, 1), pulls - pulls.mean(axis=0)
        count, across = features.shape[-1], features.swapaxes(1, 2)
        ridge = 1 + count / (2 * len(z)) * (across @ features)
        slopes = np.linalg.solve(
            across @ features + ridge * np.eye(count), -across @ pulls.swapaxes(0, 1)
        )
        shift, stretch = np.split(slopes, 2, axis=1)
        return cls(population.mean(axis=0), pivot, shift, stretch)

    def given(self, population: Any) -> tuple[Any, Any]:
        """The offset and the scale."""
        shift, stretch = (
            slopes @ (population - self.origin) for slopes in (self.shift, self.stretch)
        )
        scale = jnp.exp(stretch.clip(-_MOST_STRETCH, _MOST_STRETCH))
        return shift + (1 - scale) * self.pivot, scale
