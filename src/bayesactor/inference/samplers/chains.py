"""Four Markov chains that share their coordinates and their tuning."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesactor.actor.model import Model
from bayesactor.compiled import on_device, run
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.samplers.adaptation import adapted, joint_pays
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.density import Landscape, Position, State
from bayesactor.inference.samplers.landscape import lay_out, straighten, with_coreset
from bayesactor.inference.samplers.pilot import Pilot, pilot_at
from bayesactor.inference.samplers.transitions import (
    ALONE,
    CHUNK,
    JOINT,
    LOOSE,
    Kernel,
    Metric,
    Noise,
    Record,
    Trace,
    Tuning,
    advance,
)
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import Progress
from bayesactor.jobs.threads import in_parallel

CHAINS = 4
_CORESET_DRAWS = 4  # for each point of a coreset
_ACCEPTANCE = {"auto": 0.8, "nuts": 0.93}
_FEW_CELLS = {"line": 64, "other": 16}  # up to which slow compiling does not pay
_REMEMBERED = 15  # chunks whose trace is kept for tuning


class Chains:
    land: Landscape
    metric: Metric

    def __init__(
        self,
        target: Target,
        pilot: Pilot,
        sampler: str,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.target, self.sampler, self.rng, self.progress = target, sampler, rng, progress
        self.streams, self.acceptance = rng.spawn(CHAINS), _ACCEPTANCE[sampler]
        self.coreset_size = 16 if np.diff(target.points.starts).max() <= 40 else 32
        self.jointly = self.needs_joint = True
        self.records: list[Record] = []
        self.traces: list[list[Trace]] = [[] for _ in range(CHAINS)]
        self._use_pilot(pilot, np.zeros(len(pilot.main.b), bool))
        centre, root = np.append(pilot.effects, pilot.log_spreads), self.metric.roots.population
        u, b = self.land.chart.centre, self.land.bend.centre
        self.states = [
            State(centre + root @ rng.normal(size=len(root)), u, b, u[:, 0]) for _ in range(CHAINS)
        ]
        self.log_steps = np.log(np.tile([*[0.15] * len(u), 0.7, 0.15], (CHAINS, 1)))

    @property
    def history(self) -> Record:
        """Everything since the last tuning, as (chain, draw, ...)."""
        if len(self.records) > 1:
            self.records = [_joined(self.records, axis=1)]
        return self.records[0]

    @property
    def trace(self) -> Trace:
        """The same for the latest transitions."""
        return _stacked([_joined(own, axis=0) for own in self.traces])

    @property
    def draws(self) -> Draws:
        history, subjects = self.history, len(self.pilot.main.b)
        population = np.split(history.population.astype(float), [len(self.pilot.effects)], axis=-1)
        return Draws(history.b[:, :, :subjects].astype(float), *population)

    def warm_up(self, unless: Callable[["Chains"], bool] = lambda _: False) -> bool:
        """Whether it was finished; `unless` is asked after each stage."""
        recentred = [(CHUNK, 0.8, partial(self._recentre, search)) for search in (False, True)]
        stages = [(2 * CHUNK, 0.6, self._adapt), (3 * CHUNK, 0.3, self.retune)]
        for count, rate, then in recentred * bool(self.pilot.effects.size) + stages:
            self._tune(count, rate)
            if unless(self):
                return False
            then()
        return not unless(self)

    def retune(self) -> None:
        """Use the draws so far as further warm-up."""
        if not self.jointly:  # adapting needs the joint trajectories' gradients
            self._tune(4 * CHUNK, rate=0.3)
        self.refit_coreset(self.coreset_size)
        self._adapt()
        population = np.concatenate(self.history.population)
        self._tune(2 * CHUNK, rate=0.3)
        self.log_steps[:] = np.median(self.trace.log_steps[:, CHUNK // 2 :], axis=(0, 1))
        self.learn_proposals()
        self._rescue(2 * CHUNK)
        self.needs_joint = self._joint_pays(population)

    def start_over(self) -> None:
        """A longer warm-up, in coordinates around where the chains now are."""
        self._recentre(search=True, for_jumps=not self.needs_joint)
        for count in (4 * CHUNK, 8 * CHUNK):
            self._tune(count, rate=0.3)
            self.retune()

    def sample(self, count: int) -> None:
        """More draws. Jumps learn along the way, so that no chain stays long in a new mode."""
        have = first = self.history.b.shape[1] if self.records else 0
        if have:  # a longer run shows better how far the population ranges
            self.needs_joint |= self._joint_pays(np.concatenate(self.history.population))
        self.jointly = self.needs_joint
        while have < first + count:
            more = CHUNK * min(-((have - first - count) // CHUNK), max(3, have // (20 * CHUNK)))
            shares = (np.array([have, have + more]) - first) / count
            self.extend(more, "Sampling", shares=shares.clip(max=1))
            if (have + more).bit_length() > max(6, have.bit_length()):
                self.learn_proposals()
            self._rescue(more)
            have += more

    def learn_proposals(self) -> None:
        visited = self.trace.visited
        population = self.history.population[:, -visited.shape[1] :].astype(float)
        points = visited.reshape(-1, *visited.shape[3:])
        self.proposals.learn(self.land, points, np.concatenate(population), self.rng)
        self.land = self.proposals.learned(self.land)

    def _rescue(self, count: int) -> None:
        """From the places where the last so many transitions were stuck."""
        new = _joined([one for own in self.traces for one in own[-count // CHUNK :]], axis=0)
        self.proposals.remember(new.visited[:, -1].astype(float), new.stuck, self.rng)
        self.land = self.proposals.learned(self.land)

    def use_model(self, model: Model) -> None:
        self.target = replace(self.target, model=model)

    def refit_coreset(self, size: int) -> None:
        count = _CORESET_DRAWS * size
        draws = self.pilot.draws(self.target, count // 4 if self.records else count, self.rng)
        if self.records:
            draws = _joined([draws, self.draws.thinned(count)], axis=0)
        self.coreset_size, self.coreset = size, build_coreset(self.target, draws, size)
        self.land = with_coreset(self.land, self.target, self.coreset)

    def discard(self) -> None:
        self.records, self.traces = [], [[] for _ in range(CHAINS)]

    def extend(self, count: int, stage: str, rate: float = 0, shares: Any = (0, 1)) -> None:
        """At least `count` more draws in each chain, over which the stage passes these shares."""
        chunks, done = -(-count // CHUNK), []
        kernel = Kernel(self.target.model, self.sampler)
        hot = len(self.land.weight) > _FEW_CELLS.get(kernel.model.table, _FEW_CELLS["other"])
        tuning = Tuning(
            self.metric, np.array(self.acceptance), np.array(float(rate)), self._order()
        )
        fixed = on_device(kernel, (self.land, tuning))

        def run_chain(chain: int) -> Record:
            def run_chunk(_: int) -> Record:
                noise = Noise.draw(self.land, self.streams[chain])
                start = (self.states[chain], self.log_steps[chain], noise)
                end, record, trace = run(advance, kernel, *fixed, *start, hot=hot)
                self.states[chain] = State(*(part.astype(float) for part in end))
                self.log_steps[chain] = trace.log_steps[-1]
                self.traces[chain] = [*self.traces[chain][1 - _REMEMBERED :], trace]
                done.append(chain)
                self.progress(stage, np.interp(len(done), (0, CHAINS * chunks), shares))
                return record

            return _joined([in_parallel(run_chunk, [n])[0] for n in range(chunks)], axis=0)

        self.records.append(_stacked(in_parallel(run_chain, range(CHAINS))))

    def _joint_pays(self, population: np.ndarray) -> bool:
        step = np.exp(self.log_steps[0, -1])
        return not population.size or joint_pays(self.land, self.metric, population, step)

    def _order(self) -> np.ndarray:
        first = [ALONE, LOOSE] if self.jointly and self.metric.loose.any() else [ALONE] * 2
        second = JOINT if self.jointly else LOOSE
        order = [JOINT] if self.sampler == "nuts" else [first[0], second, first[1], second]
        return np.resize(order, 2 * CHUNK)

    def _tune(self, count: int, rate: float) -> None:
        self.discard()
        self.jointly = True
        self.extend(count, "Warming up", rate)

    def _use_pilot(self, pilot: Pilot, plain: np.ndarray) -> None:
        self.pilot = pilot
        self.land, self.proposals = lay_out(self.target, pilot, plain)
        self.refit_coreset(self.coreset_size)
        count, size = self.land.chart.centre.shape
        own = np.tile(np.eye(size), (count, 1, 1))
        root = 0.6 * np.linalg.cholesky(pilot.covariance)
        self.metric = Metric(Position(root, own), 0 * root, np.full(count + 2, 2.0))

    def _recentre(self, search: bool, for_jumps: bool = False) -> None:
        later = self.draws.take(np.s_[:, CHUNK // 2 :])
        pilot = pilot_at(self.target, later.mean(), search)
        # Shears suit one mode and distort any other. Only joint trajectories cannot do without.
        stuck = np.isin(np.arange(len(pilot.main.b)), list(self.proposals.rescuing))
        self._use_pilot(pilot, for_jumps & (stuck | (pilot.rival_weight > 0)))
        given = self.target, self.land.bend, self.land.cells
        self.states = [s._replace(u=straighten(*given, s.b)) for s in self.states]

    def _adapt(self) -> None:
        self.learn_proposals()
        self.land, self.metric = adapted(self.land, self.metric, self.trace)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.stack(parts), *trees)


def _joined(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=axis), *trees)
