"""The 28 built-in costs as data: names, formulas and parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bayesactor.errors import InputError, suggestion
from bayesactor.parameters.catalogue import PARAMETERS, REGRESSION_PARAMETERS, Parameter
from bayesactor.parameters.parts import OPTIONS, Parts, parts_from_record, parts_record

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
    # Only a user's cost has these. The function is missing in a fit that was loaded without it.
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    fingerprint: str = ""
    has_actor: bool = True  # a yardstick takes the place of a cost, but has none
    parts: Parts = field(default_factory=Parts)  # the rest of the actor

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every parameter of an actor with this cost, in the order of reports."""
        shared = self.parts.parameters if self.has_actor else []
        return {p.name: p for p in (*shared, *self.own_parameters, PARAMETERS["lapse"])}

    @property
    def varying(self) -> tuple[str, ...]:
        """What differs between conditions unless the user says otherwise."""
        if not self.has_actor:
            return "intercept", "exponent", "noise"
        return *self.parts.sigmas, *["mu_0"] * (not self.parts.empirical), "sigma_r"

    @property
    def label(self) -> str:
        """The name with any other parts, as in "quadratic/learning/motor=gamma"."""
        parts = (n if v is True else f"{n}={v}" for n, v in self.parts.options.items())
        return "/".join([self.name, *parts])

    @property
    def plain(self) -> "Cost":
        """With the default actor's parts."""
        return replace(self, parts=Parts())

    def with_parts(self, options: Mapping[str, Any]) -> "Cost":
        """With the parts that these options name."""
        cost = replace(self, parts=self.parts.changed(options))
        if cost.parts and not self.has_actor:
            raise InputError(f'"{self.name}" is a yardstick without an actor, so it has no parts.')
        names = [p.name for p in (*cost.parts.parameters, *cost.own_parameters)]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f'Two parameters of {cost.label} are called "{name}". Rename one.')
        return cost

    @property
    def built_in(self) -> bool:
        return self.plain == COSTS.get(self.name)

    @property
    def is_power(self) -> bool:
        return self.built_in and PARAMETERS["width"] not in self.own_parameters

    @property
    def has_effort(self) -> bool:
        return self.built_in and "beta" in self.parameters

    @property
    def own_function(self) -> Callable[..., Any]:
        if self.function is None:
            raise InputError(
                f'This needs the function of the cost "{self.name}", which saved fits do not hold.'
                " Give it with ba.load(path, cost=...), or with --cost FILE.py:NAME."
            )
        return self.function

    def require_actor(self) -> None:
        if not self.has_actor:
            raise InputError(
                f'"{self.name}" is a yardstick without an actor, so this is not on offer.'
            )

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise InputError(
                f'The cost "{self.label}" has no parameter "{name}".'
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
_PLAIN = (("noise_slope", 0), ("skew", 0), ("degrees", 1e6))
YARDSTICKS = {
    "regression": Cost(
        "regression",
        "a power law with skewed, heavy-tailed noise",
        REGRESSION_PARAMETERS,
        has_actor=False,
    ),
    "power_law": Cost(
        "power_law",
        "a power law with normal noise",
        REGRESSION_PARAMETERS[:3],
        _PLAIN,
        has_actor=False,
    ),
}


def find_cost(cost: Any, options: Mapping[str, Any] | None = None) -> Cost:
    """By its label, from "FILE.py:NAME", or from a function; with the parts in the options.

    A part in the label has the last word.
    """
    named = {}
    if isinstance(cost, str):
        cost, *pieces = re.split(rf"/(?=(?:{'|'.join(OPTIONS)})=|learning(?:/|$))", cost)
        named = {name: value or True for name, _, value in (p.partition("=") for p in pieces)}
    found = _find_cost(cost)
    return found.with_parts({**(options or {}), **named})


def _find_cost(cost: Any) -> Cost:
    if isinstance(cost, Cost) and not cost.function:
        return cost
    if isinstance(cost, Cost) or callable(cost) or ".py:" in str(cost):
        from bayesactor.parts.own_cost import checked_cost

        return checked_cost(cost)
    name = str(cost).replace(" ", "")
    if name not in COSTS | YARDSTICKS:
        raise InputError(
            f'There is no cost "{cost}".{suggestion(name, COSTS)}'
            " `bayesactor costs` lists them all."
        )
    return (COSTS | YARDSTICKS)[name]


def cost_record(cost: Cost) -> str | dict[str, Any]:
    """What a saved fit keeps of a cost: never its code."""
    if cost.parts:
        return {"cost": cost_record(cost.plain), "parts": parts_record(cost.parts)}
    if not cost.fingerprint:
        return cost.name
    parameters = [asdict(parameter) for parameter in cost.own_parameters]
    return {
        "name": cost.name,
        "formula": cost.formula,
        "fingerprint": cost.fingerprint,
        "parameters": parameters,
    }


def cost_from_record(record: str | dict[str, Any]) -> Cost:
    if isinstance(record, str):
        return find_cost(record)
    if "parts" in record:
        return replace(cost_from_record(record["cost"]), parts=parts_from_record(record["parts"]))
    parameters = tuple(map(Parameter.from_record, record["parameters"]))
    return Cost(record["name"], record["formula"], parameters, fingerprint=record["fingerprint"])
