"""The effects of conditions, groups and covariates on the typical subject (docs/conditions.md)."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import combinations, product
from math import inf, log, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesactor.errors import InputError, suggestion
from bayesactor.inference.formulas import Covariate, Factor, Term, term_name
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import BEHAVIOUR, behaviour, typical_rows
from bayesactor.inference.study import Study
from bayesactor.inference.summary import describe
from bayesactor.parts.perception import perceive

Range = tuple[float, float]
# A narrower prior belief flattens responses as more perceptual noise does; the prior's centre and
# the cost both move their level; every noise adds to their spread.
_MIMICS = {
    "sigma": ("sigma_0", "sigma_r"),
    "sigma_0": ("sigma",),
    "sigma_r": ("sigma", "sigma_0"),
    "lapse": ("sigma_r",),
}


class Comparison(NamedTuple):
    """A weighted sum over two settings of one variable: level codes, or sds of a covariate."""

    label: str
    weights: dict[float, float]


def contrasts(
    posterior: Posterior,
    parameter: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    rope: Range | Mapping[str, Range] | None = None,
) -> pd.DataFrame:
    study, design = posterior.study, posterior.study.design
    terms = _chosen_terms(study, parameter, by)
    rows = _held(
        study, typical_rows(study), at or {}, {v for own in terms.values() for t in own for v in t}
    )
    ranges = check_ranges(rope, list(terms))

    @cache
    def measures(shifts: tuple[tuple[Covariate, float], ...]) -> dict[str, np.ndarray]:
        """On the scale on which each is averaged over the other factors."""
        moved = rows.assign(**{covariate.column: covariate.at(sds) for covariate, sds in shifts})
        t = posterior.population_values_t(moved)
        found = dict(zip(design.names, np.moveaxis(t, -1, 0), strict=True))
        if terms.keys() - found.keys():
            found |= zip(BEHAVIOUR, behaviour(study, posterior.model, t, moved), strict=True)
            found["variability"] = np.log(found["variability"])
            if study.cost.has_actor:
                found["prior_weight"] = 1 - perceive(design.values(t)).weight
        return found

    def effect(name: str, term: Term, comparisons: tuple[Comparison, ...]) -> np.ndarray:
        total, link = np.zeros(()), _scale(study, name)[1]
        for settings in product(*(comparison.weights.items() for comparison in comparisons)):
            pairs = [(variable, value) for variable, (value, _) in zip(term, settings, strict=True)]
            chosen = np.ones(len(rows), bool)
            for factor, code in pairs:
                chosen &= factor.codes(rows) == code if isinstance(factor, Factor) else True
            shifts = tuple((v, sds) for v, sds in pairs if isinstance(v, Covariate))
            mean = measures(shifts)[name][..., chosen].mean(axis=-1)
            total = total + prod(weight for _, weight in settings) * link(mean)
        return total

    table = []
    for name, term in ((name, term) for name, own in terms.items() for term in own):
        scale = _scale(study, name)[0]
        for comparisons in product(*map(_comparisons, term)):
            change = effect(name, term, comparisons)
            draws = np.exp(change) if scale == "ratio" else change
            label = " × ".join(f"({c.label})" if len(term) > 1 else c.label for c in comparisons)
            row: dict[str, Any] = {
                "parameter": name,
                "term": term_name(term),
                "contrast": label,
                "scale": scale,
            }
            row |= {key: float(value) for key, value in describe(draws).items()}
            row["p_increase"] = float((change > 0).mean())
            if name in ranges:
                row["p_within"] = float(
                    ((draws >= ranges[name][0]) & (draws <= ranges[name][1])).mean()
                )
            table.append(row | {"could_also_be": ", ".join(_mimics(study, name))})
    return pd.DataFrame(table)


def contrasted(study: Study) -> dict[str, tuple[Term, ...]]:
    """The terms of each varying parameter, and of what follows from the parameters."""
    design = study.design
    terms = {name: block.formula.terms for name, block in design.blocks.items()}
    both = {frozenset(t): t for name in ("sigma", "sigma_0") for t in terms.get(name, ())}
    terms |= {
        "prior_weight": tuple(both.values()),
        **dict.fromkeys(BEHAVIOUR, design.formula.terms),
    }
    return {name: own for name, own in terms.items() if own}


def check_ranges(rope: Any, names: list[str]) -> dict[str, Range]:
    ranges = dict(rope) if isinstance(rope, Mapping) else dict.fromkeys(names if rope else (), rope)
    for name, given in ranges.items():
        if name not in names:
            raise InputError(
                f'There is no contrast of "{name}". There are: {", ".join(names) or "none"}.'
            )
        try:
            low, high = map(float, given.split(",") if isinstance(given, str) else given)
        except (TypeError, ValueError):
            low, high = 0, 0
        if not low < high:
            raise InputError(f'The range for {name} needs two rising numbers, not "{given}".')
        ranges[name] = (low, high)
    return ranges


def _chosen_terms(
    study: Study, parameter: str | None, by: str | None
) -> dict[str, tuple[Term, ...]]:
    terms = contrasted(study)
    if not terms:
        raise InputError("Nothing varies in this fit. Refit it with vary=... to get contrasts.")
    if parameter and parameter not in terms:
        raise InputError(
            f'"{parameter}" does not vary in this fit.{suggestion(parameter, terms)}'
            f" There are contrasts of: {', '.join(terms)}."
        )
    terms = {name: own for name, own in terms.items() if parameter in (None, name)}
    if by is None:
        return terms
    known = {term_name(term) for own in terms.values() for term in own}
    named = {v.name: v.column for v in study.design.variables}
    wanted = {
        named.get(part.strip()) or study.trials.column(part.strip()) for part in by.split(":")
    }
    terms = {
        name: tuple(t for t in own if {v.column for v in t} == wanted)
        for name, own in terms.items()
    }
    if not any(terms.values()):
        raise InputError(f'There is no term "{by}". There are: {", ".join(sorted(known))}.')
    return {name: own for name, own in terms.items() if own}


def _held(study: Study, rows: pd.DataFrame, at: Mapping[str, Any], compared: set) -> pd.DataFrame:
    """Only the rows at the given levels and covariate values."""
    variables = {variable.column: variable for variable in study.design.variables}
    for name, value in at.items():
        variable = variables.get(study.trials.column(name))
        if variable is None or variable in compared:
            raise InputError(
                f'at= takes a variable of the formulas that by= leaves out, not "{name}".'
            )
        if isinstance(variable, Factor):
            rows = rows[
                variable.codes(rows) == variable.codes(pd.DataFrame({variable.column: [value]}))
            ]
        else:
            rows = rows.assign(**{variable.column: float(value)})
    return rows


def _comparisons(variable: Factor | Covariate) -> Iterator[Comparison]:
    if isinstance(variable, Factor):
        for (first, before), (second, after) in combinations(enumerate(variable.levels), 2):
            yield Comparison(f"{after} vs {before}", {second: 1, first: -1})
        return
    unit = ("doubling", log(2)) if variable.transform == "log" else ("unit", 1.0)
    for label, size in (("sd", variable.sd), unit):
        name = variable.column if label == "doubling" else variable.name
        yield Comparison(
            f"per {label} of {name}", {0.5: size / variable.sd, -0.5: -size / variable.sd}
        )


def _scale(study: Study, name: str) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """How a contrast reads, and the function whose differences it is made of."""
    prior = study.priors.get(name)
    if prior is None:
        return "ratio" if name == "variability" else "difference", np.asarray
    if (prior.low >= 0 and prior.high == inf) or (
        study.cost.parameters[name].default == (0, inf) and prior.low >= 0
    ):
        return "ratio", lambda t: np.log(prior.value(t))
    return "difference", prior.value


def _mimics(study: Study, name: str) -> list[str]:
    if "mu_0" not in study.priors or name not in study.priors:
        return []
    level = ("mu_0", *(parameter.name for parameter in study.cost.own_parameters))
    return [other for other in _MIMICS.get(name, level) if other != name and other in study.priors]
