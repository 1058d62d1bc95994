"""Checks on the arrays that users pass."""

import numpy as np
from numpy.typing import ArrayLike

from bayesactor.errors import InputError


def magnitudes(name: str, values: ArrayLike, zero: bool = False) -> np.ndarray:
    """Finite and positive numbers, at least one; with `zero`, also 0."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"Every {name} must be a number.") from None
    bad = ~np.isfinite(array) | (array < 0 if zero else array <= 0)
    if bad.any() or not array.size:
        found = (
            f"number {np.flatnonzero(bad)[0] + 1} is {array[bad][0]:g}"
            if array.size
            else "there is none"
        )
        raise InputError(
            f"Every {name} must be finite and {'at least' if zero else 'above'} 0, but {found}."
        )
    return array
