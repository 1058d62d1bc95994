"""Between trajectories, each subject jumps given the population; then the population moves."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.fusion import kept
from bayesactor.inference.samplers.carrying import CarryNoise, carry
from bayesactor.inference.samplers.density import Landscape, State, bent, log_likelihoods
from bayesactor.inference.samplers.sliding import Slide

_CANDIDATES = 6  # for each subject's jump
_STRIDES = (1.05, 1.41)  # in sds; two steps of √2 mirror a normal variable exactly
_TAIL_DEGREES = 10  # of the Student's t that proposes the candidates


class SweepNoise(NamedTuple):
    component: Any  # (candidates, subjects)
    z: Any
    gumbel: Any
    stride: Any  # (swings,)
    momentum: Any
    log_uniform: Any
    carry: CarryNoise | None

    @classmethod
    def draw(
        cls, land: Landscape, count: tuple[int, ...], rng: np.random.Generator
    ) -> "SweepNoise":
        subjects, size = land.chart.centre.shape
        shape, limits = (*count, _CANDIDATES, subjects), land.proposal_weight.cumsum(axis=0)
        uniform = rng.random(shape, np.float32)
        z = rng.standard_normal((*shape, size), np.float32)
        z /= np.sqrt(rng.chisquare(_TAIL_DEGREES, shape) / _TAIL_DEGREES)[..., None]
        moves, choices = ((*count, 2, n) for n in land.population_parameter.shape)
        return cls(
            sum((uniform > limit for limit in limits[:-1]), np.zeros(shape, np.int32)),
            z,
            rng.gumbel(size=(*count, _CANDIDATES + 1, subjects)),
            rng.uniform(*_STRIDES, (*count, 2)),
            rng.normal(size=moves),
            -rng.exponential(size=choices),
            None if land.carrying is None else CarryNoise.draw(len(land.carrying), count, rng),
        )


def sweep(
    model: Model,
    land: Landscape,
    state: State,
    noise: SweepNoise,
    slide: Slide | None,
    slides: Array,
) -> tuple[State, Array]:
    """Each subject picks among its present values and fresh ones, by their importance weights.

    If it `slides`, the fresh ones lie on lines, and the population moves before the pick. Also
    returns who jumped.
    """
    if noise.carry:
        state = carry(model, land, state, noise.carry)
    population, subjects = state.population, np.arange(len(state.u))
    proposals = land.proposals.given(*land.moments(population))
    own = jax.tree.map(lambda part: part[noise.component, subjects], proposals._replace(sd=None))
    u = own._replace(sd=proposals.sd).u(noise.z)
    if slide:
        u = jnp.where(slides, slide.beside(state.u, _CANDIDATES), u)
    b, log_volume = jax.vmap(lambda one: bent(model, land, one))(u)
    likelihood = jax.vmap(lambda one: log_likelihoods(model, land, one, population))(b)
    fresh = u, b, likelihood + log_volume
    u, b, likelihood = (
        jnp.vstack([old[None], new]) for old, new in zip(state[1:], fresh, strict=True)
    )

    distance = (proposals.z(u[:, None]) ** 2).sum(axis=-1) / _TAIL_DEGREES
    log_tails = -(_TAIL_DEGREES + u.shape[-1]) / 2 * jnp.log(1 + kept(distance)) - kept(
        proposals.log_volume
    )
    proposed = jax.nn.logsumexp(log_tails + jnp.log(land.proposal_weight), axis=1)
    if slide:
        proposed = jnp.where(slides, slide.log_density(u), proposed)

    def log_weights(population: Array) -> Array:
        own = likelihood + land.log_priors(b, population).sum(axis=-1) - proposed
        return jnp.where(jnp.isfinite(own), own, -jnp.inf)

    def without_subjects(population: Array) -> Array:
        own = jax.nn.logsumexp(log_weights(population), axis=0)
        return own.sum() + land.log_hyperpriors(population).sum()

    if slide:
        walk = partial(slide.walked, without_subjects)
        population = lax.cond(slides, walk, lambda same: same, population)
    choice = (log_weights(population) + noise.gumbel).argmax(axis=0)
    u, b, likelihood = (part[choice, subjects] for part in (u, b, likelihood))
    population = _given_subjects(land, b, population, noise)
    return State(population, u, b, likelihood), (choice > 0) & ~slides


def _given_subjects(land: Landscape, b: Array, population: Array, noise: SweepNoise) -> Array:
    """The effects and then the spreads swing to the far side of where the subjects hold them.

    That crosses their range up to twice as fast as fresh draws would, and costs no likelihood. A
    swing is a Hamiltonian trajectory of two steps, with a verdict for each parameter.
    """
    if not population.size:
        return population
    owner = land.population_parameter

    def heights(population: Array) -> tuple[Array, Array]:
        subjects = land.log_priors(b, population).sum(axis=0)
        own = subjects @ land.cells.own_parameter + land.log_hyperpriors(population) @ owner
        return own.sum(), own

    def swing(start: Array, given: Any) -> tuple[Array, None]:
        moving, stride, momentum, log_uniform = given
        size = moving * land.swept * stride * jnp.concatenate(land.firmness(start)) ** -0.5

        def step(point: tuple[Array, Array], share: Any) -> tuple[Any, Any]:
            place, momentum = point
            slope, height = jax.grad(heights, has_aux=True)(place)
            momentum += share * size * slope
            return (place + size * momentum, momentum), (place, height)

        (_, final), (places, height) = lax.scan(step, (start, momentum), np.array([0.5, 1, 0.5]))
        gain = height[-1] - height[0] + (momentum**2 - final**2) @ owner / 2
        return jnp.where(owner @ (log_uniform < gain), places[-1], start), None

    is_effect = np.arange(population.size) < land.hierarchy.mean_map.shape[2]
    swings = np.stack([is_effect, ~is_effect]), noise.stride, noise.momentum, noise.log_uniform
    return lax.scan(swing, population, swings)[0]
