"""A design's coefficients, and the arrays that lead from them to t, for NumPy and JAX alike."""

from typing import Any, NamedTuple

import numpy as np


class CellMap(NamedTuple):
    """t = offset + own·b[subject] + shared·effects, with each column added to its parameter."""

    subject: Any
    offset: Any  # (cells, parameters)
    own: Any  # (cells, coefficients)
    own_parameter: Any  # (coefficients, parameters), one 1 in each row
    shared: Any  # (cells, effects): what the subject's coefficients cannot express, if any
    shared_parameter: Any
    lift: Any = None  # (effects, parameters): effects that are themselves columns of t
    groups: Any = None  # the cells by subject, for compiled code

    def of_cells(self, by_subject: Any) -> Any:
        if isinstance(by_subject, np.ndarray):
            return by_subject[..., self.subject, :]
        return self.groups.to_rows(by_subject)

    def t(self, b: Any, effects: Any) -> Any:
        own = (self.own * self.of_cells(b)) @ self.own_parameter
        if not self.shared.shape[1]:
            return self.offset + own
        if self.lift is not None:
            own += effects[..., None, :] @ self.lift
        return self.offset + own + (self.shared * effects[..., None, :]) @ self.shared_parameter

    def only(self, parameter: int) -> "CellMap":
        columns = ("offset", "own_parameter", "shared_parameter")
        return self._replace(**{name: getattr(self, name)[:, [parameter]] for name in columns})


class Hierarchy(NamedTuple):
    """b ~ Normal(mean_map·effects, own_variance + spread_map·spread²), for each subject."""

    mean_map: Any  # (subjects, coefficients, effects)
    own_variance: Any
    spread_map: Any  # (subjects, coefficients, spreads)
    spread_median: Any
    spread_log_sd: Any

    def spreads(self, log_spreads: Any, xp: Any = np) -> Any:
        return self.spread_median * xp.exp(self.spread_log_sd * log_spreads)

    def moments(self, effects: Any, log_spreads: Any, xp: Any = np) -> tuple[Any, Any]:
        mean = xp.einsum("jdk,...k->...jd", self.mean_map, effects)
        squares = self.spreads(log_spreads, xp) ** 2
        return mean, self.own_variance + xp.einsum("jds,...s->...jd", self.spread_map, squares)

    def log_priors(self, b: Any, effects: Any, log_spreads: Any, xp: Any = np) -> Any:
        """Of each coefficient of each subject."""
        mean, variance = self.moments(effects, log_spreads, xp)
        return -((b - mean) ** 2 / variance + xp.log(variance)) / 2


class Draws(NamedTuple):
    """The coefficients, with any leading axes such as chain and draw."""

    b: np.ndarray
    effects: np.ndarray
    log_spreads: np.ndarray

    def flat(self) -> "Draws":
        count = self.b.shape[0] * self.b.shape[1]
        return Draws(*(array.reshape(count, *array.shape[2:]) for array in self))

    def mean(self) -> "Draws":
        return Draws(*(array.mean(axis=(0, 1)) for array in self))

    def take(self, index: Any) -> "Draws":
        return Draws(*(array[index] for array in self))

    def thinned(self, count: int) -> "Draws":
        """At most `count` evenly spaced draws of all chains."""
        flat = self.flat()
        return flat.take(evenly(len(flat.b), count))


def evenly(total: int, count: int) -> np.ndarray:
    """At most `count` evenly spaced places among so many."""
    return np.linspace(0, total - 1, min(count, total)).astype(int)
