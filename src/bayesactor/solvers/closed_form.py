"""The costs whose best action is a formula (docs/model.md)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from bayesactor.solvers.problem import FLOOR, Problem, Values

CLOSED_FORMS = (
    *("quadratic", "quadratic+linear", "quadratic+quadratic"),
    *("absolute", "absolute+linear", "asymmetric_absolute", "asymmetric_absolute+linear"),
)


class Formula:
    """A solver that is differentiable as it stands, so that searching is solving."""

    def solve(self, problem: Problem, case: Values) -> Array:
        raise NotImplementedError

    def search(self, problem: Problem, case: Values) -> Array:
        return self.solve(problem, case)

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        return self.solve(problem, case)


@dataclass(frozen=True)
class ClosedFormSolver(Formula):
    def solve(self, problem: Problem, case: Values) -> Array:
        # A quadratic error asks for 1 - inflation·ratio = price·ratio^(gamma - 1).
        variance, gamma = case["spread"] ** 2, case["gamma"]
        inflation, price = jnp.exp(1.5 * variance), jnp.exp(case["effort"])
        linear = (1 - price) / inflation
        halfway = (2 / (price + jnp.sqrt(price**2 + 4 * inflation))) ** 2  # linear, tilted by 1/2
        quadratic = 1 / (inflation + price)
        ratio = jnp.where(gamma < 1.25, linear, jnp.where(gamma < 1.75, halfway, quadratic))
        shift = jnp.log(jnp.maximum(ratio, jnp.exp(FLOOR - 1)))
        # An absolute error asks for a certain chance of overshooting.
        chance = -jnp.expm1(case["effort"]) / (1 + case["overshoot"])
        quantile = case["spread"] * ndtri(chance.clip(1e-30)) - variance
        absolute = jnp.where(chance > 0, quantile, FLOOR)
        return jnp.maximum(jnp.where(case["alpha"] == 1, absolute, shift), FLOOR)
