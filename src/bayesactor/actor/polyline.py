"""Any policy as a polyline, jumps included, and its exact integral (docs/numerics.md)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.normal import LOG_ROOT_2PI, boosted_mass, log_widening
from bayesactor.actor.policy import FAR, Crossing, Span
from bayesactor.parts.perception import perceive
from bayesactor.solvers.problem import GIVE_UP, Problem, Solver, Values, log_ratio

_REACH = 7.0  # sds of x that the nodes cover beyond the stimuli
_JUMP = 0.15  # after refinement, only a jump leaves so large a step in log a
_UNBOUNDED = 1e6  # sds


class Polyline(NamedTuple):
    """Straight segments between nodes; the first and the last go on for ever."""

    x: Array
    log_action: Array
    acts: Array  # for each segment
    idle: tuple[Array, Array]

    def log_density(self, at: Crossing, precision: Any) -> Array:
        """In units of the two noises the integrand is a round Gaussian, which segments cross."""
        dtype, scatter, sigma_r = precision.dtype, at.scatter, at.sigma_r
        first_x, first_y = at.centre[:, :1], at.y[:, :1]  # nearby origins spare single precision
        node_x = (self.x[..., None] - first_x) / scatter
        node_y = (self.log_action[..., None] - first_y) / sigma_r
        run, rise = jnp.diff(node_x, axis=0), jnp.diff(node_y, axis=0)
        length = jnp.sqrt(run**2 + rise**2 + 1e-20)
        cos, sin = run / length, rise / length
        start = node_x[:-1] * cos + node_y[:-1] * sin
        index = np.arange(len(run))[:, None, None]
        usable = self.acts[..., None] & (length > 1e-6) & (cos != 0)
        offset = jnp.where(usable, node_x[:-1] * sin - node_y[:-1] * cos, _UNBOUNDED)
        ends = (
            start - _UNBOUNDED * (index == 0),
            start + length + _UNBOUNDED * (index == len(run) - 1),
        )

        # Each trial's place along and across each segment is linear in the data.
        x, y = (
            ((at.centre - first_x) / scatter).astype(dtype),
            ((at.y - first_y) / sigma_r).astype(dtype),
        )
        cos, sin = cos.astype(dtype), sin.astype(dtype)
        along, across = cos * x + sin * y, offset.astype(dtype) - sin * x + cos * y
        start, end = (edge.astype(dtype) - along for edge in ends)
        nearest = lax.stop_gradient((across**2 + jnp.clip(0, start, end) ** 2).min(axis=0))
        crossings = abs(cos) * boosted_mass(start, end, nearest - across**2)
        total = crossings.sum(axis=0).clip(1e-12)
        density = jnp.log(total) - nearest / 2 - (jnp.log(sigma_r) + LOG_ROOT_2PI).astype(dtype)
        # For what follows, the policy is taken to be the mean of the segments that matter.
        miss, share = (
            (crossings * part).sum(axis=0) / total for part in (across * jnp.sign(cos), abs(cos))
        )
        if at.correction:
            density += at.corrected(miss, share.clip(1e-6), precision).astype(dtype)
        if at.half is None:
            return density
        return density + log_widening(miss, (at.half / sigma_r).astype(dtype) * share)


def adaptive_polyline(
    problem: Problem, solver: Solver, values: Values, span: Span, batch: int, rounds: int
) -> Polyline:
    """For any cost: halve the worst `batch` segments `rounds` times, then pin down the jumps."""
    perception = perceive(values)
    low, high = span.low, span.high
    start, width = low - _REACH * perception.scatter, high - low + 2 * _REACH * perception.scatter

    def reduce(x: Array) -> tuple[Values, Array]:
        return problem.reduce(x, perception.belief_sd, values)

    even_rounds = max(2, rounds // 3)
    even = np.linspace(0, 1, even_rounds * batch).reshape(even_rounds, batch, 1)

    def refine(index: Array, table: tuple[Array, Array]) -> tuple[Array, Array]:
        place, shift = table  # unfilled slots have place 2, so they sort last
        x, middles = start + width * place, _middles(place)
        ratio = log_ratio(shift, reduce(x)[1])
        outside = jnp.maximum(low - x[1:], x[:-1] - high).clip(0) / perception.scatter
        need = _roughness(x, ratio) * jnp.exp(-(outside**2) / 8)
        worst = lax.top_k(jnp.where(place[1:] <= 1, need, -1).T, batch)[1].T
        halves = jnp.take_along_axis(middles, worst, axis=0)
        new = jnp.where(index < even_rounds, jnp.asarray(even)[index], halves)
        found = solver.search(problem, reduce(start + width * new)[0])
        grown = place.at[-batch:].set(new), shift.at[-batch:].set(found)
        return lax.stop_gradient(lax.sort(grown, dimension=0, num_keys=1))  # type: ignore[return-value]

    empty = jnp.full((batch * rounds, low.size), 2.0)
    place, shift = lax.fori_loop(0, rounds, refine, (empty, 0 * empty))
    x = start + width * place
    case, offset = reduce(x)
    shift = solver.attach_gradient(problem, case, shift)
    ratio = log_ratio(shift, offset)
    if problem.convex:
        return _from_nodes(x, ratio)

    # The two nodes beside a jump both move to where their actions cost the same.
    size, left = (array.T for array in lax.top_k(abs(jnp.diff(ratio, axis=0)).T, 2))
    ends = jnp.stack([left, left + 1])
    x_ends, shift_ends = (jnp.take_along_axis(array[None], ends, axis=1) for array in (x, shift))
    case, _ = reduce(x_ends[:, None])
    costs = problem.value(lax.stop_gradient(shift_ends), case)
    gap = costs[:, 0] - costs[:, 1]
    crosses = (size > _JUMP) & (gap[1] - gap[0] > 1e-14)
    share = (-gap[0] / jnp.where(crosses, gap[1] - gap[0], 1)).clip(0, 1)
    crossing = x_ends[0] + share * (x_ends[1] - x_ends[0])
    beside = (jax.nn.one_hot(ends, len(x), axis=2) * crosses[:, None]).sum(axis=0)
    for jump in (1, 0):  # the larger jump has the last word
        x = jnp.where(beside[jump] > 0, crossing[jump], x)
    return _from_nodes(x, ratio)


def _roughness(x: Array, ratio: Array) -> Array:
    """How far each segment may be from the curve, with less weight on negligible actions."""
    run, rise = jnp.diff(x, axis=0), abs(jnp.diff(ratio, axis=0))
    size = jnp.exp(jnp.maximum(ratio[1:], ratio[:-1]).clip(max=0) / 2)
    return (rise + 0.05 * run) * (rise + run) * size


def _middles(nodes: Array) -> Array:
    return (nodes[1:] + nodes[:-1]) / 2


def _from_nodes(x: Array, ratio: Array) -> Polyline:
    acts = jnp.maximum(ratio[1:], ratio[:-1]) > GIVE_UP
    idle_from = x[:-1].at[0].set(-FAR)
    idle_to = jnp.where(acts, idle_from, x[1:].at[-1].set(FAR))
    return Polyline(x, x + ratio, acts, (idle_from, idle_to))
