"""Simulated studies with known parameters."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.actor.arrays import magnitudes
from bayesactor.actor.choice import build_model
from bayesactor.actor.model import NEURAL
from bayesactor.actor.simulation import simulate_trials
from bayesactor.errors import InputError
from bayesactor.inference.circumstances import CUES, Circumstances
from bayesactor.inference.settings import assignments, positive, whole
from bayesactor.limits import MAX_ROWS, MAX_SUBJECTS, refuse_above
from bayesactor.parameters.costs import DEFAULT_COST, Cost, find_cost
from bayesactor.parameters.parts import without_parts
from bayesactor.parameters.priors import Prior, default_prior
from bayesactor.parts.context import in_scale, resolved
from bayesactor.trials.table import Trials

_BETWEEN_SUBJECTS = 0.4  # the spread that a fit expects, as a share of the prior's sd


def simulate(
    cost: str | Cost = DEFAULT_COST,
    *,
    stimuli: Sequence[float],
    repeats: int,
    subjects: int = 1,
    values: Mapping[str, Any] | Sequence[str] = (),
    spread: Mapping[str, float] | Sequence[str] = (),
    within: Mapping[str, Sequence] | None = None,
    between: Mapping[str, Sequence] | None = None,
    scale: float | None = None,
    seed: int = 0,
    conflict: float = 0.0,
    **parts: Any,
) -> pd.DataFrame:
    """A table of trials, with each trial's true parameters in the columns `true_NAME`.

    Every subject sees each stimulus `repeats` times at each level of the `within` factors; the
    levels of the `between` factors take turns over the subjects. `values` sets parameters, also by
    level: {"sigma": 0.1, "sigma[group=patient]": 0.2}, or per unit of a numeric column on the
    scale of t: {"sigma[age]": 0.01}. The others are drawn for each subject around their prior's
    median. `spread` sets the sd of t between subjects, which is 0 for a parameter that is set.

    Further keywords name other parts of the actor. With `cues`, each is shown alone and all
    together, where they differ from the stimulus by a random share with the sd `conflict`.
    """
    for name in without_parts(parts):
        raise InputError(f'There is no option "{name}".')
    cost, rng = find_cost(cost, parts), np.random.default_rng(whole("seed", seed, 0))
    table = design_table(
        stimuli, repeats, subjects, within or {}, between or {}, rng, cost.parts.cues, conflict
    )
    return respond(
        table, cost, assignments("set", values), assignments("spread", spread), scale, rng
    )


def design_table(
    stimuli: Sequence[float],
    repeats: int,
    subjects: int,
    within: Mapping[str, Sequence],
    between: Mapping[str, Sequence],
    rng: np.random.Generator,
    cues: Sequence[str] = (),
    conflict: float = 0.0,
) -> pd.DataFrame:
    within = {**within, CUES: [*cues, "+".join(cues)]} if cues else within
    cells = list(product(magnitudes("stimulus", stimuli).ravel(), *within.values()))
    refuse_above(whole("subjects", subjects), MAX_SUBJECTS, "subjects")
    count = len(cells) * whole("repeats", repeats)
    refuse_above(count * subjects, MAX_ROWS, "rows")
    order = rng.permuted(np.tile(np.arange(count) % len(cells), (subjects, 1)), axis=1).ravel()
    table = pd.DataFrame(cells, columns=["stimulus", *within]).iloc[order].reset_index(drop=True)
    subject, groups = np.repeat(np.arange(subjects), count), list(product(*between.values()))
    for index, name in enumerate(between):
        table[name] = np.array([group[index] for group in groups])[subject % len(groups)]
    for cue in cues:
        together = table[CUES] == "+".join(cues)
        off = rng.lognormal(0, conflict and positive("conflict", conflict), len(table)) ** together
        table[cue] = (table["stimulus"] * off).where(together | (table[CUES] == cue))
    names = np.array([f"s{number + 1:0{max(2, len(str(subjects)))}}" for number in range(subjects)])
    table.insert(0, "subject", names[subject])
    return table.assign(trial=np.tile(np.arange(count) + 1, subjects))


def respond(
    table: pd.DataFrame,
    cost: Cost,
    values: Mapping[str, Any],
    spread: Mapping[str, Any],
    scale: float | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The table with simulated responses."""
    cost.require_actor()
    logs, (subject, labels) = np.log(table["stimulus"].to_numpy()), pd.factorize(table["subject"])
    scale = float(np.exp(logs.mean())) if scale is None else positive("scale", scale)
    for key in (*values, *spread):
        cost.parameter(key.partition("[")[0].strip())
    truth = {}
    for name, parameter in cost.parameters.items():
        prior = default_prior(parameter, np.exp(logs.mean()), logs.std())
        own = {
            key[len(name) :].strip("[] "): v
            for key, v in values.items()
            if key.partition("[")[0].strip() == name
        }
        value, shift = np.full(len(table), prior.value(np.array(prior.mean))), np.zeros(len(table))
        for where in sorted(own, key=lambda text: text.count("=")):
            if where and "=" not in where:
                column = pd.to_numeric(_column(table, where), errors="coerce").to_numpy()
                shift += _slope(own[where], column, f"{name}[{where}]") * (column - column.mean())
            else:
                value[_rows_at(table, where)] = parameter.check(own[where])
        sd = _BETWEEN_SUBJECTS * prior.sd * (not own and len(labels) > 1)
        sd = (
            sd
            if name not in spread
            else 0
            if spread[name] in (0, "0")
            else positive("spread", spread[name])
        )
        shift += sd * rng.normal(size=len(labels))[subject]
        truth[name] = _shifted(name, prior, value, shift) if shift.any() else value
    ranges = {name: (value.min(), value.max()) for name, value in truth.items()}
    scaled = {n: v / scale if cost.parameters[n].has_unit else v for n, v in truth.items()}
    model = build_model(cost, ranges, "auto", NEURAL)
    features: tuple[np.ndarray, ...] = ()
    if cost.parts:
        circumstances = Circumstances(cost.parts, Trials(table.assign(set_aside=""), {}), scale)
        levels = [name for name in ("condition", CUES) if name in table] or np.zeros(len(table))
        context = circumstances.in_groups(table.groupby(levels).ngroup().to_numpy())
        scaled, features = (
            resolved(scaled | in_scale(context, scale)),
            circumstances.features_at(table),
        )
    stimuli = table["stimulus"].to_numpy()
    trials = simulate_trials(
        model, dict(cost.constants) | scaled, stimuli, scale, rng, features=features
    )
    table = table.drop(columns="response", errors="ignore")
    table.insert(list(table).index("stimulus") + 1, "response", trials.response)
    return table.assign(
        true_measurement=trials.measurement, **{f"true_{n}": v for n, v in truth.items()}
    )


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise InputError(f'The design has no column "{name}". Add it with --within or --between.')
    return table[name]


def _slope(given: Any, column: np.ndarray, key: str) -> float:
    slope = pd.to_numeric(given, errors="coerce")
    if not np.isfinite(slope * column).all():
        raise InputError(
            f"{key} is a slope, so it and its column must be numbers. For a level, write"
            f" [COLUMN=LEVEL]."
        )
    return float(slope)


def _rows_at(table: pd.DataFrame, where: str) -> np.ndarray:
    rows = np.ones(len(table), bool)
    for name, level in assignments("set", where.split(",") if where else []).items():
        rows &= _column(table, name).astype(str).to_numpy() == level
    if not rows.any():
        raise InputError(f"No trial of the design has {where}.")
    return rows


def _shifted(name: str, prior: Prior, value: np.ndarray, shift: np.ndarray) -> np.ndarray:
    grid = prior.mean + np.linspace(-20, 20, 40001)
    if not ((value > prior.low) & (value < prior.high)).all():
        raise InputError(
            f"To differ between subjects, {name} must lie between {prior.low:g} and {prior.high:g}."
        )
    return prior.value(np.interp(value, prior.value(grid), grid) + shift)
