"""Telling XLA where its kernels end.

Left alone, it repeats a long chain of cheap operations in every kernel that needs the result.
Nothing here changes a value.
"""

from collections.abc import Callable
from functools import partial
from operator import add, mul
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")


def kept(arrays: T) -> T:
    """Each is computed once and stored, and so is the gradient in it.

    The further axis stops a kernel from overwriting its input, which would not be vectorised.
    """

    def one(array: Any) -> Any:
        traced = isinstance(array, jax.core.Tracer)
        return lax.optimization_barrier(array[None])[0] if traced else array

    return jax.tree.map(one, arrays)


def repeated(first: int, end: int, step: Callable[[Any, T], T], start: T) -> T:
    """Like `lax.fori_loop`, whose steps would overwrite their input."""
    return lax.fori_loop(first, end, lambda index, own: kept(step(index, own)), start)


def spread(arrays: T, trials: int) -> T:
    """Over (cells, trials). One kernel finds the gradient in all that have one value in a cell."""
    leaves, structure = jax.tree.flatten(kept(arrays))
    narrow = {place: own.ravel() for place, own in enumerate(leaves) if own.size == len(own)}
    wide = _widened(narrow, trials)
    return jax.tree.unflatten(structure, [wide.get(*pair) for pair in enumerate(leaves)])


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _widened(by_cell: Any, trials: int) -> Any:
    return jax.tree.map(lambda own: jnp.broadcast_to(own[:, None], (len(own), trials)), by_cell)


def _summed(trials: int, _: None, by_trial: Any) -> tuple[Any]:
    zeros = jax.tree.map(lambda own: jnp.zeros((), own.dtype), by_trial)
    return (lax.reduce(by_trial, zeros, partial(jax.tree.map, add), (1,)),)


_widened.defvjp(lambda by_cell, trials: (_widened(by_cell, trials), None), _summed)


class Groups(NamedTuple):
    """Rows in groups. Both ways only gather, since a scatter takes several kernels for each row."""

    of_row: Any
    members: Any  # (places, groups); a place beyond a group's rows holds -1

    @classmethod
    def of(cls, of_row: np.ndarray) -> "Groups":
        """The rows are sorted by group."""
        rows = np.arange(len(of_row))
        places = rows - of_row.searchsorted(of_row)
        members = np.full((places.max() + 1, of_row[-1] + 1), -1)
        members[places, of_row] = rows
        return cls(of_row, members)

    def to_rows(self, by_group: Array) -> Array:
        return _to_rows(self, by_group)

    def sums(self, by_row: Array) -> Array:
        return _sums(self, by_row)


@jax.custom_vjp
def _to_rows(groups: Groups, by_group: Array) -> Array:
    return by_group.at[groups.of_row].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_vjp
def _sums(groups: Groups, by_row: Array) -> Array:
    own = by_row.at[groups.members].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    return own.sum(axis=0)


_to_rows.defvjp(lambda g, own: (_to_rows(g, own), g), lambda g, change: (None, _sums(g, change)))
_sums.defvjp(lambda g, own: (_sums(g, own), g), lambda g, change: (None, _to_rows(g, change)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def cellwise(function: Callable[..., Array], varying: Any, *constants: Any) -> Array:
    """For one result in each cell, along the last axis. A loop around it stores only its slopes."""
    return function(varying, *constants)


@cellwise.defjvp
def _by_slopes(function: Callable[..., Array], given: Any, changes: Any) -> tuple[Array, Any]:
    result, backward = jax.vjp(lambda varying: function(varying, *given[1:]), given[0])
    parts = jax.tree.map(mul, kept(backward(jnp.ones_like(result))[0]), changes[0])
    return result, sum(part.reshape(-1, len(result)).sum(axis=0) for part in jax.tree.leaves(parts))


@jax.custom_jvp
def arcsinh(ratio: Array) -> tuple[Array, Array]:
    """And its slope, in operations that vectorise."""
    size = abs(ratio).clip(max=1e18)  # whose square still fits
    slope = lax.rsqrt(1 + size**2)
    return jnp.sign(ratio) * jnp.log(size + (1 + size**2) * slope), slope


@arcsinh.defjvp
def _arcsinh_jvp(given: tuple[Array], changes: tuple[Array]) -> tuple[Any, Any]:
    height, slope = arcsinh(*given)
    return (height, slope), (slope * changes[0], -given[0] * slope**3 * changes[0])
