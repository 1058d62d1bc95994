"""What each trial reveals: the subject's measurement, and whether the response was a lapse."""

import numpy as np
import pandas as pd

from bayesactor.actor.batches import log_densities
from bayesactor.actor.likelihood import NUDGE
from bayesactor.actor.simulation import decoded, sensed
from bayesactor.inference.posterior import Posterior
from bayesactor.inference.summary import INTERVAL

_NUDGE = 0.03  # of the encoded stimulus; the log density is nearly quadratic, so any size serves
_DRAWS, _AT_A_TIME = 100, 10


def lapse_chances(posterior: Posterior) -> np.ndarray:
    """For each trial."""
    target = posterior.target
    values = target.values(posterior.draws.thinned(_DRAWS // 2))
    chances = _lapse_chances(posterior, values, _acting(posterior, values, 0))
    return chances.mean(axis=0)[target.points.of_trial]


def measurements(posterior: Posterior, seed: int) -> pd.DataFrame:
    """By Tweedie's formula, from the likelihood's derivatives in the encoded stimulus."""
    posterior.study.cost.require_actor()
    target, rng = posterior.target, np.random.default_rng(seed)
    points = target.points
    draws, parts, slips = posterior.draws.thinned(_DRAWS), [], []
    for at in range(0, len(draws.b), _AT_A_TIME):
        values = target.values(draws.take(np.s_[at : at + _AT_A_TIME]))
        below, middle, above = (_acting(posterior, values, nudge) for nudge in (-_NUDGE, 0, _NUDGE))
        variance = values["sigma"][:, points.cell] ** 2
        mean = variance * (above - below) / (2 * _NUDGE)
        left = (1 + variance * (above - 2 * middle + below) / _NUDGE**2).clip(0, 4)
        slips.append(_lapse_chances(posterior, values, middle))
        z = rng.standard_normal((8, *mean.shape), np.float32) * np.sqrt(variance)
        slipped = rng.random(z.shape, np.float32) < slips[-1]
        own = {name: value[:, points.cell] for name, value in values.items()}
        centre, _ = sensed(posterior.model, own, points.observed.stimulus, points.observed.features)
        logs = decoded(
            posterior.model, own, centre + np.where(slipped, z, mean + np.sqrt(left) * z)
        )
        parts.append(logs.astype(np.float32).reshape(-1, z.shape[-1]))
    levels = [INTERVAL[0], 0.5, INTERVAL[1]]
    used, of_trial = posterior.study.trials.used, points.of_trial
    logs = np.quantile(np.concatenate(parts), levels, axis=0)
    low, median, high = posterior.study.scale * np.exp(logs, dtype=float)[:, of_trial]
    lapse = np.concatenate(slips).mean(axis=0)[of_trial]
    return used.drop(columns="set_aside").assign(
        measurement=median, low=low, high=high, p_lapse=lapse
    )


def _acting(posterior: Posterior, values: dict[str, np.ndarray], nudge: float) -> np.ndarray:
    moved = values | {"lapse": 0.0, NUDGE: nudge}
    return log_densities(posterior.model, moved, posterior.target.points).astype(float)


def _lapse_chances(
    posterior: Posterior, values: dict[str, np.ndarray], acting: np.ndarray
) -> np.ndarray:
    points = posterior.target.points
    mixed = log_densities(posterior.model, values, points)
    return (1 - (1 - values["lapse"][:, points.cell]) * np.exp((acting - mixed).clip(max=1))).clip(
        0, 1
    )
