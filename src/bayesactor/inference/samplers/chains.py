"""Four Markov chains that share their tuning."""

from dataclasses import replace

import os
import jax
import numpy as np

from bayesactor.actor.model import Model
from bayesactor.compiled import run
from bayesactor.inference.design import Draws
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.landscape import lay_out, with_coreset
from bayesactor.inference.samplers.pilot import Pilot, pilot_at
from bayesactor.inference.samplers.transitions import (
    CANDIDATES,
    CHUNK,
    TAIL_DEGREES,
    Noise,
    Position,
    Record,
    Tuning,
    advance,
    locate,
)
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import Progress
from bayesactor.jobs.threads import in_parallel

CHAINS = 4
_CORESET_DRAWS = 4  # for each point of a coreset


class Chains:
    def __init__(
        self, target: Target, pilot: Pilot, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.target, self.rng, self.progress = target, rng, progress
        self.streams, self.coreset_size = rng.spawn(CHAINS), 32 if np.diff(target.points.starts).max() < 400 else 64
        self.records: list[Record] = []
        self._use_pilot(pilot)
        centre, root = np.append(pilot.effects, pilot.log_spreads), self.tuning.population_root
        self.positions = [
            Position(centre + root @ rng.normal(size=len(root)), rng.normal(size=self.land.chart.centre.shape))
            for _ in range(CHAINS)
        ]
        self.log_steps = np.full(CHAINS, np.log(0.1))

    def _use_pilot(self, pilot: Pilot) -> None:
        self.pilot, self.land = pilot, lay_out(self.target, pilot)
        self.refit_coreset(self.coreset_size)
        count, size = self.land.chart.centre.shape
        roots = 0.6 * np.linalg.cholesky(pilot.covariance), np.tile(np.eye(size), (count, 1, 1))
        self.tuning = Tuning(*roots, np.float64(0.8), np.float64(0), np.float64(2))

    def _recentre(self, search: bool) -> None:
        """New coordinates around where the chains now are."""
        history, draws = self.history, self.draws
        later = draws.take((slice(None), slice(draws.b.shape[1] // 2, None)))
        self._use_pilot(pilot_at(self.target, Draws(*(part.mean(axis=(0, 1)) for part in later)), search))
        bare = self.land._replace(proposals=self.land.chart, proposal_weight=None, trials=None, weight=None)._replace(proposals=None)
        last = zip(history.b[:, -1], history.effects[:, -1], history.log_spreads[:, -1], strict=True)
        self.positions = [run(locate, self.target.model, bare, *draw)[0] for draw in last]
        self.records = []

    @property
    def history(self) -> Record:
        """Everything since the last tuning, as (chain, draw, ...)."""
        self.records = [jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *self.records)]
        return self.records[0]

    @property
    def draws(self) -> Draws:
        history = self.history
        return Draws(history.b[:, :, : len(self.pilot.main.b)], history.effects, history.log_spreads)

    def warm_up(self) -> None:
        for search in (False, True):
            self.extend(CHUNK, "Warming up", rate=0.7)
            self._recentre(search)
            if os.environ.get('LONG'): print(self.pilot.effects.round(2), self.pilot.log_spreads.round(2), np.exp(self.log_steps).round(2))
        for rate in (0.5, 0.3):
            self.extend(2 * CHUNK, "Warming up", rate)
            self.refit_coreset(self.coreset_size)
            self._adapt_metric()
            self.tuning = self.tuning._replace(length=np.float64(3))
        self.tuning = self.tuning._replace(acceptance=np.float64(os.environ.get('ACC',.85)), length=np.float64(os.environ.get('LEN',4)))
        self._settle_step()

    def retune(self, acceptance: float) -> None:
        """Use the draws so far as further warm-up."""
        self._adapt_metric()
        self.tuning = self.tuning._replace(acceptance=np.float64(acceptance))
        self._settle_step()

    def use_model(self, model: Model) -> None:
        self.target = replace(self.target, model=model)

    def refit_coreset(self, size: int) -> None:
        count = _CORESET_DRAWS * size
        draws = self.pilot.draws(self.target, count // 4 if self.records else count, self.rng)
        if self.records:
            draws = Draws(*map(np.concatenate, zip(draws, self.draws.thinned(count), strict=True)))
        self.coreset_size, self.coreset = size, build_coreset(self.target, draws, size)
        self.land = with_coreset(self.land, self.target, self.coreset)

    def extend(self, count: int, stage: str, rate: float = 0) -> None:
        """At least `count` more draws in each chain."""
        chunks, done = -(-count // CHUNK), []
        with jax.enable_x64():
            land, tuning = jax.device_put((self.land, self.tuning._replace(rate=np.float64(rate))))

        def run_chain(chain: int) -> Record:
            records = []
            for _ in range(chunks):
                state = (self.positions[chain], self.log_steps[chain], self._noise(chain))
                record = run(advance, self.target.model, land, tuning, *state)
                self.positions[chain] = Position(*(part[-1] for part in record.position))
                self.log_steps[chain] = record.log_step[-1]
                records.append(record)
                done.append(chain)
                self.progress(stage, len(done) / (CHAINS * chunks))
            return jax.tree.map(lambda *parts: np.concatenate(parts), *records)

        by_chain = in_parallel(run_chain, range(CHAINS))
        self.records.append(jax.tree.map(lambda *parts: np.stack(parts), *by_chain))

    def _settle_step(self) -> None:
        self.extend(CHUNK, "Warming up", rate=0.5)
        self.log_steps[:] = self.history.log_step[:, CHUNK // 3 :].mean()
        self.records = []

    def _adapt_metric(self) -> None:
        history, tuning = self.history, self.tuning
        self.tuning = tuning._replace(
            population_root=_better_root(
                tuning.population_root, history.position.population, history.gradient.population
            ),
            subject_root=_better_root(tuning.subject_root, history.position.z, history.gradient.z),
        )
        self.records = []

    def _noise(self, chain: int) -> Noise:
        rng, weights = self.streams[chain], self.land.proposal_weight
        shape = (CHUNK, CANDIDATES + 1, weights.shape[1])
        component = (rng.random(shape)[..., None] > weights.cumsum(axis=0)[:-1].T).sum(axis=-1)
        z = rng.normal(size=(*shape, self.land.chart.centre.shape[1]))
        z /= np.sqrt(rng.chisquare(TAIL_DEGREES, shape) / TAIL_DEGREES)[..., None]
        key = rng.integers(2**32, size=(CHUNK, 2), dtype=np.uint32)
        return Noise(key, component, z, rng.gumbel(size=shape), rng.uniform(0.5, 1.5, CHUNK))


def _better_root(root: np.ndarray, positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The geometric mean of the positions' covariance and the inverse of the gradients'.

    For a Gaussian that is exact after very few draws (Seyboldt's Fisher adaptation).
    """

    def covariance(draws: np.ndarray) -> np.ndarray:
        centred = np.moveaxis(draws - draws.mean(axis=(0, 1)), (0, 1), (-2, -1))
        flat = centred.reshape(*centred.shape[:-2], draws.shape[0] * draws.shape[1])
        return (flat @ flat.swapaxes(-1, -2) + 5 * np.eye(root.shape[-1])) / (flat.shape[-1] + 5)

    whitened = (np.linalg.inv(root) @ positions[..., None])[..., 0]
    stiff = np.linalg.cholesky(covariance(gradients))
    sizes, rotation = np.linalg.eigh(stiff.swapaxes(-1, -2) @ covariance(whitened) @ stiff)
    return root @ np.linalg.inv(stiff.swapaxes(-1, -2)) @ (rotation * sizes[..., None, :] ** 0.25)
