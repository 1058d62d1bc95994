"""The policy g(x) = log a as a table, in four ways (docs/numerics.md, "The policy table").

Tables have the shape (nodes, cells); values and spans have one entry per cell.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.interpolate import make_interp_spline

from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import over_cases
from bayesactor.solvers.general_network import GeneralNetworkSolver
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import GIVE_UP, Problem, Solver, Values, log_ratio

FAR = 1e3  # stands for an infinite x, and keeps gradients finite
_REACH = 7.0  # sds of x that an adaptive table covers beyond the stimuli
_JUMP = 0.15  # after refinement, only a jump leaves so large a step in log a


class Span(NamedTuple):
    """Where the trials of a cell lie, in logs. The responses' range leaves outliers out."""

    stimulus_low: Array
    stimulus_high: Array
    response_low: Array
    response_high: Array


class Policy(NamedTuple):
    """Straight segments between nodes; the first and the last go on for ever."""

    x: Array
    log_action: Array
    acts: Array  # for each segment
    idle_from: Array  # the stretches of x in which the actor gives up; some are empty
    idle_to: Array


def straight_policy(problem: Problem, solver: Solver, values: Values) -> Policy:
    """For costs without a scale of their own: g(x) = x + c."""
    belief_sd = perceive(values).belief_sd
    case, offset = problem.reduce(jnp.zeros_like(belief_sd), belief_sd, values)
    ratio = log_ratio(solver.solve(problem, case), offset)
    x = jnp.zeros_like(ratio) + np.array([[-1.0], [1.0]])
    return _from_nodes(x, jnp.stack([ratio, ratio]))


def rising_policy(
    problem: PowerProblem, solver: Solver, values: Values, span: Span, count: int
) -> Policy:
    """For convex power costs: nodes at given (x + g)/2, in which the policy is smooth."""
    perception = perceive(values)
    low, high = _belief_range(values, span)
    noise = jnp.hypot(perception.scatter, values["sigma_r"])
    middle = (low + high + span.response_low + span.response_high) / 4
    half = (high - low + span.response_high - span.response_low) / 4 + 0.75 * noise
    solved_at, nodes_at, upsample = _rising_layout(count)
    case, offset = problem.reduce(middle + half * solved_at, perception.belief_sd, values, 0.5)
    ratio = upsample @ (solver.solve(problem, case) + offset)
    v = middle + half * nodes_at

    # At giving up the error's pull is 1, so the edge is where the effort's price is 1 too.
    case, _ = problem.reduce(0 * offset, perception.belief_sd, values)
    price = case["effort"] + (values["gamma"] - 1) * (GIVE_UP - offset)
    rate = values["alpha"] - values["gamma"]
    edge = jnp.clip(price / jnp.where(abs(rate) > 1e-9, rate, 1e-9), -FAR, FAR)
    idle_from, idle_to = jnp.where(rate > -1e-9, -FAR, edge), jnp.where(rate > -1e-9, edge, FAR)
    acts = jnp.maximum(ratio[1:], ratio[:-1]) > GIVE_UP
    return Policy(v - ratio / 2, v + ratio / 2, acts, idle_from[None], idle_to[None])


@cache
def _rising_layout(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where to solve, where the nodes lie, and the spline that leads from the one to the other."""

    def spaced(t: np.ndarray) -> np.ndarray:
        # Dense among the trials, with tails; the lower tail, where effort bends g, is longer.
        return t + 0.8 * t**3 - 0.4 * t**4

    solved_at, nodes_at = np.linspace(-1, 1, count // 2), np.linspace(-1, 1, count)
    spline = make_interp_spline(spaced(solved_at), np.eye(len(solved_at)), k=5)
    # A chord lies on one side of its curve. Moving each node by 1/12 of its second difference
    # cancels that on average.
    unbias = np.eye(count)
    unbias[1:-1] -= np.diff(np.eye(count), n=2, axis=0) / 12
    nodes = spaced(nodes_at)
    return spaced(solved_at)[:, None], unbias @ nodes[:, None], unbias @ spline(nodes)


def even_policy(
    problem: Problem, solver: GeneralNetworkSolver, values: Values, span: Span, count: int
) -> Policy:
    """For any cost with a network: fixed nodes, which suffice where the policy is smooth."""
    perception = perceive(values)
    low, high = _belief_range(values, span)
    place = np.linspace(-1, 1, count)[:, None]
    x = (
        (low + high) / 2
        + (high - low) / 2 * place
        + perception.scatter * (2.2 * place + 2 * place**3)
    )
    case, offset = problem.reduce(x, perception.belief_sd, values)
    return _from_nodes(x, log_ratio(solver.sketch(problem, case), offset))


def adaptive_policy(
    problem: Problem, solver: Solver, values: Values, span: Span, batch: int, rounds: int
) -> Policy:
    """For any cost: halve the worst `batch` segments `rounds` times, then pin down the jumps."""
    perception = perceive(values)
    low, high = _belief_range(values, span)
    start, width = low - _REACH * perception.scatter, high - low + 2 * _REACH * perception.scatter

    def reduce(x: Array) -> tuple[Values, Array]:
        return problem.reduce(x, perception.belief_sd, values)

    _, offset = reduce(start)
    even_rounds = max(2, rounds // 3)
    even = np.linspace(0, 1, even_rounds * batch).reshape(even_rounds, batch, 1)

    def refine(index: Array, table: tuple[Array, Array]) -> tuple[Array, Array]:
        place, shift = table  # unfilled slots have place 2, so they sort last
        x, ratio, middles = start + width * place, log_ratio(shift, offset), _middles(place)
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
    shift = solver.attach_gradient(problem, reduce(x)[0], shift)
    ratio = log_ratio(shift, offset)
    if problem.convex:
        return _from_nodes(x, ratio)

    # The two nodes beside a jump both move to where their actions cost the same.
    size, left = (array.T for array in lax.top_k(abs(jnp.diff(ratio, axis=0)).T, 2))
    ends = jnp.stack([left, left + 1])
    x_ends, shift_ends = (jnp.take_along_axis(array[None], ends, axis=1) for array in (x, shift))
    case, _ = reduce(x_ends[:, None])
    costs = over_cases(lambda c, at: problem.value(at, c), case, lax.stop_gradient(shift_ends))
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


def _belief_range(values: Values, span: Span) -> tuple[Array, Array]:
    perception, log_mu_0 = perceive(values), jnp.log(values["mu_0"])
    return (
        perception.log_median(span.stimulus_low, log_mu_0),
        perception.log_median(span.stimulus_high, log_mu_0),
    )


def _from_nodes(x: Array, ratio: Array) -> Policy:
    acts = jnp.maximum(ratio[1:], ratio[:-1]) > GIVE_UP
    idle_from = x[:-1].at[0].set(-FAR)
    return Policy(x, x + ratio, acts, idle_from, jnp.where(acts, idle_from, x[1:].at[-1].set(FAR)))
