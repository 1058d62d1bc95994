"""Looking for another explanation of the whole population, as by strong effort or by none.

Chains that all settle on one of them agree with each other, so R-hat cannot see the other.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.coordinates import bent_draws
from bayesactor.inference.samplers.pilot import Pilot, find_pilot, pilot_at
from bayesactor.inference.samplers.schedule import retune, warm_up
from bayesactor.inference.samplers.transitions import CHUNK

_STARTS = (-1.4, 1.4)  # for the population's `beta`, in prior sds
_NEAR = 4  # posterior sds, within which the chains do their own looking, unless a start fits better
_DECISIVE = 7.0  # lead in log evidence; each estimate can be off by 2 or 3
_PROPOSED = 1000


def heaviest_population(chains: Chains) -> tuple[Chains, bool]:
    """Warmed-up chains in the heaviest mode, and whether another may weigh as much."""
    design = chains.target.design
    if not design.pooled or "beta" not in design.blocks:
        return chains, False
    column = int(design.effect_parameter[:, design.names.index("beta")].argmax())
    beta = chains.history.population[..., column]

    def has_returned(side: float, scouts: Chains) -> bool:
        return visited(chains.history.population, scouts.history.population, column, side)

    evidence: dict[Chains, float] = {}
    for start in _STARTS:
        distance = (start - beta.mean()) / beta.std()
        if abs(distance) < _NEAR / 2:
            continue
        pilot = find_pilot(chains.target, start * np.eye(len(design.effect_parameter))[column])
        if abs(distance) < _NEAR and pilot.main.value.sum() < chains.pilot.main.value.sum():
            continue
        scouts = _starting_at(chains, pilot)
        returned = partial(has_returned, np.sign(distance))
        if warm_up(scouts, unless=returned):
            own = log_evidence(scouts)
            if not returned(scouts):
                evidence |= {scouts: own, chains: evidence.get(chains) or log_evidence(chains)}
    return _heaviest(evidence) if evidence else (chains, False)


def visited(home: np.ndarray, scouts: np.ndarray, column: int, side: float) -> bool:
    """Whether half of the chains that started to one side in this column have been among `home`.

    A wide mode can overlap a narrow one in that column, so all others have to be near as well.
    """
    apart = (scouts - home.mean(axis=(0, 1))) / home.std(axis=(0, 1))
    back = (side * apart[..., column] < _NEAR / 2) & (abs(apart) < _NEAR).all(axis=-1)
    return bool(back.any(axis=1).mean() >= 0.5)


def reunited(chains: Chains) -> tuple[Chains, bool] | None:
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
    first, second = (own.history.population[..., column] for own in evidence)
    best, close = _heaviest(evidence)
    return best, close and abs(first.mean() - second.mean()) > first.std() + second.std()


def _starting_at(chains: Chains, pilot: Pilot) -> Chains:
    return Chains(chains.target, pilot, chains.sampler, chains.rng, chains.progress)


def _heaviest(evidence: dict[Chains, float]) -> tuple[Chains, bool]:
    *_, second, best = sorted(evidence, key=evidence.__getitem__)
    return best, evidence[best] - evidence[second] < _DECISIVE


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
