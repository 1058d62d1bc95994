"""A fit as a tree of arrays in netCDF (docs/results.md). Nothing in the file is run as code."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesactor.errors import InputError
from bayesactor.files import replacing
from bayesactor.inference.accuracy import ladder
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.drawn import Sample
from bayesactor.inference.quantities import Quantity
from bayesactor.inference.settings import Settings
from bayesactor.inference.study import Study
from bayesactor.parameters.costs import cost_from_record, cost_record
from bayesactor.parameters.priors import STORED_DEFAULTS
from bayesactor.trials.grid import Grid
from bayesactor.trials.table import Trials

# 2 adds the parts of an actor to its cost's record, and 3 bounds the default of `tail_width`.
# Fits without other parts are written as 1.
FORMAT_VERSION = 3
_GROUPS = ("posterior", "coefficients", "trials", "summary")
_COEFFICIENT_AXES = {"b": ("subject", "own"), "effects": ("effect",), "log_spreads": ("spread",)}


def build_tree(
    study: Study, sample: Sample, summary: pd.DataFrame, diagnostics: dict
) -> xr.DataTree:
    record = {
        "cost": cost_record(study.cost),
        "settings": asdict(study.settings),
        "columns": {role: str(name) for role, name in study.trials.columns.items()},
        "reading": study.trials.reading,
        "typical": study.typical,
        "log_sd": study.log_sd,
        "scale": study.scale,
        "grid": asdict(study.grid),
        "priors": {name: prior.text for name, prior in study.priors.items()},
        "rung": sample.rung,
        "versions": {
            name: version(name) for name in ("bayesactor", "jax", "blackjax", "arviz-stats")
        },
    }
    attributes = {
        "bayesactor_format": FORMAT_VERSION if study.cost.parts else 1,
        "record": json.dumps(record),
        "diagnostics": json.dumps(diagnostics),
    }
    exactness = np.float64 if ladder(study)[sample.rung].double else np.float32
    coefficients = {
        name: (("chain", "draw", *_COEFFICIENT_AXES[name]), array.astype(exactness))
        for name, array in sample.draws._asdict().items()
        if array.size
    }
    # A draw that is kept after thinning stands for the transitions up to the next.
    firsts = np.linspace(0, sample.diverging.shape[1], sample.draws.b.shape[1], False).astype(int)
    diverging = np.logical_or.reduceat(sample.diverging, firsts, axis=1)
    groups = {
        "/": xr.Dataset(attrs=attributes),
        "posterior": as_dataset(sample.quantities),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), diverging)}),
        "observed_data": xr.Dataset(
            {"response": ("trial", study.trials.used["response"].to_numpy())}
        ),
        "constant_data": xr.Dataset(
            {"stimulus": ("trial", study.trials.used["stimulus"].to_numpy())}
        ),
        "coefficients": xr.Dataset(coefficients),
        "trials": _pack(study.trials.table),
        "summary": _pack(summary),
    }
    return xr.DataTree.from_dict(groups)


def as_dataset(found: Sequence[Quantity]) -> xr.Dataset:
    """With NaN for the levels that a subject lacks."""
    chains, draws = found[0].t.shape[:2]
    variables, coordinates = {}, {"chain": np.arange(chains), "draw": np.arange(draws)}
    for quantity in found:
        shape = [len(levels) for levels in quantity.levels.values()]
        values = np.full((chains, draws, int(np.prod(shape))), np.nan, np.float32)
        values[..., np.ravel_multi_index(quantity.codes.T, shape) if shape else [0]] = (
            quantity.values
        )
        variables[quantity.name] = (
            ("chain", "draw", *quantity.levels),
            values.reshape(chains, draws, *shape),
        )
        coordinates |= {name: np.array(levels) for name, levels in quantity.levels.items()}
    return xr.Dataset(variables, coordinates)


def record_of(tree: xr.DataTree) -> dict[str, Any]:
    return json.loads(tree.attrs["record"])


def study_of(tree: xr.DataTree) -> Study:
    record = record_of(tree)
    grid = Grid(tuple(record["grid"]["values"]), record["grid"]["step"])
    trials = Trials(
        unpack(tree["trials"]), record["columns"], [tuple(pair) for pair in record["reading"]]
    )
    record["settings"]["prior"] |= {
        name: text for name, text in record["priors"].items() if text in STORED_DEFAULTS
    }
    cost, settings = cost_from_record(record["cost"]), Settings(**record["settings"])
    return Study(trials, cost, settings, record["typical"], record["log_sd"], grid)


def draws_of(tree: xr.DataTree) -> Draws:
    stored = tree["coefficients"]
    none = np.zeros((*stored["b"].shape[:2], 0))
    return Draws(
        *(
            stored[name].to_numpy().astype(float) if name in stored else none
            for name in Draws._fields
        )
    )


def write_tree(tree: xr.DataTree, path: Path) -> None:
    # Built in memory first: HDF5 does not survive a full disk.
    content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(content)


def read_tree(path: Path) -> xr.DataTree:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as opened:
            ours = opened.attrs.get("bayesactor_format", 0)
            tree = opened.load() if ours else None
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a saved fit, or it is damaged or cut short: {error}"
        ) from None
    if tree is not None and ours > FORMAT_VERSION:
        raise InputError(f"{path} has format {ours}, from a newer bayesactor. Upgrade to open it.")
    if tree is None or not set(_GROUPS) <= set(tree.children):
        raise InputError(f"{path} is a netCDF file, but not a fit saved by bayesactor.")
    return tree


def unpack(group: Any) -> pd.DataFrame:
    columns = {}
    for index, name in enumerate(json.loads(group.attrs["columns"])):
        values = group[f"column_{index}"].to_numpy()
        if f"labels_{index}" in group:
            labels = [*map(json.loads, group[f"labels_{index}"].to_numpy()), None]
            values = pd.Series(np.array(labels, object)[values], dtype=object)
        columns[name] = values
    return pd.DataFrame(columns)


def _pack(table: pd.DataFrame) -> xr.Dataset:
    """Any column names, and labels of any type: text columns become codes into JSON labels."""
    variables = {}
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "iufb":
            values = (
                column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
            )
        else:
            values, labels = pd.factorize(column)
            texts = np.array([json.dumps(label) for label in labels.tolist()] or ["null"], object)
            variables[f"labels_{index}"] = (f"label_{index}", texts)
        variables[f"column_{index}"] = ("row", values)
    return xr.Dataset(variables, attrs={"columns": json.dumps(list(table.columns))})
