"""A regression without an actor, with the same outline as `Model` (docs/comparing.md)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from bayesactor.actor.likelihood import Observed, split_intervals, with_lapses
from bayesactor.actor.normal import LOG_ROOT_2PI
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import Span
from bayesactor.solvers.problem import Values

_POINTS_PER_PIECE = 3  # Student's t has no cheap distribution function, so intervals take more
_MANY = 10  # degrees of freedom, from which a series is more precise than the gamma functions


@dataclass(frozen=True)
class Regression:
    double: bool
    pieces: int = 0
    zeros: bool = False
    searches = slow = False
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
        pieces = _POINTS_PER_PIECE * self.pieces
        y = split_intervals(trials, pieces)[0]
        stimulus = jnp.tile(trials.stimulus, (1, max(pieces, 1)))
        miss, growth = (
            y - own["intercept"] - own["exponent"] * stimulus,
            own["noise_slope"] * stimulus,
        )
        z = miss / own["noise"] * jnp.exp(-growth - jnp.sign(miss) * own["skew"])
        tails = (own["degrees"] + 1) / 2 * jnp.log1p(z**2 / own["degrees"])
        density = table[:, None] - growth - tails
        return with_lapses(density, values["lapse"][:, None], trials, pieces)

    def behaviour(self, values: Values, anchor: Anchor) -> Array:
        """The slope, and the bias and the noise's scale at the most likely response."""
        bias = jnp.expm1(values["intercept"] + (values["exponent"] - 1) * anchor.stimulus)
        noise = values["noise"] * jnp.exp(values["noise_slope"] * anchor.stimulus)
        return jnp.stack([values["exponent"], bias, noise * jnp.cosh(values["skew"])])
