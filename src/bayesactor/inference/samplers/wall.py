"""Coordinates for `beta`, which matters only through the undershoot it causes (docs/numerics.md).

A weak effort's undershoot is proportional to its price; a strong one's goes with the price to the
power 1/(alpha - 1). With `alpha` near 1 that is a wall. The coordinate follows the log undershoot
in both cases, and is the same as `beta`'s own around each subject's mode.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesactor.fusion import repeated
from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.target import Target
from bayesactor.parts.perception import perceive
from bayesactor.solvers.power_problem import PowerProblem, log_price
from bayesactor.solvers.problem import Values

_SHARP = 1.5  # no wall is sharp if an exponent stays above this
_SHAPES = ("alpha", "asymmetry", "gamma")
_ACTING = 0.25  # share of its trials; a subject with fewer may lie beyond the wall
_NUDGE = 1e-4
_NEWTON_STEPS = 40
_THINNEST = {False: 1e-5, True: 1e-13}  # wall that single and double precision resolve
_STEEPEST = 3e-3  # of `beta`'s t in the place; the pilot's differences see no thinner wall


class Cells(NamedTuple):
    response: Any  # the typical one, in logs
    log_noise: Any  # the undershoot from which an effort is strong
    sharp: Any  # whether to draw `beta` out
    thinnest: Any
    share: Any  # in its subject

    def measured(self, values: Values, xp: Any) -> Any:
        """Their parts in log(noise/undershoot) if effort is weak, and in the wall's thickness."""
        alpha, gamma = values["alpha"], values["gamma"]
        distance = (alpha - 1) * self.log_noise - log_price(values, xp)
        distance -= (gamma - alpha) * self.response
        thickness = self.thinnest + abs(alpha - 1) + 0.3 * abs(gamma - 1)
        thickness = xp.where(self.sharp, thickness, 1)
        return xp.stack([distance, thickness], axis=-1) * self.share[:, None]


class Modes(NamedTuple):
    """For each subject."""

    place: Any  # the log of noise over undershoot
    log_slope: Any  # of `beta`'s t in that place
    ridge: Any  # for each coefficient, how far `beta`'s t must fall to keep the place
    straightened: Any  # how much of that ridge's curve is taken out


class Wall(NamedTuple):
    cells: Cells
    modes: Modes
    direction: Any  # 1 for the coefficient of `beta`
    shapes: Any  # 1 for those of the cost's other parameters, on which alone the wall depends

    def opened(
        self, values_at: Callable[[Array], Values], cells: CellMap, offset: Array
    ) -> tuple[Array, Array]:
        """How far u moves, given its offset from the modes; the log of the change in volume."""
        distance, thickness, lead = self._measured(values_at, cells, offset)
        own = (offset * self.direction).sum(axis=1)
        place = self.modes.place + (own + lead) * jnp.exp(-self.modes.log_slope)
        reached, slope = _drawn_out(place, thickness, jnp)
        move = reached - distance - own
        return move[:, None] * self.direction, jnp.log(slope) - self.modes.log_slope

    def closed(self, values_at: Callable[[Array], Values], cells: CellMap, offset: Array) -> Array:
        """The move back, given b's offset."""
        distance, thickness, lead = self._measured(values_at, cells, offset)
        own = (offset * self.direction).sum(axis=1)
        goal = distance + own
        place = repeated(0, _NEWTON_STEPS, lambda _, at: _nearer(at, goal, thickness, jnp), goal)
        move = (place - self.modes.place) * jnp.exp(self.modes.log_slope) - lead - own
        return move[:, None] * self.direction

    def _measured(
        self, values_at: Callable[[Array], Values], cells: CellMap, offset: Array
    ) -> tuple[Array, Array, Array]:
        by_cell = self.cells.measured(values_at(offset * self.shapes), jnp)
        distance, thickness = cells.groups.sums(by_cell).T
        thickness = jnp.where(thickness > 0, thickness, 1)  # padding subjects have no wall
        curved = distance - _drawn_out(self.modes.place, thickness, jnp)[0]
        straight = (offset * self.modes.ridge).sum(axis=1)
        return distance, thickness, curved + self.modes.straightened * (straight - curved)


def find_wall(target: Target, centre: np.ndarray, effects: np.ndarray) -> Wall | None:
    """Only under its default link does `beta`'s t measure the distance from the wall."""
    design, points, subject = target.design, target.points, target.cell_map.subject
    if "beta" not in design.blocks or design.priors["beta"].table is not None:
        return None
    if not isinstance(getattr(target.model, "plain", target.model).problem, PowerProblem):
        return None
    unit = np.eye(centre.shape[1])
    shapes = sum((unit[design.own_columns(name)].sum(axis=0) for name in _SHAPES), 0 * unit[0])
    sharp = max(target.exponents(name)[0] for name in ("alpha", "gamma")) <= _SHARP
    if not (sharp or shapes.any()):
        return None

    nudges = _NUDGE * np.vstack([0 * shapes, unit * shapes])
    values = target.valuation.values(target.cell_map.t(centre + nudges[:, None], effects))
    noise = 1.25 * np.hypot(perceive(values).belief_sd, values["sigma_r"])[0]
    excess = points.count * (~points.observed.gave_up - _ACTING)
    acts = target.subject_sums(points.cell_sums(excess)) > 0
    share = 1 / np.bincount(subject)[subject]
    thinnest = np.full(len(share), _THINNEST[target.model.double])
    log_noise = np.log(noise.clip(0.02, 1))
    cells = Cells(points.anchor.response, log_noise, sharp & acts[subject], thinnest, share)

    distance, thickness = np.moveaxis(
        target.subject_sums(cells.measured(values, np), axis=1), -1, 0
    )
    place = distance[0]
    for _ in range(_NEWTON_STEPS):
        place = _nearer(place, distance[0], thickness[0], np)
    reached, slope = _drawn_out(place, thickness, np)
    # For a lone subject, importance sampling would miss the ends of even a weak effort's ridge.
    strong = acts * (1 - _drawn_out(place, 0, np)[1]) if design.pooled else np.ones_like(place)
    log_slope = np.log(slope[0].clip(_STEEPEST))
    modes = Modes(place, log_slope, (distance - reached)[1:].T / _NUDGE, strong)
    return Wall(cells, modes, unit[design.own_columns("beta")[0]], shapes)


def _drawn_out(place: Any, thickness: Any, xp: Any) -> tuple[Any, Any]:
    """The distance that leads to this place, and its slope.

    An absolute error's pull is an error function of the undershoot; this is Pólya's form of it.
    """
    inside = place.clip(-2, 8)
    square = xp.exp(-2 * inside)
    pull = -xp.expm1(-square)
    distance = (place - 8).clip(0) - xp.log(pull) / 2
    slope = square * xp.exp(-square) / pull
    return distance + thickness * (place - distance), slope + thickness * (1 - slope)


def _nearer(place: Any, distance: Any, thickness: Any, xp: Any) -> Any:
    reached, slope = _drawn_out(place, thickness, xp)
    return place + (distance - reached) / slope
