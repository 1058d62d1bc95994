"""Better coordinates and a better metric, from the positions and gradients of the chains' draws."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bayesactor.compiled import run_in_batches
from bayesactor.inference.samplers.climbing import Quadratic
from bayesactor.inference.samplers.coordinates import Chart, mean_products, times, usual_variance
from bayesactor.inference.samplers.density import Landscape, Position, State
from bayesactor.inference.samplers.transitions import CHUNK, Metric, Trace
from bayesactor.inference.samplers.transport import Transport

_VAST = 4  # times a gradient's median size
_STIFFEST = 2.0  # sd of a subject's gradient, under its metric
_LOOSE = 2  # times as firmly that subjects at rest hold a parameter
_PAYS = 0.3  # a squared step, times the moves that the population needs to cross its range
_WORTH = 0.7  # of the noise that a transport may leave; any fit lowers it a little by chance


class _Translated(NamedTuple):
    position: Position
    gradient: Position
    by_u: Any
    pulls: Any  # each subject's part in the population's gradient


class _Seen(NamedTuple):
    """Draws and their gradients, which can be translated to any chart and transport."""

    land: Landscape
    population: Any
    gradient: Position
    state: State

    def under(self, land: Landscape) -> _Translated:
        def arguments(at: np.ndarray) -> tuple[Any, ...]:
            draws = jax.tree.map(lambda part: part[at], self[1:])
            return self.land.coordinates, land.coordinates, *draws

        found = run_in_batches(_translate, None, len(self.population), CHUNK, arguments)
        return jax.tree.map(lambda part: np.moveaxis(part, -1, 0), found)


def adapted(land: Landscape, metric: Metric, trace: Trace) -> tuple[Landscape, Metric]:
    """`trace` is of (chain, draw), under this landscape and this metric."""
    position, whitened, start = jax.tree.map(
        lambda part: np.nan_to_num(np.concatenate(part)).clip(-1e4, 1e4).astype(float),
        (trace.position, trace.gradient, trace.start),
    )
    inverses = (np.linalg.inv(root).swapaxes(-1, -2) for root in metric.roots)
    gradient, own_calm = Position(*map(times, inverses, whitened)), _calm(whitened.z)
    roots, loose = metric.roots, metric.loose
    if position.population.size:
        seen = _Seen(land, position.population, gradient, start)
        land = _with_new_coordinates(seen, own_calm)
        position, gradient, *_ = seen.under(land)
        loose = _loose_root(
            land, position.population, seen.under(land.uncoupled).gradient.population
        )
        roots = roots._replace(z=0 * roots.z + np.eye(roots.z.shape[-1]))
    calm = _calm(gradient.population @ roots.population)
    gradient = Position(calm * gradient.population, own_calm * gradient.z)
    (root, sds), (own_roots, own_sds) = map(_better_root, roots, position, gradient)
    # The population's few wide directions are the slowest, so they get a little more speed; a
    # subject's stiffest get less. A trajectory is made long enough to cross the widest.
    slowing = (own_sds / _STIFFEST).clip(1)
    joint = np.clip(3 * np.sqrt((sds if sds.size else own_sds).max()), 2, 8)
    roots = Position(root * np.sqrt(sds), own_roots / slowing[:, None])
    return land, Metric(
        roots, loose, np.append(1.5 * (own_sds * slowing).max(axis=1), [1.5, joint])
    )


def _loose_root(land: Landscape, population: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """For the parameters that can move much farther with the subjects, or not in sweeps."""
    products = mean_products(gradient, _VAST)
    held = np.concatenate(land.firmness(population.mean(axis=0), np))
    loose = np.ix_(*[(held > _LOOSE * products.diagonal()) | ~land.swept] * 2)
    root = 0 * products
    root[loose] = np.linalg.cholesky(np.linalg.inv(products[loose]))
    return root


def joint_pays(land: Landscape, metric: Metric, population: np.ndarray, step: float) -> bool:
    """Whether joint trajectories with this step move the population faster than the other moves."""
    held = np.concatenate(land.firmness(population.mean(axis=0), np))
    reach = land.swept / held + (metric.loose**2).sum(axis=1) / 2
    slowness = np.linalg.eigvalsh(np.atleast_2d(np.cov((population / np.sqrt(reach)).T)))[-1]
    return bool(slowness * step**2 > _PAYS)


def _with_new_coordinates(seen: _Seen, calm: np.ndarray) -> Landscape:
    land, population = seen.land, seen.population
    chart = _refitted(land, population, seen.state.u, calm * seen.under(land).by_u)
    land = land._replace(chart=chart, transport=Transport.none(*land.transport.shift.shape))
    plain = seen.under(land)
    transport = Transport.fitted(*plain.position, plain.gradient.z, plain.pulls, calm)

    def noise(pulls: np.ndarray) -> np.ndarray:
        """How firmly each subject holds the population, against how far that ranges."""
        pulls = pulls - pulls.mean(axis=0)
        return (pulls @ np.atleast_2d(np.cov(population.T)) * pulls).sum(axis=(0, 2))

    moved = seen.under(land._replace(transport=transport))
    helps = (noise(moved.pulls) < _WORTH * noise(plain.pulls))[:, None, None]
    shift, stretch = helps * transport.shift, helps * transport.stretch
    return land._replace(transport=transport._replace(shift=shift, stretch=stretch))


def _calm(gradients: np.ndarray) -> np.ndarray:
    """Factors that cut the rare vast gradients down. Retries deal with those places."""
    sizes = np.linalg.norm(gradients, axis=-1, keepdims=True) + 1e-9
    return (_VAST * np.median(sizes, axis=0) / sizes).clip(max=1)


def _translate(_: None, old: Landscape, new: Landscape, *draws: Any) -> _Translated:
    def pulls(land: Landscape, population: Array, by_z: Array, state: State) -> Array:
        def terms(step: Array) -> Array:
            conditional = land.conditional(population + step)
            priors = land.log_priors(state.b, state.population + step)
            return (priors - by_z * conditional.z(state.u)).sum(axis=-1) + conditional.log_volume

        return jax.jacfwd(terms)(0 * population)

    def one(population: Array, gradient: Position, state: State) -> _Translated:
        before, after = (land.conditional(population) for land in (old, new))
        z, (by_u,) = after.z(state.u), jax.vjp(before.z, state.u)[1](gradient.z)
        (by_z,) = jax.vjp(after.u, z)[1](by_u)
        own = pulls(new, population, by_z, state)
        pull = gradient.population + (own - pulls(old, population, gradient.z, state)).sum(axis=0)
        return _Translated(Position(population, z), Position(pull, by_z), by_u, own)

    return jax.vmap(one, out_axes=-1)(*draws)


def _refitted(land: Landscape, population: np.ndarray, u: np.ndarray, by_u: np.ndarray) -> Chart:
    """Each subject's Gaussian stand-in, by regressing its likelihood's gradient on u."""
    mean, variance = land.hierarchy.moments(*land.parts(population))
    slope, centre, usual = by_u + (u - mean) / variance, u.mean(axis=0), usual_variance(variance)
    sd = np.sqrt(usual)[..., None]
    offset, change = np.moveaxis(u - centre, 0, -1) / sd, np.moveaxis(slope, 0, -1) * sd
    # Along the draws' principal axes, least squares with a symmetric matrix have a closed form.
    sizes, axes = np.linalg.eigh(offset @ offset.swapaxes(1, 2))
    products = axes.swapaxes(1, 2) @ offset @ change.swapaxes(1, 2) @ axes
    curvature = -(products + products.swapaxes(1, 2)) / (sizes[..., None] + sizes[:, None] + 1e-9)
    curvature = axes / sd @ curvature @ (axes / sd).swapaxes(1, 2)
    return Chart.of(Quadratic(centre, np.zeros(len(centre)), slope.mean(axis=0), curvature), usual)


def _better_root(
    root: np.ndarray, positions: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The geometric mean of the positions' covariance and the inverse of the gradients'.

    For a Gaussian that is exact after very few draws. Also returns the positions' principal sds
    under the new metric.
    """

    def covariance(matrix: np.ndarray, draws: np.ndarray) -> np.ndarray:
        whitened = matrix @ np.moveaxis(draws - draws.mean(axis=0), 0, -1)
        products = whitened @ whitened.swapaxes(-1, -2)
        return (products + 5 * np.eye(root.shape[-1])) / (len(draws) + 5)

    stiff = np.linalg.cholesky(covariance(root.swapaxes(-1, -2), gradients)).swapaxes(-1, -2)
    wide = covariance(np.linalg.inv(root), positions)
    sizes, rotation = np.linalg.eigh(stiff @ wide @ stiff.swapaxes(-1, -2))
    sds = sizes.clip(1e-12 * sizes[..., -1:]) ** 0.25  # rounding can make the least negative
    return root @ np.linalg.inv(stiff) @ (rotation * sds[..., None, :]), sds
