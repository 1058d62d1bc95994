"""Coordinates for `beta`, which matters only through the price of effort (docs/numerics.md).

With `alpha` and `gamma` near 1, the undershoot grows without bound as that price nears 1. The last
stretch of `beta` before this wall is drawn out. For a lone subject, the curved ridge on which the
price stays the same is also straightened, since importance sampling would miss its ends.
"""

from collections.abc import Callable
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
    centre: Any  # each subject's coefficients at its mode
    x: Any  # each cell's typical belief
    share: Any  # of each cell in its subject
    sharp: Any  # for each cell, whether to draw `beta` out
    direction: Any  # 1 for the coefficient of `beta`
    straightens: Any  # None if not, which then costs no time

    def opened(
        self, model: Model, values_at: Callable[[Array], Values], cells: CellMap, u: Array
    ) -> tuple[Array, Array]:
        """From u. Also the log of the change in volume."""
        distance, squeeze, bow = self._measured(model, values_at, cells, u)
        move, slope = _drawn_out(distance - bow, squeeze)
        return u + (move - bow)[:, None] * self.direction, jnp.log(slope)

    def closed(
        self, model: Model, values_at: Callable[[Array], Values], cells: CellMap, b: Array
    ) -> Array:
        """The inverse, by Newton's method."""
        distance, squeeze, bow = self._measured(model, values_at, cells, b)

        def newton(_: int, back: Array) -> Array:
            move, slope = _drawn_out(distance + back, squeeze)
            return back - (back + move) / slope

        return b + (lax.fori_loop(0, 12, newton, 0 * distance) + bow)[:, None] * self.direction

    def _measured(
        self, model: Model, values_at: Callable[[Array], Values], cells: CellMap, u: Array
    ) -> tuple[Array, Array, Any]:
        """The distance from the wall, how far to squeeze, and the distance's nonlinear part."""

        def at(offset: Array) -> Array:
            values = {**values_at(self.centre + offset), "sigma_r": 0 * self.x}
            case, _ = getattr(model, "plain", model).problem.reduce(self.x, 0 * self.x, values)
            bluntness = (abs(case["alpha"] - 1) + abs(case["gamma"] - 1)) / 2 + 0.01
            by_cell = jnp.stack([-case["effort"], self.sharp * jnp.exp(-bluntness)]) * self.share
            return jax.ops.segment_sum(by_cell.T, cells.subject, len(u), indices_are_sorted=True).T

        others, bow = (u - self.centre) * (1 - self.direction), jnp.zeros(len(u))
        distance, squeeze = at(others)
        if self.straightens is not None:
            bow = distance - jnp.add(*jax.jvp(at, (0 * others,), (others,)))[0]
        return distance + ((u - self.centre) * self.direction).sum(axis=1), squeeze, bow


def find_wall(target: Target, centre: np.ndarray) -> Wall | None:
    """Only under its default link does `beta`'s t measure the distance from the wall."""
    design, subject = target.design, target.cell_map.subject
    if "beta" not in design.blocks or design.priors["beta"].table is not None:
        return None
    if not isinstance(getattr(target.model, "plain", target.model).problem, PowerProblem):
        return None
    sharp = max(target.exponents(name)[0] for name in ("alpha", "gamma")) <= _SHARP
    straightens = not design.pooled and {"alpha", "asymmetry", "gamma"} & design.blocks.keys()
    if not (sharp or straightens):
        return None
    return Wall(
        centre,
        target.points.anchor.stimulus,
        1 / np.bincount(subject)[subject],
        sharp & ~target.gave_up[subject],
        np.eye(centre.shape[1])[design.own_columns("beta")[0]],
        np.ones(()) if straightens else None,
    )


def _drawn_out(distance: Array, squeeze: Array) -> tuple[Array, Array]:
    """How far `beta` moves, and the slope of where it ends up."""
    beyond = -distance / _REACH
    return squeeze * _REACH * jax.nn.softplus(beyond), 1 - squeeze * jax.nn.sigmoid(beyond)
