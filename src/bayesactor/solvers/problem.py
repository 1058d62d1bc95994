"""The decision that a solver solves, whatever the cost (docs/numerics.md, "The best action")."""

from collections.abc import Callable, Mapping
from math import log
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.fusion import repeated

Values = Mapping[str, Array]

# An action below 1e-5 of the belief's median counts as giving up.
GIVE_UP = log(1e-5)
# Solvers answer FLOOR for giving up; it lies well under GIVE_UP, to leave room for the offset.
FLOOR = -20.0


class Problem(Protocol):
    """The expected cost as a function of one number, the shift: log a = x + offset + shift.

    `reduce` uses the cost's symmetries to sum up a situation in a few numbers, its case.
    Cases and shifts are arrays that broadcast. `marginal` is the slope of `value` over exp(shift).
    """

    @property
    def convex(self) -> bool:
        """Whether the expected cost has a single local minimum."""

    def reduce(self, x: Array, belief_sd: Array, values: Values) -> tuple[Values, Array]:
        """The case and the offset, for the belief log s ~ Normal(x, belief_sd)."""

    def value(self, shift: Array, case: Values) -> Array:
        """The expected cost, less that of giving up, times a positive factor."""

    def marginal(self, shift: Array, case: Values) -> Array:
        """The expected cost's derivative in the action, times a positive factor."""

    def spread(self, case: Values) -> Array:
        """The sd of log r - log s, which sets the scale of the cost's features."""


class Solver(Protocol):
    """Finds the best shift for arrays of cases; FLOOR stands for giving up."""

    def search(self, problem: Problem, case: Values) -> Array:
        """The shifts, without a gradient."""

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        """The shifts that `search` found, now differentiable in the case."""

    def solve(self, problem: Problem, case: Values) -> Array:
        """Both steps at once."""


def over_cases(function: Callable[..., Array], *arguments: Any) -> Array:
    """Apply a function of scalar cases and shifts to arrays that broadcast together."""
    leaves, structure = jax.tree.flatten(arguments)
    leaves = jnp.broadcast_arrays(*leaves)
    flat = jax.vmap(function)(*jax.tree.unflatten(structure, [leaf.ravel() for leaf in leaves]))
    return flat.reshape(leaves[0].shape + flat.shape[1:])


def iterated(
    step: Callable[[Any, Array], Array], case: Any, start: Array, count: int, rough: bool = False
) -> Array:
    """After `count` of Newton's steps. From so close, the last one's gradient is the solution's.

    If `rough`, the others have single precision.
    """
    given = lax.stop_gradient((case, start))
    fixed, near = jax.tree.map(lambda own: own.astype("float32"), given) if rough else given
    near = repeated(1, count, lambda _, at: step(fixed, at), near)
    return step(case, near.astype(start.dtype))


def log_ratio(shift: Array, offset: Array) -> Array:
    """log a - x. Giving up is exactly GIVE_UP."""
    return jnp.where(shift > FLOOR, jnp.maximum(shift + offset, GIVE_UP), GIVE_UP)


def legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def standard_normal(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Hermite nodes, and weights that sum to 1."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()
