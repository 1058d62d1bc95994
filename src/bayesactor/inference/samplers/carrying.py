"""Moves of the population that carry every subject along (docs/numerics.md, "Sampling").

Each subject keeps its distance from the mean, in spreads. That follows ridges which the chart
cannot, such as that of a nearly flat prior belief, whose centre matters less the wider it is.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.compiled import run_in_batches
from bayesactor.inference.coefficients import evenly
from bayesactor.inference.samplers.coordinates import mean_products
from bayesactor.inference.samplers.density import Landscape, State, bent, log_likelihoods

_SHARES = (0.5, 1, 1, 0.5)  # of each gradient in three leapfrog steps
_SIZES = (0.65, 1.8)  # of a step in one dimension
_ROUND_TRIP = 2e-3  # of b through u
_DRAWS = 400
_VAST = 5  # times a gradient's median size
_GAIN = 3  # in the slowest parameter's speed, that is worth compiling for


class CarryNoise(NamedTuple):
    momentum: Any
    size: Any
    log_uniform: Any

    @classmethod
    def draw(cls, size: int, count: tuple[int, ...], rng: np.random.Generator) -> "CarryNoise":
        steps = rng.uniform(*_SIZES, count) * size**-0.25
        return cls(rng.normal(size=(*count, size)), steps, -rng.exponential(size=count))


def carry(model: Model, land: Landscape, state: State, noise: CarryNoise) -> State:
    """One Hamiltonian trajectory. Both its ends must lie where the bend can be undone."""
    root = noise.size * land.carrying
    density = partial(_density, model, land, state.population, state.b)

    def step(point: tuple[Array, Array], share: Any) -> tuple[Any, Any]:
        place, momentum = point
        (height, (b, likelihood)), slope = jax.value_and_grad(density, has_aux=True)(place)
        momentum += share * slope @ root
        return (place + root @ momentum, momentum), (place, height, b, likelihood)

    def unbent(b: Array) -> tuple[Array, Array, Array]:
        u = land.bend.u(model, land.valuation, land.cells, b)
        again, log_volume = bent(model, land, u)
        return u, log_volume, abs(again - b).max() < _ROUND_TRIP

    (_, final), path = lax.scan(step, (state.population, noise.momentum), np.array(_SHARES))
    places, heights, b, likelihoods = (jnp.stack([own[0], own[-1]]) for own in path)
    u, log_volume, sound = lax.map(unbent, b)
    gain = heights[1] - heights[0] + (noise.momentum**2 - final**2).sum() / 2
    end = State(places[1], u[1], b[1], likelihoods[1] + log_volume[1])
    return jax.tree.map(partial(jnp.where, sound.all() & (noise.log_uniform < gain)), end, state)


def carrying_root(
    model: Model, land: Landscape, population: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Of the covariance within which carried subjects hold the population, from some draws."""
    places = evenly(len(b), _DRAWS)

    def arguments(at: np.ndarray) -> tuple[Any, ...]:
        return land, population[places[at]], b[places[at]]

    slopes = np.nan_to_num(run_in_batches(_slopes, model, len(places), 20, arguments).T)
    return np.linalg.cholesky(np.linalg.inv(mean_products(slopes, _VAST)))


def carrying_pays(land: Landscape, root: np.ndarray, population: np.ndarray) -> bool:
    """Whether it frees the parameter that the subjects at rest hold most firmly."""
    swept = 1 / np.concatenate(land.firmness(population.mean(axis=0), np))
    before, after = (
        (population.var(axis=0) / reach).max() for reach in (swept, swept + (root**2).sum(axis=1))
    )
    return bool(before > _GAIN * after)


def _density(
    model: Model, land: Landscape, start: Array, b: Array, population: Array
) -> tuple[Array, tuple[Array, Array]]:
    """The subjects' priors change only by what the stretch of their volume makes up for."""
    (old_mean, old_variance), (mean, variance) = land.moments(start), land.moments(population)
    b = mean + (b - old_mean) * jnp.sqrt(variance / old_variance)
    likelihoods = log_likelihoods(model, land, b, population)
    return likelihoods.sum() + land.log_hyperpriors(population).sum(), (b, likelihoods)


def _slopes(model: Model, land: Landscape, population: Array, b: Array) -> Array:
    def one(draw: tuple[Array, Array]) -> Array:
        return jax.grad(partial(_density, model, land, *draw), has_aux=True)(draw[0])[0]

    return lax.map(one, (population, b)).T
