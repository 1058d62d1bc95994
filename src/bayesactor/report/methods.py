"""A methods paragraph, and the command that repeats a fit."""

import shlex

from bayesactor.fit_result import Fit
from bayesactor.inference.settings import Settings
from bayesactor.inference.storage import record_of
from bayesactor.parameters.costs import DEFAULT_COST
from bayesactor.report.tables import listed
from bayesactor.trials.grid import Grid

_SAMPLERS = {
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "the No-U-Turn sampler",
    "importance": "adaptive importance sampling",
}
REFERENCES = (
    "Niehues, T. F. (2023). Approximate Bayesian inference of parametric cost functions in"
    " continuous decision-making. Master's thesis, TU Darmstadt.",
    "Straub, Niehues, Peters and Rothkopf (2025). Inverse decision-making using neural amortized"
    " Bayesian actors. ICLR.",
    "Niehues, Straub and Rothkopf. Revisiting cost functions in sensorimotor decision-making.",
)


def methods(fit: Fit) -> str:
    study, found, versions = fit.study, fit.diagnostics, record_of(fit.datatree)["versions"]
    priors = "; ".join(f"{name}: {prior.text}" for name, prior in study.priors.items())
    varying = "; ".join(f"{name} by {formula}" for name, formula in study.formulas.items())
    samplers = " and ".join(_SAMPLERS[name] for name in found["sampler"].split(" and "))
    parts, count = study.cost.parts, len(fit.trials.subjects)
    others = [part.meaning for part in parts.replaced]
    others += ["a prior whose centre follows the earlier stimuli"] * parts.learning
    others += [f"the cues {listed(list(parts.cues))}, each with its own noise"] * bool(parts.cues)
    sentences = [
        f"We fitted a Bayesian actor (Niehues, 2023; Straub et al., 2025) to"
        f" {found['trials_used']:,} trials"
        f" of {f'{count} subjects' if count > 1 else 'one subject'}, after setting aside"
        f" {found['trials_set_aside']} unusable rows.",
        "The actor combines a log-normal measurement (sigma) with a log-normal prior (mu_0,"
        " sigma_0), and"
        " chooses the action with the least expected cost under log-normal motor noise (sigma_r);"
        " a share of the responses (lapse) are slips.",
        f"In place of these defaults, the actor had {listed(others)}." * bool(others),
        f"The cost was {study.cost.name}, {study.cost.formula}, with e = (r − s)/scale and"
        f" scale = {study.scale:.4g}.",
        f"Responses were treated as intervals on their grid ({study.grid})."
        * (study.grid != Grid()),
        f"The priors were {priors}.",
        "Subjects were pooled hierarchically: each t was normal around a population value"
        " with that prior,"
        " with a log-normal spread (median 0.4 prior sds, log sd 0.5)."
        if study.pooled
        else "Each subject was fitted alone.",
        f"Parameters varied as follows: {varying}." * bool(varying),
        f"With the measurements integrated out, we drew {found['draws']:,} samples in four"
        f" chains by {samplers}"
        f" (seed {study.settings.seed}; lowest effective sample size {found['min_ess']:.0f},"
        f" highest R-hat"
        f" {found['max_rhat']:.3f}, {found['divergences']} divergences),"
        f" using {', '.join(f'{name} {number}' for name, number in versions.items())}.",
    ]
    return " ".join(filter(None, sentences))


def command(fit: Fit) -> str:
    study, trials = fit.study, fit.trials
    files = [
        "trials.csv" if name.startswith("table") and "." not in name else name
        for name in trials.table["source_file"].unique()
    ]
    cost = f"FILE.py:{study.cost.name}" if study.cost.fingerprint else study.cost.name
    options = [("cost", cost)] * (cost != DEFAULT_COST)
    options += [
        (role, str(name)) for role, name in trials.columns.items() if str(name).casefold() != role
    ]
    own = {
        part.kind: f"FILE.py:{part.name}" for part in study.cost.parts.replaced if part.fingerprint
    }
    options += [*trials.reading, *(study.cost.parts.options | own).items()]
    for name, value in vars(study.settings).items():
        if name == "vary" and value is not None:
            options += [(name, f"{parameter} ~ {text}") for parameter, text in value.items()] or [
                (name, "none")
            ]
        elif isinstance(value, dict):
            options += [(name, f"{parameter}={given}") for parameter, given in value.items()]
        elif value != getattr(Settings, name):
            options.append((name.replace("_", "-"), str(value)))
    return shlex.join(
        [
            "bayesactor",
            "fit",
            *files,
            *(w for name, value in options for w in (f"--{name}", value) if w is not True),
            "--out",
            "out",
        ]
    )
