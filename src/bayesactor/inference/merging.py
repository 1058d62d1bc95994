"""Cells that differ only in a covariate of `mu_0` share a policy, so the samplers see them as one.

The covariate becomes a feature of each trial, and its slope a further column of t.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.study import Study


class Merged(NamedTuple):
    cell_of_trial: np.ndarray
    cell_map: CellMap
    features: tuple[np.ndarray, ...]
    names: tuple[str, ...] = ()  # of the further columns of t: slopes, then their features' reach


def merged_cells(study: Study) -> Merged:
    design, parts = study.design, study.cost.parts
    cells, of_trial = design.cell_map, design.cell_of_trial
    separate = Merged(of_trial, cells, study.features)
    if study.features or parts.replaces("belief", "encoding") or "mu_0" not in design.blocks:
        return separate
    of_mu_0 = cells.shared_parameter[:, design.names.index("mu_0")] > 0
    others = np.column_stack([cells.subject, cells.offset, cells.own, cells.shared[:, ~of_mu_0]])
    _, first, group = np.unique(others.round(9), axis=0, return_index=True, return_inverse=True)
    if len(first) == len(group) or study.priors["mu_0"].table is not None:
        return separate

    by_trial = pd.DataFrame(cells.shared[of_trial]).groupby(group[of_trial])
    shared = by_trial.mean().to_numpy()
    deviation = cells.shared[of_trial] - shared[group[of_trial]]
    moving = np.flatnonzero(abs(deviation).max(axis=0) > 1e-9)
    reach = pd.DataFrame(abs(deviation[:, moving])).groupby(group[of_trial]).max().to_numpy()
    size, further = cells.offset.shape[1], ((0, 0), (0, 2 * len(moving)))
    lift = np.zeros((shared.shape[1], size + 2 * len(moving)))
    lift[moving, size + np.arange(len(moving))] = 1
    cell_map = CellMap(
        cells.subject[first],
        np.hstack([cells.offset[first], 0 * reach, reach]),
        cells.own[first],
        np.pad(cells.own_parameter, further),
        shared,
        np.pad(cells.shared_parameter, further),
        lift,
    )
    names = tuple(f"_{kind}_{index}" for kind in ("slope", "reach") for index in range(len(moving)))
    return Merged(group[of_trial], cell_map, tuple(deviation[:, moving].T), names)
