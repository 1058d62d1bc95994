"""The costs whose best action is a formula (docs/model.md), or the root of a simple one."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from bayesactor.solvers.problem import FLOOR, Problem, Values, iterated

_NEWTON_STEPS = 7


class Formula:
    """A solver that is differentiable as it stands, so that searching is solving."""

    def solve(self, problem: Problem, case: Values) -> Array:
        raise NotImplementedError

    def search(self, problem: Problem, case: Values) -> Array:
        return self.solve(problem, case)

    def attach_gradient(self, problem: Problem, case: Values, shift: Array) -> Array:
        return self.solve(problem, case)


@dataclass(frozen=True)
class QuadraticSolver(Formula):
    """It asks for 1 - inflation·ratio = price·ratio^(gamma - 1)."""

    def solve(self, problem: Problem, case: Values) -> Array:
        inflation, price = jnp.exp(1.5 * case["spread"] ** 2), jnp.exp(case["effort"])
        ratio = jnp.where(case["gamma"] < 1.5, (1 - price) / inflation, 1 / (inflation + price))
        return jnp.log(jnp.maximum(ratio, jnp.exp(FLOOR - 1))).clip(FLOOR)


@dataclass(frozen=True)
class AbsoluteSolver(Formula):
    """It asks for a certain chance of overshooting."""

    def solve(self, problem: Problem, case: Values) -> Array:
        chance, spread = -jnp.expm1(case["effort"]) / (1 + case["overshoot"]), case["spread"]
        quantile = spread * ndtri(chance.clip(1e-30)) - spread**2
        return jnp.where(chance > 0, quantile, FLOOR).clip(FLOOR)


@dataclass(frozen=True)
class LopsidedSolver(Formula):
    """For an asymmetric quadratic error, by Newton's method from the symmetric one's action."""

    def solve(self, problem: Problem, case: Values) -> Array:
        start = QuadraticSolver().solve(problem, case)
        acts = start > FLOOR
        shift = iterated(
            lambda own, at: _balanced(own, acts * at), case, start, _NEWTON_STEPS, rough=True
        )
        return jnp.where(acts, shift.clip(FLOOR), FLOOR)


CLOSED_FORMS: dict[str, Formula] = {
    **dict.fromkeys(("quadratic", "quadratic+linear", "quadratic+quadratic"), QuadraticSolver()),
    **dict.fromkeys(("absolute", "absolute+linear"), AbsoluteSolver()),
    **dict.fromkeys(("asymmetric_absolute", "asymmetric_absolute+linear"), AbsoluteSolver()),
}
LOPSIDED = ("asymmetric_quadratic", "asymmetric_quadratic+linear", "asymmetric_quadratic+quadratic")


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
