"""The best action where both exponents are all but 1 (docs/numerics.md, "Power errors").

The chance of overshooting then has to match a slack of the size of `alpha` - 1, so the action
goes on changing over many powers of ten of that, far beyond what the network has seen.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from bayesactor.fusion import arcsinh, kept
from bayesactor.solvers.problem import Values, iterated, standard_normal

_NEWTON_STEPS = 4
_KINK = 0.03  # times the exponents' excess: the slack below which the noise hardly matters


def near_linear_shift(case: Values, noiseless: Array) -> Array:
    """From the shift without noise. `case` has the exponents less 1, as `bend` and `growth`."""
    case = kept(case)
    spread = case["spread"]
    calm = noiseless - 1.5 * spread**2
    slack = _slack(case, jnp.minimum(calm - 0.3 * spread, -3 * spread))
    quantile = spread * ndtri((slack / (1 + case["overshoot"])).clip(1e-30, 1 - 1e-6)) - spread**2
    start = jnp.where(slack > 0, jnp.minimum(calm, quantile), calm)
    return kept(iterated(_balanced, case, kept(start), _NEWTON_STEPS))


def _slack(case: Values, shift: Array) -> Array:
    """The share of an undershoot's pull that the effort's price leaves over."""
    spread = case["spread"]
    log_error = sum(
        weight * jnp.log(-jnp.expm1(jnp.minimum(shift + spread * (spread + node), -0.3 * spread)))
        for node, weight in zip(*(own.tolist() for own in standard_normal(3)), strict=True)
    )
    log_price = case["effort"] + case["growth"] * shift - case["bend"] * log_error
    return -jnp.expm1(log_price.clip(max=1))


def _balanced(case: Values, shift: Array) -> Array:
    """A Newton step, on logs where the noise rules and on the slack itself where it does not."""
    spread, unit = case["spread"], _KINK * (case["bend"] + case["growth"])

    def imbalance(shift: Array) -> Array:
        push = (1 + case["overshoot"]) * lax.erfc(-(shift / spread + spread) / 2**0.5) / 2
        return arcsinh(push / unit)[0] - arcsinh(_slack(case, shift) / unit)[0]

    miss, slope = jax.jvp(imbalance, (shift,), (jnp.ones_like(shift),))
    longest = lax.stop_gradient(spread)
    return shift - (miss / lax.stop_gradient(slope).clip(1e-9)).clip(-longest, longest)
