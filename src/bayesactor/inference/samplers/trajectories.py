"""One Hamiltonian step from the origin under a unit metric, in two ways.

BlackJAX is imported only while a program is being compiled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

Density = Callable[[Array], Array]
_MAX_DOUBLINGS = 9
_MAX_STEPS = 200
# A trajectory is retried with steps a third as long if its energy error passes these limits.
# The last is the usual definition of a divergence.
_LIMITS = (3.5, 5.0, 1000.0)


class Randomness(NamedTuple):
    key: Any
    momentum: Any
    jitter: Any  # of the length
    log_uniform: Any


class Step(NamedTuple):
    end: Array
    gradient: Array  # at the origin
    acceptance: Array  # at the full step size
    diverging: Array
    gradients: Array  # how many were needed


def nuts_step(density: Density, step_size: Array, length: Array, random: Randomness) -> Step:
    from blackjax.mcmc import nuts

    start = nuts.init(jnp.zeros_like(random.momentum), density)
    key = jax.random.wrap_key_data(random.key, impl="threefry2x32")
    state, info = nuts.build_kernel()(
        key, start, density, step_size, start.position + 1, _MAX_DOUBLINGS
    )
    outcome = (info.acceptance_rate, info.is_divergent, info.num_integration_steps)
    return Step(state.position, start.logdensity_grad, *outcome)


def retrying_step(density: Density, step_size: Array, length: Array, random: Randomness) -> Step:
    """Hamiltonian Monte Carlo that takes shorter steps where the posterior is stiff.

    A retried proposal stands only if the way back needs the same retries, which keeps the chain
    reversible (docs/numerics.md, "Sampling").
    """
    from blackjax.mcmc.integrators import IntegratorState, velocity_verlet

    leapfrog = velocity_verlet(density, lambda momentum, **_: momentum @ momentum / 2)
    count = jnp.ceil(random.jitter * length / step_size).clip(1, _MAX_STEPS).astype(int)
    zero = jnp.zeros_like(random.momentum)

    def travel(position: Array, momentum: Array, level: Array) -> dict[str, Any]:
        def step(path: dict[str, Any]) -> dict[str, Any]:
            # The first step has length 0. It finds the gradient without compiling a second copy.
            first = path["steps"] == 0
            state = leapfrog(path["state"], jnp.where(first, 0, step_size / 3**level))
            energy = state.momentum @ state.momentum / 2 - state.logdensity
            start = jnp.where(first, energy, path["start"])
            gradient = jnp.where(first, state.logdensity_grad, path["gradient"])
            sound = abs(energy - start) < jnp.array(_LIMITS)[level]
            return dict(
                state=state,
                steps=path["steps"] + 1,
                start=start,
                energy=energy,
                gradient=gradient,
                sound=sound,
            )

        state = IntegratorState(position, momentum, 0.0, zero)
        path = dict(state=state, steps=0, start=0.0, energy=0.0, gradient=zero, sound=True)
        return lax.while_loop(lambda p: p["sound"] & (p["steps"] <= count * 3**level), step, path)

    def attempt(tries: dict[str, Any]) -> dict[str, Any]:
        level, back = tries["level"], tries["back"]
        path = travel(tries["position"], tries["momentum"], level)
        sound, last = path["sound"], level == len(_LIMITS) - 1
        gain = jnp.where(sound, path["start"] - path["energy"], -jnp.inf)
        proposes = ~back & sound
        return dict(
            # Forward, the levels rise until one works. Back, each lower one has to fail.
            level=jnp.where(
                back,
                jnp.where(sound, -1, level - 1),
                jnp.where(sound, level - 1, jnp.where(last, -1, level + 1)),
            ),
            back=back | sound,
            position=jnp.where(proposes, path["state"].position, tries["position"]),
            momentum=jnp.where(proposes, -path["state"].momentum, tries["momentum"]),
            gain=jnp.where(back, jnp.where(sound, -jnp.inf, tries["gain"]), gain),
            first_gain=jnp.where(tries["steps"] == 0, gain, tries["first_gain"]),
            gradient=jnp.where(back, tries["gradient"], path["gradient"]),
            steps=tries["steps"] + path["steps"],
        )

    tries = dict(level=0, back=False, position=zero, momentum=random.momentum, gradient=zero)
    tries |= dict(gain=0.0, first_gain=0.0, steps=0)
    tries = lax.while_loop(lambda tries: tries["level"] >= 0, attempt, tries)
    end = jnp.where(random.log_uniform < tries["gain"], tries["position"], 0)
    acceptance = jnp.exp(jnp.minimum(tries["first_gain"], 0))
    return Step(end, tries["gradient"], acceptance, jnp.logical_not(tries["back"]), tries["steps"])
