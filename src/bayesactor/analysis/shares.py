"""A cost for each subject, and each cost's share of the population (docs/comparing.md)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesactor.inference.summary import describe

_CHAINS, _WARM_UP, _DRAWS = 40, 100, 200


class CostShares(NamedTuple):
    subjects: pd.DataFrame  # each subject's posterior probability of each cost
    population: pd.DataFrame  # each cost's share, and its chance of being the most common


def cost_shares(scores: pd.DataFrame, equivalents: Callable[[str], list[str]]) -> CostShares:
    """By Gibbs sampling under a flat Dirichlet prior. `scores` has a row for each subject.

    Costs that the design cannot tell apart count as one, under the name of the first.
    """
    groups: dict[str, list[str]] = {}
    for name in scores:
        groups.setdefault(next((g for g in groups if name in equivalents(g)), name), []).append(
            name
        )
    logs = np.array([scores[own].mean(axis=1) for own in groups.values()]).reshape(-1, len(scores))
    evidence = np.exp(logs - logs.max(axis=0, initial=-np.inf)).T
    rng, kept, chances = np.random.default_rng(0), [], 0 * evidence
    share = np.ones((_CHAINS, len(groups)))
    for step in range(_WARM_UP + _DRAWS if groups else 0):
        own = evidence * share[:, None]
        own /= own.sum(axis=-1, keepdims=True)
        share = rng.gamma(1 + rng.multinomial(1, own).sum(axis=1))
        if step >= _WARM_UP:
            kept.append(share / share.sum(axis=1, keepdims=True))
            chances += own.mean(axis=0) / _DRAWS
    population = pd.DataFrame(
        {"model": [*groups], "also": [", ".join(own[1:]) for own in groups.values()]}
    )
    if groups:
        draws = np.array(kept)
        leads = (draws == draws.max(axis=-1, keepdims=True)).mean(axis=(0, 1))
        population = population.assign(**describe(draws), p_most_common=leads)
    return CostShares(pd.DataFrame(chances, scores.index, [*groups]).reset_index(), population)
