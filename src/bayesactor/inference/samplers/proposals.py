"""Where each subject's jumps go: to its modes, to the population, and to where it has been."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from bayesactor.inference.coefficients import evenly
from bayesactor.inference.samplers.climbing import Quadratic, posterior_precision
from bayesactor.inference.samplers.coordinates import Chart, times, usual_variance
from bayesactor.inference.samplers.density import Landscape
from bayesactor.inference.samplers.mixture import Mixture

_COMPONENTS = (4, 3)  # learned ones, and further ones for the places from which jumps have failed
_RICH_COMPONENTS = (12, 8)
_FLATTENING = 0.25  # of rich proposals, so that they grow into a posterior's arms
_LEARNED_SHARE = 0.8
_RESCUING_SHARE = 0.25  # of that
_STUCK = 6  # failures that count as more than chance
_PLACES = 300  # that the rescuing components are fitted to
_PRIOR_SHARE = 0.2  # of the rest; these proposals find what the pilot missed
_POINTS = 375  # that each component is fitted to
_POPULATIONS = 600


class Proposals:
    """Each component is a Gaussian stand-in for the likelihood, so it follows the population."""

    def __init__(
        self,
        main: Quadratic,
        rival: Quadratic,
        has_rival: np.ndarray,
        variance: np.ndarray,
        rich: bool,
    ) -> None:
        # A subject without a rival mode gets a wider copy of its only one.
        looser = np.where(has_rival, 1, 0.3)[:, None]
        rival = rival._replace(
            gradient=rival.gradient * looser, curvature=rival.curvature * looser[..., None]
        )
        prior = main._replace(gradient=0 * main.gradient, curvature=0 * main.curvature)
        second = np.where(has_rival, 0.4, 0.25)
        self.given, self.variance, self.rich = [main, rival, prior], variance, rich
        self.count, self.rescuers = _RICH_COMPONENTS if rich else _COMPONENTS
        self.shares = np.stack([1 - _PRIOR_SHARE - second, second, 0 * second + _PRIOR_SHARE])
        covariances = np.stack(
            [np.linalg.inv(posterior_precision(m, variance)) for m in (main, rival)], 1
        )
        centres = np.stack([main.b, rival.b], axis=1)
        self.mixtures = [
            Mixture.of(np.ones(2), *own) for own in zip(centres, covariances, strict=True)
        ]
        self.places = [main.b[:0]] * len(main.b)
        self.rescuing: dict[int, Mixture] = {}
        self.prior: Any = None  # its mean and its precision, once learned

    def within(self, land: Landscape) -> Landscape:
        charts, weight = self._laid_out
        return land._replace(proposals=charts, proposal_weight=weight)

    def learn(
        self, land: Landscape, u: np.ndarray, population: np.ndarray, rng: np.random.Generator
    ) -> None:
        """From points u, which were drawn under these populations."""
        u = u[evenly(len(u), _POINTS * self.count)].astype(float)
        for subject, mixture in enumerate(self.mixtures):
            weights = np.full(len(u), 0.25)  # the points are far from independent
            if self.rich:
                density = mixture.densities(u[:, subject]).sum(axis=0)
                weights *= ((np.median(density) / density) ** _FLATTENING).clip(max=8)
            fitted = mixture.refitted(u[:, subject], weights, self.count, 5, rng)
            self.mixtures[subject] = fitted.split(self.count, rng)
        population = population[evenly(len(population), _POPULATIONS)].astype(float)
        means, variances = land.hierarchy.moments(*land.parts(population))
        self.variance, centre = usual_variance(variances), means.mean(axis=0)
        scatter = (means - centre).transpose(1, 2, 0)
        own = variances.mean(axis=0)[..., None] * np.eye(u.shape[-1])
        self.prior = centre, np.linalg.inv(scatter @ scatter.swapaxes(1, 2) / len(means) + own)
        vars(self).pop("_laid_out", None)

    def rescue(self, u: np.ndarray, stuck: np.ndarray, rng: np.random.Generator) -> None:
        """A rarely visited mode holds a chain for long, unless jumps keep leading there."""
        for subject in np.flatnonzero(stuck.sum(axis=0) >= _STUCK).tolist():
            self.remember(subject, u[stuck[:, subject], subject], rng)

    def remember(self, subject: int, new: np.ndarray, rng: np.random.Generator) -> None:
        places = rng.permutation(np.vstack([self.places[subject], new]))[:_PLACES]
        self.places[subject] = places
        self.rescuing[subject] = _around(places, self.mixtures[subject], self.rescuers, rng)
        vars(self).pop("_laid_out", None)

    def mixture(self, subject: int) -> Mixture:
        """All its learned components."""
        usual = self.mixtures[subject]
        rescue = self.rescuing.get(subject) or Mixture(*(part[: self.rescuers] for part in usual))
        usual = usual._replace(weight=0.8 * usual.weight + 0.2 / self.count)
        rescue = Mixture(np.full(self.rescuers, 1 / self.rescuers), rescue.mean, 1.2 * rescue.root)
        return usual.joined(rescue, _RESCUING_SHARE)

    @cached_property
    def _laid_out(self) -> tuple[Chart, np.ndarray]:
        count = self.count + self.rescuers
        unused = [self.given[0]] * count, np.zeros((count, len(self.variance)))
        learned, shares = self._learned() if self.prior else unused
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *self.given, *learned)
        weight = np.vstack([self.shares * (1 - shares.sum(axis=0)), shares])
        return Chart.of(stacked, self.variance), weight

    def _learned(self) -> tuple[list[Quadratic], np.ndarray]:
        mixtures = map(self.mixture, range(len(self.mixtures)))
        share, mean, root = (np.stack(part, axis=1) for part in zip(*mixtures, strict=True))
        centre, precision = self.prior
        curvature = np.linalg.inv(root @ root.swapaxes(-1, -2)) - precision
        components = [
            Quadratic(b, self.given[0].value, *rest)
            for b, *rest in zip(mean, times(precision, mean - centre), curvature, strict=True)
        ]
        return components, _LEARNED_SHARE * share


def _around(places: np.ndarray, usual: Mixture, count: int, rng: np.random.Generator) -> Mixture:
    """Components for these places, started from those that the usual ones cover worst."""
    for _ in range(count):
        usual = usual.covering(places[[usual.densities(places).sum(axis=0).argmin()]])
    seeds = Mixture(*(part[-count:] for part in usual))
    return seeds.refitted(places, np.ones(len(places)), count, 5, rng).split(count, rng)
