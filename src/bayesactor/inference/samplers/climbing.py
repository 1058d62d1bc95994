"""The slope and the curvature of each subject's log-likelihood, and the way up to a mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesactor.inference.target import Target

STEP = 5e-3  # for central differences of single-precision densities
_DAMPINGS = np.array([0.05, 1, 20])  # tried in each step, relative to the last one's best
_LONGEST = 1.5  # step, in prior sds
_FAR = 0.2  # a subject's mean gain in log density that shows the top to be far off
_MOST_STEPS = 80
_SURPRISE = 6  # minus the log density of a trial that the model misses by far


class Quadratic(NamedTuple):
    """Each subject's log-likelihood near `b`."""

    b: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray


def posterior_precision(mode: Quadratic, variance: np.ndarray) -> np.ndarray:
    return mode.curvature + np.eye(variance.shape[-1]) / variance[..., None]


def nudges(directions: np.ndarray) -> np.ndarray:
    """None, then one forward along each row, then one back."""
    return STEP * np.vstack([0 * directions[:1], directions, -directions])


def slopes(nudged: np.ndarray) -> np.ndarray:
    """From values at `nudges`, which run along the second axis."""
    above, below = np.split(nudged[:, 1:], 2, axis=1)
    return ((above - below) / (2 * STEP)).clip(-1e3, 1e3).astype(float)


@dataclass(frozen=True)
class Surface:
    """Under one population. Coefficients are as (starts, subjects, coefficients)."""

    target: Target
    effects: np.ndarray

    def heights(self, b: np.ndarray) -> np.ndarray:
        return self.target.log_likelihoods(b, self.effects)

    def near(self, b: np.ndarray) -> Quadratic:
        value, gradient, information = self.by_cell(b)
        own = self.target.cell_map.own[..., None] * self.target.cell_map.own_parameter
        by_cell = value, (own @ gradient[..., None])[..., 0], own @ information @ own.swapaxes(1, 2)
        return Quadratic(b, *(self.target.subject_sums(part, axis=1) for part in by_cell))

    def by_cell(self, b: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each cell's log-likelihood, its gradient in t, and the scores' outer product."""
        t = self.target.cell_map.t(b, self.effects)
        free = np.eye(t.shape[-1])[self.target.free]
        value, gradient, information = self.scored(t[:, None] + nudges(free)[:, None])
        return value, gradient @ free, free.T @ information @ free

    def scored(self, t: np.ndarray) -> tuple[np.ndarray, ...]:
        """The same along any nudges, which run along the second axis."""
        points = self.target.points
        densities = self.target.log_densities(t.reshape(-1, *t.shape[2:])).reshape(*t.shape[:2], -1)
        scores = slopes(densities)
        weighted = scores * points.count
        gradient = points.cell_sums(weighted).swapaxes(1, 2)
        # A score that is z sds off overstates the curvature by z², which would keep the steps tiny.
        weighted /= 1 + 2 * (-densities[:, :1] - _SURPRISE).clip(0)
        information = [
            weighted[..., first:end] @ scores[..., first:end].swapaxes(1, 2)
            for first, end in zip(points.starts, points.starts[1:], strict=False)
        ]
        return points.cell_sums(densities[:, 0] * points.count), gradient, np.stack(information, 1)

    def climb(
        self, b: np.ndarray, mean: np.ndarray, variance: np.ndarray, steps: int
    ) -> np.ndarray:
        """Fisher scoring with Levenberg's damping, under these priors.

        A start takes more than `steps` while they gain much.
        """
        b, damping = b.copy(), np.full(b.shape[:2], 2.0)
        moving, priors = np.arange(len(b)), np.broadcast_arrays(mean, variance, b)[:2]
        for taken in range(1, _MOST_STEPS):
            here = self.near(b[moving])
            mean, variance = (part[moving] for part in priors)
            slope = here.gradient - (here.b - mean) / variance
            dampings = _DAMPINGS[:, None, None] * damping[moving]
            stiffened = posterior_precision(here, variance / (1 + dampings[..., None]))
            step = np.linalg.solve(stiffened, slope[..., None])[..., 0]
            tried = here.b + step / (abs(step).max(axis=-1, keepdims=True) / _LONGEST).clip(1)
            values = self.heights(tried.reshape(-1, *b.shape[1:]))
            tried = np.concatenate([here.b[None], tried])
            heights = np.concatenate([here.value[None], values.reshape(-1, *here.value.shape)])
            heights -= ((tried - mean) ** 2 / variance).sum(axis=-1) / 2
            best = heights.argmax(axis=0)
            b[moving] = np.take_along_axis(tried, best[None, ..., None], axis=0)[0]
            damping[moving] = (damping[moving] * np.append(2000, _DAMPINGS)[best]).clip(2, 1e12)
            gain, hope = heights.max(axis=0) - heights[0], (step[-1] * slope).sum(axis=-1)
            gain = np.where(best, gain, hope.clip(max=1))
            unsettled = (gain > 0.03).any(axis=1) & (taken < steps)
            moving = moving[unsettled | (gain.mean(axis=1) > _FAR)]
            if not moving.size:
                break
        return b
