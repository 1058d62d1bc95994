"""The costs whose best action is a formula (docs/model.md), or the root of a simple one."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from bayesactor.solvers.problem import FLOOR, Problem, Values

CLOSED_FORMS = (
    *("quadratic", "quadratic+linear", "quadratic+quadratic"),
    *("absolute", "absolute+linear", "asymmetric_absolute", "asymmetric_absolute+linear"),
)
LOPSIDED = ("asymmetric_quadratic", "asymmetric_quadratic+linear", "asymmetric_quadratic+quadratic")
_NEWTON_STEPS = 6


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


@dataclass(frozen=True)
class LopsidedSolver(Formula):
    """For an asymmetric quadratic error, by Newton's method from the symmetric one's action."""

    def solve(self, problem: Problem, case: Values) -> Array:
        fixed = lax.stop_gradient(case)
        start = ClosedFormSolver().solve(problem, fixed)
        acts = start > FLOOR
        close = lax.fori_loop(0, _NEWTON_STEPS, lambda _, at: _balanced(fixed, at), acts * start)
        return jnp.where(acts, _balanced(case, acts * close).clip(FLOOR), FLOOR)


def _balanced(case: Values, shift: Array) -> Array:
    """A Newton step on the log of push over pull, which is nearly straight even in the tails."""
    spread = case["spread"]

    def imbalance(shift: Array) -> Array:
        z, mean = shift / spread + spread, jnp.exp(shift + 1.5 * spread**2)
        under, over = (
            side
            * (mean * lax.erfc(-side * (z + spread) / 2**0.5) - lax.erfc(-side * z / 2**0.5))
            / 2
            for side in (-1, 1)
        )
        price = jnp.exp(case["effort"] + (case["gamma"] - 1) * shift)
        return jnp.log(case["overshoot"] * over.clip(0) + price + 1e-18) - jnp.log(
            under.clip(1e-18)
        )

    miss, slope = jax.jvp(imbalance, (shift,), (jnp.ones_like(shift),))
    longest = lax.stop_gradient(3 * spread + 0.5 * abs(shift))
    return shift - (miss / lax.stop_gradient(slope).clip(1e-9)).clip(-longest, longest)
