"""Posteriors over perception, priors, motor noise and costs from a table of trials."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesactor import plot as plot
    from bayesactor.actor.actor import Actor as Actor
    from bayesactor.analysis.solvability import solvability as solvability
    from bayesactor.analysis.synthetic import simulate as simulate
    from bayesactor.comparing import compare as compare
    from bayesactor.comparison import Comparison as Comparison
    from bayesactor.errors import InputError as InputError
    from bayesactor.fit_result import Fit as Fit
    from bayesactor.fit_result import load as load
    from bayesactor.fitting import fit as fit
    from bayesactor.parts.own_cost import cost as cost
    from bayesactor.parts.own_part import part as part
    from bayesactor.planning import plan as plan
    from bayesactor.recovery import recover as recover
    from bayesactor.report.page import write_report as write_report
    from bayesactor.training.train import train as train
    from bayesactor.trials.table import Trials as Trials
    from bayesactor.trials.table import read_trials as read_trials

# Imported on first use, so that `bayesactor --help` does not wait for JAX.
_HOMES = {
    "Actor": "actor.actor",
    "Comparison": "comparison",
    "Fit": "fit_result",
    "InputError": "errors",
    "Trials": "trials.table",
    "compare": "comparing",
    "cost": "parts.own_cost",
    "fit": "fitting",
    "load": "fit_result",
    "part": "parts.own_part",
    "plan": "planning",
    "read_trials": "trials.table",
    "recover": "recovery",
    "simulate": "analysis.synthetic",
    "solvability": "analysis.solvability",
    "train": "training.train",
    "write_report": "report.page",
}
__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("bayesactor.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesactor' has no attribute '{name}'")
    return getattr(import_module(f"bayesactor.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
