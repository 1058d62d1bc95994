"""A quick Gaussian approximation of the posterior, and each subject's rival mode.

Samplers use it only to choose coordinates and proposals, so its errors cost time, not accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesactor.inference.coefficients import Draws
from bayesactor.inference.samplers.climbing import Quadratic, Surface, posterior_precision
from bayesactor.inference.target import Target
from bayesactor.parameters.catalogue import PARAMETERS, REGRESSION_PARAMETERS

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
        b = Surface(target, effects).climb(b[None], b, variance, steps=8)[0]
        for _ in range(6):
            b, effects, log_spreads, _ = _population_step(target, b, effects, log_spreads, origin)
            moments = hierarchy.moments(effects, log_spreads)
            b = Surface(target, effects).climb(b[None], *moments, steps=2)[0]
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
    wide, surface = target.hierarchy.own_variance, Surface(target, np.zeros(0))
    mean = np.sqrt(wide) * _offsets(target, _ARMS)
    mean = mean[mean.any(axis=(1, 2))]
    if not len(mean):
        return wide[:0], np.diag(wide[0])[None][:0]
    variance = wide * np.where(mean, 0.15, 1)
    b = surface.climb(np.where(mean, mean, pilot.main.b), mean, variance, steps=10)
    return b[:, 0], np.linalg.inv(posterior_precision(surface.near(b), variance))[:, 0]


def _wide_variance(target: Target) -> np.ndarray:
    """Of a subject's coefficients before anything is known about the population."""
    hierarchy = target.hierarchy
    variance = hierarchy.own_variance + hierarchy.spread_map @ hierarchy.spread_median**2
    return variance + (hierarchy.mean_map**2).sum(axis=2)


def _search(
    target: Target,
    b: np.ndarray,
    effects: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    others: Sequence[dict[str, float]],
) -> tuple[Quadratic, Quadratic, np.ndarray]:
    """Each subject's heaviest mode and the next, from `b` and from several other starts."""
    surface = Surface(target, effects)
    starts = b + _offsets(target, [{}, *others]) * np.sqrt(_wide_variance(target))
    if others and effects.size and "beta" in target.design.blocks:
        held = _offsets(target, _EFFORTS) * np.sqrt(variance)
        holding = mean + held, np.where(held, 0.02, variance)
        starts = np.concatenate([starts, surface.climb(b + 0 * held, *holding, steps=10)])
    found = surface.near(surface.climb(starts, mean, variance, steps=12))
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


def _population_step(
    target: Target,
    b: np.ndarray,
    effects: np.ndarray,
    log_spreads: np.ndarray,
    origin: np.ndarray | float = 0,
) -> tuple[np.ndarray, ...]:
    """A scoring step for the population, with the subjects integrated out by Laplace's method."""
    cells, hierarchy, size = target.cell_map, target.hierarchy, b.shape[1]
    _, gradient, information = (part[0] for part in Surface(target, effects).by_cell(b[None]))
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
