"""The posterior density that every sampler targets, evaluated for arrays of draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesactor.actor.batches import log_densities
from bayesactor.actor.model import Model
from bayesactor.actor.points import Points
from bayesactor.fusion import Groups, kept
from bayesactor.inference.coefficients import CellMap, Draws, Hierarchy
from bayesactor.inference.design import Design
from bayesactor.inference.merging import merged_cells
from bayesactor.inference.study import Study
from bayesactor.parameters.priors import Links
from bayesactor.parts.context import in_scale, resolved

_POINTS_AT_A_TIME = 4_000_000
_FAILED = -1e6  # the log density where absurd values overflow


class Valuation(NamedTuple):
    """From t to the values that a model takes: in units of `scale`, with the cost's constants."""

    links: Links
    units: dict[tuple[int, str], Any]  # by place along t's last axis, and name
    constants: dict[str, Any]

    def values(self, t: Any, xp: Any = np) -> dict[str, Any]:
        linked = self.links.values(t, xp)
        values = kept({name: linked[at] * unit for (at, name), unit in self.units.items()})
        return resolved(values, xp) | {
            name: xp.full(t.shape[:-1], c) for name, c in self.constants.items()
        }


@dataclass(frozen=True, eq=False)
class Target:
    model: Model
    design: Design
    valuation: Valuation
    cell_map: CellMap
    hierarchy: Hierarchy
    points: Points

    @classmethod
    def of(cls, study: Study, model: Model) -> "Target":
        design, used = study.design, study.trials.used
        stimulus, response = used["stimulus"].to_numpy(), used["response"].to_numpy()
        cell, cell_map, features, further = merged_cells(study)
        points = Points.of(cell, stimulus, response, study.grid, study.scale, features)
        cell_map = cell_map._replace(groups=Groups.of(cell_map.subject))
        return cls(model, design, valuation_of(study, further), cell_map, design.hierarchy, points)

    @cached_property
    def free(self) -> np.ndarray:
        """The columns of t that the coefficients move."""
        lifted: Any = [] if self.cell_map.lift is None else np.nonzero(self.cell_map.lift)[1]
        return np.append(self.design.free, lifted).astype(int)

    @cached_property
    def first_cells(self) -> np.ndarray:
        """Each subject's first cell, and then the number of cells."""
        subject = self.cell_map.subject
        return np.searchsorted(subject, np.arange(subject[-1] + 2))

    @cached_property
    def gave_up(self) -> np.ndarray:
        """Whether each subject ever did."""
        return self.subject_sums(self.points.cell_sums(1 * self.points.observed.gave_up)) > 0

    def exponents(self, name: str) -> tuple[float, float]:
        """The range of `alpha` or `gamma`, free or not; 2 for a cost that has none."""
        if prior := self.design.priors.get(name):
            return prior.low, prior.high
        return (self.valuation.constants.get(name, 2),) * 2

    def subject_sums(self, by_cell: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.add.reduceat(by_cell, self.first_cells[:-1], axis=axis)

    def log_densities(self, t: np.ndarray) -> np.ndarray:
        """Of each point, for t of the shape (draws, cells, parameters)."""
        found = log_densities(self.model, self.valuation.values(t), self.points)
        return np.nan_to_num(found, copy=False, nan=_FAILED, posinf=_FAILED, neginf=_FAILED)

    def log_likelihoods(self, b: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Of each subject, up to a constant, for each of several draws."""
        t = self.cell_map.t(b, effects)
        step = max(1, _POINTS_AT_A_TIME // len(self.points.cell))
        parts = (self.log_densities(t[at : at + step]) for at in range(0, len(t), step))
        sums = np.concatenate([self.points.cell_sums(part * self.points.count) for part in parts])
        return self.subject_sums(sums)

    def values(self, draws: Draws) -> dict[str, np.ndarray]:
        return self.valuation.values(self.cell_map.t(draws.b, draws.effects))


def valuation_of(study: Study, further: tuple[str, ...] = ()) -> Valuation:
    own = {name: 1 / study.scale if p.has_unit else 1 for name, p in study.cost.parameters.items()}
    own |= in_scale(dict.fromkeys([*study.design.context, *further], 1), study.scale)
    units = {(at, name): np.float64(unit) for at, (name, unit) in enumerate(own.items())}
    constants = {name: np.float64(value) for name, value in study.cost.constants}
    return Valuation(study.design.links(len(further)), units, constants)
