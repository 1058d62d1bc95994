"""One subject's posterior by adaptive importance sampling, which needs no gradients."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bayesactor.actor.model import Model
from bayesactor.compiled import run_in_batches
from bayesactor.inference.coefficients import CellMap
from bayesactor.inference.diagnostics import MAX_PARETO_K
from bayesactor.inference.samplers.coordinates import Bend, find_bend
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.pilot import Pilot, posterior_precision
from bayesactor.inference.target import Target, Valuation

_ROUND = 1024  # draws in each round of adaptation
_COMPONENTS = (3, 6, 9)  # in the first rounds; later ones keep the last number
_MAX_ROUNDS = 24
_GOOD = 0.2  # effective draws per draw
_VAST = 12  # times the mean weight
_DEFENCE = 0.2  # share of draws from wider distributions


class Batch(NamedTuple):
    proposal: Mixture
    u: np.ndarray
    b: np.ndarray
    log_posterior: np.ndarray
    log_weight: np.ndarray


class Weighted(NamedTuple):
    b: np.ndarray
    log_weight: np.ndarray

    @property
    def effective(self) -> float:
        return float(_scaled(self.log_weight).sum())

    @property
    def pareto_k(self) -> float:
        from arviz_stats.base import array_stats

        return float(array_stats.psislw(-self.log_weight)[1])

    def resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Copies of one draw stay together, so that each value's ESS reflects its own weights."""
        order = rng.permutation(len(self.b))
        cumulative = np.cumsum(_scaled(self.log_weight[order]))
        marks = (rng.random() + np.arange(count)) / count * cumulative[-1]
        return self.b[order[np.searchsorted(cumulative, marks)]]


class ImportanceSampler:
    def __init__(self, target: Target, pilot: Pilot, rng: np.random.Generator) -> None:
        self.target, self.bend = target, find_bend(target, pilot)
        self.sketch = _thinned(target, pilot, rng)
        self.variance = target.hierarchy.own_variance[0]
        modes = (pilot.main, pilot.rival)
        centres = u = np.concatenate([mode.b for mode in modes])
        for _ in range(3 * bool(pilot.rival_weight[0])):
            u = u + centres - self._bent(u)
        covariances = [np.linalg.inv(posterior_precision(m, self.variance[None])[0]) for m in modes]
        self.start = Mixture.of(np.array([0.7, 0.3]), u, 1.3 * np.stack(covariances))
        self.prior = Mixture.of(np.ones(1), 0 * u[:1], np.diag(self.variance)[None])

    def run(self, effective: int, rng: np.random.Generator) -> Weighted | None:
        """An independently adapted run worth so many draws; None if this posterior is too hard.

        No batch on the full trials is ever discarded, since a vast weight in it means real mass.
        """
        mixture, calm = self.start, 0
        seen: list[Batch] = []
        kept: list[Batch] = []
        for index in range(_MAX_ROUNDS):
            seen = [*seen[-5:], self._batch(self.sketch, mixture, _ROUND, rng)]
            efficiency = _scaled(seen[-1].log_weight).sum() / _ROUND
            calm = calm + 1 if efficiency > _GOOD else 0
            if calm >= 2 and index >= len(_COMPONENTS):
                count = -int(-1.15 * effective / efficiency // _ROUND) * _ROUND
                kept.append(self._batch(self.target, mixture, count, rng))
                weighted, calm = _pooled(kept), 0
                if weighted.effective >= effective and weighted.pareto_k < MAX_PARETO_K:
                    return weighted
                seen.append(kept[-1])
            mixture = _adapted(
                mixture.split(_COMPONENTS[min(index, len(_COMPONENTS) - 1)], rng), seen
            )
        return None

    def _batch(
        self, target: Target, mixture: Mixture, count: int, rng: np.random.Generator
    ) -> Batch:
        wider = mixture._replace(root=1.8 * mixture.root).joined(self.prior, 0.2)
        proposal = mixture.joined(wider, _DEFENCE)
        u = proposal.draw(count, rng)
        b = self._bent(u)
        log_posterior = target.log_likelihoods(b[:, None], np.zeros(0))[:, 0]
        log_posterior = np.nan_to_num(
            log_posterior - (b**2 / self.variance).sum(axis=1) / 2, nan=-1e30
        )
        return Batch(
            proposal, u, b, log_posterior, log_posterior - np.log(proposal.densities(u).sum(axis=0))
        )

    def _bent(self, u: np.ndarray) -> np.ndarray:
        target = self.target
        fixed = (self.bend, target.valuation, target.cell_map)
        size = 32 if target.model.searches else _ROUND
        return run_in_batches(_bend_all, target.model, len(u), size, lambda at: (*fixed, u[at])).T


def _adapted(mixture: Mixture, seen: list[Batch]) -> Mixture:
    points = np.concatenate([batch.u for batch in seen])
    weights = np.concatenate([_flattened(batch.log_weight) for batch in seen])
    matter = weights > 0.02 * weights.mean()
    for _ in range(3):
        mixture = mixture.refitted(points[matter], weights[matter])
    # A draw with a vast weight has found a thin arm of the posterior: it gets a component.
    scaled = _scaled(seen[-1].log_weight)
    heaviest = np.argsort(scaled)[-2:]
    return mixture.covering(seen[-1].u[heaviest[scaled[heaviest] > _VAST * scaled.mean()]])


def _pooled(batches: list[Batch]) -> Weighted:
    """Weighted against all proposals together, so that later ones tame an earlier one's misses."""
    if len(batches) == 1:
        return Weighted(batches[0].b, batches[0].log_weight)
    u, b, log_posterior = (np.concatenate([batch[part] for batch in batches]) for part in (1, 2, 3))
    proposed = sum(len(batch.u) * batch.proposal.densities(u).sum(axis=0) for batch in batches)
    return Weighted(b, log_posterior - np.log(proposed))


def _thinned(target: Target, pilot: Pilot, rng: np.random.Generator) -> Target:
    """A coreset in place of the trials. That serves for adapting; the weights use all trials."""
    coreset = build_coreset(target, pilot.draws(target, 128, rng), 32)
    kept = coreset.weight > 0
    observed = coreset.observed(target).take(kept)
    points = replace(
        target.points, cell=np.nonzero(kept)[0], observed=observed, count=coreset.weight[kept]
    )
    return replace(target, points=points)


def _bend_all(model: Model, bend: Bend, valuation: Valuation, cells: CellMap, u: Array) -> Array:
    return jax.vmap(lambda one: bend.b(model, valuation, cells, one[None])[0], out_axes=1)(u)


def _scaled(log_weight: np.ndarray) -> np.ndarray:
    """Weights that sum to their effective number."""
    weight = np.exp(log_weight - log_weight.max())
    return weight * weight.sum() / (weight @ weight)


def _flattened(log_weight: np.ndarray) -> np.ndarray:
    """With the largest weights cut down, so that a poor proposal still moves the right way."""
    ceiling = np.partition(log_weight, -_ROUND // 40)[-_ROUND // 40]
    return _scaled(np.minimum(log_weight, ceiling))
