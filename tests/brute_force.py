"""An actor by plain sums over grids, written apart from the product. The scale is 1."""

import numpy as np
from scipy import interpolate, optimize, stats

LOG_S = np.linspace(-4, 2.5, 1301)
COSTS = {
    "quadratic": lambda r, s: (r - s) ** 2,
    "power+linear": lambda r, s: 0.85 * abs(r - s) ** 1.6 + 0.15 * r,
    "inverted_gaussian+linear": lambda r, s: 0.9 * (1 - np.exp(-2 * (r - s) ** 2)) + 0.1 * r,
}
VALUES = {
    "quadratic": {},
    "power+linear": {"alpha": 1.6, "beta": 0.85},
    "inverted_gaussian+linear": {"width": 0.5, "beta": 0.9},
}
SENSES = {"sigma": 0.2, "sigma_0": 0.35, "mu_0": 1.1, "sigma_r": 0.15}


def normal(value, mean, sd):
    return np.exp(-(((value - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


class BruteForce:
    """`prior` is a density of log s; `motor(d, a)` one of d = log(r/a)."""

    def __init__(self, cost, prior=None, encode=np.log, motor=None, sigma=0.2):
        self.cost, self.encode, self.sigma = COSTS[cost], encode, sigma
        self.prior = (prior or (lambda log_s: normal(log_s, np.log(1.1), 0.35)))(LOG_S)
        self.motor = motor or (lambda d, a: normal(d, 0, 0.15))

    def action(self, encoded):
        belief = self.prior * normal(encoded, self.encode(np.exp(LOG_S)), self.sigma)
        kept = belief > 1e-8 * belief.max()
        s, belief = np.exp(LOG_S[kept]), belief[kept] / belief[kept].sum()
        log_r = np.arange(-5, 3.5, 0.01)
        by_response = self.cost(np.exp(log_r)[:, None], s) @ belief

        def expected(log_a):
            chance = self.motor(log_r - log_a, np.exp(log_a))
            return chance @ by_response / chance.sum()

        centre = np.log(s) @ belief
        found = optimize.minimize_scalar(
            expected, bounds=(centre - 1, centre + 0.5), options={"xatol": 1e-7}
        )
        return np.exp(found.x)

    def log_likelihood(self, stimulus, responses):
        nodes, z = np.linspace(-5.5, 5.5, 34), np.linspace(-5.5, 5.5, 801)[:, None]
        actions = [self.action(self.encode(stimulus) + self.sigma * node) for node in nodes]
        log_a = interpolate.CubicSpline(nodes, np.log(actions))(z)
        density = self.motor(np.log(responses) - log_a, np.exp(log_a))
        return np.log(np.average(density, 0, stats.norm.pdf(z[:, 0])) / responses)
