"""One network for all convex power costs. It corrects the solution without noise."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from bayesactor.fusion import kept
from bayesactor.solvers.closed_form import Formula
from bayesactor.solvers.exact import newton_step
from bayesactor.solvers.near_linear import near_linear_shift
from bayesactor.solvers.network import Network, forward
from bayesactor.solvers.problem import FLOOR, Problem, Values

_NEAR_LINEAR = 1e-3  # of the exponents' excess over 1; at twice this the network has taken over


@dataclass(frozen=True)
class PowerNetworkSolver(Formula):
    network: Network
    polished: bool = False  # by one exact Newton step, for subjects with thousands of trials
    double: bool = False  # whether exponents can differ from 1 by less than the network has seen

    def solve(self, problem: Problem, case: Values) -> Array:
        shift = self.sketch(problem, case)
        if self.double:
            own = _single(case)
            noiseless, excess = encode(case)[0], own["bend"] + own["growth"]
            share = (2 - excess / _NEAR_LINEAR).clip(0, 1) * (noiseless > FLOOR)
            shift += share * (near_linear_shift(own, noiseless).clip(FLOOR) - shift)
        return newton_step(problem, case, shift) if self.polished else shift

    def sketch(self, problem: Problem, case: Values) -> Array:
        noiseless, features = encode(case)
        correction = case["spread"] * forward(self.network.layers, features)[0]
        return jnp.where(noiseless > FLOOR, jnp.maximum(noiseless + correction, FLOOR), FLOOR)


def encode(case: Values) -> tuple[Array, Array]:
    """The best shift without noise, and the network's inputs, each of about unit size."""
    effort, spread, overshoot, bend, growth = _single(case).values()
    logit = _noiseless_logit(effort, bend, growth)
    shift = -jax.nn.softplus(-logit)
    log_price = -bend * (logit - shift)
    shortfall = -shift / spread
    features = (
        4 * shortfall / (shortfall + 3) - 1,
        jnp.log(shortfall.clip(0, 1e3) + 0.01) / 3,
        2 * jnp.exp(shift) - 1,
        3 * jnp.exp(log_price) - 1.5,
        jnp.log(1e-5 - log_price.clip(-30)) / 3 + 0.5,
        jnp.log(spread + 0.005) + 1.4,
        3 * spread - 1,
        bend - 1,
        jnp.log(bend + 0.01) / 2 + 0.5,
        jnp.log(growth + 0.01) / 2 + 0.5,
        jnp.log(overshoot) / 1.5,
    )
    return shift, jnp.stack(jnp.broadcast_arrays(*features))


def _single(case: Values) -> Values:
    """In single precision, with the exponents less 1."""
    own = {name: case[name] for name in ("effort", "spread", "overshoot")}
    own["bend"] = (case["alpha"] - 1).clip(1e-15)
    own["growth"] = (case["gamma"] - 1).clip(1e-9 * own["bend"])
    return {name: value.astype(jnp.float32) for name, value in own.items()}


def _noiseless_logit(effort: Array, bend: Array, growth: Array) -> Array:
    """logit(ratio), where (1 - ratio)^bend = exp(effort)·ratio^growth."""
    # Start from the solution with only the dominant side of the equation, or that for effort 0.
    excess = abs(effort) / jnp.where(effort < 0, bend, growth) + 1e-30
    one_sided = excess + jnp.log(-jnp.expm1(-excess))
    balanced = 0.75 * jnp.log(growth / bend)
    logit = jnp.where(effort < 0, one_sided.clip(balanced), (-one_sided).clip(None, balanced))
    for _ in range(3):
        logit = lax.stop_gradient(kept(logit))
        small = jnp.exp(-abs(logit))
        tail = jnp.log1p(small)
        miss = growth * (tail - logit.clip(None, 0)) - bend * (tail + logit.clip(0)) - effort
        slope = jnp.where(logit > 0, bend + growth * small, growth + bend * small) / (1 + small)
        logit += miss / lax.stop_gradient(slope)
    return logit.clip(FLOOR - 1)
