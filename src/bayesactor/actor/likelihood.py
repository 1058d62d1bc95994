"""The likelihood of trials given a policy table (docs/numerics.md, "The likelihood").

Trials have the shape (cells, trials); values have one entry per cell.
"""

from math import log, pi
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from scipy.special import erfcx

from bayesactor.actor.policy import FAR, Policy
from bayesactor.parts.perception import perceive
from bayesactor.solvers.problem import Values

LAPSE_SD = 1.5  # of log(response / stimulus) in a lapse
_LOG_ROOT_2PI = 0.5 * log(2 * pi)
_UNBOUNDED = 1e6  # sds
_FARTHEST = 1e3  # sds at which single precision still tells an interval's ends apart
_IMPOSSIBLE = 1e12  # squared sds; finite, to keep gradients finite


class Observed(NamedTuple):
    """Trials in logs, in units of `scale`. An exact response has `low == high`."""

    stimulus: Any
    low: Any
    high: Any
    gave_up: Any


def log_likelihood(
    policy: Policy,
    values: Values,
    trials: Observed,
    *,
    pieces: int,
    zeros: bool,
    dtype: DTypeLike,
) -> Array:
    """The mean density of log r over each response's interval; the probability of a zero.

    An interval is integrated in so many `pieces`; 0 is for exact responses.
    """
    per_cell = {name: value[:, None] for name, value in values.items()}
    middles, half = split_intervals(trials, pieces)
    stimuli = jnp.tile(trials.stimulus, (1, max(pieces, 1)))
    acting = _log_density(policy, per_cell, stimuli, middles, half, dtype)
    mixed = with_lapses(acting, per_cell["lapse"], trials, pieces)
    if not zeros:
        return mixed
    perception = perceive(per_cell)
    centre = perception.log_median(trials.stimulus, jnp.log(per_cell["mu_0"]))
    idle = _log_idle(policy, centre, perception.scatter) + jnp.log1p(-per_cell["lapse"])
    return jnp.where(trials.gave_up, idle, mixed)


def split_intervals(trials: Observed, pieces: int) -> tuple[Array, Array | None]:
    """The middles and half widths of the pieces, one after the other along the last axis."""
    if not pieces:
        return trials.low, None
    half = (trials.high - trials.low) / (2 * pieces)
    middles = [trials.low + (2 * piece + 1) * half for piece in range(pieces)]
    return jnp.concatenate(middles, axis=1), jnp.tile(half, (1, pieces))


def with_lapses(acting: Array, lapse: Array, trials: Observed, pieces: int) -> Array:
    """Average the log densities of an interval's pieces, and mix in the lapses."""
    dtype = acting.dtype
    if pieces > 1:
        acting = jax.nn.logsumexp(acting.reshape(len(acting), pieces, -1), 1) - log(pieces)
    z = (((trials.low + trials.high) / 2 - trials.stimulus) / LAPSE_SD).astype(dtype)
    slip = -(z**2) / 2
    if pieces:
        slip += _log_widening(z, ((trials.high - trials.low) / (2 * LAPSE_SD)).astype(dtype))
    log_slips = jnp.where(lapse > 0, jnp.log(jnp.where(lapse > 0, lapse, 1)), -_IMPOSSIBLE)
    log_slips -= log(LAPSE_SD) + _LOG_ROOT_2PI
    return jnp.logaddexp(acting + jnp.log1p(-lapse).astype(dtype), slip + log_slips.astype(dtype))


def _log_density(
    policy: Policy, values: Values, stimulus: Array, y: Array, half: Array | None, dtype: DTypeLike
) -> Array:
    """log ∫ Normal(x; centre, scatter)·Normal(y; g(x), sigma_r) dx, exactly on each segment.

    In units of the two noises the integrand is a round Gaussian, which each segment crosses.
    """
    perception, sigma, sigma_r = perceive(values), values["sigma"], values["sigma_r"]
    first_stimulus, first_y = stimulus[:, :1], y[:, :1]  # nearby origins spare single precision
    origin = perception.log_median(first_stimulus, jnp.log(values["mu_0"]))
    node_x = (policy.x[..., None] - origin) / perception.scatter
    node_y = (policy.log_action[..., None] - first_y) / sigma_r
    run, rise = jnp.diff(node_x, axis=0), jnp.diff(node_y, axis=0)
    length = jnp.sqrt(run**2 + rise**2 + 1e-20)
    cos, sin = run / length, rise / length
    start = node_x[:-1] * cos + node_y[:-1] * sin
    index = np.arange(len(run))[:, None, None]
    usable = policy.acts[..., None] & (length > 1e-6) & (cos != 0)
    offset = jnp.where(usable, node_x[:-1] * sin - node_y[:-1] * cos, _UNBOUNDED)
    ends = start - _UNBOUNDED * (index == 0), start + length + _UNBOUNDED * (index == len(run) - 1)

    # Each trial's place along and across each segment is linear in the data.
    s, y = (stimulus - first_stimulus).astype(dtype), (y - first_y).astype(dtype)
    along = (cos / sigma).astype(dtype) * s + (sin / sigma_r).astype(dtype) * y
    across = (
        offset.astype(dtype) - (sin / sigma).astype(dtype) * s + (cos / sigma_r).astype(dtype) * y
    )
    half = None if half is None else (half / sigma_r).astype(dtype)
    start, end = (edge.astype(dtype) - along for edge in ends)
    total = _log_crossings(cos.astype(dtype), across, start, end, half)
    return total - (jnp.log(sigma_r) + _LOG_ROOT_2PI).astype(dtype)


def _log_crossings(
    cos: Array, across: Array, start: Array, end: Array, half: Array | None
) -> Array:
    nearest = lax.stop_gradient((across**2 + jnp.clip(0, start, end) ** 2).min(axis=0))
    crossings = abs(cos) * _normal_mass(start, end, nearest - across**2)
    total = crossings.sum(axis=0).clip(1e-12)
    density = jnp.log(total) - nearest / 2
    if half is None:
        return density
    # Within an interval the policy is taken to be the mean of the segments that matter.
    distance, steepness = ((crossings * part).sum(axis=0) / total for part in (across, cos))
    return density + _log_widening(distance.clip(-_FARTHEST, _FARTHEST), half * abs(steepness))


def _log_widening(z: Array, half: Array) -> Array:
    """The log of a normal density's mean over z ± half, less that of its value at z."""
    half = half.clip(2e-3)  # a narrower interval differs from a point only by rounding errors
    gap = lax.stop_gradient((abs(z) - half).clip(0))
    mass = _normal_mass(z - half, z + half, gap**2).clip(1e-30)
    return jnp.log(mass / (2 * half)) + (z - gap) * (z + gap) / 2 + _LOG_ROOT_2PI


def _log_idle(policy: Policy, centre: Array, scatter: Array) -> Array:
    """log P(the actor gives up)."""
    start, end = ((edge[..., None] - centre) / scatter for edge in policy[-2:])
    real = (policy.idle_to > policy.idle_from)[..., None]
    start, end = jnp.where(real, start, FAR), jnp.where(real, end, FAR)
    nearest = lax.stop_gradient((jnp.clip(0, start, end) ** 2).min(axis=0))
    return jnp.log(_normal_mass(start, end, nearest).sum(axis=0).clip(1e-30)) - nearest / 2


@jax.custom_jvp
def _normal_mass(start: Array, end: Array, boost: Array) -> Array:
    """exp(boost/2)·(Φ(end) - Φ(start)), without underflow far in the tails."""
    inside = jnp.where((start < 0) & (end >= 0), jnp.exp(boost.clip(max=0) / 2), 0)
    first, last = (_mills_ratio(edge) * _height(edge, boost) for edge in (start, end))
    return inside + first - last


@_normal_mass.defjvp
def _normal_mass_jvp(
    primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    (start, end, boost), (d_start, d_end, d_boost) = primals, tangents
    mass = _normal_mass(start, end, boost)
    return mass, _height(end, boost) * d_end - _height(start, boost) * d_start + mass / 2 * d_boost


def _height(z: Array, boost: Array) -> Array:
    # The clip keeps clear of subnormal numbers and of rounding errors at vast distances.
    return jnp.exp(((boost - z**2) / 2).clip(-80, 0)) * float(np.exp(-_LOG_ROOT_2PI))


def _fit_mills(degree: int) -> list[float]:
    def scaled(t: np.ndarray) -> np.ndarray:
        return np.sqrt(np.pi / 2) * erfcx(4 * (1 / t - 1) / np.sqrt(2)) / t

    series = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=[0, 1])
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


# By bytes in a float: polynomials in 4/(4 + z) that match the precision, and vectorise.
_MILLS = {4: _fit_mills(8), 8: _fit_mills(18)}


def _mills_ratio(z: Array) -> Array:
    """(1 - Φ(|z|)) / φ(z), with the sign of z."""
    t = 4 / (4 + abs(z))
    total = jnp.zeros_like(t)
    for coefficient in _MILLS[t.dtype.itemsize]:
        total = (total + coefficient) * t
    return jnp.where(z < 0, -total, total)
