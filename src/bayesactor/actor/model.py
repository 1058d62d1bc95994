"""A cost, a solver and a precision: everything that decides which program gets compiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import prod
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesactor.actor.likelihood import Observed, log_likelihood
from bayesactor.actor.points import Anchor
from bayesactor.actor.policy import Policy, Span, adaptive_policy, rising_policy, straight_policy
from bayesactor.parameters.costs import Cost
from bayesactor.parts.costs import inverted_gaussian
from bayesactor.parts.perception import perceive
from bayesactor.solvers.closed_form import CLOSED_FORMS, ClosedFormSolver
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.general_problem import GeneralProblem
from bayesactor.solvers.network import Network
from bayesactor.solvers.power_network import PowerNetworkSolver
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Problem, Solver, Values, log_ratio

Ranges = Mapping[str, tuple[float, float]]  # of each parameter; both ends equal if it is fixed
Table = Literal["straight", "rising", "adaptive"]


@dataclass(frozen=True)
class Precision:
    cost_nodes: int  # of the quadrature for the expected cost
    rising_nodes: int  # 0: use the adaptive table whatever the cost
    adaptive: tuple[int, int]  # nodes per round, and rounds
    pieces: int  # of a rounded response's interval
    dtype: str


# A fit starts at the first and moves on until its likelihood agrees with EXACT.
LADDER = (
    Precision(12, 16, (4, 9), 1, "float32"),
    Precision(14, 32, (6, 12), 2, "float32"),
    Precision(20, 64, (10, 15), 3, "float32"),
)
EXACT = Precision(32, 0, (16, 18), 8, "float64")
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
            nodes = self.precision.rising_nodes
            return rising_policy(self.problem, self.solver, values, span, nodes)
        rounds = self.precision.adaptive
        return adaptive_policy(self.problem, self.solver, values, span, *rounds)

    def log_likelihood(
        self, table: Policy, values: Values, trials: Observed
    ) -> Array:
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
        return log_ratio(self.solver.solve(self.problem, case), offset)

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
        if isinstance(self.problem, PowerProblem) and self.problem.convex:
            # Asking which belief leads to the observed responses is regular even near giving up.
            tilt, reach = self.tilt, anchor.response_sd
            along = (1 - tilt) * x + tilt * anchor.response + side * reach
            case, offset = self.problem.reduce(along, perception.belief_sd, values, tilt)
            ratio = self.solver.solve(self.problem, case) + offset
        else:
            tilt, reach = 0.0, anchor.stimulus_sd * perception.weight
            ratio = jnp.log(jnp.exp(self.log_ratio(values, x + side * reach)) + 0.1)
        bend = (ratio[1] - ratio[0]) / (2 * reach)
        gain = (1 + (1 - tilt) * bend).clip(0.05) / (1 - tilt * bend).clip(0.05)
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
        sizes = {"rising": self.precision.rising_nodes, "adaptive": prod(self.precision.adaptive)}
        return sizes.get(self.table, 2)

    @property
    def solver_name(self) -> str:
        names = {ClosedFormSolver: "closed form", ExactSolver: "exact"}
        return names.get(type(self.solver), "neural")


def build_model(cost: Cost, ranges: Ranges, solver: str, precision: Precision) -> Model:
    """The simplest model that is right wherever the parameters can go."""
    ranges = {name: (value, value) for name, value in cost.constants} | dict(ranges)
    if not cost.is_power:
        general = GeneralProblem(inverted_gaussian, ("width", "beta", "gamma"), precision.cost_nodes)
        return Model(general, ExactSolver(), "adaptive", precision)

    alpha, gamma = ranges["alpha"], ranges["gamma"]
    effortless = ranges["beta"] == (1, 1)
    convex = alpha[0] >= 1 and (effortless or gamma[0] >= 1)
    table: Table = "rising" if convex and precision.rising_nodes else "adaptive"
    if effortless or len({*alpha, *gamma}) == 1:
        table = "straight"
    tilt = 0.5 if alpha[1] <= 1 else 1.0
    chosen: Solver = ExactSolver()
    if solver != "neural" and cost.name in CLOSED_FORMS:
        chosen = ClosedFormSolver()
    elif solver != "exact" and convex:
        chosen = PowerNetworkSolver(shipped_network("power"))
    return Model(PowerProblem(convex, precision.cost_nodes), chosen, table, precision, tilt=tilt)


@cache
def shipped_network(name: str) -> Network:
    return Network.load(str(files("bayesactor.solvers") / "weights" / f"{name}.npz"))
