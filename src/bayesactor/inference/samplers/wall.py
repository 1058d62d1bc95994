"""Opening the funnel in which `beta` lies where an actor nearly gives up (docs/numerics.md).

With `alpha` and `gamma` near 1, the undershoot grows without bound as the price of effort nears 1.
The last stretch of `beta` before that wall is therefore drawn out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.model import Model
from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.target import Target
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Values

_REACH = 0.4  # of the bend, in t
_SHARP = 1.5  # no wall is sharp if an exponent stays above this


class Wall(NamedTuple):
    x: Any  # each cell's typical belief
    share: Any  # of each cell in its subject's wall; 0 for one who has given up
    direction: Any  # 1 for the coefficient of `beta`

    def opened(self, model: Model, values: Values, cells: CellMap, u: Array) -> tuple[Array, Array]:
        """From u, whose cells have these values. Also the log of the change in volume."""
        distance, squeeze = self._measured(model, values, cells, len(u))
        move, slope = _drawn_out(distance, squeeze)
        return u + move[:, None] * self.direction, jnp.log(slope)

    def closed(self, model: Model, values: Values, cells: CellMap, b: Array) -> Array:
        """The inverse, by Newton's method."""
        distance, squeeze = self._measured(model, values, cells, len(b))

        def newton(_: int, back: Array) -> Array:
            move, slope = _drawn_out(distance + back, squeeze)
            return back - (back + move) / slope

        return b + lax.fori_loop(0, 12, newton, 0 * distance)[:, None] * self.direction

    def _measured(self, model: Model, values: Values, cells: CellMap, count: int) -> Array:
        problem = getattr(model, "plain", model).problem
        case, _ = problem.reduce(self.x, 0 * self.x, {**values, "sigma_r": 0 * self.x})
        bluntness = (abs(case["alpha"] - 1) + abs(case["gamma"] - 1)) / 2 + 0.01
        by_cell = jnp.stack([-case["effort"], jnp.exp(-bluntness)], axis=1) * self.share[:, None]
        return jax.ops.segment_sum(by_cell, cells.subject, count, indices_are_sorted=True).T


def find_wall(target: Target) -> Wall | None:
    """Only under its default link does `beta`'s t measure the distance from the wall."""
    design, subject, points = target.design, target.cell_map.subject, target.points
    if "beta" not in design.blocks or design.priors["beta"].table is not None:
        return None
    lowest = {name: prior.low for name, prior in design.priors.items()} | target.valuation.constants
    power = isinstance(getattr(target.model, "plain", target.model).problem, PowerProblem)
    if not power or max(lowest["alpha"], lowest["gamma"]) > _SHARP:
        return None
    direction = np.eye(target.cell_map.own.shape[1])[design.own_columns("beta")[0]]
    return Wall(
        points.anchor.stimulus, (~target.gave_up / np.bincount(subject))[subject], direction
    )


def _drawn_out(distance: Array, squeeze: Array) -> tuple[Array, Array]:
    """How far `beta` moves, and the slope of where it ends up."""
    beyond = -distance / _REACH
    return squeeze * _REACH * jax.nn.softplus(beyond), 1 - squeeze * jax.nn.sigmoid(beyond)
