"""Coordinates in which motor noise takes over from perceptual noise along a straight line.

They ask nothing of the policy, so they suit every mode of a subject (docs/numerics.md).
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import expit

from bayesactor.inference.samplers.climbing import Surface
from bayesactor.inference.samplers.pilot import Pilot
from bayesactor.inference.target import Target
from bayesactor.parts.perception import perceive

_NOISES = ("sigma", "sigma_0", "sigma_r")
_FAR_ODDS = (-3.0, 0.5)  # in logs; the ridge is looked up at the one farther from the mode


class NoiseTrade(NamedTuple):
    """For each subject. No move changes the odds, so none changes the volume."""

    log_odds: Any  # of the motor variance to the perceptual one, at the centre
    slope: Any  # of that
    together: Any  # 1 for the coefficients of the three noises
    drift: Any  # of the ridge beyond that, for each share of the variance

    def move(self, offset: Array) -> Array:
        log_odds = self.log_odds + (self.slope * offset).sum(axis=1)
        excess, share = (
            (own(log_odds) - own(self.log_odds))[:, None]
            for own in (jax.nn.softplus, jax.nn.sigmoid)
        )
        return share * self.drift - excess / 2 * self.together


def find_trade(target: Target, pilot: Pilot, among: np.ndarray) -> NoiseTrade | None:
    design, centre = target.design, pilot.main.b
    if not (among.any() and set(_NOISES) <= set(design.blocks)):
        return None
    values = target.valuation.values(target.cell_map.t(centre, pilot.effects))
    seen, cells = perceive(values), np.bincount(target.cell_map.subject)
    log_odds, weight = (
        target.subject_sums(own) / cells
        for own in (2 * np.log(values["sigma_r"] / seen.scatter), seen.weight)
    )
    units = np.eye(centre.shape[1])[[design.own_columns(name)[0] for name in _NOISES]]
    slope = 2 * np.stack([1 - 2 * weight, 2 * weight - 2, np.ones_like(weight)], axis=1) @ units
    together = units.sum(axis=0)

    def at_same_noise(odds: np.ndarray) -> np.ndarray:
        excess = np.logaddexp(0, odds) - np.logaddexp(0, log_odds)
        return centre + (np.outer(odds - log_odds, units[2]) - np.outer(excess, together)) / 2

    far = _on_ridge(target, pilot, at_same_noise(np.where(log_odds > -1, *_FAR_ODDS)))
    odds = log_odds + (slope * (far - centre)).sum(axis=1)
    share = (expit(odds) - expit(log_odds))[:, None]
    drift = (far - at_same_noise(odds)) * share / (share**2 + 0.003)
    return NoiseTrade(log_odds, slope, np.outer(among, together), among[:, None] * drift)


def _on_ridge(target: Target, pilot: Pilot, start: np.ndarray) -> np.ndarray:
    """The best coefficients of perception, with the others held."""
    columns = np.concatenate([target.design.own_columns(n) for n in ("sigma", "sigma_0", "mu_0")])
    free = np.isin(np.arange(start.shape[1]), columns)
    variance = np.where(free, target.hierarchy.moments(*pilot[:2])[1], 1e-8)
    best = Surface(target, pilot.effects).climb(start[None], start, variance, steps=8)[0]
    return np.where(free, best, start)
