"""When the chains run and when they learn: warming up, tuning again, and sampling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesactor.actor.model import Model
from bayesactor.inference.samplers.adaptation import adapted, joint_pays
from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.carrying import carrying_pays, carrying_root
from bayesactor.inference.samplers.chains import Chains
from bayesactor.inference.samplers.landscape import straighten
from bayesactor.inference.samplers.pilot import pilot_at
from bayesactor.inference.samplers.transitions import CHUNK, JOINT


def warm_up(chains: Chains, unless: Callable[[Chains], bool] = lambda _: False) -> bool:
    """Whether it was finished; `unless` is asked after each stage."""
    recentred = [(CHUNK, 0.8, partial(_recentre, search=search)) for search in (False, True)]
    stages = [(2 * CHUNK, 0.6, _adapt), (3 * CHUNK, 0.3, retune)]
    for count, rate, then in recentred * bool(chains.pilot.effects.size) + stages:
        _tune(chains, count, rate)
        if unless(chains):
            return False
        then(chains)
    return not unless(chains)


def retune(chains: Chains) -> None:
    """Use the draws so far as further warm-up."""
    if JOINT not in chains.order:  # adapting needs the joint trajectories' gradients
        _tune(chains, 4 * CHUNK)
    chains.refit_coreset()
    _adapt(chains)
    if chains.carrying is not None:
        chains.carrying = _carrying_root(chains)
    earlier = chains.history.population
    _tune(chains, 2 * CHUNK)
    chains.log_steps[:] = np.median(chains.trace.log_steps[:, CHUNK // 2 :], axis=(0, 1))
    _learn_proposals(chains)
    _rescue(chains, 2 * CHUNK)
    chains.jointly = _joint_pays(chains, earlier)


def change_model(chains: Chains, model: Model) -> None:
    thinner_walls = model.double > chains.target.model.double
    chains.target = replace(chains.target, model=model)
    if thinner_walls:
        _recentre(chains, search=True, for_jumps=not chains.jointly)
        _tune(chains, 4 * CHUNK)
    retune(chains)


def start_over(chains: Chains) -> None:
    """A longer warm-up, in coordinates around where the chains now are."""
    population = np.concatenate(chains.history.population)
    if population.size and carrying_pays(chains.land, root := _carrying_root(chains), population):
        chains.carrying = root
    _recentre(chains, search=True, for_jumps=not chains.jointly)
    for count in (4 * CHUNK, 8 * CHUNK):
        _tune(chains, count)
        retune(chains)


def sample(chains: Chains, count: int) -> None:
    """More draws. Jumps learn along the way, so that no chain stays long in a new mode."""
    have = first = chains.history.b.shape[1] if chains.records else 0
    if have:  # a longer run shows better how far the population ranges
        chains.jointly |= _joint_pays(chains, chains.history.population)
        chains.bridge = Bridge.over(chains.history.population, chains.history.weight)
    while have < first + count:
        more = CHUNK * min(-((have - first - count) // CHUNK), max(3, have // (20 * CHUNK)))
        shares = (np.array([have, have + more]) - first) / count
        chains.extend(more, "Sampling", shares=shares.clip(max=1))
        if (have + more).bit_length() > max(6, have.bit_length()):
            _learn_proposals(chains)
        _rescue(chains, more)
        have += more


def _tune(chains: Chains, count: int, rate: float = 0.3) -> None:
    chains.discard()
    chains.extend(count, "Warming up", rate)


def _recentre(chains: Chains, search: bool, for_jumps: bool = False) -> None:
    later = chains.draws.take(np.s_[:, CHUNK // 2 :])
    pilot = pilot_at(chains.target, later.mean(), search)
    # Shears suit one mode and distort any other. Only joint trajectories cannot do without.
    stuck = np.isin(np.arange(len(pilot.main.b)), list(chains.proposals.rescuing))
    chains.use_pilot(pilot, for_jumps & (stuck | (pilot.rival_weight > 0)))
    given = chains.target, chains.land.bend, chains.land.cells
    chains.states = [state._replace(u=straighten(*given, state.b)) for state in chains.states]


def _adapt(chains: Chains) -> None:
    _learn_proposals(chains)
    chains.land, chains.metric = adapted(chains.land, chains.metric, chains.trace)


def _carrying_root(chains: Chains) -> np.ndarray:
    draws = (np.concatenate(part) for part in chains.history[:2])
    return carrying_root(chains.target.model, chains.land, *draws)


def _learn_proposals(chains: Chains) -> None:
    visited = chains.trace.visited
    population = chains.history.population[:, -visited.shape[1] :].astype(float)
    points = visited.reshape(-1, *visited.shape[3:])
    chains.proposals.learn(chains.land, points, np.concatenate(population), chains.rng)


def _rescue(chains: Chains, count: int) -> None:
    """From the places where the last so many transitions were stuck."""
    new = chains.latest(count)
    places = np.concatenate(new.visited[:, :, -1]).astype(float)
    chains.proposals.remember(places, np.concatenate(new.stuck), chains.rng)


def _joint_pays(chains: Chains, population: np.ndarray) -> bool:
    step, flat = np.exp(chains.log_steps[0, -1]), np.concatenate(population)
    return not flat.size or joint_pays(chains.land, chains.metric, flat, step)
