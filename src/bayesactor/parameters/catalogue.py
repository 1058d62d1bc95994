"""Every built-in parameter: its meaning, its domain and its default prior (docs/model.md)."""

from dataclasses import dataclass
from math import inf, isfinite, log
from typing import Any

from bayesactor.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """By default `t ~ Normal(mean, sd)`, mapped onto the range `default` by exp or logistic."""

    name: str
    meaning: str
    mean: float
    sd: float
    default: tuple[float, float] = (0, inf)
    domain: tuple[float, float] = (0, inf)
    includes: tuple[bool, bool] = (False, False)  # whether each end of the domain is allowed
    has_unit: bool = False
    prior: str = ""  # a user's cost states its parameters' priors as text instead

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Parameter":
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
        return cls(**fields)

    def check(self, value: object) -> float:
        """The value as a float, if it lies in the domain."""
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise InputError(f'{self.name} must be a number, not "{value}".') from None
        low, high = self.domain
        above = number >= low if self.includes[0] else number > low
        below = number <= high if self.includes[1] else number < high
        if not (above and below):
            raise InputError(f"{self.name} must be {self.allowed}, not {number:g}.")
        return number

    @property
    def allowed(self) -> str:
        low, high = self.domain
        bounds = []
        if isfinite(low):
            bounds.append(f"{'at least' if self.includes[0] else 'above'} {low:g}")
        if isfinite(high):
            bounds.append(f"{'at most' if self.includes[1] else 'below'} {high:g}")
        return " and ".join(bounds) or "finite"


PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("sigma", "perceptual noise", log(0.15), 0.8),
        Parameter("sigma_0", "width of the prior belief", log(0.35), 0.9),
        Parameter("mu_0", "centre of the prior belief", 0, 0.5, has_unit=True),
        Parameter("sigma_r", "motor noise", log(0.15), 0.8),
        Parameter("alpha", "exponent of the error", -0.8, 1.1, (1, 4), (0.01, 4), (True, True)),
        Parameter("asymmetry", "share of the cost on overshoots", 0, 1.2, (0, 1), (0, 1)),
        Parameter("width", "width of the tolerated error", log(0.5), 0.8, has_unit=True),
        Parameter("beta", "weight of error against effort", 2, 1.25, (0, 1), (0, 1), (False, True)),
        Parameter("gamma", "exponent of the effort", -0.5, 1.1, (1, 3), (0.1, 4), (True, True)),
        Parameter("lapse", "share of slips", -3.5, 1.2, (0, 0.5), (0, 0.5), (True, True)),
    )
}

_ANY = (-inf, inf)
REGRESSION_PARAMETERS = (
    Parameter("intercept", "log(response/stimulus) at the typical stimulus", 0, 0.3, _ANY, _ANY),
    Parameter("exponent", "slope of log response on log stimulus", 0.8, 0.4, _ANY, _ANY),
    Parameter("noise", "scale of the log response", log(0.2), 0.8),
    Parameter("noise_slope", "slope of the log noise on log stimulus", 0, 0.5, _ANY, _ANY),
    Parameter(
        "skew", "log of the upper side's width; the lower's is its negative", 0, 0.3, _ANY, _ANY
    ),
    Parameter("degrees", "of freedom of the noise", log(8), 1, (2, inf), (0, inf)),
)
