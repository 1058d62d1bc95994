"""Fitting many costs to the same trials, resumably."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesactor.errors import InputError
from bayesactor.inference.request import of_settings, trials_from
from bayesactor.inference.settings import Settings, assignments, check_settings, for_cost, formulas
from bayesactor.jobs.cluster import Spread, workers
from bayesactor.jobs.progress import Progress, notices, progress_bar
from bayesactor.jobs.threads import in_parallel
from bayesactor.parameters.costs import COSTS, YARDSTICKS, Cost, find_cost

if TYPE_CHECKING:
    from bayesactor.comparison import Comparison
    from bayesactor.fit_result import Fit
    from bayesactor.inference.study import Study

DEFAULT_COSTS = (
    *("quadratic", "absolute", "power", "inverted_gaussian"),
    *("asymmetric_quadratic", "asymmetric_absolute"),
    *("quadratic+linear", "quadratic+quadratic", "quadratic+power", "power+linear"),
    *("asymmetric_absolute+linear", "asymmetric_quadratic+linear"),
)


def compare(
    trials: Any,
    costs: Any = None,
    *,
    out: str | Path | None = None,
    client: Any = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> "Comparison":
    """Rank costs by how well they predict left-out trials, beside a regression as a yardstick.

    `trials` and the options are as for `fit`. Or give a list of fits or saved fits, which any
    `costs` then join. With `out`, each fit is kept in a folder there, and a rerun resumes.
    """
    given = list(trials) if isinstance(trials, list | tuple) else [trials]
    fitted = [
        hasattr(one, "datatree") or (isinstance(one, str | Path) and Path(one).suffix == ".nc")
        for one in given
    ]
    if any(fitted) and (options or not all(fitted)):
        raise InputError("Compare either fits or a table. Fits bring their own trials and options.")
    chosen = _costs(costs, () if any(fitted) else DEFAULT_COSTS, options)
    if any(fitted):
        fits = _same_trials(given, chosen)
        first = next(iter(fits.values())).study
        chosen = [cost for cost in chosen if cost not in [fit.study.cost for fit in fits.values()]]
        plans = {
            cost: check_settings(cost, for_cost(asdict(first.settings), cost)) for cost in chosen
        }
    else:
        fits, plans = {}, _plans(chosen, of_settings(options))
        table = trials_from(trials, options)
        from bayesactor.inference.study import Study

        lead = next((cost for cost in chosen if cost.has_actor), chosen[0])
        first = Study.prepare(table, lead, plans[lead])
    studies = {
        cost.label: first.with_settings(cost, plan)
        for cost, plan in plans.items()
        if cost.has_actor
    }
    everyone = [first, *studies.values(), *(fit.study for fit in fits.values())]
    yardsticks = [YARDSTICKS["regression"], *(cost for cost in chosen if not cost.has_actor)]
    if (first.trials.used["response"] == 0).any():
        notices.warning("A regression cannot describe giving up, so there is no yardstick.")
    else:
        studies |= {
            cost.label: _yardstick(cost, everyone) for cost in yardsticks if cost.label not in fits
        }
    for notice in first.notices():
        notices.warning(notice)
    with workers(client, scheduler) as spread, progress_bar(quiet) as progress:
        return _run(fits, studies, Path(out) if out else None, spread, progress)


def _costs(costs: Any, default: Sequence[str], options: Mapping[str, Any]) -> list[Cost]:
    names = default if costs is None else costs.split(",") if isinstance(costs, str) else costs
    names = [one for name in names for one in (COSTS if name == "all" else [name])]
    found = list(
        dict.fromkeys(
            find_cost(name, None if str(name).strip() in YARDSTICKS else options) for name in names
        )
    )
    if len({cost.label for cost in found}) < len(found) or (default and not found):
        raise InputError("Give at least one cost to compare, and each a name of its own.")
    return found


def _plans(costs: Sequence[Cost], options: Mapping[str, Any]) -> dict[Cost, Settings]:
    """An option about a parameter holds for the costs that have it."""
    named = {name: assignments(name, options.get(name) or {}) for name in ("fix", "prior")}
    named["vary"] = formulas(options.get("vary"))  # type: ignore[assignment]
    for name in (name for option in named.values() for name in option or ()):
        next((cost for cost in costs if name in cost.parameters), costs[0]).parameter(name)
    return {cost: check_settings(cost, for_cost({**options, **named}, cost)) for cost in costs}


def _yardstick(cost: Cost, studies: Sequence["Study"]) -> "Study":
    """With the actors' pooling and lapses, and varying with whatever any of them varies with."""
    written = dict.fromkeys(text for study in studies for text in study.written_formulas.values())
    first = studies[0]
    vary = dict.fromkeys(cost.varying if written else (), " + ".join(written))
    lapse = first.priors["lapse"]
    options: dict[str, Any] = for_cost(asdict(first.settings), cost) | {
        "vary": vary,
        "priors": "default",
        "scale": None,
    }
    options["fix"] = options["fix"] | ({"lapse": lapse.low} if lapse.fixed else {})
    return first.with_settings(cost, check_settings(cost, options))


def _same_trials(given: Sequence[Any], costs: Sequence[Cost]) -> dict[str, "Fit"]:
    import numpy as np

    from bayesactor.comparison import in_standard_order
    from bayesactor.fit_result import Fit, load

    fits = [one if isinstance(one, Fit) else load(one) for one in given]
    fits = [
        Fit(f.datatree, replace(f.study, cost=costs[costs.index(f.study.cost)]))
        if f.study.cost in costs
        else f
        for f in fits
    ]
    places = [f"fit {n}" if isinstance(one, Fit) else str(one) for n, one in enumerate(given, 1)]
    first, *others = (in_standard_order(fit.trials.used) for fit in fits)
    for place, fit, rows in zip(places[1:], fits[1:], others, strict=True):
        reason = (
            "they treat the responses' resolution differently"
            if fit.study.grid != fits[0].study.grid
            else ""
        )
        if rows["label"].tolist() != first["label"].tolist():
            reason = f"they use different rows ({len(first)} and {len(rows)} trials)"
        elif not np.allclose(
            first[["stimulus", "response"]], rows[["stimulus", "response"]], rtol=1e-9, atol=0
        ):
            factor = rows["stimulus"].to_numpy() / first["stimulus"].to_numpy()
            same = np.allclose(factor, factor[0]) and not np.isclose(factor[0], 1)
            reason = (
                f"their units differ by a factor of {factor[0]:g}"
                if same
                else "they use different rows"
            )
        if reason:
            raise InputError(
                f"{places[0]} and {place} cannot be compared: {reason}. Refit one of them."
            )
    names = [fit.study.cost.label for fit in fits]
    return {
        f"{name} ({place})" if names.count(name) > 1 else name: fit
        for name, place, fit in zip(names, places, fits, strict=True)
    }


def _run(
    fits: dict[str, "Fit"],
    studies: Mapping[str, "Study"],
    out: Path | None,
    spread: Spread,
    progress: Progress,
) -> "Comparison":
    from bayesactor.comparison import Comparison
    from bayesactor.report.folder import write_fit

    folders = {name: out / re.sub(r"[^\w+=]", "_", name) for name in studies} if out else {}
    fits |= {name: fit for name in folders if (fit := _finished(folders[name], studies[name]))}
    open_, failures = [name for name in studies if name not in fits], {}

    def keep(place: int, result: "Fit | str") -> None:
        name = open_[place]
        if isinstance(result, str):
            failures[name] = result
            notices.warning(f"{name} failed: {result}")
        else:
            fits[name] = result
            if out:
                write_fit(
                    result, folders[name], result.contrast() if result.study.formulas else None
                )
        progress(f"Fitted {name}", 1 - sum(n not in fits for n in open_) / len(open_))

    progress("Fitting", 0)
    spread(_fit_or_fail, [studies[name] for name in open_], keep)
    if not fits:
        raise InputError(f"No cost could be fitted: {next(iter(failures.values()))}")
    progress("Cross-validating", 1)
    in_parallel(lambda fit: fit.loo, fits.values())
    result = Comparison({name: fits[name] for name in sorted(fits)}, failures)
    _ = result.table
    return result


def _fit_or_fail(study: "Study") -> "Fit | str":
    from bayesactor.fitting import fit_study

    try:
        fit = fit_study(study)
        _ = fit.loo
    except Exception as error:  # one failed cost must not lose the others
        return f"{type(error).__name__}: {error}"
    return fit


def _finished(folder: Path, study: "Study") -> "Fit | None":
    """An earlier fit of exactly this study."""
    from bayesactor.fit_result import Fit, load

    try:
        earlier = load(folder / "fit.nc")
    except InputError:
        return None
    complete = (folder / "diagnostics.json").exists()
    return (
        Fit(earlier.datatree, study)
        if complete and earlier.study.identity == study.identity
        else None
    )
