"""The belief after one measurement, as a mixture of log-normals, for any prior and encoding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.fusion import kept, repeated
from bayesactor.parameters.parts import Parts
from bayesactor.parts.context import SHOWN, merge, shown_stimuli
from bayesactor.parts.functions import Mixture, apply
from bayesactor.parts.perception import perceive
from bayesactor.solvers.problem import Values

Belief = tuple[Array, Array, Array]  # weights, and means and sds of log s, along the first axis
_LOG_RANGE = 12.0  # of the stimuli that an encoding is asked about


def prior_mixture(parts: Parts, values: Values, pieces: int = SHOWN) -> Mixture:
    """Of the stimuli shown, neighbours are merged until at most `pieces` are left."""
    if parts.empirical:
        shown = list(shown_stimuli(values))
        size = -(-len(shown) // pieces)
        merged = (merge(shown[at : at + size], jnp) for at in range(0, len(shown), size))
        return [(w, median, jnp.hypot(sd, values["smoothing"])) for w, median, sd in merged]
    return apply(parts.belief, values, values["mu_0"], values["sigma_0"])


def encode(parts: Parts, values: Values, log_stimulus: Array) -> Array:
    if not parts.replaces("encoding"):
        return log_stimulus
    return apply(parts.encoding, values, jnp.exp(log_stimulus.clip(-_LOG_RANGE, _LOG_RANGE)))


def decode(parts: Parts, values: Values, encoded: Array) -> Array:
    """The log stimulus that is encoded so, or the end of the range."""

    def halve(step: Array, guess: Array) -> Array:
        return guess + _LOG_RANGE / 2 * 0.5**step * jnp.sign(encoded - encode(parts, values, guess))

    return repeated(0, 40, halve, 0 * encoded)


def belief_at(parts: Parts, values: Values, x: Array, pieces: int) -> Belief:
    """`x` stands for the measurement that would give the default actor that log median."""
    perception, sigma = perceive(values), values["sigma"]
    measured = (x - (1 - perception.weight) * jnp.log(values["mu_0"])) / perception.weight
    columns = zip(*prior_mixture(parts, values, pieces), strict=True)
    cells = (1,) * (measured.ndim - sigma.ndim) + sigma.shape  # what does not change with x
    share, median, sd = (
        jnp.stack(jnp.broadcast_arrays(jnp.zeros(cells), *own)[1:]) for own in columns
    )
    centre, total = jnp.log(median), sd**2 + sigma**2
    if parts.replaces("encoding"):
        evidence, mean, spread = _on_a_grid(parts, values, measured, centre, sd, pieces)
        log_weight = evidence + jnp.log(share.clip(1e-30) / sd)
        log_weight, mean, spread = (
            a.reshape(-1, *measured.shape) for a in (log_weight, mean, spread)
        )
    else:
        log_weight = (
            jnp.log(share.clip(1e-30)) - (jnp.log(total) + (measured - centre) ** 2 / total) / 2
        )
        mean, spread = centre + sd**2 / total * (measured - centre), sd * sigma / jnp.sqrt(total)
    return kept((jax.nn.softmax(kept(log_weight), axis=0), mean, spread))


def _on_a_grid(
    parts: Parts, values: Values, measured: Array, centre: Array, sd: Array, pieces: int
) -> Belief:
    """Each component's posterior around its mode, in overlapping pieces with log masses."""

    def newton(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        mode, sigma = state[0], values["sigma"]
        level, slope = jax.jvp(
            lambda at: encode(parts, values, at), (mode,), (jnp.ones_like(mode),)
        )
        variance = 1 / (sd**-2 + (slope / sigma) ** 2)
        step = variance * ((measured - level) * slope / sigma**2 - (mode - centre) / sd**2)
        return mode + step.clip(-1, 1), jnp.sqrt(variance)

    mode, width = lax.stop_gradient(
        repeated(0, 3 + pieces // 2, newton, (centre + 0 * measured, sd + 0 * measured))
    )
    nodes, shares = _pieces(pieces)
    z = nodes.reshape(-1, *[1] * mode.ndim)
    at = mode + width * z
    heights = (
        -(
            ((measured - encode(parts, values, at)) / values["sigma"]) ** 2
            + ((at - centre) / sd) ** 2
        )
        / 2
    )
    top = lax.stop_gradient(heights.max(axis=0))
    masses = jnp.exp((heights - top).clip(-40))
    mass, first, second = (jnp.tensordot(shares * nodes**power, masses, 1) for power in range(3))
    mean = first / mass
    return (
        jnp.log(mass * width) + top,
        mode + width * mean,
        width * jnp.sqrt((second / mass - mean**2).clip(1e-4)),
    )


def _pieces(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in sds, which reach far into heavy tails, and each piece's share of their weights."""
    even = np.linspace(-4.5, 4.5, 16 + 4 * count)
    centres = np.linspace(-1, 1, count)[:, None] * (3.5 - 7 / count)
    kernels = np.exp(-(((even - centres) / (0.7 * (centres[1] - centres[0]))) ** 2) / 2)
    stretch = 0.35 + count / 80
    return np.sinh(stretch * even) / stretch, kernels / kernels.sum(axis=0) * np.cosh(
        stretch * even
    )
