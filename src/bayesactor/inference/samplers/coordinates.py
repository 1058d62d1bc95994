"""Coordinates in which the posterior is nearly a standard normal (docs/numerics.md).

z → u is linear: a draw from the population, contracted where the subject's data are informative.
u → b bends the result onto the curved ridge that the data leave.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.batches import elementwise
from bayesactor.actor.model import Model
from bayesactor.actor.points import Anchor
from bayesactor.compiled import run_in_batches
from bayesactor.fusion import cellwise, kept
from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.samplers.climbing import Quadratic, posterior_precision
from bayesactor.inference.samplers.noise_trade import NoiseTrade, find_trade
from bayesactor.inference.samplers.pilot import Pilot
from bayesactor.inference.samplers.wall import Wall, find_wall
from bayesactor.inference.target import Target, Valuation

_STEP = 0.02  # in t, for the landmarks' central differences
_NOTICEABLE = 0.1  # the motor noise's share of the variance
_FADED = 3.0  # rise in `beta`'s t after which little is left of any effort
_LEVEL = 2  # its place among the landmarks


def times(matrices: Any, vectors: Any) -> Any:
    return kept((matrices * kept(vectors)[..., None, :]).sum(axis=-1))


def usual_variance(variances: np.ndarray) -> np.ndarray:
    """Over draws of the population. A chart is most exact under the variance it is made for."""
    return np.exp(np.log(variances).mean(axis=0))


def mean_products(gradients: np.ndarray, vast: float) -> np.ndarray:
    """A precision from gradients at some draws, each cut to `vast` times its median size."""
    limit = vast * np.median(abs(gradients), axis=0)
    gradients = gradients.clip(-limit, limit).astype(float)
    return (gradients.T @ gradients + np.eye(gradients.shape[1])) / len(gradients)


class Chart(NamedTuple):
    """One mode of each subject, in the basis that diagonalises its likelihood and its prior."""

    centre: Any
    basis: Any
    dual: Any  # the basis's inverse
    gradient: Any
    curvature: Any

    @classmethod
    def of(cls, mode: Quadratic, variance: np.ndarray) -> "Chart":
        sd = np.sqrt(variance)[..., None]
        curvature, rotation = np.linalg.eigh(sd * mode.curvature * sd.swapaxes(-1, -2))
        basis, dual = sd * rotation, (rotation / sd).swapaxes(-1, -2)
        return cls(
            mode.b, basis, dual, times(basis.swapaxes(-1, -2), mode.gradient), curvature.clip(0)
        )

    def uncoupled(self) -> "Chart":
        """Each coefficient on its own, as if the others stood still."""
        unit = np.eye(self.centre.shape[1]) + 0 * self.basis
        gradient = (self.dual * self.gradient[..., None]).sum(axis=1)
        curvature = (self.dual**2 * self.curvature[..., None]).sum(axis=1)
        return Chart(self.centre, unit, unit, gradient, curvature)

    def given(self, mean: Array, variance: Array) -> "Conditional":
        prior_variance = times(self.dual**2, variance)
        shrink = 1 / (1 + self.curvature * prior_variance)
        prior_mean = times(self.dual, mean - self.centre)
        pull = shrink * (self.gradient - self.curvature * prior_mean)
        alone = prior_variance * pull
        coupled = times(self.dual, variance * (self.dual * pull[..., None]).sum(axis=-2))
        middle = prior_mean + alone + shrink * (coupled - alone)
        return Conditional(self, middle, jnp.sqrt(shrink), jnp.sqrt(variance))


class Conditional(NamedTuple):
    """The linear map from z to u for given population parameters."""

    chart: Chart
    middle: Array
    contraction: Array
    sd: Array

    def u(self, z: Array) -> Array:
        along = self.middle + self.contraction * times(self.chart.dual, self.sd * z)
        return self.chart.centre + times(self.chart.basis, along)

    def z(self, u: Array) -> Array:
        along = times(self.chart.dual, u - self.chart.centre)
        return times(self.chart.basis, (along - self.middle) / self.contraction) / self.sd

    def moved(self, offset: Array, scale: Array) -> "Conditional":
        """For a z that stands for `offset + scale·z`."""
        middle = self.middle + self.contraction * times(self.chart.dual, self.sd * offset)
        return self._replace(middle=middle, sd=self.sd * scale)

    @property
    def log_volume(self) -> Array:
        return jnp.log(self.contraction * self.sd).sum(axis=-1)


class Shears(NamedTuple):
    """One for each landmark, along the first axis. Each ignores its own and later directions."""

    projection: Any  # (landmarks, subjects, coefficients, coefficients)
    landmark: Any
    leverage: Any
    value: Any  # (landmarks, cells), at the centre
    slope: Any  # (landmarks, cells, coefficients)
    gain: Any


class Bend(NamedTuple):
    centre: Any
    effects: Any
    anchor: Anchor
    wall: Wall | None
    shears: Shears | None
    follow: Any  # how the population's effects follow the subjects' displacements
    weakening: Any  # 1 for the coefficient that leads to a weak effort
    trade: NoiseTrade | None = None  # for the subjects without shears

    def b(
        self, model: Model, valuation: Valuation, cells: CellMap, u: Array
    ) -> tuple[Array, Array]:
        """Also the log of the change in each subject's volume, which shears leave as it is."""
        move, log_volume = 0 * u, jnp.zeros(len(u))
        if self.wall:
            values_at = partial(self._values, valuation, cells)
            move, log_volume = self.wall.opened(values_at, cells, u - self.centre)
        return self._sheared(model, valuation, cells, u, u + move), log_volume

    def u(self, model: Model, valuation: Valuation, cells: CellMap, b: Array) -> Array:
        """The inverse. A triangular map is undone one block at a time."""
        values_at = partial(self._values, valuation, cells)
        back = self.wall.closed(values_at, cells, b - self.centre) if self.wall else 0

        def undo(_: int, u: Array) -> Array:
            return u + b - self._sheared(model, valuation, cells, u, u - back)

        return lax.fori_loop(0, 3, undo, b + back)

    def _values(self, valuation: Valuation, cells: CellMap, offset: Array) -> dict[str, Any]:
        return valuation.values(cells.t(self.centre + offset, self.effects), jnp)

    def _sheared(
        self, model: Model, valuation: Valuation, cells: CellMap, u: Array, start: Array
    ) -> Array:
        """So that the landmarks are linear in u, whatever the wall has made of it."""
        # A vanishing effort changes nothing more, so far from the centre the ridge levels off.
        weakness = (u - self.centre) @ self.weakening
        beyond = self.weakening * jax.nn.softplus(2 * (weakness - _FADED))[:, None] / 2

        def shear(b: Array, step: Shears) -> tuple[Array, None]:
            offset = times(step.projection, u - self.centre - beyond)
            t = cells.t(self.centre + offset + beyond + b - u, self.effects)
            linear = step.value + (step.slope * cells.of_cells(offset)).sum(-1)
            misses = cellwise(partial(_miss, model), (t.T, linear), valuation, self.anchor, step)
            return b - cells.groups.sums(step.gain * misses[:, None]), None

        start += self.trade.move(u - self.centre) if self.trade else 0
        return start if self.shears is None else lax.scan(shear, start, self.shears)[0]

    def effects_shift(self, displacement: Array) -> Array:
        return (self.follow * displacement[..., None]).sum(axis=(0, 1))


def _miss(model: Model, given: Any, valuation: Valuation, anchor: Anchor, step: Shears) -> Array:
    """How far each cell's landmark is from its goal."""
    t, goal = given
    marks = model.landmarks(valuation.values(t.T, jnp), anchor)
    leverage = jnp.where(step.landmark == _LEVEL, step.leverage / marks[3], 1)
    return (marks[step.landmark] - goal) * leverage


def bent_draws(
    model: Model, bend: Bend, valuation: Valuation, cells: CellMap, u: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`Bend.b` for many draws, along the first axis."""
    size = max(1, (32 if model.searches else 1024) // u.shape[1])
    found = run_in_batches(_bend_all, model, len(u), size, lambda i: (bend, valuation, cells, u[i]))
    return np.moveaxis(found[0], -1, 0), found[1].T


def _bend_all(model: Model, bend: Bend, valuation: Valuation, cells: CellMap, u: Array) -> Any:
    return jax.vmap(partial(bend.b, model, valuation, cells), out_axes=-1)(u)


def find_bend(target: Target, pilot: Pilot, plain: Any = False) -> Bend:
    """The `plain` subjects get no shears."""
    hierarchy = target.hierarchy
    _, variance = hierarchy.moments(pilot.effects, pilot.log_spreads)
    weighted = hierarchy.mean_map / variance[..., None]
    precision = np.einsum("jdk,jdl->kl", weighted, hierarchy.mean_map) + np.eye(weighted.shape[2])
    has_actor = "sigma_r" in target.design.names
    shears = (
        _find_shears(target, pilot, variance, plain) if has_actor and not np.all(plain) else None
    )
    follow = weighted @ np.linalg.inv(precision)
    return Bend(
        pilot.main.b,
        pilot.effects,
        target.points.anchor,
        find_wall(target, pilot.main.b, pilot.effects),
        shears,
        follow,
        np.isin(np.arange(variance.shape[1]), target.design.own_columns("beta")[:1])
        * float(target.design.pooled),
        find_trade(target, pilot, np.asarray(plain)),
    )


def _find_shears(target: Target, pilot: Pilot, variance: np.ndarray, plain: Any) -> Shears:
    cells, design, anchor = target.cell_map, target.design, target.points.anchor
    t = cells.t(pilot.main.b, pilot.effects)
    size = t.shape[1]
    nudges = _STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    values = target.valuation.values(t + nudges[:, None])
    marks = elementwise(type(target.model).landmarks, target.model, values, anchor).astype(float)
    value, by_t = marks[:, 0], (marks[:, 1 : size + 1] - marks[:, size + 1 :]) / (2 * _STEP)
    slope = by_t.swapaxes(1, 2) @ cells.own_parameter.T * cells.own
    points, noise = target.points, np.exp(2 * value[1])
    # Without a convex cost, the landmarks mean nothing for one who gives up.
    plain = plain | (target.gave_up & (not target.model.problem.convex))
    count = points.cell_sums(points.count * ~points.observed.gave_up) * ~plain[cells.subject]
    information = np.stack(
        [count * (np.exp(value[0]) * anchor.stimulus_sd) ** 2 / noise, 2.0 * count, count / noise]
    )

    def lever(name: str) -> np.ndarray:
        """None with a bounded prior: at its edge, a shear would push without end."""
        prior, columns = design.priors.get(name), design.own_columns(name)
        return columns if prior and (prior.low, prior.high) == (0, np.inf) else columns[:0]

    unit = np.tile(np.eye(variance.shape[1]), (len(variance), 1, 1))
    noises = [lever(name)[:1] for name in ("sigma", "sigma_0", "sigma_r")]
    together = unit[..., np.concatenate(noises)].sum(axis=-1, keepdims=True)
    if design.pooled and all(map(len, noises)):
        # Moving a negligible motor noise would do nothing but strain its prior.
        share = target.subject_sums(values["sigma_r"][0] ** 2) / target.subject_sums(noise)
        together[:, noises[2][0], 0] = (share / _NOTICEABLE).clip(max=1) ** 2
    directions = [
        unit[..., lever("sigma") if all(map(len, noises)) else []],
        together[..., together.any(axis=(0, 1))],
        unit[..., lever("mu_0")],
    ]
    precision, projections, gains = posterior_precision(pilot.main, variance), [], []
    for index, along in enumerate(directions):
        later, of_cell = np.concatenate(directions[index:], axis=-1), along[cells.subject]
        pulls = later.swapaxes(1, 2) @ precision
        projections.append(unit - later @ np.linalg.solve(pulls @ later, pulls))
        effect = times(of_cell.swapaxes(1, 2), slope[index])
        weighted = information[index][:, None] * effect
        stiffness = target.subject_sums(weighted[..., None] * effect[:, None], axis=0)
        stiffness += along.swapaxes(1, 2) @ (along / variance[..., None])
        if index == _LEVEL:  # mu_0 is a poor lever where its leverage is itself uncertain
            doubt = (slope[3] * times(np.linalg.inv(precision)[cells.subject], slope[3])).sum(-1)
            moved = times(of_cell.swapaxes(1, 2), cells.own)
            wobble = (
                (2 * doubt * information[index])[:, None, None] * moved[..., None] * moved[:, None]
            )
            stiffness += target.subject_sums(wobble, axis=0)
        gains.append(times(of_cell, times(np.linalg.inv(stiffness)[cells.subject], weighted)))
    return Shears(
        np.stack(projections), np.arange(3), value[[3, 3, 3]], value[:3], slope[:3], np.stack(gains)
    )
