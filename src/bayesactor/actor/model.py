"""A cost, a solver and a precision: everything that decides which program gets compiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

import jax.numpy as jnp
from jax import Array

from bayesactor.actor.likelihood import Observed, log_likelihood
from bayesactor.actor.policy import Policy, Span, adaptive_policy, rising_policy, straight_policy
from bayesactor.parameters.costs import Cost
from bayesactor.parts.costs import inverted_gaussian
from bayesactor.solvers.closed_form import CLOSED_FORMS, ClosedFormSolver
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.general_problem import GeneralProblem
from bayesactor.solvers.network import Network
from bayesactor.solvers.power_network import PowerNetworkSolver
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Problem, Solver, Values

Ranges = Mapping[str, tuple[float, float]]  # of each parameter; both ends equal if it is fixed
Table = Literal["straight", "rising", "adaptive"]


@dataclass(frozen=True)
class Precision:
    cost_nodes: int  # of the quadrature for the expected cost
    rising_nodes: int  # 0: use the adaptive table whatever the cost
    adaptive: tuple[int, int]  # nodes per round, and rounds
    dtype: str


# A fit starts at the first and moves on until its likelihood agrees with EXACT.
LADDER = (
    Precision(12, 16, (4, 9), "float32"),
    Precision(14, 32, (6, 12), "float32"),
    Precision(20, 64, (10, 15), "float32"),
)
EXACT = Precision(32, 0, (16, 18), "float64")
# EXACT to well within what a fit can notice, in a fifth of the time.
CHECK = Precision(20, 0, (10, 16), "float64")


@dataclass(frozen=True)
class Model:
    """Values are in units of `scale`, and include the cost's constants."""

    problem: Problem
    solver: Solver
    table: Table
    precision: Precision
    interval_nodes: int = 1
    zeros: bool = False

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
            interval_nodes=self.interval_nodes,
            zeros=self.zeros,
            dtype=jnp.dtype(self.precision.dtype),
        )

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
    chosen: Solver = ExactSolver()
    if solver != "neural" and cost.name in CLOSED_FORMS:
        chosen = ClosedFormSolver()
    elif solver != "exact" and convex:
        chosen = PowerNetworkSolver(shipped_network("power"))
    return Model(PowerProblem(convex, precision.cost_nodes), chosen, table, precision)


@cache
def shipped_network(name: str) -> Network:
    return Network.load(str(files("bayesactor.solvers") / "weights" / f"{name}.npz"))
