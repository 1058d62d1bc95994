"""The 24 costs with a power error, reduced to one integral (docs/numerics.md, "Power errors")."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.fusion import kept
from bayesactor.solvers.problem import Values, legendre

# The log effort weight that stands for no effort: exp() of it is 0 to any precision in use.
NO_EFFORT = -60.0
_NEGLIGIBLE = 1e-10  # a chance


@dataclass(frozen=True)
class PowerProblem:
    """Needs `alpha`, `asymmetry`, `beta` and `gamma`; simpler costs hold some of them constant."""

    convex: bool
    nodes: int = 32  # on each side of the kink
    linear: bool = False  # whether `gamma` is always 1

    def reduce(
        self, x: Array, belief_sd: Array, values: Values, tilt: float = 0.0
    ) -> tuple[Values, Array]:
        """With a tilt, the belief is not given: `x` stands for x + tilt·(log a - x)."""
        alpha, gamma, beta = values["alpha"], values["gamma"], values["beta"]
        asymmetry, sigma_r = values["asymmetry"], values["sigma_r"]
        variance = belief_sd**2 + sigma_r**2
        offset = alpha * belief_sd**2
        effort = (
            log_price(values, jnp)
            + (gamma - alpha) * (x - tilt * offset)
            + gamma * offset
            + ((gamma * sigma_r) ** 2 - alpha * offset - variance) / 2
        )
        case = {
            "effort": jnp.where(beta < 1, effort, NO_EFFORT),
            "spread": jnp.sqrt(variance),
            "alpha": alpha,
            "gamma": gamma + tilt * (alpha - gamma),
            "overshoot": asymmetry / _undershoot_weight(values, jnp),
        }
        return case | kept({name: case[name] for name in ("effort", "spread")}), offset

    def value(self, shift: Array, case: Values) -> Array:
        spread, alpha, gamma = case["spread"], case["alpha"], case["gamma"]
        under, over = _moments(shift, spread, alpha, self.nodes)
        idle = _moments(shift, spread, 0 * alpha, self.nodes).sum(axis=0)
        error = (under + case["overshoot"] * over - idle) * jnp.exp(-(spread**2) / 2) / alpha
        return error + jnp.exp(case["effort"] + gamma * shift) / gamma

    def marginal(self, shift: Array, case: Values) -> Array:
        spread = case["spread"]
        under, over = _moments(shift + spread**2, spread, case["alpha"] - 1, self.nodes)
        effort = jnp.exp(case["effort"] + (case["gamma"] - 1) * shift)
        return case["overshoot"] * over - under + effort

    def log_factor(self, x: Array, belief_sd: Array, values: Values) -> Array:
        alpha, variance = values["alpha"], belief_sd**2
        return alpha * x + ((alpha**2 + 1) * variance + values["sigma_r"] ** 2) / 2

    def spread(self, case: Values) -> Array:
        return case["spread"]


def log_price(values: Values, xp: Any) -> Any:
    """Of effort against an undershoot, at a belief of 1 and without noise."""
    beta, under = values["beta"], 2 * _undershoot_weight(values, xp) * values["alpha"]
    return xp.log(xp.where(beta < 1, 1 - beta, 1) * values["gamma"] / (under * beta))


def _undershoot_weight(values: Values, xp: Any) -> Any:
    """Above 0 even where single precision rounds `asymmetry` to 1, so that a fit can move on."""
    return xp.maximum(1 - values["asymmetry"], 1e-15)


def _moments(mean: Array, sd: Array, power: Array, count: int) -> Array:
    """E|exp(d) - 1|^power over d < 0 and over d > 0, for d ~ Normal(mean, sd) and power > -1."""
    nodes, weights = legendre(count)
    reach = min(7.0, 1.1 * count**0.5 + 0.5)  # as many sds as the nodes can resolve
    ahead = jnp.stack([-mean + 0 * (sd + power), mean + 0 * (sd + power)])
    over = np.arange(2).reshape(2, *[1] * (ahead.ndim - 1))
    near = jnp.maximum(ahead - reach * sd, 0)
    tilted = ahead + over * jnp.maximum(power, 0) * sd**2
    length = tilted + jnp.hypot(reach * sd, tilted.clip(max=0)) - near

    # The nodes run along a last axis, the only one over which XLA vectorises a sum.
    panel = kept((near, length, (near - ahead) / sd, length / sd))
    start, size, start_in_sds, size_in_sds = (own[..., None] for own in panel)
    distance, log_height = start + size * nodes, -((start_in_sds + size_in_sds * nodes) ** 2) / 2
    log_error = over[..., None] * distance + jnp.log(-jnp.expm1(-distance))
    terms = jnp.exp(power[..., None] * log_error + log_height)
    terms *= jnp.where(start > 0, weights, _at_kink(power[..., None], count))
    moment, chance = (
        kept(own.sum(axis=-1)) * length / (sd * np.sqrt(2 * np.pi))
        for own in (terms, weights * jnp.exp(log_height))
    )
    # Near the power 0, the action hangs on the last digits; their error is that of the chance.
    exact = lax.erfc(-ahead / (sd * np.sqrt(2))) / 2
    return kept(moment * (exact + _NEGLIGIBLE) / (chance + _NEGLIGIBLE))


def _at_kink(power: Array, count: int) -> Array:
    """The weights of a panel that starts there: exact for nodes^power × polynomial."""
    order = np.arange(count)
    moments = jnp.cumprod(jnp.where(order > 0, power + 1 - order, 1) / (power + 1 + order), axis=-1)
    return kept(
        moments @ _legendre_projection(count) * jnp.exp(-power * np.log(legendre(count)[0]))
    )


def _legendre_projection(count: int) -> np.ndarray:
    """Turns a weight function's Legendre moments into quadrature weights."""
    nodes, weights = legendre(count)
    polynomials = np.polynomial.legendre.legvander(2 * nodes - 1, count - 1).T
    return (2 * np.arange(count)[:, None] + 1) * polynomials * weights
