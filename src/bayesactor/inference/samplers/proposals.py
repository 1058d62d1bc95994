"""Where each subject's jumps go: to its modes, to the population, and to where it has been."""

import jax
import numpy as np

from bayesactor.inference.samplers.coordinates import Chart, times, usual_variance
from bayesactor.inference.samplers.density import Landscape
from bayesactor.inference.samplers.mixture import Mixture
from bayesactor.inference.samplers.pilot import Quadratic, posterior_precision

_LEARNED = 4  # components
_LEARNED_SHARE = 0.7
_PRIOR_SHARE = 0.2  # of the rest; these proposals find what the pilot missed
_POINTS = 1500  # that a subject's components are fitted to


class Proposals:
    """Each component is a Gaussian stand-in for the likelihood, so it follows the population."""

    def __init__(
        self, main: Quadratic, rival: Quadratic, has_rival: np.ndarray, variance: np.ndarray
    ) -> None:
        # A subject without a rival mode gets a wider copy of its only one.
        looser = np.where(has_rival, 1, 0.3)[:, None]
        rival = rival._replace(
            gradient=rival.gradient * looser, curvature=rival.curvature * looser[..., None]
        )
        prior = main._replace(gradient=0 * main.gradient, curvature=0 * main.curvature)
        second = np.where(has_rival, 0.4, 0.25)
        self.given, self.variance = [main, rival, prior], variance
        self.shares = np.stack([1 - _PRIOR_SHARE - second, second, 0 * second + _PRIOR_SHARE])
        covariances = np.stack(
            [np.linalg.inv(posterior_precision(m, variance)) for m in (main, rival)], 1
        )
        centres = np.stack([main.b, rival.b], axis=1)
        self.mixtures = [
            Mixture.of(np.ones(2), *own) for own in zip(centres, covariances, strict=True)
        ]

    def unlearned(self, land: Landscape) -> Landscape:
        return self._laid_out(
            land, [self.given[0]] * _LEARNED, np.zeros((_LEARNED, len(self.variance)))
        )

    def learned(
        self, land: Landscape, u: np.ndarray, population: np.ndarray, rng: np.random.Generator
    ) -> Landscape:
        """With components fitted to points u, which were drawn under these populations."""
        u = u[np.unique(np.linspace(0, len(u) - 1, _POINTS).astype(int))].astype(float)
        weights = np.full(len(u), 0.25)  # the points are far from independent
        for subject, mixture in enumerate(self.mixtures):
            fitted = mixture.refitted(u[:, subject], weights, _LEARNED, 5, rng)
            self.mixtures[subject] = fitted.split(_LEARNED, rng)
        share, mean, root = (np.stack(part, axis=1) for part in zip(*self.mixtures, strict=True))

        means, variances = land.hierarchy.moments(*land.parts(population))
        self.variance = usual_variance(variances)
        scatter = (means - means.mean(axis=0)).transpose(1, 2, 0)
        prior = scatter @ scatter.swapaxes(1, 2) / len(means) + variances.mean(axis=0)[
            ..., None
        ] * np.eye(u.shape[-1])
        prior_precision = np.linalg.inv(prior)
        curvature = np.linalg.inv(root @ root.swapaxes(-1, -2)) - prior_precision
        gradient = times(prior_precision, mean - means.mean(axis=0))
        components = [
            Quadratic(b, self.given[0].value, *rest)
            for b, *rest in zip(mean, gradient, curvature, strict=True)
        ]
        return self._laid_out(land, components, _LEARNED_SHARE * (0.8 * share + 0.2 / _LEARNED))

    def _laid_out(self, land: Landscape, learned: list[Quadratic], shares: np.ndarray) -> Landscape:
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *self.given, *learned)
        weight = np.vstack([self.shares * (1 - shares.sum(axis=0)), shares])
        return land._replace(proposals=Chart.of(stacked, self.variance), proposal_weight=weight)
