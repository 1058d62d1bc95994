"""A regression without an actor, with the same outline as `Model` (docs/comparing.md)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from bayesactor.actor.likelihood import Observed, split_intervals, with_lapses
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import Span
from bayesactor.solvers.problem import Values

_POINTS_PER_PIECE = 3  # Student's t has no cheap distribution function, so intervals take more


@dataclass(frozen=True)
class Regression:
    dtype: str
    pieces: int = 0
    zeros: bool = False
    searches = False
    table_nodes = 2
    solver_name = "none"

    def policy(self, values: Values, span: Span) -> Array:
        """All that is shared by a cell's trials: the log of the noise's normalising constant."""
        degrees = values["degrees"]
        student = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - jnp.log(degrees * jnp.pi) / 2
        return student - jnp.log(values["noise"] * jnp.cosh(values["skew"]))

    def log_likelihood(self, table: Array, values: Values, trials: Observed) -> Array:
        own = {name: value[:, None].astype(self.dtype) for name, value in values.items()}
        pieces = _POINTS_PER_PIECE * self.pieces
        y = split_intervals(trials, pieces)[0].astype(self.dtype)
        stimulus = jnp.tile(trials.stimulus, (1, max(pieces, 1))).astype(self.dtype)
        miss, growth = (
            y - own["intercept"] - own["exponent"] * stimulus,
            own["noise_slope"] * stimulus,
        )
        z = miss / own["noise"] * jnp.exp(-growth - jnp.sign(miss) * own["skew"])
        tails = (own["degrees"] + 1) / 2 * jnp.log1p(z**2 / own["degrees"])
        density = table[:, None].astype(self.dtype) - growth - tails
        return with_lapses(density, values["lapse"][:, None], trials, pieces)

    def behaviour(self, values: Values, anchor: Anchor) -> Array:
        """The slope, and the bias and the noise's scale at the most likely response."""
        bias = jnp.expm1(values["intercept"] + (values["exponent"] - 1) * anchor.stimulus)
        noise = values["noise"] * jnp.exp(values["noise_slope"] * anchor.stimulus)
        return jnp.stack([values["exponent"], bias, noise * jnp.cosh(values["skew"])])
