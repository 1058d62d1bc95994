"""Areas under the normal density that keep their precision far in the tails, and vectorise."""

from functools import reduce
from math import exp, log, pi

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import erfcx

from bayesactor.fusion import kept
from bayesactor.solvers.problem import standard_normal

LOG_ROOT_2PI = 0.5 * log(2 * pi)
_FARTHEST = 1e3  # sds at which single precision still tells an interval's ends apart


def hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights for a standard normal, in front of the axes (cells, trials)."""
    nodes, weights = standard_normal(count)
    return nodes[:, None, None], np.log(weights)[:, None, None]


def log_sum(*logs: Array) -> Array:
    """Like `logaddexp`, whose `log1p` would keep a kernel from using the widest vectors."""
    if len(logs) == 1:
        return logs[0]
    logs = kept(logs)
    top = lax.stop_gradient(reduce(jnp.maximum, logs))
    return top + jnp.log(sum(jnp.exp(own - top) for own in logs))


def log_mass(start: Array, end: Array) -> Array:
    """log Σ Φ(end) - Φ(start), over the first axis."""
    nearest = lax.stop_gradient((jnp.clip(0, start, end) ** 2).min(axis=0))
    return jnp.log(boosted_mass(start, end, nearest).sum(axis=0).clip(1e-30)) - nearest / 2


def log_widening(z: Array, half: Array) -> Array:
    """The log of a normal density's mean over z ± half, less that of its value at z."""
    # A narrower interval differs from a point only by rounding errors.
    z, half = kept((z.clip(-_FARTHEST, _FARTHEST), half.clip(2e-3)))
    gap = lax.stop_gradient((abs(z) - half).clip(0))
    mass = boosted_mass(z - half, z + half, gap**2).clip(1e-30)
    return jnp.log(mass / (2 * half)) + (z - gap) * (z + gap) / 2 + LOG_ROOT_2PI


@jax.custom_jvp
def boosted_mass(start: Array, end: Array, boost: Array) -> Array:
    """exp(boost/2)·(Φ(end) - Φ(start)), without underflow far in the tails."""
    inside = jnp.where((start < 0) & (end >= 0), jnp.exp(boost.clip(max=0) / 2), 0)
    first, last = (_mills_ratio(edge) * _height(edge, boost) for edge in (start, end))
    return inside + first - last


@boosted_mass.defjvp
def _boosted_mass_jvp(
    primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    (start, end, boost), (d_start, d_end, d_boost) = primals, tangents
    mass = boosted_mass(start, end, boost)
    return mass, _height(end, boost) * d_end - _height(start, boost) * d_start + mass / 2 * d_boost


def _height(z: Array, boost: Array) -> Array:
    # The clip keeps clear of subnormal numbers and of rounding errors at vast distances. It lies
    # above 0, which the nearest edge reaches exactly, and where it must not cut a derivative.
    return jnp.exp(((boost - z**2) / 2).clip(-80, 0.1)) * exp(-LOG_ROOT_2PI)


def _fit_mills(degree: int) -> list[float]:
    def scaled(t: np.ndarray) -> np.ndarray:
        return np.sqrt(np.pi / 2) * erfcx(4 * (1 / t - 1) / np.sqrt(2)) / t

    series = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=[0, 1])
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


# By bytes in a float: polynomials in 4/(4 + z) that match the precision.
_MILLS = {4: _fit_mills(8), 8: _fit_mills(18)}


def _mills_ratio(z: Array) -> Array:
    """(1 - Φ(|z|)) / φ(z), with the sign of z."""
    t = 4 / (4 + abs(z))
    total = jnp.zeros_like(t)
    for coefficient in _MILLS[t.dtype.itemsize]:
        total = (total + coefficient) * t
    return jnp.where(z < 0, -total, total)
