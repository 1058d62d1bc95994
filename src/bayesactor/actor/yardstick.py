"""A regression without an actor, with the same outline as `Model` (docs/comparing.md)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from bayesactor.actor.likelihood import IMPOSSIBLE, Observed, split_intervals, with_lapses
from bayesactor.actor.normal import LOG_ROOT_2PI, log_mass, log_sum
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import Span
from bayesactor.fusion import kept
from bayesactor.solvers.problem import Values

_MANY = 10  # degrees of freedom, from which a series is more precise than the gamma functions


@dataclass(frozen=True)
class Regression:
    double: bool
    pieces: int = 0
    zeros: bool = False
    searches = slow = kinked = False
    table = "line"
    table_nodes = 2
    solver_name = "none"

    def policy(self, values: Values, span: Span) -> Array:
        """All that is shared by a cell's trials: the log of the noise's normalising constant."""
        degrees = values["degrees"]
        few = degrees.clip(max=_MANY)
        student = jnp.where(
            degrees < _MANY,
            gammaln((few + 1) / 2) - gammaln(few / 2) - jnp.log(few * jnp.pi) / 2,
            1 / (24 * degrees**3) - 1 / (4 * degrees) - LOG_ROOT_2PI,
        )
        return student - jnp.log(values["noise"] * jnp.cosh(values["skew"]))

    def log_likelihood(self, table: Array, values: Values, trials: Observed) -> Array:
        own = {name: value[:, None] for name, value in values.items()}
        y, half = split_intervals(trials, self.pieces)
        stimulus = kept(jnp.tile(trials.stimulus, (1, max(self.pieces, 1))))
        growth, degrees = own["noise_slope"] * stimulus, own["degrees"]
        per_y = jnp.exp(-growth) / own["noise"]
        miss = kept((y - own["intercept"] - own["exponent"] * stimulus) * per_y)
        if half is None:
            z = miss * jnp.exp(-jnp.sign(miss) * own["skew"])
            height = -(degrees + 1) / 2 * jnp.log1p(z**2 / degrees)
        else:
            half = kept(jnp.maximum(half * per_y, 2e-3 * (1 + abs(miss))))  # for single precision
            below, above = (
                _log_area(side * miss, half, jnp.exp(side * own["skew"]), degrees)
                for side in (-1, 1)
            )
            height = log_sum(below, above) - jnp.log(2 * half)
        return with_lapses(table[:, None] - growth + height, own["lapse"], trials, self.pieces)

    def behaviour(self, values: Values, anchor: Anchor) -> Array:
        """The slope, and the bias and the noise's scale at the most likely response."""
        bias = jnp.expm1(values["intercept"] + (values["exponent"] - 1) * anchor.stimulus)
        noise = values["noise"] * jnp.exp(values["noise_slope"] * anchor.stimulus)
        return jnp.stack([values["exponent"], bias, noise * jnp.cosh(values["skew"])])


def _log_area(middle: Array, half: Array, scale: Array, degrees: Array) -> Array:
    """Under the positive side of Student's curve with a peak of 1, over middle ± half.

    Wallace's transform w makes the curve normal, up to a factor that hardly changes with w.
    """
    bent = degrees - 0.5

    def normal(edge: Array) -> Array:
        z = edge.clip(0) / scale
        square = z**2 / degrees + 1e-12
        return z * jnp.sqrt(bent / degrees * jnp.log1p(square) / square)

    near, far = kept((normal(middle - half), normal(middle + half)))
    typical = near + (far - near) / (2 + (far - near) * (near + 0.8))
    depth = typical**2 / bent + 1e-6
    factor = jnp.log(degrees / bent * depth / -jnp.expm1(-depth)) / 2 - depth / 4
    area = log_mass(near[None], far[None]) + factor + jnp.log(scale) + LOG_ROOT_2PI
    return jnp.where(far > near, area, -IMPOSSIBLE)
