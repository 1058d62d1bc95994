"""From a user's arguments to a checked study, cheapest checks first."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bayesactor.errors import InputError
from bayesactor.inference.settings import check_settings
from bayesactor.parameters.costs import Cost, find_cost
from bayesactor.parameters.parts import without_parts

if TYPE_CHECKING:
    from bayesactor.inference.study import Study
    from bayesactor.trials.table import Trials

READING = ("subject", "stimulus", "response", "condition", "trial", "where", "decimal")


def study_from(trials: Any, cost: str | Cost, options: Mapping[str, Any]) -> "Study":
    cost = find_cost(cost, options)
    settings = check_settings(cost, of_settings(options))
    table = trials_from(trials, options)
    from bayesactor.inference.study import Study

    return Study.prepare(table, cost, settings)


def of_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options for reading a table and for the actor's parts."""
    return {name: v for name, v in without_parts(options).items() if name not in READING}


def trials_from(trials: Any, options: Mapping[str, Any]) -> "Trials":
    from bayesactor.trials.table import Trials, read_trials

    reading = {name: options[name] for name in READING if options.get(name)}
    if not isinstance(trials, Trials):
        return read_trials(trials, **reading)
    if reading:
        raise InputError(
            f"These trials are already read. Give {', '.join(reading)} to read_trials."
        )
    return trials
