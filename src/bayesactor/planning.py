"""Comparing candidate designs before any data are collected (docs/recovery.md)."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.analysis.contrasts import contrasts
from bayesactor.analysis.replicates import Replicate
from bayesactor.errors import InputError
from bayesactor.fit_result import load
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.quantities import dimension
from bayesactor.inference.settings import check_settings, for_cost, whole
from bayesactor.parameters.costs import DEFAULT_COST, find_cost
from bayesactor.recovery import given_for, planned_study, run_all


def plan(
    designs: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    client: Any = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """A row for each design in a TOML file, or in a mapping with the same content."""
    content, folder = (
        (dict(designs), Path())
        if isinstance(designs, Mapping)
        else (_read(Path(designs)), Path(designs).parent)
    )
    candidates = content.pop("designs", None)
    if not isinstance(candidates, dict) or not all(
        isinstance(own, dict) for own in candidates.values()
    ):
        raise InputError("The plan needs one table [designs.NAME] for each design.")
    if "pilot" in content:
        content = _merged(_from_pilot(folder / content.pop("pilot")), content)
    runs = {name: _replicates(name, _merged(content, own)) for name, own in candidates.items()}
    results = iter(
        run_all(
            [r for kinds in runs.values() for own in kinds.values() for r in own],
            out,
            client,
            scheduler,
            quiet,
        )
    )
    rows = []
    for name, kinds in runs.items():
        found = {kind: [next(results) for _ in own] for kind, own in kinds.items()}
        first = kinds["assumed"][0]
        row = {
            "design": name,
            "trials": len(first.study.trials.used),
            "datasets": len(found["assumed"]),
        }
        row["failed"] = sum(not result["trustworthy"] for own in found.values() for result in own)
        if first.rivals:
            row["tells_costs_apart"] = np.mean(
                [r.get("best") == first.study.cost.label and r["clear"] for r in found["assumed"]]
            )
        for column, kind in (
            (("power", "assumed"), ("false_positives", "null")) if first.contrast else ()
        ):
            row[column] = np.mean(
                [abs(result.get("p_increase", 0.5) - 0.5) > 0.475 for result in found[kind]]
            )
        estimates = pd.DataFrame(
            [estimate for result in found["assumed"] for estimate in result.get("estimates", ())]
        )
        widths = (
            (estimates["high"] - estimates["low"]).groupby(estimates["parameter"]).median()
            if len(estimates)
            else {}
        )
        suffix = "_population" * first.study.pooled
        rows.append(row | {f"width_{p}": widths.get(p + suffix) for p in first.study.design.blocks})
    return pd.DataFrame(rows)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the plan {path}: {error}") from None


def _merged(general: Mapping[str, Any], specific: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter named in `specific` loses all its general values, at every level."""
    merged = {**general, **specific}
    for key in ("values", "spread"):
        named = {_parameter(name) for name in specific.get(key, {})}
        merged[key] = {
            n: v for n, v in general.get(key, {}).items() if _parameter(n) not in named
        } | specific.get(key, {})
    return merged


def _parameter(key: str) -> str:
    return key.partition("[")[0].strip()


def _from_pilot(path: Path) -> dict[str, Any]:
    """Its cost and scale, and its medians as the assumed values."""
    fit = load(path)
    study, summary, spread = fit.study, fit.summary(), {}
    values: dict[str, float] = {}
    for name, block in study.design.blocks.items():
        rows = summary[summary["parameter"] == name + "_population" * study.pooled]
        levels = [
            (factor.column, dimension(factor.column, study.design))
            for factor in block.formula.factors
        ]
        where = rows.apply(
            lambda row, levels=levels: ",".join(f"{c}={row[d]}" for c, d in levels), axis=1
        )
        values |= {
            f"{name}[{text}]" if text else name: median
            for text, median in rows["median"].groupby(where).median().items()
        }
        if study.pooled:
            spread[name] = summary.loc[summary["parameter"] == f"{name}_spread", "median"].median()
    options = {name: getattr(study.settings, name) for name in ("fix", "prior", "priors")}
    return {
        "cost": study.cost,
        "scale": study.scale,
        "vary": study.written_formulas,
        "values": values,
        "spread": spread,
        **options,
    }


def _replicates(name: str, stated: dict[str, Any]) -> dict[str, list[Replicate]]:
    try:
        cost, count = (
            find_cost(stated.pop("cost", DEFAULT_COST), stated),
            whole("datasets", stated.pop("datasets", 20)),
        )
        values, spread, rival, contrast = (
            stated.pop(key, None) for key in ("values", "spread", "rival", "contrast")
        )
        study = planned_study(cost, None, stated)
        rivals = [
            study.with_settings(c, check_settings(c, for_cost(asdict(study.settings), c)))
            for c in ([find_cost(rival, stated)] if rival else [])
        ]
        parameter, _, term = (part.strip() for part in str(contrast or "").partition("~"))
        assumed = Replicate(
            study,
            0,
            given=given_for(study, values, spread, []),
            rivals=rivals,
            contrast=(parameter, term or None) if contrast else None,
        )
        kinds = {"assumed": assumed}
        if assumed.contrast:
            contrasts(Posterior.prior(study, 4), *assumed.contrast)
            kinds["null"] = replace(
                assumed,
                given=given_for(study, _without_effects(values, parameter), spread, []),
                rivals=(),
            )
    except InputError as error:
        raise InputError(f'In the design "{name}": {error}') from None
    return {
        kind: [replace(first, index=index) for index in range(count)]
        for kind, first in kinds.items()
    }


def _without_effects(values: Mapping[str, Any], parameter: str) -> dict[str, Any]:
    """With one value for this parameter; for a derived quantity, for all parameters."""
    names = {_parameter(key) for key in values}
    flattened = {parameter} & names or names
    null = {key: value for key, value in values.items() if _parameter(key) not in flattened}
    for name in flattened:
        if levels := [
            float(v)
            for key, v in values.items()
            if _parameter(key) == name and ("=" in key or key == name)
        ]:
            null[name] = float(np.median(levels))
    return dict(sorted(null.items()))
