"""Many short Markov chains at once, for a posterior whose thin arms spoil importance weights."""

from collections.abc import Callable

import numpy as np

from bayesactor.inference.samplers.mixture import Mixture

_MOST_SWEEPS = 48
_REFIT = 3  # sweeps after which the proposal follows the walkers
_RENEWED = (0.75, 0.9)  # the share of walkers with two jumps behind them: needed, and enough
_STRIDES = (0.03, 0.6)  # of a step, relative to the distance between two other walkers


def walked(
    u: np.ndarray,
    log_density: Callable[[np.ndarray], np.ndarray],
    proposal_for: Callable[[np.ndarray], Mixture],
    least_sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """From roughly right draws to right ones, by jumps and by short steps.

    None if too many walkers may still depend on where they began.
    """
    u, height, jumps = u.copy(), log_density(u), np.zeros(len(u))

    def move(fresh: np.ndarray, log_ratio: np.ndarray | float) -> np.ndarray:
        new_height = log_density(fresh)
        accepted = -rng.exponential(size=len(u)) < new_height - height + log_ratio
        u[accepted], height[accepted] = fresh[accepted], new_height[accepted]
        return accepted

    for sweep in range(_MOST_SWEEPS):
        if sweep % _REFIT == 0:
            proposal = proposal_for(u)
        fresh = rng.permutation(proposal.draw(len(u), rng))
        back, forth = (np.log(proposal.densities(own).sum(axis=0)) for own in (u, fresh))
        jumps += move(fresh, back - forth)
        stride = np.exp(rng.uniform(np.log(_STRIDES[0]), np.log(_STRIDES[1]), len(u)))[:, None]
        move(u + stride * (rng.permutation(u) - rng.permutation(u)), 0)
        if sweep >= least_sweeps and (jumps >= 2).mean() >= _RENEWED[1]:
            break
    return u if (jumps >= 2).mean() >= _RENEWED[0] else None
