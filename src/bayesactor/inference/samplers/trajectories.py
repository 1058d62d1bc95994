"""One Hamiltonian step from the origin under a unit metric, in two ways."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bayesactor.inference.samplers.density import Position, State

Density = Callable[[Position], tuple[Array, State]]  # a term for each subject and the population
_MAX_DOUBLINGS = 9
# A trajectory is retried with steps a third as long if its energy error passes these limits.
# The last is the usual definition of a divergence.
_LIMITS = (3.5, 5.0, 1000.0)


class Randomness(NamedTuple):
    key: Any
    momentum: Position
    jitter: Any  # of the length
    shrink: Any  # of each subject's step
    log_uniform: Any  # for each term


class Step(NamedTuple):
    end: State
    gradient: Position  # at the origin
    acceptance: Array  # of each term, at the full step size
    diverging: Array
    gradients: Array  # how many were needed


class _Point(NamedTuple):
    position: Position
    momentum: Position
    gradient: Position
    energy: Array  # of each term
    state: State


def nuts_step(density: Density, size: Array, random: Randomness) -> Step:
    from blackjax.mcmc import nuts  # only while a program is being compiled

    def total(position: Position) -> Array:
        return density(position)[0].sum()

    start = nuts.init(jax.tree.map(jnp.zeros_like, random.momentum), total)
    key = jax.random.wrap_key_data(random.key, impl="threefry2x32")
    unit = jnp.ones(sum(part.size for part in start.position))
    end, info = nuts.build_kernel()(key, start, total, size, unit, _MAX_DOUBLINGS)
    acceptance = jnp.full_like(random.log_uniform, info.acceptance_rate)
    outcome = (acceptance, info.is_divergent, info.num_integration_steps)
    return Step(density(end.position)[1], start.logdensity_grad, *outcome)


def retrying_step(
    density: Density, state: State, sizes: Array, count: Array, together: Array, random: Randomness
) -> Step:
    """Hamiltonian Monte Carlo with a step size for each term.

    `together`, it takes shorter steps where the posterior is stiff. A retried proposal stands only
    if the way back needs the same retries, which keeps the chain reversible. Otherwise the
    population stays, and each subject accepts or refuses its own trajectory.
    """
    zero = jax.tree.map(jnp.zeros_like, random.momentum)
    origin = _Point(zero, random.momentum, zero, 0 * sizes, state)

    def travel(point: _Point, level: Array) -> dict[str, Any]:
        def step(path: dict[str, Any]) -> dict[str, Any]:
            # The first step has length 0. It finds the gradient without compiling a second copy.
            first = path["steps"] == 0
            end = _leapfrog(density, path["end"], jnp.where(first, 0, sizes / 3**level))
            start = _choose(first, end, path["start"])
            sound = ~together | (abs((end.energy - start.energy).sum()) < jnp.array(_LIMITS)[level])
            return dict(start=start, end=end, steps=path["steps"] + 1, sound=sound)

        path = dict(start=point, end=point, steps=0, sound=True)
        return lax.while_loop(lambda p: p["sound"] & (p["steps"] <= count * 3**level), step, path)

    def attempt(tries: dict[str, Any]) -> dict[str, Any]:
        level, back = tries["level"], tries["back"]
        path = travel(tries["end"], level)
        sound, last, end = path["sound"], level == len(_LIMITS) - 1, path["end"]
        gain = path["start"].energy - end.energy
        gain = jnp.where(together, gain.sum(), gain)
        gain = jnp.where(sound & jnp.isfinite(gain), gain, -jnp.inf)
        turned = end._replace(momentum=jax.tree.map(jnp.negative, end.momentum))
        return dict(
            # Forward, the levels rise until one works. Back, each lower one has to fail.
            level=jnp.where(
                back,
                jnp.where(sound, -1, level - 1),
                jnp.where(sound, level - 1, jnp.where(last, -1, level + 1)),
            ),
            back=back | sound,
            start=_choose(back, tries["start"], path["start"]),
            end=_choose(~back & sound, turned, tries["end"]),
            gain=jnp.where(back, jnp.where(sound, -jnp.inf, tries["gain"]), gain),
            first_gain=jnp.where(tries["steps"] == 0, gain, tries["first_gain"]),
            steps=tries["steps"] + path["steps"],
        )

    tries: dict[str, Any] = dict(level=0, back=False, start=origin, end=origin, steps=0)
    tries |= dict(gain=0 * sizes, first_gain=0 * sizes)
    tries = lax.while_loop(lambda tries: tries["level"] >= 0, attempt, tries)
    accepted = jnp.where(together, random.log_uniform[-1], random.log_uniform) < tries["gain"]
    where = State(accepted[-1] & together, accepted[:-1, None], accepted[:-1, None], accepted[:-1])
    end = jax.tree.map(jnp.where, where, tries["end"].state, tries["start"].state)
    acceptance = jnp.exp(tries["first_gain"].clip(max=0))
    return Step(end, tries["start"].gradient, acceptance, ~tries["back"], tries["steps"])


def _leapfrog(density: Density, point: _Point, sizes: Array) -> _Point:
    def moved(start: Position, rate: Position, share: float) -> Position:
        # A step of 0 has to leave a place as it is, even where its rate is not a number.
        def one(start: Array, rate: Array, size: Array) -> Array:
            return jnp.where(size > 0, start + share * size * rate, start)

        return jax.tree.map(one, start, rate, Position(sizes[-1], sizes[:-1, None]))

    halfway = moved(point.momentum, point.gradient, 0.5)
    position = moved(point.position, halfway, 1)
    terms, backward, state = jax.vjp(density, position, has_aux=True)
    (gradient,) = backward(jnp.ones_like(terms))
    momentum = moved(halfway, gradient, 0.5)
    kinetic = jnp.append((momentum.z**2).sum(axis=1), (momentum.population**2).sum()) / 2
    return _Point(position, momentum, gradient, kinetic - terms, state)


def _choose(first: Array, one: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(first, a, b), one, other)
