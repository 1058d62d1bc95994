"""Choosing the simplest model that is right wherever a cost's parameters can go."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from bayesactor.actor.extended import ExtendedModel
from bayesactor.actor.model import Model, Precision, Table
from bayesactor.actor.yardstick import Regression
from bayesactor.errors import InputError
from bayesactor.files import cache_folder
from bayesactor.parameters.costs import Cost
from bayesactor.parts.costs import inverted_gaussian
from bayesactor.solvers.closed_form import CLOSED_FORMS, LOPSIDED, LopsidedSolver
from bayesactor.solvers.exact import ExactSolver
from bayesactor.solvers.general_network import GeneralNetworkSolver
from bayesactor.solvers.general_problem import GeneralProblem, InvertedGaussianProblem
from bayesactor.solvers.mixture_problem import MixtureProblem, MixtureSolver
from bayesactor.solvers.network import Network
from bayesactor.solvers.power_network import PowerNetworkSolver
from bayesactor.solvers.power_problem import PowerProblem
from bayesactor.solvers.problem import Solver

Ranges = Mapping[str, tuple[float, float]]  # of each parameter; both ends equal if it is fixed
_ROUGH_NODES = 8  # of the quadrature, for Newton steps about as exact as a network
_SINGLE_NODES = 16  # of a curve; with more, single precision spoils its coefficients


def build_model(cost: Cost, ranges: Ranges, solver: str, precision: Precision) -> Model:
    if not cost.has_actor:
        return cast(Model, Regression(precision.dtype == "float64"))
    if cost.parts:
        return _extended_model(cost, ranges, solver, precision)
    if cost.is_power:
        ranges = {name: (value, value) for name, value in cost.constants} | dict(ranges)
        return _power_model(cost, ranges, solver, precision)
    network = None if solver == "exact" else network_for(cost)
    effortless = cost.built_in and ranges.get("beta", (1, 1)) == (1, 1)
    if network is None:
        exact: Table = "curve" if effortless and precision.nodes else "polyline"
        return Model(general_problem(cost, precision.cost_nodes), ExactSolver(), exact, precision)
    problem = general_problem(cost, precision.cost_nodes, convex=not network.record["jumps"])
    curve: Table = "curve" if problem.convex or effortless else "cut curve"
    table: Table = curve if precision.nodes else "polyline"
    return Model(problem, GeneralNetworkSolver(network, precision.polished), table, precision)


def general_problem(cost: Cost, nodes: int, convex: bool = False) -> GeneralProblem:
    if cost.built_in:
        own, linear = ("width", "beta", "gamma"), dict(cost.constants).get("gamma") == 1
        return InvertedGaussianProblem(inverted_gaussian, own, nodes, convex, linear=linear)
    names, domains = (tuple(getattr(p, a) for p in cost.own_parameters) for a in ("name", "domain"))
    return GeneralProblem(cost.own_function, names, nodes, convex, cost.fingerprint, domains)


def network_for(cost: Cost) -> Network | None:
    if cost.built_in:
        return shipped_network("power" if cost.is_power else "inverted_gaussian")
    try:
        return Network.load(cached_network_path(cost))
    except InputError:  # not trained yet, or the cache is damaged
        return unsaved_networks.get(cost.fingerprint)


unsaved_networks: dict[str, Network] = {}  # by fingerprint, where the cache cannot be written


def cached_network_path(cost: Cost) -> Path:
    return cache_folder() / "networks" / f"{cost.fingerprint}.npz"


@cache
def shipped_network(name: str) -> Network:
    return Network.load(str(files("bayesactor.solvers") / "weights" / f"{name}.npz"))


def _extended_model(cost: Cost, ranges: Ranges, solver: str, precision: Precision) -> Model:
    parts, precise = cost.parts, precision.dtype == "float64"
    pieces = 24 if precise else max(4, 2 * precision.crossing_nodes - 2)
    if parts.empirical and not precise:  # its slope can be far from the default actor's
        precision = replace(precision, crossing_nodes=max(5, precision.crossing_nodes))
    if parts.replaces("belief") and precision.nodes:  # a prior with modes bends the policy
        nodes = precision.nodes + (4 if parts.empirical else 6)
        precision = replace(precision, nodes=nodes if precise else min(nodes, _SINGLE_NODES))
    if cost.is_power and precision.nodes and not (precise or precision.polished):
        precision = replace(precision, cost_nodes=_ROUGH_NODES)
    plain = build_model(cost.plain, ranges, solver, precision)
    model = ExtendedModel(**vars(plain), parts=parts, plain=plain)
    if not parts.replaced:
        return model
    base: Any = plain.problem
    smooth = isinstance(base, PowerProblem) and base.convex
    table: Table = "curve" if smooth and precision.nodes else "polyline"
    if (
        plain.table == "line"
        and parts.motor.proportional
        and not parts.replaces("belief", "encoding")
    ):
        table = "line"
    chosen: Solver = ExactSolver()
    if smooth and not (plain.searches or precise or solver == "exact"):
        start = (
            replace(plain.solver, polished=False)
            if isinstance(plain.solver, PowerNetworkSolver)
            else plain.solver
        )
        steps = _newton_steps(cost, precision)
        chosen = MixtureSolver(start, steps, min(steps, 2) or precision.nodes or 12)
    return replace(model, problem=MixtureProblem(base, parts, pieces), solver=chosen, table=table)


def _newton_steps(cost: Cost, precision: Precision) -> int:
    parts, (error, _, effort) = cost.parts, cost.name.partition("+")
    other_motor, other_belief = parts.replaces("motor"), parts.replaces("belief", "encoding")
    simple = effort != "power" and not other_belief
    if error == "quadratic" and (simple or not other_motor):
        return 0  # the log-normal stand-ins have all the moments that matter
    if precision.polished:
        return 2 + (precision.crossing_nodes > 5)
    return 2 if parts.empirical else other_motor * (1 + (precision.crossing_nodes > 3))


def _power_model(cost: Cost, ranges: Ranges, solver: str, precision: Precision) -> Model:
    alpha, gamma = ranges["alpha"], ranges["gamma"]
    effortless = ranges["beta"] == (1, 1)
    convex = alpha[0] >= 1 and (effortless or gamma[0] >= 1)
    table: Table = "curve" if convex and precision.nodes else "polyline"
    if effortless or len({*alpha, *gamma}) == 1:
        table = "line"
    chosen: Solver = ExactSolver()
    if solver != "neural" and cost.name in CLOSED_FORMS:
        chosen = CLOSED_FORMS[cost.name]
    elif solver == "auto" and cost.name in LOPSIDED:
        chosen = LopsidedSolver()
    elif solver != "exact" and convex:
        double = precision.kinked or table == "polyline" or precision.dtype == "float64"
        chosen = PowerNetworkSolver(shipped_network("power"), precision.polished, double)
    tilt = 0.5 if alpha[1] <= 1 else 1.0
    return Model(
        PowerProblem(convex, precision.cost_nodes, gamma == (1, 1)),
        chosen,
        table,
        precision,
        tilt=tilt,
    )
