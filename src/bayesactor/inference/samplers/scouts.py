"""Looking for another explanation of the whole population, as by strong effort or by none.

Chains that all settle on one of them agree with each other, so R-hat cannot see the other.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.coordinates import bent_draws
from bayesactor.inference.samplers.pilot import Pilot, find_pilot, pilot_at
from bayesactor.inference.samplers.schedule import retune, warm_up
from bayesactor.inference.samplers.transitions import CHUNK

# Of the population, in prior sds; and whether to go there only if the first fit is a better one
_STARTS = (("beta", -1.4, False), ("beta", 1.4, False), ("asymmetry", 3.0, True))
_NEAR = 4  # posterior sds, within which the chains do their own looking, unless a start fits better
_DECISIVE = 7.0  # lead in log evidence; each estimate can be off by 2 or 3
_PROPOSED = 1000


class Rival(NamedTuple):
    """A mode of the population that may weigh as much as the one in which the chains start."""

    population: np.ndarray  # as (chain, draw)
    column: int  # in which the two differ
    gap: float  # from there to the chains

    @property
    def bridge(self) -> Bridge:
        """It lifts this mode too, which fits worse and so may be the lighter."""
        centre = self.population[..., self.column].mean() + self.gap / 3
        return Bridge.at(self.population.shape[-1], self.column, centre, abs(self.gap) / 3)

    def reached(self, population: np.ndarray) -> bool:
        return visited(self.population, population, self.column, np.sign(self.gap))


def heaviest_population(chains: Chains) -> tuple[Chains, Rival | None]:
    """Warmed-up chains in the heaviest mode."""
    design = chains.target.design
    if not design.pooled or "beta" not in design.blocks:
        return chains, None
    home, evidence = chains.history.population, dict[Chains, float]()

    def has_returned(column: int, side: float, scouts: Chains) -> bool:
        return visited(chains.history.population, scouts.history.population, column, side)

    for name, start, if_better in (own for own in _STARTS if own[0] in design.blocks):
        column = int(design.effect_parameter[:, design.names.index(name)].argmax())
        distance = (start - home[..., column].mean()) / home[..., column].std()
        if abs(distance) < _NEAR / 2 and not if_better:
            continue
        pilot = find_pilot(chains.target, start * np.eye(len(design.effect_parameter))[column])
        worse = pilot.main.value.sum() < chains.pilot.main.value.sum()
        if worse and (if_better or abs(distance) < _NEAR):
            continue
        scouts = _starting_at(chains, pilot)
        returned = partial(has_returned, column, np.sign(distance))
        if if_better:  # such a mode is near, yet too thin for the chains' own looking
            returned = partial(_alike, column, chains)
        if warm_up(scouts, unless=returned):
            own = log_evidence(scouts)
            if not returned(scouts):
                evidence |= {scouts: own, chains: evidence.get(chains) or log_evidence(chains)}
                apart = column
    return _heaviest(evidence, apart) if evidence else (chains, None)


def visited(home: np.ndarray, scouts: np.ndarray, column: int, side: float) -> bool:
    """Whether half of the chains that started to one side in this column have been among `home`.

    A wide mode can overlap a narrow one in that column, so all others have to be near as well.
    """
    apart = (scouts - home.mean(axis=(0, 1))) / home.std(axis=(0, 1))
    back = (side * apart[..., column] < _NEAR / 2) & (abs(apart) < _NEAR).all(axis=-1)
    return bool(back.any(axis=1).mean() >= 0.5)


def reunited(chains: Chains) -> tuple[Chains, Rival | None] | None:
    """The same, for chains that have settled on different populations. None if they have not."""
    population = chains.history.population
    means = population.mean(axis=1)
    ordered = np.sort(means, axis=0)
    gaps = np.diff(ordered, axis=0) / population.std(axis=1).mean(axis=0)
    if not gaps.max(initial=0) > _NEAR:
        return None
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    lower, evidence = means[:, column] <= ordered[row, column], {}
    for group in (lower, ~lower):
        own = _starting_at(chains, pilot_at(chains.target, chains.draws.take(group).mean(), False))
        warm_up(own)
        evidence[own] = log_evidence(own)
    best, rival = _heaviest(evidence, int(column))
    return best, None if _alike(int(column), *evidence) else rival


def _alike(column: int, *both: Chains) -> bool:
    first, second = (own.history.population[..., column] for own in both)
    return bool(abs(first.mean() - second.mean()) < first.std() + second.std())


def _starting_at(chains: Chains, pilot: Pilot) -> Chains:
    return Chains(chains.target, pilot, chains.sampler, chains.rng, chains.progress)


def _heaviest(evidence: dict[Chains, float], column: int) -> tuple[Chains, Rival | None]:
    """In a close call, the one that fits better. It is the narrower, and needs its coordinates."""
    *_, second, best = sorted(evidence, key=evidence.__getitem__)
    if evidence[best] - evidence[second] >= _DECISIVE:
        return best, None
    second, best = sorted((second, best), key=lambda own: own.pilot.main.value.sum())
    ours, theirs = (own.history.population for own in (best, second))
    return best, Rival(theirs, column, float(ours[..., column].mean() - theirs[..., column].mean()))


def log_evidence(chains: Chains) -> float:
    """Of the mode that the chains are in, up to a constant that depends only on the study.

    Each subject is integrated out by importance sampling; the population is taken as Gaussian.
    """
    chains.extend(4 * CHUNK, "Weighing two explanations", rate=0.1)
    retune(chains)
    target, land, draws = chains.target, chains.land, chains.draws.flat()
    mixtures, count = chains.proposals.mixtures, draws.b.shape[1]
    u = np.stack([mixture.draw(_PROPOSED, chains.rng) for mixture in mixtures], axis=1)
    proposed = [own.densities(u[:, j]).sum(axis=0) for j, own in enumerate(mixtures[:count])]
    b, log_volume = (
        part[:, :count]
        for part in bent_draws(target.model, land.bend, land.valuation, land.cells, u)
    )
    log_weight = target.log_likelihoods(b, draws.effects.mean(axis=0))
    log_weight += log_volume - np.log(proposed).T
    heights = [
        logsumexp(log_weight + target.hierarchy.log_priors(b, *own).sum(axis=-1), axis=0).sum()
        for own in zip(draws.effects, draws.log_spreads, strict=True)
    ]
    population = np.hstack([draws.effects, draws.log_spreads])
    height = np.mean(heights - (population**2).sum(axis=1) / 2)
    return float(height + np.linalg.slogdet(np.cov(population.T))[1] / 2)
