"""A cost, a solver and a precision: everything that decides which program gets compiled."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesactor.actor.likelihood import Observed, log_likelihood
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import (
    Policy,
    Span,
    adaptive_policy,
    even_policy,
    rising_policy,
    straight_policy,
)
from bayesactor.parts.perception import perceive
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.general_network import GeneralNetworkSolver
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Problem, Solver, Values, log_ratio

Table = Literal["straight", "rising", "even", "adaptive"]


@dataclass(frozen=True)
class Precision:
    cost_nodes: int  # of the quadrature for the expected cost
    nodes: int  # of a rising or even table; 0: use the adaptive table whatever the cost
    adaptive: tuple[int, int]  # nodes per round, and rounds
    pieces: int  # of a rounded response's interval
    dtype: str
    polished: bool = False  # whether the power errors' network gets a Newton step


# A fit starts at the first and moves on until its likelihood agrees with EXACT.
LADDER = (
    Precision(12, 16, (4, 9), 1, "float32"),
    Precision(14, 32, (6, 12), 2, "float32"),
    Precision(12, 24, (6, 12), 2, "float32", polished=True),
    Precision(20, 64, (10, 15), 3, "float32"),
    Precision(20, 64, (10, 15), 3, "float32", polished=True),
)
EXACT = Precision(32, 0, (16, 18), 8, "float64")
NEURAL = Precision(16, 0, (16, 18), 8, "float64", polished=True)
# EXACT to well within what a fit can notice, in a fifth of the time.
CHECK = Precision(20, 0, (10, 16), 5, "float64")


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
        if self.table == "straight":
            return straight_policy(self.problem, self.solver, values)
        if self.table == "rising":
            assert isinstance(self.problem, PowerProblem)
            nodes = self.precision.nodes
            return rising_policy(self.problem, self.solver, values, span, nodes)
        if self.table == "even":
            assert isinstance(self.solver, GeneralNetworkSolver)
            return even_policy(self.problem, self.solver, values, span, self.precision.nodes)
        rounds = self.precision.adaptive
        return adaptive_policy(self.problem, self.solver, values, span, *rounds)

    def log_likelihood(self, table: Policy, values: Values, trials: Observed) -> Array:
        return log_likelihood(
            table,
            values,
            trials,
            pieces=self.pieces,
            zeros=self.zeros,
            dtype=jnp.dtype(self.precision.dtype),
        )

    def log_ratio(self, values: Values, x: Array) -> Array:
        """log a - x for beliefs with the log median x; GIVE_UP for giving up."""
        case, offset = self.problem.reduce(x, perceive(values).belief_sd, values)
        solve = self.solver.sketch if self.table == "even" else self.solver.solve  # type: ignore[attr-defined]
        return log_ratio(solve(self.problem, case), offset)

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
        tame = (1 + excess**8 + perception.belief_sd**8) ** -0.125
        tamed = {
            **values,
            **{name: tame * values[name] for name in ("sigma", "sigma_0", "sigma_r")},
        }
        if isinstance(self.problem, PowerProblem) and self.problem.convex:
            # Asking which belief leads to the observed responses is regular even near giving up.
            tilt, reach = self.tilt, anchor.response_sd
            along = (1 - tilt) * x + tilt * anchor.response + side * reach
            case, offset = self.problem.reduce(along, tame * perception.belief_sd, tamed, tilt)
            ratio = getattr(self.solver, "sketch", self.solver.solve)(self.problem, case) + offset
        else:
            tilt, reach = 0.0, anchor.stimulus_sd * perception.weight
            ratio = jnp.log(jnp.exp(self.log_ratio(tamed, x + side * reach)) + 0.1)
        bend = (ratio[1] - ratio[0]) / (2 * reach)
        gain = jnp.hypot(1 + (1 - tilt) * bend, 0.1) / jnp.hypot(1 - tilt * bend, 0.1)
        variance = (gain * perception.scatter) ** 2 + values["sigma_r"] ** 2
        slope, level = jnp.log(gain * perception.weight + 0.1), x + ratio.mean(axis=0)
        return jnp.stack([slope, jnp.log(variance) / 2, level, 1.05 - perception.weight])

    def behaviour(self, values: Values, anchor: Anchor) -> Array:
        """The slope, bias and variability of the responses (docs/results.md)."""
        perception = perceive(values)
        x = perception.log_median(anchor.stimulus, jnp.log(values["mu_0"]))
        reach, scatter = perception.weight * anchor.stimulus_sd, perception.scatter
        at = jnp.stack([x, x - reach, x + reach, x - scatter, x + scatter])
        middle, shorter, longer, under, over = at + self.log_ratio(values, at)
        slope = (longer - shorter) / (2 * anchor.stimulus_sd)
        variability = jnp.hypot((over - under) / 2, values["sigma_r"])
        return jnp.stack([slope, jnp.expm1(middle - anchor.stimulus), variability])

    @property
    def searches(self) -> bool:
        """Whether each action takes a numerical search, which is slow."""
        return isinstance(self.solver, ExactSolver)

    @property
    def table_nodes(self) -> int:
        sizes = {"straight": 2, "adaptive": prod(self.precision.adaptive)}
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
