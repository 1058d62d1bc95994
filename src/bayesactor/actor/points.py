"""Trials as the likelihood sees them: distinct points, sorted by cell, in logs of `scale`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesactor.actor.likelihood import Observed
from bayesactor.actor.policy import Span
from bayesactor.trials.grid import Grid

_MAD_TO_SD = 1.4826
NARROWEST = 0.03  # the least spread that a cell is taken to have, in logs


class Anchor(NamedTuple):
    """Each cell's robust centre and spread, in logs."""

    stimulus: Any
    stimulus_sd: Any
    response: Any
    response_sd: Any


@dataclass(frozen=True, eq=False)
class Points:
    cell: np.ndarray
    observed: Observed
    count: np.ndarray  # of the trials that each point stands for
    of_trial: np.ndarray  # each trial's point
    log_jacobian: np.ndarray  # turns a point's density in log r into one in the data's unit
    anchor: Anchor
    span: Span

    @classmethod
    def of(
        cls,
        cell: np.ndarray,
        stimulus: np.ndarray,
        response: np.ndarray,
        grid: Grid,
        scale: float,
        features: Sequence[np.ndarray] = (),
    ) -> "Points":
        """Every cell from 0 to the highest must have a trial."""
        trials = pd.DataFrame({"cell": cell, "stimulus": stimulus, "response": response})
        trials = trials.join(pd.DataFrame(dict(enumerate(features))))
        of_trial = trials.groupby(list(trials.columns)).ngroup().to_numpy()
        _, first, count = np.unique(of_trial, return_index=True, return_counts=True)
        gave_up = response[first] == 0
        stimuli = stimulus[first]
        low, high = grid.edges(np.where(gave_up, stimuli, response[first]))
        observed = Observed(
            np.log(stimuli / scale),
            np.log(low / scale),
            np.log(high / scale),
            gave_up,
            tuple(own[first] for own in features),
        )
        stretch = high / low - 1
        per_width = np.divide(np.log1p(stretch), stretch, np.ones_like(low), where=stretch > 0)
        log_jacobian = np.where(gave_up, 0, np.log(per_width / low))
        middle = np.where(gave_up, np.nan, (observed.low + observed.high) / 2)
        outline = _outline(*(np.repeat(a, count) for a in (cell[first], observed.stimulus, middle)))
        return cls(cell[first], observed, count, of_trial, log_jacobian, *outline)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each cell's first point, and then the number of points."""
        return np.searchsorted(self.cell, np.arange(self.cell[-1] + 2))

    def cell_sums(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1], axis=axis)

    @cached_property
    def rows(self) -> tuple[np.ndarray, Observed, np.ndarray]:
        """The points in padded rows of one cell each: the rows' cells, points and real places."""
        sizes = np.diff(self.starts)
        width = 32 if sizes.mean() > 4 else 2
        per_cell = -(-sizes // width)
        cell = np.repeat(np.arange(len(sizes)), per_cell)
        nth = np.arange(len(cell)) - (np.cumsum(per_cell) - per_cell)[cell]
        index = (self.starts[cell] + nth * width)[:, None] + np.arange(width)
        last = self.starts[cell + 1][:, None] - 1
        padded = self.observed.take(np.minimum(index, last))
        return cell, padded, np.flatnonzero(index <= last)


def _outline(cell: np.ndarray, stimulus: np.ndarray, response: np.ndarray) -> tuple[Anchor, Span]:
    stimuli, responses = (pd.Series(values).groupby(cell) for values in (stimulus, response))
    mean, median = stimuli.mean(), responses.median()
    median = median.fillna(mean - 1).to_numpy()  # where the subject always gave up
    deviation = pd.Series(abs(response - median[cell])).groupby(cell).median().fillna(0.5)
    sds = (stimuli.std(ddof=0), _MAD_TO_SD * deviation)
    stimulus_sd, response_sd = (sd.to_numpy().clip(NARROWEST) for sd in sds)
    low = np.fmax(responses.min().to_numpy(), median - 2.5 * response_sd - stimulus_sd)
    high = np.fmin(responses.max().to_numpy(), median + 2.5 * response_sd + stimulus_sd)
    return (
        Anchor(mean.to_numpy(), stimulus_sd, median, response_sd),
        Span(stimuli.min().to_numpy(), stimuli.max().to_numpy(), low, high),
    )
