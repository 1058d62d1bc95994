"""The 28 built-in costs as data: names, formulas and parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayesactor.errors import InputError, suggestion
from bayesactor.parameters.catalogue import PARAMETERS, Parameter

_ASYMMETRY = "·2·(asymmetry if e > 0 else 1 − asymmetry)"
# name: (formula, parameters, constants). Power errors and efforts are all one formula inside.
ERRORS: dict[str, tuple[str, tuple[str, ...], dict[str, float]]] = {
    "quadratic": ("e²", (), {"alpha": 2, "asymmetry": 0.5}),
    "absolute": ("|e|", (), {"alpha": 1, "asymmetry": 0.5}),
    "power": ("|e|^alpha", ("alpha",), {"asymmetry": 0.5}),
    "asymmetric_quadratic": ("e²" + _ASYMMETRY, ("asymmetry",), {"alpha": 2}),
    "asymmetric_absolute": ("|e|" + _ASYMMETRY, ("asymmetry",), {"alpha": 1}),
    "asymmetric_power": ("|e|^alpha" + _ASYMMETRY, ("alpha", "asymmetry"), {}),
    "inverted_gaussian": ("(1 − exp(−(r − s)²/(2·width²)))", ("width",), {}),
}
EFFORTS: dict[str, tuple[str, tuple[str, ...], dict[str, float]]] = {
    "": ("", (), {"beta": 1, "gamma": 1}),
    "linear": ("r/scale", ("beta",), {"gamma": 1}),
    "quadratic": ("(r/scale)²", ("beta",), {"gamma": 2}),
    "power": ("(r/scale)^gamma", ("beta", "gamma"), {}),
}


@dataclass(frozen=True)
class Cost:
    name: str
    formula: str
    own_parameters: tuple[Parameter, ...]
    constants: tuple[tuple[str, float], ...] = ()
    function: Callable[..., Any] | None = None  # only a user's cost has one

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every parameter of an actor with this cost, in the order of reports."""
        shared = [PARAMETERS[name] for name in ("sigma", "sigma_0", "mu_0", "sigma_r")]
        return {p.name: p for p in (*shared, *self.own_parameters, PARAMETERS["lapse"])}

    @property
    def varying(self) -> tuple[str, ...]:
        """What differs between conditions unless the user says otherwise."""
        return ("sigma", "mu_0", "sigma_r")

    @property
    def built_in(self) -> bool:
        return self == COSTS.get(self.name)

    @property
    def is_power(self) -> bool:
        return self.built_in and PARAMETERS["width"] not in self.own_parameters

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise InputError(
                f'The cost "{self.name}" has no parameter "{name}".'
                f"{suggestion(name, self.parameters)}"
                f" Its parameters are: {', '.join(self.parameters)}."
            )
        return self.parameters[name]


def _combine(error: str, effort: str) -> Cost:
    error_formula, error_names, error_constants = ERRORS[error]
    effort_formula, effort_names, effort_constants = EFFORTS[effort]
    return Cost(
        name=f"{error}+{effort}" if effort else error,
        formula=f"beta·{error_formula} + (1 − beta)·{effort_formula}" if effort else error_formula,
        own_parameters=tuple(PARAMETERS[name] for name in error_names + effort_names),
        constants=tuple((error_constants | effort_constants).items()),
    )


COSTS = {cost.name: cost for cost in (_combine(e, f) for e in ERRORS for f in EFFORTS)}
DEFAULT_COST = "power+linear"


def find_cost(cost: str | Cost) -> Cost:
    if isinstance(cost, Cost):
        return cost
    name = str(cost).replace(" ", "")
    if name not in COSTS:
        raise InputError(
            f'There is no cost "{cost}".{suggestion(name, COSTS)}'
            " `bayesactor costs` lists them all."
        )
    return COSTS[name]
