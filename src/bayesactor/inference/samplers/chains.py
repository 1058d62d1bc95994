"""Four Markov chains that share their coordinates and their tuning."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bayesactor.actor.model import Model
from bayesactor.compiled import run
from bayesactor.inference.design import Draws
from bayesactor.inference.samplers.coreset import build_coreset
from bayesactor.inference.samplers.landscape import lay_out, position_of, with_coreset
from bayesactor.inference.samplers.pilot import Pilot, pilot_at
from bayesactor.inference.samplers.trajectories import Randomness
from bayesactor.inference.samplers.transitions import (
    CANDIDATES,
    CHUNK,
    POPULATION_STEPS,
    TAIL_DEGREES,
    Landscape,
    Noise,
    Position,
    Record,
    Tuning,
    advance,
)
from bayesactor.inference.target import Target
from bayesactor.jobs.progress import Progress
from bayesactor.jobs.threads import in_parallel

CHAINS = 4
_CORESET_DRAWS = 4  # for each point of a coreset
_ACCEPTANCE = {"auto": 0.82, "nuts": 0.93}


class Chains:
    land: Landscape
    roots: tuple[np.ndarray, np.ndarray]  # of the metric: the population's, and each subject's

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
        largest = np.diff(target.points.starts).max()
        self.coreset_size = 16 if largest <= 40 else 32 if largest <= 400 else 64
        self.records: list[Record] = []
        self._use_pilot(pilot)
        centre, root = np.append(pilot.effects, pilot.log_spreads), self.roots[0]
        shape = self.land.chart.centre.shape
        self.positions = [
            Position(centre + root @ rng.normal(size=len(root)), rng.normal(size=shape))
            for _ in range(CHAINS)
        ]
        self.log_steps = np.full(CHAINS, np.log(0.1))

    @property
    def history(self) -> Record:
        """Everything since the last tuning, as (chain, draw, ...)."""
        if len(self.records) > 1:
            self.records = [_joined(self.records, axis=1)]
        return self.records[0]

    @property
    def draws(self) -> Draws:
        history, subjects = self.history, len(self.pilot.main.b)
        return Draws(history.b[:, :, :subjects], history.effects, history.log_spreads)

    def warm_up(self) -> None:
        for search in (False, True) if self.pilot.effects.size else ():
            self._tune(CHUNK, rate=0.7)
            self._recentre(search)
        self._tune(CHUNK, rate=0.6)
        self._adapt_metric()
        self._tune(2 * CHUNK, rate=0.3)
        self.retune()

    def retune(self) -> None:
        """Use the draws so far as further warm-up."""
        self.refit_coreset(self.coreset_size)
        self._adapt_metric()
        self._tune(CHUNK, rate=0.3)
        self.log_steps[:] = self.history.log_step[:, CHUNK // 3 :].mean()

    def start_over(self) -> None:
        """A longer warm-up, in coordinates around where the chains now are."""
        self._recentre(search=True)
        for count in (2 * CHUNK, 4 * CHUNK):
            self._tune(count, rate=0.3)
            self.retune()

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
        self.records = []

    def extend(self, count: int, stage: str = "Sampling", rate: float = 0) -> None:
        """At least `count` more draws in each chain."""
        chunks, done = -(-count // CHUNK), []
        tuning = Tuning(*self.roots, *np.array([self.acceptance, rate, self.length]))
        with jax.enable_x64():
            fixed = jax.device_put((self.land, tuning))

        def run_chain(chain: int) -> Record:
            def run_chunk(_: int) -> Record:
                state = (self.positions[chain], self.log_steps[chain], self._noise(chain))
                static = (self.target.model, self.sampler)
                self.positions[chain], record = run(advance, static, *fixed, *state)
                self.log_steps[chain] = record.log_step[-1]
                done.append(chain)
                self.progress(stage, len(done) / (CHAINS * chunks))
                return record

            return _joined([in_parallel(run_chunk, [n])[0] for n in range(chunks)], axis=0)

        record = jax.tree.map(
            lambda *parts: np.stack(parts), *in_parallel(run_chain, range(CHAINS))
        )
        self.records.append(record)

    def _tune(self, count: int, rate: float) -> None:
        self.discard()
        self.extend(count, "Warming up", rate)

    def _use_pilot(self, pilot: Pilot) -> None:
        self.pilot, self.land, self.length = pilot, lay_out(self.target, pilot), 2.0
        self.refit_coreset(self.coreset_size)
        count, size = self.land.chart.centre.shape
        self.roots = (
            0.6 * np.linalg.cholesky(pilot.covariance),
            np.tile(np.eye(size), (count, 1, 1)),
        )

    def _recentre(self, search: bool) -> None:
        history, later = self.history, self.draws.take(np.s_[:, CHUNK // 2 :])
        self._use_pilot(pilot_at(self.target, Draws(*(a.mean(axis=(0, 1)) for a in later)), search))
        last = zip(
            history.b[:, -1], history.effects[:, -1], history.log_spreads[:, -1], strict=True
        )
        self.positions = [position_of(self.target, self.land, *draw)[0] for draw in last]

    def _adapt_metric(self) -> None:
        history = self.history
        (root, sds), (own_roots, own_sds) = map(
            _better_root, self.roots, history.position, history.gradient
        )
        # The population's few wide directions are the slowest, so they get a little more speed,
        # and a trajectory is made long enough to cross them.
        self.roots = root * np.sqrt(sds), own_roots
        self.length = float(np.clip(3 * np.sqrt((sds if sds.size else own_sds).max()), 2, 8))

    def _noise(self, chain: int) -> Noise:
        rng, weights = self.streams[chain], self.land.proposal_weight
        shape = (CHUNK, CANDIDATES + 1, weights.shape[1])
        component = (rng.random(shape)[..., None] > weights.cumsum(axis=0)[:-1].T).sum(axis=-1)
        z = rng.normal(size=(*shape, self.land.chart.centre.shape[1]))
        z /= np.sqrt(rng.chisquare(TAIL_DEGREES, shape) / TAIL_DEGREES)[..., None]
        trajectory = Randomness(
            key=rng.integers(2**32, size=(CHUNK, 2), dtype=np.uint32),
            momentum=rng.normal(size=(CHUNK, sum(part.size for part in self.positions[chain]))),
            jitter=rng.uniform(0.5, 1.5, CHUNK),
            log_uniform=-rng.exponential(size=CHUNK),
        )
        moves, choices = (
            (CHUNK, POPULATION_STEPS, size) for size in self.land.population_parameter.shape
        )
        return Noise(
            trajectory,
            component,
            z,
            rng.gumbel(size=shape),
            rng.normal(size=moves),
            -rng.exponential(size=choices),
        )


def _joined(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=axis), *trees)


def _better_root(
    root: np.ndarray, positions: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The geometric mean of the positions' covariance and the inverse of the gradients'.

    For a Gaussian that is exact after very few draws. Also returns the positions' principal sds
    under the new metric.
    """

    def covariance(draws: np.ndarray) -> np.ndarray:
        centred = np.moveaxis(draws - draws.mean(axis=(0, 1)), (0, 1), (-2, -1))
        flat = centred.reshape(*centred.shape[:-2], draws.shape[0] * draws.shape[1])
        return (flat @ flat.swapaxes(-1, -2) + 5 * np.eye(root.shape[-1])) / (flat.shape[-1] + 5)

    whitened = (np.linalg.inv(root) @ positions[..., None])[..., 0]
    stiff = np.linalg.cholesky(covariance(np.nan_to_num(gradients).clip(-1e4, 1e4))).swapaxes(
        -1, -2
    )
    sizes, rotation = np.linalg.eigh(stiff @ covariance(whitened) @ stiff.swapaxes(-1, -2))
    sds = sizes**0.25
    return root @ np.linalg.inv(stiff) @ (rotation * sds[..., None, :]), sds
