"""A cost, a solver and a precision: everything that decides which program gets compiled."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesactor.actor.curve import general_curve, power_curve
from bayesactor.actor.likelihood import Motor, Observed, log_likelihood
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import Line, Policy, Span
from bayesactor.actor.polyline import adaptive_polyline
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.general_problem import GeneralProblem
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Problem, Solver, Values, log_ratio

Table = Literal["line", "curve", "cut curve", "polyline"]


@dataclass(frozen=True)
class Precision:
    cost_nodes: int  # of the quadrature for the expected cost
    nodes: int  # of a curve; 0: use a polyline unless the policy is a line
    crossing_nodes: int  # of the quadrature over a trial's measurement; odd
    adaptive: tuple[int, int]  # a polyline's nodes per round, and rounds
    pieces: int  # of a rounded response's interval
    dtype: str = "float32"
    polished: bool = False  # whether a network's answer gets exact Newton steps
    kinked: bool = False  # whether it follows a power cost to the far ends of its parameters

    @property
    def thorough(self) -> bool:
        """Whether a curve does without the network where an actor hardly ever acts."""
        return self.polished and self.nodes > 6


# A fit starts at the first and moves on until its likelihood agrees with EXACT.
LADDER = (
    Precision(12, 6, 3, (4, 9), 1),
    Precision(12, 8, 5, (6, 12), 1),
    Precision(12, 6, 3, (4, 9), 1, polished=True),
    Precision(12, 8, 5, (6, 12), 2, polished=True),
    Precision(14, 12, 9, (6, 12), 3, polished=True),
    Precision(12, 0, 5, (5, 10), 2),
    Precision(14, 0, 5, (6, 12), 2, polished=True),
    Precision(20, 0, 9, (10, 15), 3, polished=True),
)
# For convex power costs, these are tried before the polylines.
KINKED = (
    Precision(12, 8, 3, (6, 12), 1, kinked=True),
    Precision(14, 14, 9, (6, 12), 3, polished=True, kinked=True),
)
EXACT = Precision(32, 0, 13, (16, 18), 8, "float64")
NEURAL = Precision(16, 0, 13, (16, 18), 8, "float64", polished=True)
# EXACT to well within what a fit can notice, in a small part of the time.
CHECK = Precision(20, 0, 13, (10, 16), 5, "float64")
# The same for a policy that is smooth enough for a far coarser curve to agree with it.
SMOOTH_CHECK = Precision(20, 20, 13, (10, 16), 5, "float64", kinked=True)


@dataclass(frozen=True)
class Model:
    """Values are in units of `scale`, and include the cost's constants."""

    problem: Problem
    solver: Solver
    table: Table
    precision: Precision
    pieces: int = 0  # in which a rounded response is integrated
    zeros: bool = False
    tilt: float = 1.0  # of the landmarks; an absolute error has no belief for some responses

    def policy(self, values: Values, span: Span) -> Policy:
        problem, solver, nodes = self.problem, self.solver, self.precision.nodes
        if self.table == "line":
            return Line.of(problem, solver, values)
        span = self.reach(values, span)
        if self.table == "polyline":
            return adaptive_polyline(problem, solver, values, span, *self.precision.adaptive)
        if isinstance(problem, PowerProblem):
            return power_curve(problem, self.log_action, values, span, nodes, kinked=self.kinked)
        assert isinstance(problem, GeneralProblem)
        jumps = self.table == "cut curve"
        return general_curve(problem, solver, values, span, nodes, jumps, self.precision.thorough)

    def log_likelihood(self, table: Policy, values: Values, trials: Observed) -> Array:
        return log_likelihood(self, table, values, trials)

    def reach(self, values: Values, span: Span) -> Span:
        low, high = (self.mean_x(values, end) for end in span[:2])
        slopes = [name for name in values if name.startswith("_slope_")]
        moved = sum(abs(values[name]) * values[name.replace("slope", "reach")] for name in slopes)
        margin = (1 - perceive(values).weight) * moved
        return span._replace(low=low - margin, high=high + margin)

    def mean_x(self, values: Values, log_stimulus: Array) -> Array:
        return perceive(values).log_median(
            self.encode(values, log_stimulus), jnp.log(values["mu_0"])
        )

    def encode(self, values: Values, log_stimulus: Array) -> Array:
        """Onto the scale on which the perceptual noise is normal."""
        return log_stimulus

    def sensed(self, values: Values, trials: Observed) -> tuple[Array, Array]:
        """Each trial's encoded stimulus, and the log of its prior's centre."""
        moved = sum(values[f"_slope_{index}"] * own for index, own in enumerate(trials.features))
        return trials.stimulus, jnp.log(values["mu_0"]) + moved

    def motor(self, values: Values, y: Array) -> list[Motor]:
        return [Motor(0.0, 0.0, values["sigma_r"])]

    def motor_moments(self, values: Values, log_action: Array) -> tuple[Array, Array]:
        """The mean and the sd of log(r/a)."""
        return 0 * log_action, values["sigma_r"]

    def log_action(self, values: Values, x: Array) -> Array:
        """For beliefs with the log median x, however small the action."""
        case, offset = self.problem.reduce(x, perceive(values).belief_sd, values)
        return x + offset + self.solver.solve(self.problem, case)

    def log_ratio(self, values: Values, x: Array) -> Array:
        """log a - x; GIVE_UP for giving up."""
        case, offset = self.problem.reduce(x, perceive(values).belief_sd, values)
        return log_ratio(self.solver.solve(self.problem, case), offset)

    def exactly(self) -> "Model":
        """For actions outside a network's range."""
        problem: Any = self.problem
        convex = problem.convex and isinstance(problem, PowerProblem)
        finer = replace(problem, nodes=EXACT.cost_nodes, convex=convex)
        return replace(self, solver=ExactSolver(), problem=finer, table="polyline")

    def covers(self, values: Values, x: Array) -> Array:
        """Whether the solver is valid for these beliefs."""
        case, _ = self.problem.reduce(x, perceive(values).belief_sd, values)
        network = getattr(self.solver, "network", None)
        return jnp.ones_like(x, bool) & (network.covers(case) if network else True)

    def landmarks(self, values: Values, anchor: Anchor) -> Array:
        """Smooth stand-ins for what a cell's trials pin down: log slope, log noise, level.

        A fourth row is the leverage of `mu_0` on the level.
        """
        perception = perceive(values)
        x = perception.log_median(anchor.stimulus, jnp.log(values["mu_0"]))
        side = np.array([[-1.0], [1.0]])
        # The policy is asked about noises no larger than the data allow.
        excess = jnp.hypot(perception.scatter, values["sigma_r"]) / (1.3 * anchor.response_sd)
        tame = lax.rsqrt(jnp.sqrt(jnp.sqrt(1 + excess**8 + perception.belief_sd**8)))
        tamed = {
            **values,
            **{name: tame * values[name] for name in ("sigma", "sigma_0", "sigma_r")},
        }
        sketch = getattr(self.solver, "sketch", self.solver.solve)
        if isinstance(self.problem, PowerProblem) and self.problem.convex:
            # Asking which belief leads to the observed responses is regular even near giving up.
            tilt, reach = self.tilt, anchor.response_sd
            along = (1 - tilt) * x + tilt * anchor.response + side * reach
            case, offset = self.problem.reduce(along, tame * perception.belief_sd, tamed, tilt)
            ratio = sketch(self.problem, case) + offset
        else:
            tilt, reach = 0.0, anchor.stimulus_sd * perception.weight
            case, offset = self.problem.reduce(x + side * reach, tame * perception.belief_sd, tamed)
            ratio = jnp.log(jnp.exp(2 * (sketch(self.problem, case) + offset)) + 0.01) / 2
        bend = (ratio[1] - ratio[0]) / (2 * reach)
        gain = jnp.hypot(1 + (1 - tilt) * bend, 0.1) / jnp.hypot(1 - tilt * bend, 0.1)
        variance = (gain * perception.scatter) ** 2 + values["sigma_r"] ** 2
        slope, level = jnp.log(gain * perception.weight + 0.1), x + ratio.mean(axis=0)
        return jnp.stack([slope, jnp.log(variance) / 2, level, 1.05 - perception.weight])

    def behaviour(self, values: Values, anchor: Anchor) -> Array:
        """The slope, bias and variability of the responses (docs/results.md)."""
        x, low, high = (
            self.mean_x(values, anchor.stimulus + side * anchor.stimulus_sd) for side in (0, -1, 1)
        )
        scatter = perceive(values).scatter
        at = jnp.stack([x, low, high, x - scatter, x + scatter])
        middle, shorter, longer, under, over = at + self.log_ratio(values, at)
        shift, sd = self.motor_moments(values, middle)
        slope, bias = (
            (longer - shorter) / (2 * anchor.stimulus_sd),
            middle + shift - anchor.stimulus,
        )
        return jnp.stack([slope, jnp.expm1(bias), jnp.hypot((over - under) / 2, sd)])

    @property
    def searches(self) -> bool:
        """Whether each action takes a numerical search, which is slow."""
        return isinstance(self.solver, ExactSolver)

    @property
    def slow(self) -> bool:
        """Whether it takes ten to a thousand times as long as the fastest models."""
        return self.searches or self.table == "polyline"

    @property
    def kinked(self) -> bool:
        return self.precision.kinked

    @property
    def double(self) -> bool:
        """Whether its programs need double precision."""
        return self.slow or self.kinked or self.precision.dtype == "float64"

    @property
    def table_nodes(self) -> int:
        sizes = {"line": 1, "polyline": prod(self.precision.adaptive)}
        return sizes.get(self.table, self.precision.nodes)

    @property
    def solver_name(self) -> str:
        return (
            "exact"
            if self.searches
            else "neural"
            if hasattr(self.solver, "network")
            else "closed form"
        )
