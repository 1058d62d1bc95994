"""Moves without gradients: each subject jumps given the population, then the population moves."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.inference.samplers.density import Landscape, State, bent, log_likelihoods

_CANDIDATES = 6  # for each subject's jump
_POPULATION_STEPS = 6
_TAIL_DEGREES = 10  # of the Student's t that proposes the candidates


class SweepNoise(NamedTuple):
    component: Any  # (candidates, subjects)
    z: Any
    gumbel: Any
    population: Any
    log_uniform: Any

    @classmethod
    def draw(
        cls, land: Landscape, count: tuple[int, ...], rng: np.random.Generator
    ) -> "SweepNoise":
        subjects, size = land.chart.centre.shape
        shape, limits = (*count, _CANDIDATES, subjects), land.proposal_weight.cumsum(axis=0)
        uniform = rng.random(shape, np.float32)
        z = rng.standard_normal((*shape, size), np.float32)
        z /= np.sqrt(rng.chisquare(_TAIL_DEGREES, shape) / _TAIL_DEGREES)[..., None]
        moves, choices = ((*count, _POPULATION_STEPS, n) for n in land.population_parameter.shape)
        return cls(
            sum((uniform > limit for limit in limits[:-1]), np.zeros(shape, np.int32)),
            z,
            rng.gumbel(size=(*count, _CANDIDATES + 1, subjects)),
            rng.normal(size=moves),
            -rng.exponential(size=choices),
        )


def sweep(model: Model, land: Landscape, state: State, noise: SweepNoise) -> State:
    """Each subject picks among its present values and fresh ones, by their importance weights."""
    population, subjects = state.population, np.arange(len(state.u))
    proposals = land.proposals.given(*land.moments(population))
    own = jax.tree.map(lambda part: part[noise.component, subjects], proposals._replace(sd=None))
    u = own._replace(sd=proposals.sd).u(noise.z)
    b, log_volume = jax.vmap(lambda one: bent(model, land, one))(u)
    likelihood = jax.vmap(lambda one: log_likelihoods(model, land, one, population))(b)
    fresh = u, b, likelihood + log_volume
    u, b, likelihood = (
        jnp.vstack([old[None], new]) for old, new in zip(state[1:], fresh, strict=True)
    )

    distance = (proposals.z(u[:, None]) ** 2).sum(axis=-1) / _TAIL_DEGREES
    log_tails = -(_TAIL_DEGREES + u.shape[-1]) / 2 * jnp.log1p(distance) - proposals.log_volume
    proposed = jax.nn.logsumexp(log_tails + jnp.log(land.proposal_weight), axis=1)
    log_weight = likelihood + land.log_priors(b, population).sum(axis=-1) - proposed
    choice = (jnp.where(jnp.isfinite(log_weight), log_weight, -jnp.inf) + noise.gumbel).argmax(
        axis=0
    )
    u, b, likelihood = (part[choice, subjects] for part in (u, b, likelihood))
    return State(_given_subjects(land, b, population, noise), u, b, likelihood)


def _given_subjects(land: Landscape, b: Array, population: Array, noise: SweepNoise) -> Array:
    """Metropolis steps for the population, each parameter on its own. They cost no likelihood."""
    if not population.size:
        return population
    owner = land.population_parameter

    def by_parameter(population: Array) -> Array:
        subjects = land.log_priors(b, population).sum(axis=0)
        return subjects @ land.cells.own_parameter - population**2 @ owner / 2

    def steps(state: tuple[Array, Array], sizes: Array, which: slice) -> tuple[Array, Array]:
        def step(state: tuple[Array, Array], random: tuple[Array, Array]) -> tuple[Any, None]:
            (population, height), (z, log_uniform) = state, random
            moved = population + 1.6 * sizes * z * owner.sum(axis=1)
            new_height = by_parameter(moved)
            accepted = log_uniform < new_height - height
            population = jnp.where(owner @ accepted, moved, population)
            return (population, jnp.where(accepted, new_height, height)), None

        return lax.scan(step, state, (noise.population[which], noise.log_uniform[which]))[0]

    by_effect, by_spread = land.firmness(population)
    state = population, by_parameter(population)
    state = steps(state, jnp.append(by_effect**-0.5, 0 * by_spread), np.s_[::2])
    return steps(state, jnp.append(0 * by_effect, by_spread**-0.5), np.s_[1::2])[0]
