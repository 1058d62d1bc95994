"""The compiled Markov transitions (docs/numerics.md, "Sampling").

Each has two halves: a trajectory, and then sweeps of jumps. A trajectory moves each subject alone,
or the loose part of the population, or everything jointly.
"""

from functools import partial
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
from bayesactor.inference.samplers.sliding import Lines, Slide
from bayesactor.inference.samplers.sweeps import SweepNoise, sweep
from bayesactor.inference.samplers.trajectories import Randomness, nuts_step, retrying_step

CHUNK = 10  # transitions in one call
ALONE, LOOSE, JOINT = range(3)  # the kinds of trajectory
SWEEPS = 2  # in each half, at most; a slide is a further one
_STEPS = ((2, 1, 3), (4, 3, 12))  # of each kind, at least and at most
_OTHER_ACCEPTANCE = 0.75


class Kernel(NamedTuple):
    model: Model
    sampler: str

    @property
    def double(self) -> bool:
        return self.model.double


class Metric(NamedTuple):
    roots: Position  # of covariances: the population's, and each subject's
    loose: Any  # the root for those of the population that the data hardly tell
    lengths: Any  # of each subject's trajectory, the loose one and the joint one


class Tuning(NamedTuple):
    metric: Metric
    acceptance: Any
    rate: Any  # at which the step sizes are steered
    order: Any  # the kind of each half's trajectory
    sweeps: Any  # in each half


class Noise(NamedTuple):
    """The random numbers of each half; NumPy's generator compiles in no time."""

    trajectory: Randomness
    sweeps: SweepNoise
    slide: Slide | None  # for a further sweep

    @classmethod
    def draw(cls, land: Landscape, lines: Lines | None, rng: np.random.Generator) -> "Noise":
        halves, (subjects, size) = (2 * CHUNK,), land.chart.centre.shape
        momentum = Position((len(land.population_parameter),), (subjects, size))
        trajectory = Randomness(
            key=rng.integers(2**32, size=(*halves, 2), dtype=np.uint32),
            momentum=Position(*(rng.normal(size=(*halves, *shape)) for shape in momentum)),
            jitter=rng.uniform(0.5, 1.5, halves),
            shrink=rng.uniform(0, 1, (*halves, subjects)) ** 0.6,
            log_uniform=-rng.exponential(size=(*halves, subjects + 1)),
        )
        sweeps = SweepNoise.draw(land, (*halves, SWEEPS + bool(lines)), rng)
        return cls(trajectory, sweeps, lines.draw(*halves, rng) if lines else None)


class Record(NamedTuple):
    """Of each transition."""

    population: Any
    b: Any
    u: Any
    diverging: Any
    steps: Any
    weight: Any  # below 1 on a bridge


class Trace(NamedTuple):
    """What tuning needs to know of each transition."""

    start: State  # of the second trajectory
    position: Position
    gradient: Position  # under the metric
    log_steps: Any
    visited: Any  # u, several times
    stuck: Any  # whether none of a subject's jumps succeeded


def advance(
    kernel: Kernel, land: Landscape, tuning: Tuning, start: State, log_steps: Array, noise: Noise
) -> tuple[State, Record, Trace]:
    """CHUNK transitions. There is a step size for each subject alone, a loose and a joint one."""
    (roots, loose, lengths), uncoupled = tuning.metric, land.uncoupled
    kinds = np.append(np.full(len(start.u), ALONE), [LOOSE, JOINT])  # of each step size
    aim = jnp.where(kinds == JOINT, tuning.acceptance, _OTHER_ACCEPTANCE)
    urgency = (0.2 / (1 - aim)).clip(1)  # an aim near 1 is never missed by much

    def half(carry: tuple[State, Array], given: tuple[Any, Noise]) -> tuple[Any, Any]:
        (state, log_steps), (kind, (random, jumps, slide)) = carry, given
        together, sizes, start = kind != ALONE, jnp.exp(log_steps), state
        root, chart, transport = jax.tree.map(
            partial(jnp.where, kind == LOOSE),
            (loose, uncoupled.chart, uncoupled.transport),
            (roots.population, land.chart, land.transport),
        )
        charted = land._replace(chart=chart, transport=transport)
        position = position_of(charted, state, together)

        def density(q: Position) -> tuple[Array, State]:
            moved = Position(
                position.population + root @ q.population, position.z + times(roots.z, q.z)
            )
            return log_density(kernel.model, charted, moved, together)

        if kernel.sampler == "nuts":
            step = nuts_step(density, sizes[-1], random)
        else:
            count = (lengths / sizes * (kinds == kind)).max().clip(*jnp.asarray(_STEPS)[:, kind])
            # A stiff subject keeps to short steps in the joint trajectory too.
            own, (of_loose, joint) = sizes[:-2], sizes[-2:]
            own = jnp.stack([random.shrink * own, 0 * own, (0.6 * own).clip(max=joint)])[kind]
            sizes = jnp.append(own, jnp.array([0, of_loose, joint])[kind])
            step = retrying_step(
                density, state, sizes, jnp.ceil(random.jitter * count), together, random
            )
        miss = (urgency * (jnp.append(step.acceptance, step.acceptance[-1]) - aim)).clip(-0.8)
        log_steps = (log_steps + tuning.rate * miss * (kinds == kind)).clip(-9, 0.3)

        def jump(index: Array, given: tuple[State, Array]) -> tuple[State, Array]:
            own = jax.tree.map(lambda part: part[index], jumps)
            state, jumped = sweep(kernel.model, land, given[0], own, slide, index == SWEEPS)
            return state, given[1] | jumped

        state, jumped = lax.fori_loop(
            0, tuning.sweeps, jump, (step.end, jnp.zeros(len(start.u), bool))
        )
        weight = jnp.exp(-land.raised(state.population).sum())
        u = state.u.astype(jnp.float32)
        record = Record(state.population, state.b, u, step.diverging, step.gradients, weight)
        visited = jnp.stack([step.end.u, state.u])
        trace = Trace(start, position, step.gradient, log_steps, visited, ~jumped)
        return (state, log_steps), (record, trace)

    (end, _), (records, traces) = lax.scan(half, (start, log_steps), (tuning.order, noise))
    record, trace = jax.tree.map(lambda part: part[1::2], (records, traces))
    visited = traces.visited.reshape(CHUNK, 4, *start.u.shape)
    return (
        end,
        record._replace(steps=records.steps[::2] + record.steps),
        trace._replace(visited=visited, stuck=traces.stuck[::2] & trace.stuck),
    )
