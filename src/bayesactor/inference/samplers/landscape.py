"""Laying a posterior out as padded arrays, so that similar studies share a compiled program."""

from typing import Any

import jax
import numpy as np

from bayesactor.actor.model import Model
from bayesactor.compiled import bucket, run
from bayesactor.fusion import Groups
from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.samplers.coordinates import Bend, Chart, find_bend
from bayesactor.inference.samplers.coreset import Coreset
from bayesactor.inference.samplers.density import Landscape
from bayesactor.inference.samplers.pilot import Pilot
from bayesactor.inference.samplers.proposals import Proposals
from bayesactor.inference.samplers.transport import Transport
from bayesactor.inference.target import Target


def lay_out(target: Target, pilot: Pilot, plain: np.ndarray) -> tuple[Landscape, Proposals]:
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
    members = cell_map.groups.members
    members = _padded(members, bucket(len(members)), 0, -1)
    cell_map = cell_map._replace(groups=Groups(cell_map.subject, by_subject(members, 1, -1)))
    bend = find_bend(target, pilot, plain)
    shears = bend.shears and bend.shears._replace(
        projection=by_subject(bend.shears.projection, axis=1),
        value=by_cell(bend.shears.value, axis=1),
        leverage=by_cell(bend.shears.leverage, axis=1),
        slope=by_cell(bend.shears.slope, axis=1),
        gain=by_cell(bend.shears.gain, axis=1, fill=0),
    )
    centre, follow = by_subject(bend.centre), by_subject(bend.follow)
    wall = bend.wall and bend.wall._replace(
        cells=by_cell(bend.wall.cells, fill=0), modes=jax.tree.map(by_subject, bend.wall.modes)
    )
    anchor, trade = by_cell(bend.anchor), jax.tree.map(by_subject, bend.trade)
    bend = Bend(centre, bend.effects, anchor, wall, shears, follow, bend.weakening, trade)

    _, variance = hierarchy.moments(pilot.effects, pilot.log_spreads)
    main, rival = (
        mode._replace(b=straighten(target, bend, cell_map, mode.b))
        for mode in jax.tree.map(by_subject, (pilot.main, pilot.rival))
    )
    has_rival = by_subject(pilot.rival_weight) > 0
    chart = Chart.of(main, variance)
    span = by_cell(target.points.span)
    owners = _owners(target)
    transport = Transport.none(subjects, centre.shape[1], len(owners))
    land = Landscape(target.valuation, cell_map, hierarchy, span, chart, bend, transport, owners)
    return land, Proposals(main, rival, has_rival, variance, rich=all(plain))


def straighten(target: Target, bend: Bend, cells: CellMap, b: np.ndarray) -> np.ndarray:
    """Undoing the bend can run away far from its centre. There, b is the better guess of u."""
    u = run(_straightened, target.model, bend, target.valuation, cells, b)
    return np.where((abs(u - b) < 20).all(axis=-1, keepdims=True), u, b)


def _straightened(model: Model, bend: Bend, *arguments: Any) -> Any:
    return bend.u(model, *arguments)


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
