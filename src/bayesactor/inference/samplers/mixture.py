"""A mixture of Student's t distributions, fitted to weighted draws."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

_DEGREES = 12  # heavy enough to keep importance weights finite in the tails
_PRIOR_DRAWS = 8  # the weight, in draws, of a component's earlier covariance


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

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((count, self.mean.shape[1]))
        z /= np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        parts = np.split(z, rng.multinomial(count, self.weight).cumsum()[:-1])
        return np.concatenate(
            [m + z @ r.T for m, r, z in zip(self.mean, self.root, parts, strict=True)]
        )

    def densities(self, points: np.ndarray) -> np.ndarray:
        """Of each weighted component, as (components, points)."""
        count, size = self.mean.shape
        inverse = np.linalg.inv(self.root)
        z = (inverse.reshape(-1, size) @ points.T).reshape(count, size, -1)
        z -= inverse @ self.mean[..., None]
        squares = np.einsum("kdn,kdn->kn", z, z)
        log_scale = gammaln((_DEGREES + size) / 2) - gammaln(_DEGREES / 2)
        scale = self.weight * np.exp(log_scale) * np.einsum("kdd->kd", inverse).prod(axis=1)
        return scale[:, None] * (1 + squares / _DEGREES) ** (-(_DEGREES + size) / 2) + 1e-300

    def refitted(self, points: np.ndarray, weights: np.ndarray) -> "Mixture":
        """One step of expectation–maximisation; the weights sum to their effective number."""
        shares = self.densities(points)
        shares *= weights / shares.sum(axis=0)
        mass = shares.sum(axis=1)
        kept = mass > min(1, mass.max() / 2)
        shares, mass, root = shares[kept], mass[kept], self.root[kept]
        mean = shares @ points / mass[:, None]
        second = (shares[:, None] * points.T) @ points
        scatter = second - mass[:, None, None] * mean[..., None] * mean[:, None]
        scatter += _PRIOR_DRAWS * root @ root.swapaxes(1, 2)
        return Mixture.of(mass, mean, scatter / (mass + _PRIOR_DRAWS)[:, None, None])

    def covering(self, points: np.ndarray) -> "Mixture":
        """With a small component at each point, shaped like the one nearest to it."""
        if not len(points):
            return self
        root = 0.8 * self.root[self.densities(points).argmax(axis=0)]
        return self.joined(
            Mixture(np.full(len(points), 1 / len(points)), points, root), 0.03 * len(points)
        )

    def split(self, count: int, rng: np.random.Generator) -> "Mixture":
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
