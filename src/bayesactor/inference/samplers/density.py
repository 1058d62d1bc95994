"""The posterior of a study as a function that the chains can follow."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayesactor.actor.model import Model
from bayesactor.actor.policy import Span
from bayesactor.inference.coefficients import CellMap, Hierarchy
from bayesactor.inference.samplers.bridge import Bridge
from bayesactor.inference.samplers.coordinates import Bend, Chart, Conditional
from bayesactor.inference.samplers.transport import Transport
from bayesactor.inference.target import Valuation


class Landscape(NamedTuple):
    """The posterior as arrays. Padding subjects have no trials; padding cells have no weight."""

    valuation: Valuation
    cells: CellMap
    hierarchy: Hierarchy
    span: Span
    chart: Chart
    bend: Bend
    transport: Transport
    population_parameter: Any  # of each effect and spread; none for effects in the likelihood
    proposals: Any = None  # several charts along the first axis
    proposal_weight: Any = None  # (proposals, subjects)
    trials: Any = None  # the coreset, as (cells, points)
    weight: Any = None
    carrying: Any = None  # the root of a metric, if the population is to carry the subjects along
    bridge: Bridge | None = None

    @property
    def coordinates(self) -> "Landscape":
        """Only what leads from z to u, so that a program for that serves any model."""
        rest: Any = dict.fromkeys(set(self._fields) - {"hierarchy", "chart", "transport"})
        return self._replace(**rest)

    @property
    def uncoupled(self) -> "Landscape":
        """In which a parameter of the population moves only its own coefficients."""
        still = jax.tree.map(lambda part: 0 * part, self.transport)
        return self._replace(chart=self.chart.uncoupled(), transport=still)

    @property
    def swept(self) -> Any:
        """Which of the population's parameters the sweeps can move."""
        return self.population_parameter.any(axis=1)

    def parts(self, population: Any) -> tuple[Any, Any]:
        """The effects and the log spreads."""
        count = self.hierarchy.mean_map.shape[2]
        return population[..., :count], population[..., count:]

    def moments(self, population: Array) -> tuple[Array, Array]:
        return self.hierarchy.moments(*self.parts(population), jnp)

    def firmness(self, population: Any, xp: Any = jnp) -> tuple[Any, Any]:
        """The precisions of the effects and of the log spreads, given the subjects."""
        hierarchy = self.hierarchy
        _, variance = hierarchy.moments(*self.parts(population), xp)
        by_effect = (hierarchy.mean_map**2 / variance[..., None]).sum(axis=(0, 1))
        by_spread = 2 * hierarchy.spread_log_sd**2 * (hierarchy.spread_map == 1).sum(axis=(0, 1))
        return 1 + by_effect, 1 + by_spread

    def conditional(self, population: Array) -> Conditional:
        return self.chart.given(*self.moments(population)).moved(*self.transport.given(population))

    def raised(self, population: Array) -> Any:
        return self.bridge.raised(population, jnp) if self.bridge else 0 * population

    def log_hyperpriors(self, population: Array) -> Array:
        return self.raised(population) - population**2 / 2

    def log_priors(self, b: Array, population: Array) -> Array:
        return self.hierarchy.log_priors(b, *self.parts(population), jnp)


class State(NamedTuple):
    population: Any
    u: Any
    b: Any
    log_likelihood: Any  # of each subject, with the change in volume from u to b


class Position(NamedTuple):
    population: Any
    z: Any


def log_density(
    model: Model, land: Landscape, position: Position, together: Array
) -> tuple[Array, State]:
    """Each subject's term, then the population's. Only `together` does that follow the subjects."""
    conditional = land.conditional(position.population)
    u = conditional.u(position.z)
    b, log_volume = bent(model, land, u)
    population = position.population + _following(land, b - u, together)
    likelihoods = log_likelihoods(model, land, b, population) + log_volume
    subjects = likelihoods + land.log_priors(b, population).sum(axis=-1) + conditional.log_volume
    terms = jnp.append(subjects, land.log_hyperpriors(population).sum())
    return terms, State(population, u, b, likelihoods)


def position_of(land: Landscape, state: State, together: Array) -> Position:
    population = state.population - _following(land, state.b - state.u, together)
    return Position(population, land.conditional(population).z(state.u))


def bent(model: Model, land: Landscape, u: Array) -> tuple[Array, Array]:
    return land.bend.b(model, land.valuation, land.cells, u)


def log_likelihoods(model: Model, land: Landscape, b: Array, population: Array) -> Array:
    values = land.valuation.values(land.cells.t(b, land.parts(population)[0]), jnp)
    densities = model.log_likelihood(model.policy(values, land.span), values, land.trials)
    by_cell = (land.weight * densities).sum(axis=1)
    return land.cells.groups.sums(by_cell)


def _following(land: Landscape, displacement: Array, together: Array) -> Array:
    shift = jnp.where(together, land.bend.effects_shift(displacement), 0)
    return jnp.pad(shift, (0, land.hierarchy.spread_map.shape[2]))
