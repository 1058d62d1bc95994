"""Responses on a coarse grid stand for intervals (docs/model.md, "Rounded responses")."""

from dataclasses import dataclass

import numpy as np

_COARSE = 0.01  # the typical gap, as a share of the response


@dataclass(frozen=True)
class Grid:
    """The values that occur, or a step, or neither for exact responses."""

    values: tuple[float, ...] = ()
    step: float = 0.0

    def edges(self, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = above = np.full(np.shape(response), self.step)
        if self.values:
            gaps = np.diff(self.values)
            place = np.searchsorted(self.values, response).clip(0, len(gaps))
            below, above = np.append(gaps[0], gaps)[place], np.append(gaps, gaps[-1])[place]
        return np.maximum(response - below / 2, response / 2), response + above / 2

    def __str__(self) -> str:
        if not self.values:
            return f"steps of {self.step:g}" if self.step else "exact"
        shown = [f"{value:g}" for value in self.values]
        return ", ".join(shown if len(shown) <= 7 else [*shown[:5], "…", shown[-1]])


def find_grid(response: np.ndarray, resolution: str | float | None) -> Grid:
    if resolution is not None:
        return Grid() if resolution == "exact" else Grid(step=float(resolution))
    values, counts = np.unique(response[response > 0], return_counts=True)
    if len(values) < 2 or counts[counts > 1].sum() < counts.sum() / 2:
        return Grid()
    grid = Grid(tuple(values.tolist()))
    low, high = grid.edges(values)
    return grid if np.median(np.repeat((high - low) / values, counts)) > _COARSE else Grid()
