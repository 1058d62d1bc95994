"""Looking for another explanation of the whole population: strong effort, or next to none.

Chains that all settle on one of them agree with each other, so R-hat cannot see the other.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.coordinates import bent_draws
from bayesactor.inference.samplers.pilot import find_pilot
from bayesactor.inference.samplers.transitions import CHUNK

_STARTS = (-1.4, 1.4)  # for the population's `beta`, in prior sds
_NEAR = 4  # posterior sds, within which the chains do their own looking
_DECISIVE = 7.0  # lead in log evidence; each estimate can be off by 2 or 3
_PROPOSED = 1000


def heaviest_population(chains: Chains) -> tuple[Chains, bool]:
    """Warmed-up chains in the heaviest mode, and whether another may weigh as much."""
    design = chains.target.design
    if not design.pooled or "beta" not in design.blocks:
        return chains, False
    column = design.effect_parameter[:, design.names.index("beta")].argmax()
    beta, found = chains.history.population[..., column], [chains]

    def has_returned(scouts: Chains, side: float) -> bool:
        ahead = side * (scouts.history.population[..., column] - beta.mean())
        return bool((ahead.min(axis=1) < 2 * beta.std()).mean() >= 0.5)

    for start in (start for start in _STARTS if abs(start - beta.mean()) > _NEAR * beta.std()):
        pilot = find_pilot(chains.target, start * np.eye(len(design.effect_parameter))[column])
        scouts = Chains(chains.target, pilot, chains.sampler, chains.rng, chains.progress)
        if scouts.warm_up(unless=partial(has_returned, side=np.sign(start - beta.mean()))):
            found.append(scouts)
    if len(found) == 1:
        return chains, False
    evidence = np.array([log_evidence(own) for own in found])
    return found[evidence.argmax()], bool(np.diff(np.sort(evidence))[-1] < _DECISIVE)


def log_evidence(chains: Chains) -> float:
    """Of the mode that the chains are in, up to a constant that depends only on the study.

    Each subject is integrated out by importance sampling; the population is taken as Gaussian.
    """
    chains.extend(4 * CHUNK, "Weighing two explanations", rate=0.1)
    chains.retune()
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
