"""Integrating the subjects out along one line each, so that they no longer hold the population.

That frees a parameter which most subjects bound on one side only, such as a negligible motor
noise (docs/numerics.md, "Sampling").
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.inference.samplers.density import Landscape

_STEPS = 24  # of the population's random walk
_LONGEST = 2.0  # step, in posterior sds
_SHORTEST = 0.05  # as a share of that
_WIDTH = 0.7  # of a line's logistic distribution, in the subject's sds
_LAG = 5  # draws, over which a parameter that is worth sliding keeps much of its value


class Slide(NamedTuple):
    """Each subject's line in u, with a logistic distribution along it; the population's steps."""

    direction: Any
    centre: Any
    width: Any
    steps: Any
    log_uniform: Any

    def beside(self, u: Array, count: int) -> Array:
        """The places that cut the distribution into equal shares, together with u."""
        own = self._place(u)
        shares = (jax.nn.sigmoid(own) + np.arange(1, count + 1)[:, None] / (count + 1)) % 1
        move = self.width * (jnp.log(shares / (1 - shares)).clip(-17, 17) - own)
        return u + move[..., None] * self.direction

    def log_density(self, u: Array) -> Array:
        return -jax.nn.softplus(self._place(u)) - jax.nn.softplus(-self._place(u))

    def walked(self, log_density: Callable[[Array], Array], population: Array) -> Array:
        def step(point: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[Any, None]:
            (place, height), (move, log_uniform) = point, given
            tried = place + move, log_density(place + move)
            return jax.tree.map(
                partial(jnp.where, log_uniform < tried[1] - height), tried, point
            ), None

        start = population, log_density(population)
        return lax.scan(step, start, (self.steps, self.log_uniform))[0][0]

    def _place(self, u: Array) -> Array:
        return ((u * self.direction).sum(axis=-1) - self.centre) / self.width


def slowness(land: Landscape, population: np.ndarray) -> np.ndarray:
    """Of each parameter, from 0 to 1: high if the population is slow though its subjects are free.

    The draws are as (chain, draw).
    """
    flat = np.concatenate(population).astype(float)
    change = ((population[:, _LAG:] - population[:, :-_LAG]) ** 2).mean(axis=(0, 1))
    kept = (1 - change / (2 * flat.var(axis=0) + 1e-12)).clip(0.01)
    _, variance = land.hierarchy.moments(*land.parts(flat.mean(axis=0)))
    free = np.median(1 / (1 + land.chart.uncoupled().curvature * variance), axis=0)
    own = (land.cells.own_parameter.T * (2 * free).clip(max=1)).max(axis=1)
    return own * (land.population_parameter.T * kept).max(axis=1) + 1e-3


class Lines(NamedTuple):
    """For each parameter, along the first axis."""

    share: np.ndarray  # of the slides
    direction: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    root: np.ndarray  # of the covariance of its effects and spreads

    @classmethod
    def still(cls, land: Landscape) -> "Lines":
        """Until there are draws to learn from."""
        zeros, size = 0 * land.chart.centre[None], len(land.population_parameter)
        return cls(np.ones(1), zeros, zeros[..., 0], 1 + zeros[..., 0], np.zeros((1, size, size)))

    @classmethod
    def of(cls, land: Landscape, population: np.ndarray, u: np.ndarray) -> "Lines":
        """From the population as (chain, draw), and points that the subjects have been to."""
        flat, owner = np.concatenate(population).astype(float), land.population_parameter.T
        covariance = np.cov(flat.T) * owner[:, None] * owner[..., None]
        root = np.linalg.cholesky(covariance + 1e-9 * np.eye(flat.shape[1])) * owner[..., None]

        mean_map = land.hierarchy.mean_map
        widest = np.linalg.eigh(covariance[:, : mean_map.shape[2], : mean_map.shape[2]])[1][..., -1]
        direction = np.einsum("jdk,pk->pjd", mean_map, widest)
        direction /= np.linalg.norm(direction, axis=-1, keepdims=True).clip(1e-6)
        along = np.einsum("njd,pjd->npj", u, direction)

        need = slowness(land, population) ** 4
        width = _WIDTH * along.std(axis=0) + 1e-3
        return cls(need / need.sum(), direction, along.mean(axis=0), width, root)

    def draw(self, count: int, rng: np.random.Generator) -> Slide:
        chosen = rng.choice(len(self.share), count, p=self.share)
        direction, centre, width, root = (part[chosen] for part in self[1:])
        sizes = _LONGEST * _SHORTEST ** rng.random((count, _STEPS, 1))
        steps = sizes * rng.normal(size=(count, _STEPS, root.shape[-1])) @ root.swapaxes(1, 2)
        return Slide(direction, centre, width, steps, -rng.exponential(size=(count, _STEPS)))
