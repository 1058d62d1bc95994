"""A quick Gaussian approximation of the posterior, and each subject's rival mode.

Samplers use it only to choose coordinates and proposals, so its errors cost time, not accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesactor.inference.coefficients import Draws
from bayesactor.inference.target import Target
from bayesactor.parameters.catalogue import PARAMETERS, REGRESSION_PARAMETERS

_STEP = 5e-3  # in t, for central differences of single-precision densities
_DAMPINGS = np.array([0.05, 1, 20])  # tried in each step, relative to the last one's best
_LONGEST = 1.5  # step, in prior sds
_FAR = 0.2  # a subject's mean gain in log density that shows the top to be far off
_MOST_STEPS = 80
_SURPRISE = 6  # minus the log density of a trial that the model misses by far
# Further starts, in prior sds: slips against noise, prior against effort, noise against noise
_STARTS: tuple[dict[str, float], ...] = (
    {"lapse": 2.5, "sigma": -1.5, "sigma_r": -1.5, "sigma_0": -1},
    {"lapse": 2.5, "sigma_0": -2, "sigma_r": -2},  # a nearly constant response, and many slips
    {"lapse": 2.5, "sigma_0": -1.5, "sigma_r": -1.5, "sigma": 0.5},
    {"sigma_0": -1.5, "sigma_r": 0.5, "beta": -1},
    {"sigma_r": -2, "sigma": 0.5, "sigma_0": 1.5, "beta": -1.5},
    {"lapse": -1, "sigma_r": 1.5, "sigma": -0.5, "beta": 1},
)
_ASIDE = (-3.0, 3.0)
# Where arms of a lone subject's posterior may lie, in prior sds
_ARMS = (
    *({"beta": z} for z in (-2.2, -1.0, 0.3, 1.2, 2.2)),
    *({name: z} for name in ("mu_0", "alpha") for z in (-2.0, 2.0)),
    *({noise: z} for noise in ("sigma_r", "sigma") for z in (-2.2, -1.2, -0.3)),
    *({"sigma_0": z} for z in (0.8, 1.8)),
)
# In the population's spreads. Only a steep error lets an actor act under the strongest efforts.
_EFFORTS = ({"beta": -1.3}, {"beta": 1.3}, {"beta": -2.0, "alpha": 1.3})
_PROBES = (-3, -1.5, 1.5, 3)  # in prior sds
_DISTINCT = 12.0  # squared posterior sds between two modes
_HEAVY = 0.1  # share of the posterior


class Quadratic(NamedTuple):
    """Each subject's log-likelihood near `b`."""

    b: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray


class Pilot(NamedTuple):
    effects: np.ndarray
    log_spreads: np.ndarray
    covariance: np.ndarray  # of the two together
    main: Quadratic
    rival: Quadratic
    rival_weight: np.ndarray  # its share of each subject's posterior; 0 where there is none

    def draws(self, target: Target, count: int, rng: np.random.Generator) -> Draws:
        """Somewhat overdispersed, and with a fair share in every rival mode."""
        centre = np.append(self.effects, self.log_spreads)
        noise = rng.normal(size=(count, len(centre))) @ np.linalg.cholesky(self.covariance).T
        effects, log_spreads = np.split(centre + noise, [len(self.effects)], axis=1)
        mean, _ = target.hierarchy.moments(effects, log_spreads)
        _, variance = target.hierarchy.moments(self.effects, self.log_spreads)
        choices = []
        for mode in (self.main, self.rival):
            covariance = np.linalg.inv(posterior_precision(mode, variance))
            pull = _times(covariance, mode.gradient + (mean - mode.b) / variance)
            scatter = _times(np.linalg.cholesky(covariance), rng.normal(size=mean.shape))
            choices.append(mode.b + pull + 1.3 * scatter)
        in_rival = rng.random((count, 1, 1)) < 0.3 * (self.rival_weight > 0)[:, None]
        return Draws(np.where(in_rival, choices[1], choices[0]), effects, log_spreads)

    def probes(self, target: Target) -> Draws:
        """Far from the modes, along one coefficient at a time."""
        unit = np.eye(self.main.b.shape[1])[:, None] * np.sqrt(_wide_variance(target))
        b = self.main.b + np.concatenate(np.multiply.outer(_PROBES, unit))
        return Draws(b, *(np.tile(own, (len(b), 1)) for own in self[:2]))


def find_pilot(target: Target, origin: np.ndarray | float = 0) -> Pilot:
    """From scratch, or from effects that are `origin` where that is not 0.

    In a hierarchy this is rough, and `pilot_at` improves on it.
    """
    hierarchy = target.hierarchy
    effects, log_spreads = (
        np.zeros(m.shape[2]) for m in (hierarchy.mean_map, hierarchy.spread_map)
    )
    effects += origin
    b, variance = hierarchy.moments(effects, log_spreads)
    if effects.size:
        variance = np.where(b == 0, _wide_variance(target), variance)
        b = climb(target, b[None], effects, b, variance, steps=8)[0]
        for _ in range(6):
            b, effects, log_spreads, _ = _population_step(target, b, effects, log_spreads, origin)
            b = climb(target, b[None], effects, *hierarchy.moments(effects, log_spreads), steps=2)[
                0
            ]
    return pilot_at(target, Draws(b, effects, log_spreads), search=not effects.size)


def pilot_at(target: Target, start: Draws, search: bool) -> Pilot:
    """The subjects' modes for given population parameters; rivals only after a search."""
    b, effects, log_spreads = start
    moments = target.hierarchy.moments(effects, log_spreads)
    modes = _search(target, b, effects, *moments, _starts(target) if search else ())
    covariance = (
        _population_step(target, modes[0].b, effects, log_spreads)[3] if effects.size else np.eye(0)
    )
    return Pilot(effects, log_spreads, covariance, *modes)


def _starts(target: Target) -> list[dict[str, float]]:
    """Of another part's parameter nothing is known here, so it is tried far to either side."""
    blocks = target.design.blocks
    known = {*PARAMETERS, *(parameter.name for parameter in REGRESSION_PARAMETERS)}
    return [*_STARTS, *({name: z} for name in blocks if name not in known for z in _ASIDE)]


def along_arms(target: Target, pilot: Pilot) -> tuple[np.ndarray, np.ndarray]:
    """A lone subject's best coefficients and their covariances, with one held at several places.

    Weak effort, a tiny noise or a flat prior can be a long, low arm without a mode of its own.
    """
    wide, none = target.hierarchy.own_variance, np.zeros(0)
    mean = np.sqrt(wide) * _offsets(target, _ARMS)
    mean = mean[mean.any(axis=(1, 2))]
    if not len(mean):
        return wide[:0], np.diag(wide[0])[None][:0]
    variance = wide * np.where(mean, 0.15, 1)
    b = climb(target, np.where(mean, mean, pilot.main.b), none, mean, variance, steps=10)
    return b[:, 0], np.linalg.inv(posterior_precision(_quadratic(target, b, none), variance))[:, 0]


def _wide_variance(target: Target) -> np.ndarray:
    """Of a subject's coefficients before anything is known about the population."""
    hierarchy = target.hierarchy
    variance = hierarchy.own_variance + hierarchy.spread_map @ hierarchy.spread_median**2
    return variance + (hierarchy.mean_map**2).sum(axis=2)


def posterior_precision(mode: Quadratic, variance: np.ndarray) -> np.ndarray:
    return mode.curvature + np.eye(variance.shape[-1]) / variance[..., None]


def _search(
    target: Target,
    b: np.ndarray,
    effects: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    others: Sequence[dict[str, float]],
) -> tuple[Quadratic, Quadratic, np.ndarray]:
    """Each subject's heaviest mode and the next, from `b` and from several other starts."""
    starts = b + _offsets(target, [{}, *others]) * np.sqrt(_wide_variance(target))
    if others and effects.size and "beta" in target.design.blocks:
        held = _offsets(target, _EFFORTS) * np.sqrt(variance)
        holding = mean + held, np.where(held, 0.02, variance)
        starts = np.concatenate([starts, climb(target, b + 0 * held, effects, *holding, steps=10)])
    found = _quadratic(target, climb(target, starts, effects, mean, variance, steps=12), effects)
    precision = posterior_precision(found, variance)
    log_mass = (
        found.value
        - (((found.b - mean) ** 2 / variance).sum(-1) + np.linalg.slogdet(precision)[1]) / 2
    )
    subjects, best = np.arange(len(b)), log_mass.argmax(axis=0)
    apart = found.b - found.b[best, subjects]
    distances = [(apart * _times(p, apart)).sum(-1) for p in (precision, precision[best, subjects])]
    log_odds = np.where(
        np.maximum(*distances) > _DISTINCT, log_mass - log_mass.max(axis=0), -np.inf
    )
    odds = np.exp(log_odds.max(axis=0)) * (log_odds.max(axis=0) > -9)
    second = np.where(odds > 0, log_odds.argmax(axis=0), best)
    main, rival = (
        Quadratic(*(part[index, subjects] for part in found)) for index in (best, second)
    )
    return main, rival, odds / (1 + odds)


def _offsets(target: Target, places: Sequence[dict[str, float]]) -> np.ndarray:
    """As (places, 1, coefficients), without the parameters that are fixed or absent."""
    design = target.design
    offsets = np.zeros((len(places), 1, target.hierarchy.own_variance.shape[1]))
    for offset, place in zip(offsets, places, strict=True):
        for name in place.keys() & design.blocks.keys():
            offset[:, design.own_columns(name)[0]] = place[name]
    return offsets


def climb(
    target: Target,
    b: np.ndarray,
    effects: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Fisher scoring with Levenberg's damping; `b` is (starts, subjects, coefficients).

    A start takes more than `steps` while they gain much.
    """
    b, damping = b.copy(), np.full(b.shape[:2], 2.0)
    moving, priors = np.arange(len(b)), np.broadcast_arrays(mean, variance, b)[:2]
    for taken in range(1, _MOST_STEPS):
        here = _quadratic(target, b[moving], effects)
        mean, variance = (part[moving] for part in priors)
        slope = here.gradient - (here.b - mean) / variance
        dampings = _DAMPINGS[:, None, None] * damping[moving]
        stiffened = posterior_precision(here, variance / (1 + dampings[..., None]))
        step = np.linalg.solve(stiffened, slope[..., None])[..., 0]
        tried = here.b + step / (abs(step).max(axis=-1, keepdims=True) / _LONGEST).clip(1)
        values = target.log_likelihoods(tried.reshape(-1, *b.shape[1:]), effects)
        tried = np.concatenate([here.b[None], tried])
        heights = np.concatenate([here.value[None], values.reshape(-1, *here.value.shape)])
        heights -= ((tried - mean) ** 2 / variance).sum(axis=-1) / 2
        best = heights.argmax(axis=0)
        b[moving] = np.take_along_axis(tried, best[None, ..., None], axis=0)[0]
        damping[moving] = (damping[moving] * np.append(2000, _DAMPINGS)[best]).clip(2, 1e12)
        gain, hope = heights.max(axis=0) - heights[0], (step[-1] * slope).sum(axis=-1)
        gain = np.where(best, gain, hope.clip(max=1))
        unsettled = (gain > 0.03).any(axis=1) & (taken < steps)
        moving = moving[unsettled | (gain.mean(axis=1) > _FAR)]
        if not moving.size:
            break
    return b


def _cell_scores(target: Target, b: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cell's log-likelihood, its gradient in t, and the scores' outer product."""
    t, free, points = target.cell_map.t(b, effects), target.free, target.points
    size = t.shape[-1]
    nudges = _STEP * np.vstack([np.zeros(size), np.eye(size)[free], -np.eye(size)[free]])
    densities = target.log_densities((t[:, None] + nudges[:, None]).reshape(-1, *t.shape[1:]))
    densities = densities.reshape(len(b), len(nudges), -1)
    above, below = np.split(densities[:, 1:], 2, axis=1)
    scores = ((above - below) / (2 * _STEP)).clip(-1e3, 1e3).astype(float)
    weighted = scores * points.count
    gradient, information = np.zeros(t.shape), np.zeros((*t.shape, size))
    gradient[..., free] = points.cell_sums(weighted).swapaxes(1, 2)
    # A score that is z sds off overstates the curvature by z², which would keep the steps tiny.
    weighted /= 1 + 2 * (-densities[:, :1] - _SURPRISE).clip(0)
    for cell, (first, end) in enumerate(zip(points.starts, points.starts[1:], strict=False)):
        products = weighted[..., first:end] @ scores[..., first:end].swapaxes(1, 2)
        information[:, cell, free[:, None], free] = products
    return points.cell_sums(densities[:, 0] * points.count), gradient, information


def _quadratic(target: Target, b: np.ndarray, effects: np.ndarray) -> Quadratic:
    value, gradient, information = _cell_scores(target, b, effects)
    own = target.cell_map.own[..., None] * target.cell_map.own_parameter
    by_cell = (value, _times(own, gradient), own @ information @ own.swapaxes(1, 2))
    return Quadratic(b, *(target.subject_sums(part, axis=1) for part in by_cell))


def _population_step(
    target: Target,
    b: np.ndarray,
    effects: np.ndarray,
    log_spreads: np.ndarray,
    origin: np.ndarray | float = 0,
) -> tuple[np.ndarray, ...]:
    """A scoring step for the population, with the subjects integrated out by Laplace's method."""
    cells, hierarchy, size = target.cell_map, target.hierarchy, b.shape[1]
    _, gradient, information = (part[0] for part in _cell_scores(target, b[None], effects))
    # Here a subject's unknowns are its deviations from the population's mean.
    own = cells.own[..., None] * cells.own_parameter
    through_mean = hierarchy.mean_map[cells.subject].swapaxes(1, 2) @ own
    directly = cells.shared[..., None] * cells.shared_parameter if cells.shared.size else 0
    directly += 0 if cells.lift is None else cells.lift
    both = np.concatenate([own, through_mean + directly], axis=1)
    slope = target.subject_sums(_times(both, gradient), axis=0)
    curvature = target.subject_sums(both @ information @ both.swapaxes(1, 2), axis=0)
    mean, variance = hierarchy.moments(effects, log_spreads)
    within = np.linalg.inv(curvature[:, :size, :size] + np.eye(size) / variance[..., None])
    coupling, own_slope = (
        within @ curvature[:, :size, size:],
        slope[:, :size] - (b - mean) / variance,
    )
    reduced = curvature[:, size:, size:] - curvature[:, size:, :size] @ coupling
    covariance = np.linalg.inv(reduced.sum(axis=0) + np.eye(len(effects)))
    # Without the subjects' volumes, a joint mode drifts along ridges; a stiffer prior holds it.
    pull = (slope[:, size:] - _times(coupling.swapaxes(1, 2), own_slope)).sum(axis=0)
    stiff = len(b) * np.eye(len(effects))
    step = np.linalg.solve(reduced.sum(axis=0) + stiff, pull - stiff @ (effects - origin))
    step /= max(1, 2 * abs(step).max())
    deviation = b - mean - coupling @ step

    unknown = np.einsum("jdd->jd", within + coupling @ covariance @ coupling.swapaxes(1, 2))
    growth = 2 * hierarchy.spread_log_sd * hierarchy.spreads(log_spreads) ** 2
    sensitivity = hierarchy.spread_map * growth / variance[..., None]
    excess = (deviation**2 + unknown) / variance - 1
    spread_pull = np.einsum("jds,jd->s", sensitivity, excess) / 2 - log_spreads
    known = (1 - unknown / variance) ** 2
    spread_variance = 1 / (np.einsum("jds,jd->s", sensitivity**2, known) / 2 + 1)
    log_spreads = log_spreads + (0.7 * spread_variance * spread_pull).clip(-0.7, 0.7)

    joint = np.diag(np.append(np.zeros(len(effects)), spread_variance))
    joint[: len(effects), : len(effects)] = covariance
    return mean + hierarchy.mean_map @ step + deviation, effects + step, log_spreads, joint


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def unvisited_modes(target: Target, pilot: Pilot, draws: Draws) -> np.ndarray:
    """For each subject, whether a heavy mode has no draw nearer to it than to the other mode."""
    _, variance = target.hierarchy.moments(pilot.effects, pilot.log_spreads)
    b, distances = draws.thinned(1000).b, []
    for mode in (pilot.main, pilot.rival):
        apart = (b - mode.b).swapaxes(0, 1)
        distances.append((apart @ posterior_precision(mode, variance) * apart).sum(axis=-1))
    in_rival = (distances[1] < distances[0]).mean(axis=1)
    return ((pilot.rival_weight > _HEAVY) & (in_rival == 0)) | (in_rival == 1)
