"""The likelihood of trials given a policy (docs/numerics.md, "The likelihood").

Trials have the shape (cells, trials); values have one entry per cell.
"""

from math import log
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayesactor.actor.normal import LOG_ROOT_2PI, log_mass, log_widening
from bayesactor.actor.policy import FAR, Crossing, Policy
from bayesactor.parts.perception import perceive
from bayesactor.solvers.problem import Values

LAPSE_SD = 1.5  # of log(response / stimulus) in a lapse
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
    precision: Any,
) -> Array:
    """The mean density of log r over each response's interval; the probability of a zero.

    An interval is integrated in so many `pieces`; 0 is for exact responses.
    """
    per_cell = {name: value[:, None] for name, value in values.items()}
    middles, half = split_intervals(trials, pieces)
    perception = perceive(per_cell)
    centre, scatter = (
        perception.log_median(trials.stimulus, jnp.log(per_cell["mu_0"])),
        perception.scatter,
    )
    at = Crossing(
        jnp.tile(centre, (1, max(pieces, 1))), scatter, middles, per_cell["sigma_r"], half
    )
    mixed = with_lapses(policy.log_density(at, precision), per_cell["lapse"], trials, pieces)
    if not zeros:
        return mixed
    real = (policy.idle[1] > policy.idle[0])[..., None]
    idle = log_mass(
        *(jnp.where(real, (edge[..., None] - centre) / scatter, FAR) for edge in policy.idle)
    )
    return jnp.where(trials.gave_up, idle + jnp.log1p(-per_cell["lapse"]), mixed)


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
        slip += log_widening(z, ((trials.high - trials.low) / (2 * LAPSE_SD)).astype(dtype))
    log_slips = jnp.where(lapse > 0, jnp.log(jnp.where(lapse > 0, lapse, 1)), -_IMPOSSIBLE)
    log_slips -= log(LAPSE_SD) + LOG_ROOT_2PI
    return jnp.logaddexp(acting + jnp.log1p(-lapse).astype(dtype), slip + log_slips.astype(dtype))
