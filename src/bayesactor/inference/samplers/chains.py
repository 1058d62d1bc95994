"""Four Markov chains that share their coordinates and their tuning."""

from typing import Any

import jax
import numpy as np

from bayesactor.compiled import on_device, run
from bayesactor.inference.coefficients import Draws
from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.coreset import build_coreset, first_size
from bayesactor.inference.samplers.density import Landscape, Position, State
from bayesactor.inference.samplers.landscape import lay_out, with_coreset
from bayesactor.inference.samplers.pilot import Pilot
from bayesactor.inference.samplers.sliding import Lines
from bayesactor.inference.samplers.transitions import (
    ALONE,
    CHUNK,
    JOINT,
    LOOSE,
    SWEEPS,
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
MOST_KEPT = 1500  # draws of a chain; one that needs more is so slow that thinning loses little
_CORESET_DRAWS = 4  # for each point of a coreset
_ACCEPTANCE = {"auto": 0.8, "nuts": 0.93}
_LEARNING = 0.2  # share of a run in which rich proposals still miss the posterior's arms
_REMEMBERED = 15  # chunks whose trace is kept for tuning


class Chains:
    land: Landscape
    metric: Metric
    order: np.ndarray  # of the latest trajectories' kinds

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
        self.coreset_size = first_size(target)
        self.jointly = True  # whether sampling has joint trajectories; tuning always does
        self.easy = False  # whether jumps come so easily that sampling needs only half the sweeps
        self.spanning = False  # whether the bridge leads to a known mode, and so stays
        self.records: list[Record] = []
        self.traces: list[list[Trace]] = [[] for _ in range(CHAINS)]
        self.use_pilot(pilot, np.zeros(len(pilot.main.b), bool))
        centre, root = np.append(pilot.effects, pilot.log_spreads), self.metric.roots.population
        self.bridge = Bridge.none(len(root))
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
    def settled(self) -> Record:
        first = int(self.history.b.shape[1] * _LEARNING * self.proposals.rich)
        return Record(*(part[:, first:] for part in self.history))

    @property
    def trace(self) -> Trace:
        return self.latest(_REMEMBERED * CHUNK)

    @property
    def draws(self) -> Draws:
        return self.spaced(MOST_KEPT)

    def spaced(self, count: int) -> Draws:
        """At most so many of each chain's settled draws, by their weights."""
        history, subjects = self.settled, len(self.pilot.main.b)
        count, passed = min(count, history.b.shape[1]), history.weight.cumsum(1, dtype=float)
        shares = (np.arange(count) + 0.5) / count
        places = np.arange(CHAINS)[:, None], [own.searchsorted(shares * own[-1]) for own in passed]
        population = history.population[places].astype(float)
        b = history.b[:, :, :subjects][places].astype(float)
        return Draws(b, *np.split(population, [len(self.pilot.effects)], axis=-1))

    def latest(self, count: int) -> Trace:
        """Of at most so many transitions, as (chain, draw, ...)."""
        return _stacked([_joined(own[-count // CHUNK :], axis=0) for own in self.traces])

    def use_pilot(self, pilot: Pilot, plain: np.ndarray) -> None:
        """The `plain` subjects get no shears. If all are, sweeps do the work, and some slide."""
        self.pilot = pilot
        self.land, self.proposals = lay_out(self.target, pilot, plain)
        self.lines = Lines.still(self.land) if plain.all() else None
        self.carrying: np.ndarray | None = None  # as in a landscape
        self.refit_coreset()
        count, size = self.land.chart.centre.shape
        own = np.tile(np.eye(size), (count, 1, 1))
        root = 0.6 * np.linalg.cholesky(pilot.covariance)
        self.metric = Metric(Position(root, own), 0 * root, np.full(count + 2, 2.0))

    def refit_coreset(self) -> None:
        count = _CORESET_DRAWS * self.coreset_size
        draws = [self.pilot.draws(self.target, count // 4 if self.records else count, self.rng)]
        draws += [self.draws.thinned(count)] if self.records else []
        draws += [self.pilot.probes(self.target)]
        self.coreset = build_coreset(self.target, _joined(draws, axis=0), self.coreset_size)
        self.land = with_coreset(self.land, self.target, self.coreset)

    def discard(self) -> None:
        self.records, self.traces = [], [[] for _ in range(CHAINS)]

    def extend(self, count: int, stage: str, rate: float = 0, shares: Any = (0, 1)) -> None:
        """At least `count` more draws in each chain, over which the stage passes these shares."""
        chunks, done = -(-count // CHUNK), []
        kernel = Kernel(self.target.model, self.sampler)
        self.order = self._order(self.jointly or rate > 0)
        sweeps = SWEEPS + 1 if self.lines else 1 if self.easy and not rate else SWEEPS
        tuning = Tuning(
            self.metric, *map(np.array, (self.acceptance, float(rate), self.order, sweeps))
        )
        land = self.proposals.within(self.land)._replace(carrying=self.carrying, bridge=self.bridge)
        fixed = on_device(kernel, (land, tuning))

        def run_chain(chain: int) -> Record:
            def run_chunk(_: int) -> Record:
                noise = Noise.draw(land, self.lines, self.streams[chain])
                start = (self.states[chain], self.log_steps[chain], noise)
                end, record, trace = run(advance, kernel, *fixed, *start)
                self.states[chain] = State(*(part.astype(float) for part in end))
                self.log_steps[chain] = trace.log_steps[-1]
                self.traces[chain] = [*self.traces[chain][1 - _REMEMBERED :], trace]
                done.append(chain)
                self.progress(stage, np.interp(len(done), (0, CHAINS * chunks), shares))
                return record

            return _joined([in_parallel(run_chunk, [n])[0] for n in range(chunks)], axis=0)

        self.records.append(_stacked(in_parallel(run_chain, range(CHAINS))))

    def _order(self, jointly: bool) -> np.ndarray:
        first = [ALONE, LOOSE] if jointly and self.metric.loose.any() else [ALONE] * 2
        second = JOINT if jointly else LOOSE
        only_joint = self.sampler == "nuts" or (self.spanning and jointly)
        order = [JOINT] if only_joint else [first[0], second, first[1], second]
        return np.resize(order, 2 * CHUNK)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.stack(parts), *trees)


def _joined(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=axis), *trees)
