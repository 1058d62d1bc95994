"""The expected value of any cost function, as a double integral (docs/numerics.md)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.fusion import repeated
from bayesactor.solvers.problem import Values, legendre, over_cases, standard_normal

_NARROWEST, _WIDEST = 0.02, 300  # of an inverted Gaussian: in sds of the noise, and in beliefs
_TRAINED_WIDTHS = (0.01, 20)


class Onset(NamedTuple):
    """How a policy begins, from the smallest beliefs upward."""

    acts: Any = True  # whether it ever does
    knee: Any = None  # the x from which the action rises from 0, if it gives up below that
    until: Any = -1e3  # up to this x there is no jump


@dataclass(frozen=True)
class GeneralProblem:
    """`function(response, stimulus, **parameters)` may have a kink where the two are equal."""

    function: Callable[..., Array] = field(repr=False)
    parameters: tuple[str, ...]
    nodes: int = 32  # on each side of the kink
    convex: bool = False
    fingerprint: str = ""  # stands for the function in the keys of compiled programs
    domains: tuple[tuple[float, float], ...] = ()  # of the parameters

    def reduce(self, x: Array, belief_sd: Array, values: Values) -> tuple[Values, Array]:
        own = {name: values[name] for name in ("sigma_r", *self.parameters)}
        return {"x": x, "belief_sd": belief_sd, **own}, jnp.zeros_like(belief_sd)

    def value(self, shift: Array, case: Values) -> Array:
        return over_cases(self._value, shift, case)

    def marginal(self, shift: Array, case: Values) -> Array:
        return over_cases(self._marginal, shift, case)

    def _value(self, shift: Array, case: Values) -> Array:
        ratio, stimulus, weight = self._points(shift, case)
        idle = self._cost(1e-300 * stimulus, stimulus, case)
        acting = self._cost(ratio * stimulus, stimulus, case)
        # Where doing nothing costs vastly much, any action has to beat it.
        return (weight * jnp.where(idle < 1e6, acting - idle, acting - 1e6)).sum()

    def _marginal(self, shift: Array, case: Values) -> Array:
        ratio, stimulus, weight = self._points(shift, case)
        response = ratio * stimulus
        _, change = jax.jvp(lambda r: self._cost(r, stimulus, case), (response,), (response,))
        return (weight * change).sum() * jnp.exp(-shift)

    def log_factor(self, x: Array, belief_sd: Array, values: Values) -> Array:
        return 0 * x

    def spread(self, case: Values) -> Array:
        return jnp.sqrt(case["belief_sd"] ** 2 + case["sigma_r"] ** 2)

    def onset(self, belief_sd: Array, values: Values) -> Onset:
        return Onset()

    def features(self, case: Values) -> list[Array]:
        """A network's inputs."""
        spread, x = self.spread(case), case["x"]
        noises = [jnp.log(spread), spread, case["sigma_r"] / spread, case["sigma_r"] ** 2]
        own = [
            _unbounded(case[name], *ends)
            for name, ends in zip(self.parameters, self.domains, strict=False)
        ]
        return [x, *noises, *own]

    def _cost(self, response: Array, stimulus: Array, case: Values) -> Array:
        return self.function(response, stimulus, **{name: case[name] for name in self.parameters})

    def _points(self, shift: Array, case: Values, within: Any = None) -> tuple[Array, Array, Array]:
        """Quadrature over d = log(r / s), split at 0, and over log s given d.

        `within` limits |d|, for an integrand that vanishes beyond.
        """
        spread, belief_sd = self.spread(case), case["belief_sd"]
        nodes, weights = legendre(self.nodes)
        reach = min(7.0, self.nodes**0.5 + 0.7) + spread  # in sds; costs grow with the response
        side = np.array([[-1.0], [1.0]])
        near = jnp.maximum(side * shift - reach * spread, 0)
        length = jnp.maximum(side * shift + reach * spread - near, spread)
        if within is not None:
            length = jnp.minimum(length, within)
        # Nodes crowd towards the kink, but only while it lies in the bulk of the distribution.
        crowding = 0.9 * jnp.exp(-((shift / spread) ** 2) / 18)
        d = side * (near + length * nodes * (1 - crowding + crowding * nodes))
        z = (d - shift) / spread
        weight = length * weights * (1 - crowding + 2 * crowding * nodes) * jnp.exp(-(z**2) / 2)
        inner, inner_weights = standard_normal(max(3, self.nodes // 3))
        centre = jnp.exp(case["x"] - belief_sd**2 / spread * z.ravel())
        stimulus = jnp.exp(belief_sd * case["sigma_r"] / spread * inner)[:, None] * centre
        total = weight.sum() if within is None else spread * np.sqrt(2 * np.pi)
        weight = inner_weights[:, None] * (weight / total).ravel()
        return jnp.exp(d.ravel()), stimulus, weight


@dataclass(frozen=True)
class InvertedGaussianProblem(GeneralProblem):
    """In units of the belief's median, which leaves one input fewer."""

    linear: bool = False  # whether `gamma` is always 1

    def _marginal(self, shift: Array, case: Values) -> Array:
        """The error's slope vanishes a few widths from the target, so all nodes go there."""
        width, beta, gamma, sigma_r = (case[n] for n in ("width", "beta", "gamma", "sigma_r"))
        larger = jnp.exp(jnp.maximum(-4 * case["belief_sd"], shift - 4 * sigma_r))  # of r and s
        within = -jnp.log((1 - 6 * width / larger).clip(1e-30))
        ratio, stimulus, weight = self._points(shift, case, lax.stop_gradient(within))
        miss = (ratio - 1) * stimulus / width
        error = (weight * ratio * stimulus * miss * jnp.exp(-(miss**2) / 2)).sum() / width
        effort = gamma * jnp.exp(gamma * shift + (gamma * sigma_r) ** 2 / 2)
        return (beta * error + (1 - beta) * effort) * jnp.exp(-shift)

    def onset(self, belief_sd: Array, values: Values) -> Onset:
        """A linear effort pays from where the error's pull on an action of 0 is its price."""
        log_width, beta = jnp.log(values["width"]), values["beta"]
        strongest = -(belief_sd**2) / (1 + 1.6 * belief_sd**2)  # about where that pull peaks
        if not self.linear:
            return Onset(until=log_width + strongest)
        price = jnp.log((1 - beta).clip(1e-12) / beta) + log_width
        nodes, weights = (part[:, None] for part in standard_normal(9))

        def excess(y: Array) -> tuple[Array, Array]:
            spread = jnp.exp(belief_sd * nodes)
            square = (jnp.exp(y) * spread) ** 2
            pulls = weights * spread * jnp.exp(-square.clip(max=100) / 2)
            total = pulls.sum(axis=0)
            return y + jnp.log(total) - price, 1 - (pulls * square).sum(axis=0) / total

        def newton(_: int, y: Array) -> Array:
            miss, slope = excess(y)
            return jnp.minimum(y - miss / lax.stop_gradient(slope).clip(0.02), strongest)

        y = lax.stop_gradient(
            repeated(0, 4, newton, jnp.minimum(price - belief_sd**2 / 2, strongest))
        )
        return Onset(excess(strongest)[0] > 0, log_width + newton(0, y), log_width + strongest)

    def reduce(self, x: Array, belief_sd: Array, values: Values) -> tuple[Values, Array]:
        own, _ = _in_units(x, belief_sd, values)
        return super().reduce(0 * x, belief_sd, own)

    def log_factor(self, x: Array, belief_sd: Array, values: Values) -> Array:
        return jnp.log(_in_units(x, belief_sd, values)[1])

    def features(self, case: Values) -> list[Array]:
        case, _ = _with_width(case, case["width"].clip(*_TRAINED_WIDTHS))
        blurred = jnp.hypot(case["width"], self.spread(case))  # the width of the expected cost
        effort = (1 - case["beta"]) / case["beta"] * blurred / case["width"]  # against its depth
        price = effort * case["gamma"] * blurred**2  # the undershoot, while it is small
        growth = case["gamma"] - 1
        return [
            *super().features(case)[1:5],
            *(jnp.log(blurred), blurred / (1 + blurred), case["width"] / blurred),
            *(
                jnp.log(effort + 0.01),
                effort / (1 + effort),
                jnp.log(price + 0.01),
                price / (1 + price),
            ),
            *(growth, jnp.log(growth.clip(0) + 0.05)),
        ]


def _in_units(x: Array, belief_sd: Array, values: Values) -> tuple[Values, Array]:
    """An inverted Gaussian's values for a belief around 1, and the factor that its cost loses."""
    width, spread = values["width"] * jnp.exp(-x), jnp.hypot(belief_sd, values["sigma_r"])
    growth = jnp.exp((values["gamma"] * x).clip(-30, 30))
    return _with_width({**values, "width": width}, width.clip(_NARROWEST * spread, _WIDEST), growth)


def _with_width(values: Values, width: Array, growth: Any = 1) -> tuple[Values, Array]:
    """A very narrow target is a point and a very wide one a parabola: only depth differs."""
    ratio, beta = values["width"] / width, values["beta"]
    error = beta * jnp.minimum(ratio, 1 / ratio.clip(1) ** 2).clip(1e-12)
    total = error + (1 - beta) * growth
    return {**values, "width": width, "beta": error / total}, total


def _unbounded(value: Array, low: float, high: float) -> Array:
    if not np.isfinite(low):
        return value
    room = (high - value).clip(1e-9) if np.isfinite(high) else 1
    return jnp.log((value - low).clip(1e-9) / room)
