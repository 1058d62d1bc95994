"""The compiled Markov transitions (docs/numerics.md, "Sampling").

Each has two halves: a trajectory for each subject alone, and one for everything together. Sweeps
of jumps follow either.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.inference.samplers.coordinates import times
from bayesactor.inference.samplers.density import (
    Landscape,
    Position,
    State,
    log_density,
    position_of,
)
from bayesactor.inference.samplers.sweeps import SweepNoise, sweep
from bayesactor.inference.samplers.trajectories import Randomness, nuts_step, retrying_step

CHUNK = 10  # transitions in one call
_SWEEPS = 2  # in each half
_STEPS = (3, 12)  # of a trajectory, at least and at most
_ALONE_ACCEPTANCE = 0.75


class Kernel(NamedTuple):
    model: Model
    sampler: str

    @property
    def double(self) -> bool:
        return self.model.double


class Metric(NamedTuple):
    roots: Position  # of covariances: the population's, and each subject's
    lengths: Any  # of each subject's trajectory, and last of a joint one; NUTS finds its own


class Tuning(NamedTuple):
    metric: Metric
    acceptance: Any
    rate: Any  # at which the step sizes are steered


class Noise(NamedTuple):
    """The random numbers of each half; NumPy's generator compiles in no time."""

    trajectory: Randomness
    sweeps: SweepNoise

    @classmethod
    def draw(cls, land: Landscape, rng: np.random.Generator) -> "Noise":
        halves, (subjects, size) = (CHUNK, 2), land.chart.centre.shape
        momentum = Position((len(land.population_parameter),), (subjects, size))
        trajectory = Randomness(
            key=rng.integers(2**32, size=(*halves, 2), dtype=np.uint32),
            momentum=Position(*(rng.normal(size=(*halves, *shape)) for shape in momentum)),
            jitter=rng.uniform(0.5, 1.5, halves),
            shrink=rng.uniform(0, 1, (*halves, subjects)) ** 0.6,
            log_uniform=-rng.exponential(size=(*halves, subjects + 1)),
        )
        return cls(trajectory, SweepNoise.draw(land, (*halves, _SWEEPS), rng))


class Record(NamedTuple):
    """Of each transition."""

    population: Any
    b: Any
    diverging: Any
    steps: Any


class Trace(NamedTuple):
    """What tuning needs to know of each transition."""

    start: State  # of the joint trajectory
    position: Position
    gradient: Position  # under the metric
    log_steps: Any
    acceptance: Any
    visited: Any  # u, several times


def advance(
    kernel: Kernel, land: Landscape, tuning: Tuning, start: State, log_steps: Array, noise: Noise
) -> tuple[State, Record, Trace]:
    """CHUNK transitions. There is a step size for each subject alone, and last a joint one."""
    nuts, joint = kernel.sampler == "nuts", np.arange(len(log_steps)) == len(log_steps) - 1
    roots, lengths = tuning.metric

    def half(carry: tuple[State, Array], given: tuple[Any, Noise]) -> tuple[Any, Any]:
        (state, log_steps), (together, (random, jumps)) = carry, given
        position, sizes, start = position_of(land, state, together), jnp.exp(log_steps), state

        def density(q: Position) -> tuple[Array, State]:
            population = position.population + roots.population @ q.population
            moved = Position(population, position.z + times(roots.z, q.z))
            return log_density(kernel.model, land, moved, together)

        if nuts:
            step = nuts_step(density, sizes[-1], random)
        else:
            count = (lengths / sizes * (joint == together)).max().clip(*_STEPS)
            # A stiff subject keeps to short steps in the joint trajectory too.
            along = (0.6 * sizes[:-1]).clip(max=sizes[-1])
            own = jnp.where(together, along, random.shrink * sizes[:-1])
            sizes, count = jnp.append(own, together * sizes[-1]), jnp.ceil(random.jitter * count)
            step = retrying_step(density, state, sizes, count, together, random)
        miss = step.acceptance - jnp.where(joint, tuning.acceptance, _ALONE_ACCEPTANCE)
        log_steps = (log_steps + tuning.rate * miss * (joint == together)).clip(-9, 0.3)

        def jump(index: Array, state: State) -> State:
            return sweep(kernel.model, land, state, jax.tree.map(lambda part: part[index], jumps))

        state = lax.fori_loop(0, _SWEEPS, jump, step.end)
        record = Record(state.population, state.b, step.diverging, step.gradients)
        visited = jnp.stack([step.end.u, state.u])
        trace = Trace(start, position, step.gradient, log_steps, step.acceptance[-1], visited)
        return (state, log_steps), (record, trace)

    together = np.tile([nuts, True], CHUNK)
    halves = jax.tree.map(lambda part: part.reshape(2 * CHUNK, *part.shape[2:]), noise)
    (end, _), (records, traces) = lax.scan(half, (start, log_steps), (together, halves))
    record, trace = jax.tree.map(lambda part: part[1::2], (records, traces))
    visited = traces.visited.reshape(CHUNK, 4, *start.u.shape)
    return (
        end,
        record._replace(steps=records.steps[::2] + record.steps),
        trace._replace(visited=visited),
    )
