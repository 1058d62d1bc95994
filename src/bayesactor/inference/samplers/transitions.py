"""The compiled Markov transitions: a jump for each subject, then a trajectory for everything."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.actor.policy import Span
from bayesactor.inference.design import CellMap, Hierarchy
from bayesactor.inference.samplers.coordinates import Bend, Chart, times
from bayesactor.inference.samplers.trajectories import Randomness, nuts_step, retrying_step
from bayesactor.inference.target import Valuation

CHUNK = 20  # transitions in one call
CANDIDATES = 5  # for each subject's jump
POPULATION_STEPS = 12
TAIL_DEGREES = 8  # of the Student's t that proposes them


class Landscape(NamedTuple):
    """The posterior as arrays. Padding subjects have no trials; padding cells have no weight."""

    valuation: Valuation
    cells: CellMap
    hierarchy: Hierarchy
    span: Span
    chart: Chart
    bend: Bend
    population_parameter: Any  # of each effect and spread; none for effects in the likelihood
    proposals: Any = None  # several charts along the first axis
    proposal_weight: Any = None  # (proposals, subjects)
    trials: Any = None  # the coreset, as (cells, points)
    weight: Any = None


class Position(NamedTuple):
    population: Any
    z: Any


class Tuning(NamedTuple):
    """The metric, as square roots of covariances, and how fast to steer the step size."""

    population_root: Any
    subject_root: Any
    acceptance: Any
    rate: Any
    length: Any  # of a trajectory, where the sampler does not find it by itself


class Noise(NamedTuple):
    """The random numbers of each transition; NumPy's generator compiles in no time."""

    trajectory: Randomness
    component: Any  # (candidates, subjects)
    z: Any
    gumbel: Any
    population: Any
    log_uniform: Any


class Record(NamedTuple):
    position: Position
    gradient: Position  # under the metric
    b: Any
    effects: Any
    log_spreads: Any
    log_step: Any
    acceptance: Any
    diverging: Any
    steps: Any
    jumped: Any


def advance(
    static: tuple[Model, str],
    land: Landscape,
    tuning: Tuning,
    start: Position,
    log_step: Array,
    noise: Noise,
) -> tuple[Position, Record]:
    """CHUNK transitions. Each record is of the state between a jump and a trajectory."""
    model, sampler = static
    size, kernel = start.population.size, nuts_step if sampler == "nuts" else retrying_step

    def split(q: Array) -> Position:
        return Position(q[:size], q[size:].reshape(start.z.shape))

    def transition(carry: tuple[Position, Array], noise: Noise) -> tuple[Any, Record]:
        position, log_step = carry
        position, b, effects, jumped = _jump(model, land, position, noise)

        def moved(q: Array) -> Position:
            population, z = split(q)
            return Position(
                position.population + tuning.population_root @ population,
                position.z + times(tuning.subject_root, z),
            )

        def density(q: Array) -> Array:
            return log_density(model, land, moved(q))

        step = kernel(density, jnp.exp(log_step), tuning.length, noise.trajectory)
        log_step += tuning.rate * (step.acceptance - tuning.acceptance)
        draw = (b, effects, _parts(land, position.population)[1])
        outcome = (log_step, step.acceptance, step.diverging, step.gradients, jumped)
        return (moved(step.end), log_step), Record(position, split(step.gradient), *draw, *outcome)

    (end, _), records = lax.scan(transition, (start, log_step), noise)
    return end, records


def log_density(model: Model, land: Landscape, position: Position) -> Array:
    straight, log_spreads = _parts(land, position.population)
    conditional = land.chart.given(*land.hierarchy.moments(straight, log_spreads, jnp))
    u = conditional.u(position.z)
    b = bent(model, land, u)
    effects = straight + land.bend.effects_shift(b - u)
    subjects = _log_likelihoods(model, land, b, effects) + _log_priors(
        land, b, effects, log_spreads
    )
    return (subjects + conditional.log_volume).sum() - (
        effects @ effects + log_spreads @ log_spreads
    ) / 2


def bent(model: Model, land: Landscape, u: Array) -> Array:
    return land.bend.b(model, land.valuation, land.cells, u)


def _parts(land: Landscape, population: Array) -> tuple[Array, Array]:
    count = land.hierarchy.mean_map.shape[2]
    return population[:count], population[count:]


def _log_likelihoods(model: Model, land: Landscape, b: Array, effects: Array) -> Array:
    values = land.valuation.values(land.cells.t(b, effects), jnp)
    densities = model.log_likelihood(model.policy(values, land.span), values, land.trials)
    by_cell = (land.weight * densities).sum(axis=1)
    return jax.ops.segment_sum(by_cell, land.cells.subject, len(b), indices_are_sorted=True)


def _log_priors(land: Landscape, b: Array, effects: Array, log_spreads: Array) -> Array:
    mean, variance = land.hierarchy.moments(effects, log_spreads, jnp)
    return -((b - mean) ** 2 / variance + jnp.log(variance)).sum(axis=-1) / 2


def _jump(
    model: Model, land: Landscape, position: Position, noise: Noise
) -> tuple[Position, Array, Array, Array]:
    """Each subject picks among its present values and fresh ones, given the population."""
    straight, log_spreads = _parts(land, position.population)
    present = land.chart.given(*land.hierarchy.moments(straight, log_spreads, jnp)).u(position.z)
    subjects = np.arange(len(present))

    def weigh(carry: tuple[Array, Array], nth: Any) -> tuple[Any, tuple[Array, ...]]:
        # The present values come first, since they fix the population's effects.
        effects, u = carry
        b = bent(model, land, u)
        effects = jnp.where(nth == 0, straight + land.bend.effects_shift(b - u), effects)
        proposals = land.proposals.given(*land.hierarchy.moments(effects, log_spreads, jnp))
        distance = (proposals.z(u) ** 2).sum(axis=-1) / TAIL_DEGREES
        log_tails = -(TAIL_DEGREES + u.shape[1]) / 2 * jnp.log1p(distance) - proposals.log_volume
        proposed = jax.nn.logsumexp(log_tails + jnp.log(land.proposal_weight), axis=0)
        wanted = _log_likelihoods(model, land, b, effects) + _log_priors(
            land, b, effects, log_spreads
        )
        following = proposals.u(noise.z[nth])[noise.component[nth], subjects]
        return (effects, following), (u, b, wanted - proposed)

    (effects, _), (u, b, log_weight) = lax.scan(
        weigh, (straight, present), np.arange(CANDIDATES + 1)
    )
    choice = (jnp.where(jnp.isnan(log_weight), -jnp.inf, log_weight) + noise.gumbel).argmax(axis=0)
    u, b = u[choice, subjects], b[choice, subjects]
    effects, log_spreads = _parts(
        land, _recentred(land, b, jnp.append(effects, log_spreads), noise)
    )
    return _position(land, u, b, effects, log_spreads), b, effects, choice > 0


def _recentred(land: Landscape, b: Array, population: Array, noise: Noise) -> Array:
    """Metropolis steps for the population given the subjects, each parameter on its own.

    They cost no likelihood, and help where the trajectories, which hold z, are slow.
    """
    owner, hierarchy = land.population_parameter, land.hierarchy

    def by_parameter(population: Array) -> tuple[Array, Array]:
        mean, variance = hierarchy.moments(*_parts(land, population), jnp)
        subjects = ((b - mean) ** 2 / variance + jnp.log(variance)).sum(axis=0)
        return -(subjects @ land.cells.own_parameter + population**2 @ owner) / 2, variance

    def step(state: tuple[Array, Array, Array], random: tuple[Array, ...]) -> tuple[Any, None]:
        (population, height, variance), (z, log_uniform, spreads_move) = state, random
        stiffness = (hierarchy.mean_map**2 / variance[..., None]).sum(axis=(0, 1))
        spread_stiffness = (
            2 * hierarchy.spread_log_sd**2 * (hierarchy.spread_map == 1).sum(axis=(0, 1))
        )
        sizes = jnp.append(
            ~spreads_move * (1 + stiffness) ** -0.5, spreads_move * (1 + spread_stiffness) ** -0.5
        )
        moved = population + 1.6 * sizes * z * owner.sum(axis=1)
        new_height, new_variance = by_parameter(moved)
        accepted = 1.0 * (log_uniform < new_height - height)
        variance = jnp.where(land.cells.own_parameter @ accepted, new_variance, variance)
        return (
            jnp.where(owner @ accepted, moved, population),
            jnp.where(accepted, new_height, height),
            variance,
        ), None

    if not population.size:
        return population
    random = (noise.population, noise.log_uniform, np.arange(POPULATION_STEPS) % 2 == 0)
    return lax.scan(step, (population, *by_parameter(population)), random)[0][0]


def locate(
    model: Model, land: Landscape, b: Array, effects: Array, log_spreads: Array
) -> tuple[Position, Array]:
    """The position of these coefficients, and their u."""
    # A triangular map is undone one block at a time.
    u = lax.fori_loop(0, 3, lambda _, u: u + b - bent(model, land, u), b)
    return _position(land, u, b, effects, log_spreads), u


def _position(land: Landscape, u: Array, b: Array, effects: Array, log_spreads: Array) -> Position:
    straight = effects - land.bend.effects_shift(b - u)
    z = land.chart.given(*land.hierarchy.moments(straight, log_spreads, jnp)).z(u)
    return Position(jnp.append(straight, log_spreads), z)
