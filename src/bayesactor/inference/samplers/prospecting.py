"""Looking for parts of each subject's posterior that its jumps do not cover.

The search runs in the chains' coordinates u, where even a mode on the wall is wide enough to find.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayesactor.inference.samplers.climbing import (
    Quadratic,
    Surface,
    nudges,
    posterior_precision,
    slopes,
)
from bayesactor.inference.samplers.coordinates import bent_draws
from bayesactor.inference.samplers.density import Landscape
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.proposals import Proposals

_STARTS = 36
_HELD = 0.003  # of the population's variance
_DRAWS = 2400
_UNCOVERED = 20  # times a typical jump's weight; a chain that gets there stays for a while
_WORTH = 2e-3  # share of a posterior
_SLIGHT = 0.03  # times a typical draw's weight
_PLACES = 60  # that stand for a subject's uncovered parts


@dataclass(frozen=True)
class BentSurface(Surface):
    """In u. It includes how the prior of b differs from that same prior of u."""

    log_spreads: np.ndarray
    land: Landscape

    def heights(self, u: np.ndarray) -> np.ndarray:
        b, excess = self._bent(u)
        return super().heights(b) + excess

    def near(self, u: np.ndarray) -> Quadratic:
        nudged = u[:, None] + nudges(np.eye(u.shape[-1]))[:, None]
        b, excess = self._bent(nudged)
        by_cell = self.scored(self.target.cell_map.t(b, self.effects))
        value, gradient, curvature = (self.target.subject_sums(own, axis=1) for own in by_cell)
        return Quadratic(
            u, value + excess[:, 0], gradient + slopes(excess).swapaxes(1, 2), curvature
        )

    def log_priors(self, b: np.ndarray) -> np.ndarray:
        return self.target.hierarchy.log_priors(b, self.effects, self.log_spreads).sum(axis=-1)

    def _bent(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        land, count = self.land, u.shape[-2]
        padding = (0, 0), (0, len(land.bend.centre) - count), (0, 0)
        padded = np.pad(u.reshape(-1, *u.shape[-2:]), padding)
        b, log_volume = bent_draws(self.target.model, land.bend, land.valuation, land.cells, padded)
        b, log_volume = b[:, :count].reshape(u.shape), log_volume[:, :count].reshape(u.shape[:-1])
        return b, np.nan_to_num(log_volume + self.log_priors(b) - self.log_priors(u), nan=-1e6)


def prospect(surface: BentSurface, proposals: Proposals, rng: np.random.Generator) -> None:
    """Teach the jumps the places that weigh something, and that their usual mixtures miss."""
    mean, variance = surface.target.hierarchy.moments(surface.effects, surface.log_spreads)
    starts, held = _starts(proposals, mean, variance, rng)
    holding = np.where(held, starts, mean), np.where(held, _HELD, 1) * variance
    tops = surface.near(surface.climb(starts, *holding, steps=12))
    covariance = np.linalg.inv(posterior_precision(tops, np.where(held, 10 * _HELD, 1) * variance))
    wider = [
        Mixture.of(np.ones(len(starts)), tops.b[:, j], covariance[:, j]).joined(
            proposals.mixture(j), 0.4
        )
        for j in range(len(mean))
    ]
    u = np.stack([own.draw(_DRAWS, rng) for own in wider], axis=1)
    heights = surface.heights(u) + surface.log_priors(u)
    for j, own in enumerate(wider):
        proposed, usual = (m.densities(u[:, j]).sum(axis=0) for m in (own, proposals.mixtures[j]))
        weight = _DRAWS * softmax(heights[:, j] - np.log(proposed))
        missed = weight * (weight * proposed > _UNCOVERED * usual)
        best = np.argsort(-missed)[: min(_PLACES, (missed > _SLIGHT).sum())]
        if best.size and missed.mean() > _WORTH:
            proposals.remember(j, u[best, j], rng)


def _starts(
    proposals: Proposals, mean: np.ndarray, variance: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From the jumps' mixtures, and which coefficient each is to hold.

    Modes hide along those in which the population is widest, so most starts get two of them anew.
    """
    starts = [rng.permutation(proposals.mixture(j).draw(_STARTS, rng)) for j in range(len(mean))]
    widths = np.log(variance).mean(axis=0) / 2 + rng.gumbel(size=(_STARTS, 1, mean.shape[1]))
    rank = (-widths).argsort().argsort()
    anew = (rank < 2) & (rng.random((_STARTS, 1, 1)) < 0.8)
    fresh = rng.normal(mean, np.sqrt(variance), (_STARTS, *mean.shape))
    return np.where(anew, fresh, np.stack(starts, axis=1)), rank == 0
