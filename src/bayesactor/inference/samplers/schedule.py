"""When the chains run and when they learn: warming up, tuning again, and sampling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesactor.actor.model import Model
from bayesactor.inference.coefficients import evenly
from bayesactor.inference.samplers.adaptation import adapted, joint_pays
from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.carrying import carrying_pays, carrying_root
from bayesactor.inference.samplers.chains import MOST_KEPT, Chains
from bayesactor.inference.samplers.landscape import straighten
from bayesactor.inference.samplers.pilot import Pilot, pilot_at
from bayesactor.inference.samplers.prospecting import BentSurface, prospect
from bayesactor.inference.samplers.sliding import Lines, slowness
from bayesactor.inference.samplers.transitions import CHUNK, JOINT

_MANY_SUBJECTS = 40  # with fewer, joint trajectories or shears carry a fit
_MANY_PLAIN = 1 / 3  # of the subjects; then the others' shears are not worth their time
_RARELY = 0.035  # share of transitions in which all of a subject's jumps fail
_RICH_LESSONS = 6  # times that rich proposals learn while a run doubles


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
    _prospect_if_intricate(chains)
    chains.jointly = _joint_pays(chains, earlier)
    stuck = chains.trace.stuck[..., : len(chains.pilot.main.b)].mean()
    chains.easy = chains.jointly and chains.carrying is None and bool(stuck < _RARELY)


def change_model(chains: Chains, model: Model) -> None:
    thinner_walls = model.double > chains.target.model.double
    chains.target = replace(chains.target, model=model)
    if thinner_walls:
        _recentre(chains, search=True, late=True)
        _tune(chains, 4 * CHUNK)
    retune(chains)


def start_over(chains: Chains) -> None:
    """A longer warm-up, in coordinates around where the chains now are."""
    if chains.proposals.rich:  # new coordinates would gain nothing, and lose the modes found
        retune(chains)
        return
    _recentre(chains, search=True, late=True)
    population = np.concatenate(chains.history.population)
    if population.size and not chains.proposals.rich:
        root = _carrying_root(chains)
        chains.carrying = root if carrying_pays(chains.land, root, population) else None
    for count in (4 * CHUNK, 8 * CHUNK):
        _tune(chains, count)
        retune(chains)


def span(chains: Chains, bridge: Bridge) -> None:
    """Tune the chains to both ends of a bridge that stays."""
    chains.bridge, chains.spanning = bridge, True
    for _ in range(2):
        _tune(chains, 15 * CHUNK)
        retune(chains)
    chains.discard()


def sample(chains: Chains, count: int) -> None:
    """More draws. Jumps learn along the way, so that no chain stays long in a new mode."""
    have = first = chains.history.b.shape[1] if chains.records else 0
    if have:  # a longer run shows better how far the population ranges
        chains.jointly |= _joint_pays(chains, chains.history.population)
        if not chains.spanning:
            chains.bridge = Bridge.over(chains.settled.population, chains.settled.weight)
        _prospect_if_intricate(chains)
    while have < first + count:
        more = CHUNK * min(-((have - first - count) // CHUNK), max(3, have // (60 * CHUNK)))
        shares = (np.array([have, have + more]) - first) / count
        chains.extend(more, "Sampling", shares=shares.clip(max=1))
        lessons = _RICH_LESSONS if chains.proposals.rich else 1
        before, after = (int(lessons * np.log2(max(own, 32))) for own in (have, have + more))
        if after > before:
            _learn_proposals(chains)
        _rescue(chains, more)
        have += more


def _tune(chains: Chains, count: int, rate: float = 0.3) -> None:
    chains.discard()
    chains.extend(count, "Warming up", rate)


def _recentre(chains: Chains, search: bool, late: bool = False) -> None:
    later = chains.draws.take(np.s_[:, CHUNK // 2 :])
    pilot = pilot_at(chains.target, later.mean(), search)
    plain = _better_plain(chains, pilot) if late else np.zeros(len(pilot.main.b), bool)
    chains.use_pilot(pilot, plain)
    given = chains.target, chains.land.bend, chains.land.cells
    chains.states = [state._replace(u=straighten(*given, state.b)) for state in chains.states]


def _better_plain(chains: Chains, pilot: Pilot) -> np.ndarray:
    """Who goes without shears. They suit one mode, and distort any other."""
    target, count = chains.target, len(pilot.main.b)
    stuck = np.isin(np.arange(count), list(chains.proposals.rescuing))
    plain = (stuck | (pilot.rival_weight > 0)) & (not chains.jointly)
    if count < _MANY_SUBJECTS or not pilot.effects.size:
        return plain
    slowest = target.design.names[slowness(chains.land, chains.settled.population).argmax()]
    return plain | (slowest == "sigma_r" or plain.mean() > _MANY_PLAIN or chains.proposals.rich)


def _adapt(chains: Chains) -> None:
    _learn_proposals(chains)
    chains.land, chains.metric = adapted(chains.land, chains.metric, chains.trace)


def _carrying_root(chains: Chains) -> np.ndarray:
    draws = (np.concatenate(part) for part in chains.history[:2])
    return carrying_root(chains.target.model, chains.land, *draws)


def _learn_proposals(chains: Chains) -> None:
    visited, history = chains.trace.visited, chains.history
    earlier = history.u[:, : -visited.shape[1]]
    earlier = np.concatenate(earlier[:, evenly(earlier.shape[1], MOST_KEPT)])
    points = np.concatenate([earlier, visited.reshape(-1, *visited.shape[3:])])
    population = np.concatenate(history.population)
    chains.proposals.learn(chains.land, points, population, chains.rng)
    if chains.lines:
        chains.lines = Lines.of(chains.land, chains.settled.population, points)


def _prospect_if_intricate(chains: Chains) -> None:
    """Subjects then have many modes, or thin ones on the wall, which the pilot cannot see."""
    if chains.proposals.rich or chains.target.model.kinked:
        _, effects, log_spreads = chains.draws.mean()
        surface = BentSurface(
            chains.coreset.within(chains.target), effects, log_spreads, chains.land
        )
        prospect(surface, chains.proposals, chains.rng)


def _rescue(chains: Chains, count: int) -> None:
    """From the places where the last so many transitions were stuck."""
    new = chains.latest(count)
    places = np.concatenate(new.visited[:, :, -1]).astype(float)
    again = new.stuck & np.roll(new.stuck, 1, axis=1)  # a single failure is mostly chance
    chains.proposals.rescue(places, np.concatenate(again), chains.rng)


def _joint_pays(chains: Chains, population: np.ndarray) -> bool:
    step, flat = np.exp(chains.log_steps[0, -1]), np.concatenate(population)
    return not flat.size or joint_pays(chains.land, chains.metric, flat, step)
