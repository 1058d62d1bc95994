"""Laying a posterior out as padded arrays, so that similar studies share a compiled program."""

from typing import Any

import jax
import numpy as np

from bayesactor.compiled import bucket, run
from bayesactor.inference.samplers.coordinates import Chart, find_bend
from bayesactor.inference.samplers.coreset import Coreset
from bayesactor.inference.samplers.density import Landscape, straightened
from bayesactor.inference.samplers.pilot import Pilot
from bayesactor.inference.samplers.proposals import Proposals
from bayesactor.inference.target import Target


def lay_out(target: Target, pilot: Pilot) -> tuple[Landscape, Proposals]:
    real_subjects, real_cells = len(pilot.main.b), len(target.cell_map.subject)
    subjects, cells = bucket(real_subjects), bucket(real_cells)

    def by_subject(array: np.ndarray, axis: int = 0, fill: float | None = 0) -> np.ndarray:
        return _padded(array, subjects, axis, fill)

    def by_cell(arrays: Any, axis: int = 0, fill: float | None = None) -> Any:
        return jax.tree.map(lambda array: _padded(array, cells, axis, fill), arrays)

    hierarchy = target.hierarchy._replace(
        mean_map=by_subject(target.hierarchy.mean_map),
        own_variance=by_subject(target.hierarchy.own_variance, fill=1),
        spread_map=by_subject(target.hierarchy.spread_map),
    )
    rows = ("subject", "offset", "own", "shared")
    cell_map = target.cell_map._replace(**{n: by_cell(getattr(target.cell_map, n)) for n in rows})
    bend = find_bend(target, pilot)
    shears = bend.shears and bend.shears._replace(
        projection=by_subject(bend.shears.projection, axis=1),
        value=by_cell(bend.shears.value, axis=1),
        leverage=by_cell(bend.shears.leverage, axis=1),
        slope=by_cell(bend.shears.slope, axis=1),
        gain=by_cell(bend.shears.gain, axis=1, fill=0),
    )
    centre, follow = by_subject(bend.centre), by_subject(bend.follow)
    bend = bend._replace(centre=centre, anchor=by_cell(bend.anchor), shears=shears, follow=follow)

    _, variance = hierarchy.moments(pilot.effects, pilot.log_spreads)
    main, rival = jax.tree.map(by_subject, (pilot.main, pilot.rival))
    has_rival = by_subject(pilot.rival_weight) > 0
    chart = Chart.of(main, variance)
    span = by_cell(target.points.span)
    land = Landscape(target.valuation, cell_map, hierarchy, span, chart, bend, _owners(target))
    rival = rival._replace(b=straighten(target, land, rival.b))
    proposals = Proposals(main, rival, has_rival, variance)
    return proposals.unlearned(land), proposals


def straighten(target: Target, land: Landscape, b: np.ndarray) -> np.ndarray:
    bare = land._replace(proposals=None, proposal_weight=None, trials=None, weight=None)
    return run(straightened, target.model, bare, b).astype(float)


def with_coreset(land: Landscape, target: Target, coreset: Coreset) -> Landscape:
    cells = len(land.cells.subject)
    trials = jax.tree.map(lambda array: _padded(array, cells, 0, None), coreset.observed(target))
    return land._replace(trials=trials, weight=_padded(coreset.weight, cells, 0, 0))


def _owners(target: Target) -> np.ndarray:
    design, cells = target.design, target.cell_map
    in_likelihood = abs(cells.shared).max(axis=0)[:, None] > 1e-9 if cells.shared.size else False
    in_likelihood |= False if cells.lift is None else cells.lift.any(axis=1, keepdims=True)
    spreads = [design.names.index(spread.parameter) for spread in design.spreads]
    owners = [
        design.effect_parameter * np.logical_not(in_likelihood),
        np.eye(len(design.names))[spreads],
    ]
    return np.pad(np.vstack(owners), ((0, 0), (0, cells.offset.shape[1] - len(design.names))))


def _padded(array: np.ndarray, size: int, axis: int, fill: float | None) -> np.ndarray:
    """Without a fill, the last entry is repeated."""
    padded = array.take(np.arange(size), axis=axis, mode="clip")
    if fill is not None:
        padded.swapaxes(0, axis)[array.shape[axis] :] = fill
    return padded
