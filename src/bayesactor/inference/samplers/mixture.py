"""A mixture of Student's t distributions, fitted to weighted draws."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

_DEGREES = 12  # heavy enough to keep importance weights finite in the tails
_PRIOR_DRAWS = 8  # the weight, in draws, of a component's earlier covariance
_LEAST_VARIANCE = 1e-10  # a stuck chain's repeated point would shrink a component to nothing


class Mixture(NamedTuple):
    weight: np.ndarray
    mean: np.ndarray
    root: np.ndarray  # of each component's scale matrix, lower triangular

    @classmethod
    def of(cls, weight: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> "Mixture":
        return cls(weight / weight.sum(), mean, np.linalg.cholesky(covariance))

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        scaled = (
            self._replace(weight=(1 - share) * self.weight),
            other._replace(weight=share * other.weight),
        )
        return Mixture(*map(np.concatenate, zip(*scaled, strict=True)))

    def draw(self, count: int, rng: Generator) -> np.ndarray:
        z = rng.standard_normal((count, self.mean.shape[1]))
        z /= np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        parts = np.split(z, rng.multinomial(count, self.weight).cumsum()[:-1])
        return np.concatenate(
            [m + z @ r.T for m, r, z in zip(self.mean, self.root, parts, strict=True)]
        )

    def densities(self, points: np.ndarray) -> np.ndarray:
        """Of each weighted component, as (components, points)."""
        return self._densities(_products(points))

    def refitted(
        self, points: np.ndarray, weights: np.ndarray, count: int, steps: int, rng: Generator
    ) -> "Mixture":
        """With `count` components, by expectation–maximisation.

        The weights sum to their effective number.
        """
        mixture, products = self, _products(points)
        for _ in range(steps):
            mixture = mixture.split(count, rng)._improved(products, weights)
        return mixture

    def _densities(self, products: np.ndarray) -> np.ndarray:
        size, inverse = self.mean.shape[1], np.linalg.inv(self.root)
        whitening = np.concatenate([-inverse @ self.mean[..., None], inverse], axis=2)
        form = whitening.swapaxes(1, 2) @ whitening / _DEGREES * (2 - np.eye(size + 1))
        form[:, 0, 0] += 1
        heights = np.log((form[:, *np.triu_indices(size + 1)] @ products).astype(np.float32))
        heights *= -(_DEGREES + size) / 2
        log_scale = gammaln((_DEGREES + size) / 2) - gammaln(_DEGREES / 2)
        scale = self.weight * np.exp(log_scale) * np.einsum("kdd->kd", inverse).prod(axis=1)
        return scale[:, None] * np.exp(heights.clip(-80, out=heights), out=heights)

    def _improved(self, products: np.ndarray, weights: np.ndarray) -> "Mixture":
        shares, size = self._densities(products), self.mean.shape[1] + 1
        shares *= weights / shares.sum(axis=0)
        moments, (row, column) = np.empty((len(shares), size, size)), np.triu_indices(size)
        moments[:, row, column] = moments[:, column, row] = shares @ products.T
        kept = moments[:, 0, 0] > min(1, moments[:, 0, 0].max() / 2)
        moments, root = moments[kept], self.root[kept]
        mass, mean = moments[:, 0, 0], moments[:, 0, 1:] / moments[:, 0, :1]
        scatter = moments[:, 1:, 1:] - mass[:, None, None] * mean[..., None] * mean[:, None]
        scatter += _PRIOR_DRAWS * root @ root.swapaxes(1, 2)
        covariance = scatter / (mass + _PRIOR_DRAWS)[:, None, None]
        return Mixture.of(mass, mean, covariance + _LEAST_VARIANCE * np.eye(size - 1))

    def covering(self, points: np.ndarray) -> "Mixture":
        """With a small component at each point, shaped like the one nearest to it."""
        if not len(points):
            return self
        root = 0.8 * self.root[self.densities(points).argmax(axis=0)]
        return self.joined(
            Mixture(np.full(len(points), 1 / len(points)), points, root), 0.02 * len(points)
        )

    def split(self, count: int, rng: Generator) -> "Mixture":
        """With the heaviest components halved along random directions, until there are `count`."""
        weight, mean, root = (list(part) for part in self)
        while len(weight) < count:
            index = int(np.argmax(weight))
            direction = rng.normal(size=len(mean[0]))
            shift = 0.5 * root[index] @ direction / np.linalg.norm(direction)
            weight[index] /= 2
            weight.append(weight[index])
            mean.append(mean[index] - shift)
            mean[index] = mean[index] + shift
            root.append(root[index])
        return Mixture(np.array(weight), np.array(mean), np.array(root))


def _products(points: np.ndarray) -> np.ndarray:
    """Of every pair among 1 and the coordinates. Distances and moments are linear in these."""
    terms = np.vstack([np.ones(len(points)), points.T])
    return np.concatenate([terms[row] * terms[row:] for row in range(len(terms))])
