"""The options of a fit, checked. Nothing heavy is imported, so mistakes are reported at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import inf
from numbers import Integral
from typing import Any

from bayesactor.errors import InputError, suggestion
from bayesactor.parameters.costs import Cost

CHOICES = {
    "pooling": ("partial", "none"),
    "priors": ("default", "thesis"),
    "zeros": (None, "set-aside", "gave-up"),
    "solver": ("auto", "exact", "neural"),
    "sampler": ("auto", "nuts"),
}
Vary = Mapping[str, str] | Sequence[str] | str | None


@dataclass(frozen=True)
class Settings:
    """Plain data, stored in every fit. docs/fitting.md explains each option."""

    pooling: str = "partial"
    fix: Mapping[str, float] = field(default_factory=dict)
    prior: Mapping[str, str] = field(default_factory=dict)
    priors: str = "default"
    vary: Vary = None  # None: by the condition column. Checked, it maps parameters to formulas.
    spread_by: str | None = None
    zeros: str | None = None
    resolution: str | float | None = None
    scale: float | None = None
    seed: int = 0
    solver: str = "auto"
    sampler: str = "auto"
    ess: int = 400
    max_draws: int = 12_000  # per chain


def check_settings(cost: Cost, options: Mapping[str, Any]) -> Settings:
    known = [option.name for option in fields(Settings)]
    for name in options.keys() - known:
        raise InputError(f'There is no option "{name}".{suggestion(name, known)}')
    given = vars(Settings()) | {name: value for name, value in options.items() if value is not None}
    for name, choices in CHOICES.items():
        check_choice(name, given[name], choices)
    fix, prior = (assignments(name, given[name]) for name in ("fix", "prior"))
    given["fix"] = {name: cost.parameter(name).check(value) for name, value in fix.items()}
    given["prior"] = {cost.parameter(name).name: str(text) for name, text in prior.items()}
    given["vary"] = formulas(given["vary"])
    for name in fix.keys() & prior.keys():
        raise InputError(f"{name} is both fixed and given a prior. Choose one.")
    for name in given["vary"] or ():
        if cost.parameter(name).name in fix:
            raise InputError(f"{name} is fixed, so it cannot vary.")
    if given["resolution"] not in (None, "exact"):
        given["resolution"] = positive('resolution (or "exact")', given["resolution"])
    if given["scale"] is not None:
        given["scale"] = positive("scale", given["scale"])
    for name, least in (("seed", 0), ("ess", 400), ("max_draws", 20)):
        given[name] = whole(name, given[name], least)
    return Settings(**given)


def for_cost(options: Mapping[str, Any], cost: Cost) -> dict[str, Any]:
    """The options without what they say about parameters that this cost lacks."""
    by_name = (option for option in ("fix", "prior", "vary") if options.get(option))
    return dict(options) | {
        option: {name: value for name, value in options[option].items() if name in cost.parameters}
        for option in by_name
    }


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        named = " or ".join(f'"{choice}"' for choice in choices if choice)
        raise InputError(f'{name} must be {named}, not "{value}".')


def positive(name: str, value: Any) -> float:
    try:
        if 0 < float(value) < inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f'{name} must be a positive number, not "{value}".')


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f'{name} must be a whole number, at least {least}, not "{value}".')
    return int(value)


def assignments(option: str, given: Mapping[str, Any] | Sequence[str] | str) -> dict[str, Any]:
    """A mapping as it is, or from texts such as "alpha=2"."""
    if isinstance(given, Mapping):
        return dict(given)
    pairs = {}
    for text in [given] if isinstance(given, str) else given:
        name, equals, value = (part.strip() for part in str(text).rpartition("="))
        if not equals or name in pairs:
            raise InputError(f'--{option} takes NAME=VALUE, once for each name, not "{text}".')
        pairs[name] = value
    return pairs


def formulas(vary: Vary) -> dict[str, str] | None:
    """Each varying parameter's right-hand side, from any of the ways to write it."""
    if vary is None or isinstance(vary, Mapping):
        return None if vary is None else {name: str(text) for name, text in vary.items()}
    texts = [vary] if isinstance(vary, str) else list(vary)
    found: dict[str, str] = {}
    for text in [] if texts == ["none"] else texts:
        name, sign, rest = (part.strip() for part in text.partition("~" if "~" in text else ":"))
        if name in found:
            raise InputError(f"--vary names {name} twice. Write one formula: '{name} ~ a + b'.")
        found[name] = {"": "condition", ":": f"C(`{rest}`)", "~": rest}[sign]
    return found
