"""The global minimum of the expected cost, by a scan and Newton's method."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.solvers.problem import FLOOR, Problem, Values, iterated, over_cases

# No sensible actor aims at more than exp(6) times the stimulus it believes in.
CEILING = 6.0
# The scan brackets minima on the scale of the action, and on the scale of the noise.
_SCAN = (FLOOR, -7, -4, -2.7, -1.9, -1.3, -0.9, -0.6, -0.4, -0.25, -0.12, 1, CEILING)
_SCAN_IN_SDS = (-5, -3.5, -2.5, -1.7, -1, -0.4, 0.5, 2.5)
# Newton's method converges quadratically, so a step this small leaves an error near its square.
_LAST_STEP = 1e-6
# Far out, a bounded cost is flat: slopes below this share of the central ones are only noise.
_FLAT = 1e-6


@dataclass(frozen=True)
class ExactSolver:
    def search(self, problem: Problem, case: Values) -> Array:
        """The best shift of each case, without a gradient; FLOOR for giving up."""
        case = lax.stop_gradient(case)
        if not problem.convex:
            return over_cases(lambda one: cheapest(problem, one, local_minima(problem, one)), case)
        floor = jnp.full(jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves(case))), FLOOR, float)
        ceiling = jnp.where(problem.marginal(floor, case) < 0, CEILING, floor)
        return _root(problem, case, floor, ceiling, jnp.minimum(-problem.spread(case), ceiling))

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        """The same shifts, differentiable in the case by the implicit function theorem."""
        shift = lax.stop_gradient(shift)
        marginal, curvature = marginal_and_curvature(
            problem, case, jnp.where(shift > FLOOR, shift, 0)
        )
        moves = (shift > FLOOR) & (curvature > 1e-30)
        change = (marginal - lax.stop_gradient(marginal)) / jnp.where(moves, curvature, 1)
        return shift - jnp.where(moves, change, 0)

    def solve(self, problem: Problem, case: Values) -> Array:
        return self.attach_gradient(problem, case, self.search(problem, case))

    def acting(self, problem: Problem, case: Values, rising: Any, plunges: bool) -> Array:
        """A search needs none of the hints that a network does."""
        return self.solve(problem, case)


def marginal_and_curvature(problem: Problem, case: Values, shift: Array) -> tuple[Array, Array]:
    """The curvature has no gradient: near a root, a Newton step's hardly depends on it."""
    both = jax.jvp(lambda at: problem.marginal(at, case), (shift,), (jnp.ones_like(shift),))
    return both[0], lax.stop_gradient(both[1])


def newton_step(problem: Problem, case: Values, shift: Array) -> Array:
    shift = shift.astype(float)
    marginal, curvature = marginal_and_curvature(problem, case, jnp.where(shift > FLOOR, shift, 0))
    step = (-marginal / curvature.clip(1e-12)).clip(-0.1, 0.1)
    return jnp.where(shift > FLOOR, shift + step, FLOOR)


def from_above(problem: Problem, case: Values, ratio: Array) -> Array:
    """The minimum below the action exp(shift) = `ratio`, by Newton's method in the action."""

    def newton(case: Values, ratio: Array) -> Array:
        marginal, curvature = marginal_and_curvature(problem, case, jnp.log(ratio))
        return ratio * (1 - marginal / curvature.clip(1e-12)).clip(0.5, 1.3)

    return jnp.log(iterated(newton, case, ratio, 5))


def local_minima(problem: Problem, case: Values) -> Array:
    """The lowest and the highest local minimum of one case. They may be the same, or FLOOR."""
    grid = jnp.append(np.array(_SCAN), problem.spread(case) * np.array(_SCAN_IN_SDS))
    grid = jnp.sort(jnp.clip(grid, FLOOR, CEILING))
    marginals = problem.marginal(grid, case)
    falling = marginals < -_FLAT * jnp.where(abs(grid) <= 1, abs(marginals), 0).max()
    turns = falling[:-1] & ~falling[1:]
    cells = jnp.stack([jnp.argmax(turns), turns.size - 1 - jnp.argmax(turns[::-1])])
    low, high = (jnp.where(turns.any(), grid[cells + end], FLOOR) for end in (0, 1))
    minima = _root(problem, case, low, high, (low + high) / 2)
    return jnp.where(falling[-1], minima.at[1].set(CEILING), minima)


def cheapest(problem: Problem, case: Values, shifts: Array) -> Array:
    """The best of some candidate shifts for one case, or FLOOR if giving up beats them all."""
    values = problem.value(shifts, case)
    return jnp.where(values.min() >= 0, FLOOR, shifts[values.argmin()])


def _root(problem: Problem, case: Values, low: Array, high: Array, start: Array) -> Array:
    """Where the marginal cost crosses 0. Bisects whenever Newton's step makes too little way."""

    def improve(state: Any) -> Any:
        low, high, shift, step, older_step, count = state
        marginal, curvature = marginal_and_curvature(problem, case, shift)
        low, high = jnp.where(marginal < 0, shift, low), jnp.where(marginal < 0, high, shift)
        newton = shift - marginal / curvature
        useful = (newton >= low) & (newton <= high) & (abs(newton - shift) < 0.8 * older_step)
        better = jnp.where(useful, newton, (low + high) / 2)
        better = jnp.where(step > _LAST_STEP, better, shift)
        return low, high, better, abs(better - shift), step, count + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[3] > _LAST_STEP).any() & (state[5] < 80)

    width = high - low
    return lax.while_loop(unfinished, improve, (low, high, start, width, width, jnp.int32(0)))[2]
