"""A smooth policy as a polynomial, integrated by Gauss–Hermite (docs/numerics.md, "The policy").

The curve runs along u, which is the log action of an actor without noise, or else x itself.
"""

from collections.abc import Callable
from operator import mul
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.jumps import between_jumps, polished_jumps
from bayesactor.actor.normal import LOG_ROOT_2PI, hermite, log_mass, log_widening
from bayesactor.actor.policy import FAR, Crossing, Span
from bayesactor.fusion import arcsinh, kept, repeated, spread
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import from_above
from bayesactor.solvers.general_problem import GeneralProblem, Onset
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import GIVE_UP, Values

_LOWEST = -5.0  # of log a - x; without a knee, a polynomial cannot follow the plunge below this
_KINK_WIDTH = 2  # over which nodes crowd, in units of the kink's own width
_BALANCE = 0.005  # neither noise counts as less than this share of the other


class Curve(NamedTuple):
    """log a = u + a polynomial in (q - middle)/half, which goes on straight beyond ±1."""

    middle: Array
    half: Array
    coefficients: Array  # the highest power first
    idle: tuple[Array, Array]
    knee: Any = None  # exp(q) = exp(u) + exp(knee), so that q stays finite at giving up
    growth: Any = None  # exp(x) = exp(u) + exp(knee + growth·u); without one, x = q
    acts: tuple[Array, ...] | None = None  # the x at which jumps cut the curve off
    kink: tuple[Array, Array] | None = None  # the q around which the nodes crowd, and how widely

    def log_density(self, at: Crossing, precision: Any) -> Array:
        per_x = lax.rsqrt(at.scatter**2 + (_BALANCE * at.sigma_r) ** 2)
        # A correction cancels the normal density, so there that has to be the stated one.
        per_y = lax.rsqrt(at.sigma_r**2 + (0 if at.correction else _BALANCE * at.scatter) ** 2)
        own = self._replace(coefficients=list(self.coefficients), idle=None)  # type: ignore[arg-type]
        own, centre, y, half = jax.tree.map(
            lambda part: part.astype(precision.dtype),
            ((own, per_x, per_y), at.centre, at.y, at.half),
        )
        curve, per_x, per_y = spread(own, y.shape[1])
        at = at._replace(centre=kept(centre), y=kept(y), half=half)
        given, peak = (curve, at.centre, per_x, at.y, per_y), at.y - curve.coefficients[-1]
        # A correction leaves the sum so sensitive to its nodes that no gradient may be spared.
        held = (lambda own: own) if at.correction else lax.stop_gradient
        for _ in range(1 if self.knee is None else 2):
            peak, _ = _towards_peak(held, *held((kept(peak), *given)))
        # Nodes that did not move with the peak would spoil the gradient, and so the sampler's step.
        peak, width = _towards_peak(held, peak, *given)
        peak, width = kept((peak, width)) if at.correction else (peak, width)

        # Lists in place of a first axis, over which XLA's sums would not be vectorised.
        along, up, heights, runs, actions = [], [], [], [], []
        for node, log_weight in np.squeeze(hermite(precision.crossing_nodes)).T.tolist():
            place = peak + width * node
            x, run, y, _ = curve.point(place if curve.kink is None else kept(place))
            along.append((x - at.centre) * per_x)
            up.append((y - at.y) * per_y)
            heights.append(log_weight + (node**2 - along[-1] ** 2 - up[-1] ** 2) / 2)
            runs.append(run)
            actions.append(y)
        # Within an interval the policy is taken to be straight.
        middle, run, rise = len(heights) // 2, along[-1] - along[0], up[-1] - up[0]
        inverse = lax.rsqrt(run**2 + rise**2 + 1e-12)
        miss, share = (along[middle] * rise - up[middle] * run) * inverse, run * inverse
        if at.correction:
            corrector = at.corrector(miss, share.clip(_BALANCE / 10))
            pairs = zip(heights, kept(actions), strict=True)
            heights = kept([height + corrector(y) for height, y in pairs])
        top = lax.stop_gradient(heights[middle])
        masses = [
            jnp.exp((h - top).clip(-60, 20)) * run for h, run in zip(heights, runs, strict=True)
        ]
        masses = masses if curve.acts is None else kept(masses)
        total = sum(masses)
        density = jnp.log(total * width * per_x * per_y) + top - LOG_ROOT_2PI
        if curve.acts is not None:
            mean = sum(map(mul, masses, along)) / total
            variance = sum(map(mul, masses, [(x - mean) ** 2 for x in along])) / total
            ends = (
                ((x - at.centre) * per_x - mean) * lax.rsqrt(variance + 1e-6) for x in curve.acts
            )
            density += log_mass(*(end[None] for end in ends))
        return density if at.half is None else density + log_widening(miss, at.half * per_y * share)

    def point(self, u: Array) -> tuple[Array, Any, Array, Array]:
        """x and its slope in u, then log a and its slope."""
        one: Any = 1.0
        (x, run), (q, stretch), per_t = (u, one), (u, one), 1 / self.half
        if self.knee is not None:
            x, run = q, stretch = _unbent(u, self.knee, 0)
        if self.growth is not None:
            x, run = _unbent(u, self.knee, self.growth)
        if self.kink is not None:
            q, crowding = _crowded(q, *self.kink)
            stretch *= crowding
        t = (q - self.middle) * per_t
        inside, (value, *rest), slope = t.clip(-1, 1), self.coefficients, 0.0
        for coefficient in rest:
            value, slope = value * inside + coefficient, slope * inside + value
        return x, run, u + value + slope * (t - inside), 1 + slope * per_t * stretch


def power_curve(
    problem: PowerProblem,
    log_action: Callable[[Values, Array], Array],
    values: Values,
    span: Span,
    count: int,
    like: Callable[[Array], Array] | None = None,
    kinked: bool = False,
) -> Curve:
    """For convex power costs. Without noise their policy is a formula, giving up included.

    With another belief, `like` gives the default actor's x that is as close to giving up.
    """
    belief_sd, alpha, gamma = perceive(values).belief_sd, values["alpha"], values["gamma"]
    case, offset = problem.reduce(jnp.zeros_like(belief_sd), belief_sd, values)
    steepness = (alpha - 1).clip(8 * jnp.finfo(alpha.dtype).eps)
    power = (gamma - 1) / steepness
    bends = (power < 0.7) & (alpha > gamma)
    knee = jnp.where(bends, case["effort"] / steepness, -30).clip(-30, 10)
    growth = None if problem.linear else jnp.where(bends, power, 0)

    low, high = _reach(values, span, 2)
    if like:
        knee = jnp.where(bends, _inverse(like, knee, low - 3, high + 1), knee)
    ends = jnp.stack([jnp.minimum(low, span.response_low), jnp.maximum(high, span.response_high)])
    ends = _unbent(ends, knee, 0)[0] + np.array([[0], [0.1]])
    kink = lax.stop_gradient(_kink(case, knee, power.clip(max=0.7), *ends)) if kinked else None
    low, high = _crowded(ends, *kink)[0] if kink else ends
    middle, half = (low + high) / 2, (high - low) / 2
    q = middle + half * _chebyshev(count)[0]
    q = kink[0] + kink[1] * jnp.sinh(q) if kink else q
    u = q + jnp.log(-jnp.expm1(knee - q))
    x = q if growth is None else _unbent(u, knee, growth)[0]
    heights = log_action(values, x) - u

    # At giving up the error's pull is 1, so the edge is where the effort's price is 1 too.
    price, rate = case["effort"] + (gamma - 1) * (GIVE_UP - offset), alpha - gamma
    edge = jnp.clip(price / jnp.where(rate == 0, 1e-16, rate), -FAR, FAR)
    idle = jnp.where(rate < 0, edge, -FAR)[None], jnp.where(rate < 0, FAR, edge)[None]
    return Curve(middle, half, _through(heights.clip(_LOWEST)), idle, knee, growth, kink=kink)


def _kink(case: Values, knee: Array, growth: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The q at which the effort's undershoot passes the z sds that fear of overshooting causes."""
    bend, spread = (case["alpha"] - 1).clip(1e-15), case["spread"]
    odds = 2 * jnp.log((1 + case["overshoot"]) / (2.5 * bend))
    z = jnp.sqrt(1 + jax.nn.softplus(odds - (2 * bend - 1) * jnp.log1p(jax.nn.softplus(odds))))
    slope = jnp.expm1(z * spread)
    place = jnp.logaddexp((knee - jnp.log(slope)) / (1 - growth), knee)
    inside = place.clip(low, high)
    return inside, jnp.hypot(_KINK_WIDTH * spread / (z * slope), place - inside)


def _crowded(q: Array, place: Array, width: Array) -> tuple[Array, Array]:
    """asinh((q - place)/width) and its slope."""
    height, slope = arcsinh((q - place) * (1 / width))
    return height, slope * (1 / width)


def general_curve(
    problem: GeneralProblem,
    solver: Any,  # with jumps, a network
    values: Values,
    span: Span,
    count: int,
    jumps: bool,
    thorough: bool,
) -> Curve:
    """For any other cost. Beyond a jump the actor is taken to give up."""
    belief_sd = perceive(values).belief_sd
    ever_acts, knee, rising = problem.onset(belief_sd, values) if jumps else Onset()
    thorough &= knee is not None

    def case_at(x: Array) -> Values:
        return problem.reduce(x, belief_sd, values)[0]

    def best(x: Array) -> Array:
        if not thorough:
            return solver.acting(problem, case_at(x), x < rising, plunges=knee is not None)
        return from_above(problem, case_at(x), -jnp.expm1((knee - x).clip(max=-1e-3)))

    def advantage(x: Array) -> Array:
        if not thorough:
            return solver.advantage(problem, case_at(x))
        return -problem.value(best(lax.stop_gradient(x)), case_at(x))

    def margin(x: Array) -> Array:
        own = solver.margin(problem, case_at(x), plunges=knee is not None)
        return jnp.where(ever_acts, jnp.maximum(own, rising - x), -0.1)

    (low, high), acts = _reach(values, span, 2.5), None
    start, end = far = jnp.full_like(low, FAR) * np.array([[-1], [1]])
    if knee is not None:  # at the knee itself, a network's error would swamp the action
        low = jnp.maximum(jnp.minimum(low, _unbent(span.response_low, knee, 0)[0]), knee + 0.05)
    if jumps:
        edges = between_jumps(margin, *_reach(values, span, 5))
        if thorough:  # such a policy ends a little farther above `rising` than it begins below
            end = jnp.where(ever_acts & (rising - knee < 0.5), 2.5 * rising - 1.5 * knee, edges[1])
            edges = edges.at[1].set(end)
        if solver.polished:
            edges = polished_jumps(advantage, edges, low)
        start, end = acts = tuple(edges)
        low, high = (jnp.clip(own, start, end) for own in (jnp.minimum(low, end - 0.1), high))
    if knee is not None:
        low = jnp.maximum(low, knee + 0.02)
        high, start, end = jnp.maximum(high, low), knee, jnp.maximum(end, knee)
    middle, half = (low + high) / 2, (high - low) / 2 + 0.01
    x = middle + half * _chebyshev(count)[0]
    heights = best(x)
    heights -= 0 if knee is None else jnp.log(-jnp.expm1(knee - x))
    idle = jnp.stack([far[0], end]), jnp.stack([start, far[1]])
    return Curve(middle, half, _through(heights.clip(_LOWEST)), idle, knee, acts=acts)


def _reach(values: Values, span: Span, sds: float) -> tuple[Array, Array]:
    margin = sds * perceive(values).scatter
    return span.low - margin, span.high + margin


def _inverse(rising: Callable[[Array], Array], goal: Array, low: Array, high: Array) -> Array:
    """By bisection and one step of Newton's method; the nearer end if the goal lies beyond."""

    def halve(step: Array, x: Array) -> Array:
        return lax.stop_gradient(x + (high - low) / 4 * 0.5**step * jnp.sign(goal - rising(x)))

    x = lax.stop_gradient(repeated(0, 9, halve, lax.stop_gradient(low + high) / 2))
    height, slope = jax.jvp(rising, (x,), (jnp.ones_like(x),))
    return jnp.clip(x + (goal - height) / lax.stop_gradient(slope).clip(1e-3), low, high)


def _unbent(u: Array, knee: Array, growth: Any) -> tuple[Array, Array]:
    excess = (knee + (growth - 1) * u).clip(-30, 30)
    total = 1 + jnp.exp(excess)
    return u + jnp.log(total), growth + (1 - growth) / total


def _towards_peak(
    held: Callable[[Any], Any],
    u: Array,
    curve: Curve,
    centre: Array,
    per_x: Array,
    y: Array,
    per_y: Array,
) -> tuple[Array, Array]:
    """A Newton step to where along the curve the integrand is highest, and its sd there."""
    growth = 0 if curve.growth is None else curve.growth
    x, run, action, rise = curve.point(u)
    run, rise, growth = held((run, rise, growth))
    pull, turn = (x - centre) * per_x**2, (run - growth) * (1 - run)
    slope = pull * run + (action - y) * rise * per_y**2 - (1 - run) * (1 - growth)
    sd = lax.rsqrt((run * per_x) ** 2 + (rise * per_y) ** 2 + (pull * turn).clip(0) + 0.01)
    return u - (slope * sd**2).clip(-2, 2), sd


def _through(heights: Array) -> Array:
    return _chebyshev(len(heights))[1] @ heights


def _chebyshev(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and the matrix from values there to coefficients."""
    nodes = np.polynomial.chebyshev.chebpts1(count)
    return nodes[:, None], np.linalg.inv(np.vander(nodes))
