"""One subject's posterior by adaptive importance sampling, which needs no gradients."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesactor.inference import weights
from bayesactor.inference.diagnostics import MAX_PARETO_K
from bayesactor.inference.samplers.climbing import posterior_precision
from bayesactor.inference.samplers.coordinates import bent_draws, find_bend, times
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.pilot import Pilot, along_arms
from bayesactor.inference.samplers.walkers import walked
from bayesactor.inference.target import Target

_BATCH = 1024
# Each round's batches of draws, its components, and the effective draws per draw that will do.
# A posterior that resists gets more of the first two.
_ROUNDS = (
    *[(1, 3, np.inf), (2, 6, np.inf)],
    *[(2, 10, 0.2)] * 5,
    *[(4, 18, 0.12)] * 5,
    *[(8, 28, 0.05)] * 2,
)
_SLOW_ROUNDS = 7  # for a model that takes milliseconds for each draw
_SWEEPS = {False: 24, True: 10}  # of the walkers at least, by whether the model is that slow
_WALKERS_COMPONENTS = 16
_NUDGE = 0.01
_VAST = 12  # times the mean weight
_DEFENCE = 0.25  # share of draws from wider distributions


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
        return float(weights.scaled(self.log_weight).sum())

    @property
    def pareto_k(self) -> float:
        return weights.pareto_k(self.log_weight) if np.ptp(self.log_weight) else 0.0

    def resampled(self, chains: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each chain has a share of its own, so that a few vast weights make them disagree."""
        shares = np.array_split(rng.permutation(len(self.b)), chains)
        return self.b[[own[weights.resampled(self.log_weight[own], count, rng)] for own in shares]]


class ImportanceSampler:
    def __init__(self, target: Target, pilot: Pilot, rng: np.random.Generator) -> None:
        self.target, self.bend = target, find_bend(target, pilot)
        if _has_a_cap(target):
            self.bend = self.bend._replace(shears=None)
        # A coreset serves for adapting; the weights use all trials.
        self.sketch = build_coreset(target, pilot.draws(target, 128, rng), 32).within(target)
        self.variance = target.hierarchy.own_variance[0]
        modes = (pilot.main, pilot.rival)
        covariances = [np.linalg.inv(posterior_precision(m, self.variance[None])) for m in modes]
        arms, of_arms = along_arms(self.sketch, pilot)
        u, covariance = self._straightened(
            np.vstack([*(mode.b for mode in modes), arms]), np.vstack([*covariances, of_arms])
        )
        self.start = Mixture.of(np.append([0.7, 0.3], [0.1] * len(arms)), u, 1.3 * covariance)
        prior = Mixture.of(np.ones(1), 0 * u[:1], np.diag(self.variance)[None])
        # The starts stay in every proposal, so that adapting cannot lose what they cover.
        self.defence = Mixture.of(np.ones(len(u)), u, 1.3 * covariance).joined(prior, 0.3)

    def run(self, effective: int, walkers: int, rng: np.random.Generator) -> Weighted | None:
        """Draws that are worth so many; None if this posterior is too hard.

        No batch on the full trials is ever discarded, since a vast weight in it means real mass.
        If the weights stay uneven, the draws that they pick walk on instead.
        """
        mixture, calm, worth, slow = self.start, 0, 0.0, self.target.model.slow
        seen: list[Batch] = []
        kept: list[Batch] = []
        for batches, components, enough in _ROUNDS[: _SLOW_ROUNDS if slow else None]:
            seen = [*seen[-4:], self._batch(self.sketch, mixture, batches * _BATCH, rng)]
            efficiency = weights.scaled(seen[-1].log_weight).mean()
            calm = calm + 1 if efficiency > enough else 0
            if calm >= 2:
                count = 1.15 * max(effective - worth, effective / 2) / efficiency
                kept.append(self._batch(self.target, mixture, _in_batches(count), rng))
                weighted, calm = _pooled(kept), 1
                if (worth := weighted.effective) >= effective and weighted.pareto_k < MAX_PARETO_K:
                    return weighted
                seen.append(kept[-1])
            mixture = _adapted(mixture, seen, components, rng)
        return self._walked(mixture, kept, _in_batches(walkers / (1 + slow)), rng)

    def _walked(
        self, mixture: Mixture, kept: list[Batch], count: int, rng: np.random.Generator
    ) -> Weighted | None:
        def proposal_for(u: np.ndarray) -> Mixture:
            nonlocal mixture
            mixture = mixture.refitted(u, np.ones(len(u)), _WALKERS_COMPONENTS, 2, rng)
            return self._defended(mixture)

        kept = [*kept, self._batch(self.target, mixture, 6 * count, rng)]
        places = weights.resampled(_truncated(_pooled(kept).log_weight), count, rng)
        starts = np.concatenate([batch.u for batch in kept])[places]
        sweeps = _SWEEPS[self.target.model.slow]
        u = walked(starts, lambda u: self._heights(self.target, u)[1], proposal_for, sweeps, rng)
        return None if u is None else Weighted(self._bent(u)[0], np.zeros(count))

    def _defended(self, mixture: Mixture) -> Mixture:
        wider = mixture._replace(root=1.8 * mixture.root)
        return mixture.joined(wider.joined(self.defence, 0.5), _DEFENCE)

    def _batch(
        self, target: Target, mixture: Mixture, count: int, rng: np.random.Generator
    ) -> Batch:
        proposal = self._defended(mixture)
        u = proposal.draw(count, rng)
        b, log_posterior = self._heights(target, u)
        log_weight = log_posterior - np.log(proposal.densities(u).sum(axis=0))
        return Batch(proposal, u, b, log_posterior, log_weight)

    def _heights(self, target: Target, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's b, and the posterior's log density in u."""
        b, log_volume = self._bent(u)
        height = target.log_likelihoods(b[:, None], np.zeros(0))[:, 0] + log_volume
        return b, np.nan_to_num(height - (b**2 / self.variance).sum(axis=1) / 2, nan=-1e30)

    def _straightened(self, b: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Normal distributions of b as ones of u, by Newton's method without a further program."""
        u, unit = b, np.eye(b.shape[1])
        nudges = np.vstack([0 * unit[0], _NUDGE * unit])
        for _ in range(8):
            bent = self._bent(np.vstack(u[:, None] + nudges))[0].reshape(len(u), -1, len(unit))
            slope = np.nan_to_num(bent[:, 1:] - bent[:, :1]).swapaxes(1, 2) / _NUDGE
            sound = np.linalg.cond(slope) < 1e4
            back = np.linalg.inv(np.where(sound[:, None, None], slope, unit))
            step = np.nan_to_num(times(back, b - bent[:, 0]))
            u = u + step / (abs(step).max(axis=1, keepdims=True) / 2).clip(1)
            if abs(step).max() < 0.01:
                break
        covariance = back @ covariance @ back.swapaxes(1, 2)
        return u, covariance + 1e-12 * covariance.max(axis=(1, 2), keepdims=True) * unit

    def _bent(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given = self.target.model, self.bend, self.target.valuation, self.target.cell_map
        b, log_volume = bent_draws(*given, u[:, None])
        return b[:, 0], log_volume[:, 0]


def _has_a_cap(target: Target) -> bool:
    """Whether actions can level off. Shears jump there, and would hide what lies beyond."""
    return bool(target.exponents("alpha")[0] < 1.5 and target.exponents("gamma")[1] > 1)


def _in_batches(count: float) -> int:
    return -int(-count // _BATCH) * _BATCH


def _adapted(
    mixture: Mixture, seen: list[Batch], components: int, rng: np.random.Generator
) -> Mixture:
    points = np.concatenate([batch.u for batch in seen])
    weight = np.concatenate([_flattened(batch.log_weight) for batch in seen])
    matter = weight > 0.02 * weight.mean()
    mixture = mixture.refitted(points[matter], weight[matter], components, 4, rng)
    # A draw with a vast weight has found a thin arm of the posterior: it gets a component.
    scaled = weights.scaled(seen[-1].log_weight)
    heaviest = np.argsort(scaled)[-4:]
    return mixture.covering(seen[-1].u[heaviest[scaled[heaviest] > _VAST * scaled.mean()]])


def _pooled(batches: list[Batch]) -> Weighted:
    """Weighted against all proposals together, so that later ones tame an earlier one's misses."""
    if len(batches) == 1:
        return Weighted(batches[0].b, batches[0].log_weight)
    u, b, log_posterior = (np.concatenate([batch[part] for batch in batches]) for part in (1, 2, 3))
    proposed = sum(len(batch.u) * batch.proposal.densities(u).sum(axis=0) for batch in batches)
    return Weighted(b, log_posterior - np.log(proposed))


def _truncated(log_weight: np.ndarray) -> np.ndarray:
    """Ionides's truncation: a lone vast weight overstates the mass of its place."""
    return np.minimum(log_weight, logsumexp(log_weight) - np.log(len(log_weight)) / 2)


def _flattened(log_weight: np.ndarray) -> np.ndarray:
    """With the largest weights cut down, so that a poor proposal still moves the right way."""
    ceiling = np.quantile(log_weight, 0.975)
    return weights.scaled(np.minimum(log_weight, ceiling))
