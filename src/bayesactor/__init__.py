"""Posteriors over perception, priors, motor noise and costs from a table of trials."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesactor.actor.actor import Actor as Actor
    from bayesactor.errors import InputError as InputError
    from bayesactor.fit_result import Fit as Fit
    from bayesactor.fit_result import load as load
    from bayesactor.fitting import fit as fit
    from bayesactor.trials.table import Trials as Trials
    from bayesactor.trials.table import read_trials as read_trials

# Imported on first use, so that `bayesactor --help` does not wait for JAX.
_HOMES = {
    "Actor": "actor.actor",
    "Fit": "fit_result",
    "InputError": "errors",
    "Trials": "trials.table",
    "fit": "fitting",
    "load": "fit_result",
    "read_trials": "trials.table",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesactor' has no attribute '{name}'")
    return getattr(import_module(f"bayesactor.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
