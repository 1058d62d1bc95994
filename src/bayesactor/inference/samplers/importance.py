"""One subject's posterior by adaptive importance sampling, which needs no gradients."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bayesactor.actor.model import Model
from bayesactor.compiled import run_in_batches
from bayesactor.inference.design import CellMap
from bayesactor.inference.samplers.coordinates import Bend, find_bend
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.pilot import Pilot, posterior_precision
from bayesactor.inference.target import Target, Valuation

_ROUND = 1024  # draws in each round of adaptation
_COMPONENTS = (3, 6, 9, 12)  # in the first rounds; later ones keep the last number
_MAX_ROUNDS = 14
_GOOD, _HOPELESS = 0.25, 0.02  # effective draws per draw
_DEFENCE = 0.08  # share of draws from wider distributions


class Weighted(NamedTuple):
    b: np.ndarray
    log_weight: np.ndarray

    @property
    def effective(self) -> float:
        return float(_scaled(self.log_weight).sum())

    def resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        cumulative = np.cumsum(_scaled(self.log_weight))
        marks = (rng.random() + np.arange(count)) / count * cumulative[-1]
        return self.b[rng.permutation(np.searchsorted(cumulative, marks))]


class ImportanceSampler:
    def __init__(self, target: Target, pilot: Pilot) -> None:
        self.target, self.bend = target, find_bend(target, pilot)
        self.variance = target.hierarchy.own_variance[0]
        modes = (pilot.main, pilot.rival)
        centres = u = np.concatenate([mode.b for mode in modes])
        for _ in range(3 * bool(pilot.rival_weight[0])):
            u = u + centres - self._bent(u)
        covariances = [np.linalg.inv(posterior_precision(m, self.variance[None])[0]) for m in modes]
        self.start = Mixture.of(np.array([0.7, 0.3]), u, 1.3 * np.stack(covariances))
        self.prior = Mixture.of(np.ones(1), 0 * u[:1], np.diag(self.variance)[None])

    def run(self, effective: int, rng: np.random.Generator) -> Weighted | None:
        """An independently adapted run worth so many draws; None if this posterior is too hard."""
        mixture, efficiency = self.start, 0.0
        seen: list[tuple[np.ndarray, np.ndarray]] = []
        for index in range(_MAX_ROUNDS):
            u, weighted = self._weigh(mixture, _ROUND, rng)
            efficiency = weighted.effective / _ROUND
            seen = [*seen[-3:], (u, _flattened(weighted.log_weight))]
            points, weights = map(np.concatenate, zip(*seen, strict=True))
            matter = weights > 0.01 * weights.mean()
            mixture = mixture.split(_COMPONENTS[min(index, len(_COMPONENTS) - 1)], rng)
            for _ in range(4):
                mixture = mixture.refitted(points[matter], weights[matter])
            if index >= len(_COMPONENTS) - 1 and efficiency > _GOOD * 0.85 ** (index - 3):
                break
        runs, total = [], Weighted(np.zeros(0), np.zeros(0))
        count, reached = 0, 0.0
        while reached < effective:
            if efficiency < _HOPELESS:
                return None
            more = min((effective - reached) / efficiency, 4 * effective)
            runs.append(self._weigh(mixture, -int(-more // _ROUND) * _ROUND, rng)[1])
            total = Weighted(*map(np.concatenate, zip(*runs, strict=True)))
            count, reached = len(total.b), total.effective
            efficiency = reached / count
        return total

    def _weigh(
        self, mixture: Mixture, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Weighted]:
        wider = mixture._replace(root=1.8 * mixture.root).joined(self.prior, 0.2)
        proposal = mixture.joined(wider, _DEFENCE)
        u = proposal.draw(count, rng)
        b = self._bent(u)
        log_posterior = self.target.log_likelihoods(b[:, None], np.zeros(0))[:, 0]
        log_posterior -= (b**2 / self.variance).sum(axis=1) / 2
        log_weight = log_posterior - np.log(proposal.densities(u).sum(axis=0))
        return u, Weighted(b, np.nan_to_num(log_weight, nan=-np.inf))

    def _bent(self, u: np.ndarray) -> np.ndarray:
        target = self.target
        fixed = (self.bend, target.valuation, target.cell_map)
        size = 32 if target.model.searches else _ROUND
        return run_in_batches(_bend_all, target.model, len(u), size, lambda at: (*fixed, u[at])).T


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
