"""What each page says, section by section."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from bayesactor import plot
from bayesactor.analysis.measurements import lapse_chances
from bayesactor.comparison import Comparison
from bayesactor.fit_result import Fit
from bayesactor.plot import canvas
from bayesactor.plot.responses import draw_responses, predictive_bands
from bayesactor.recovery import Recovery
from bayesactor.report import comparison_text, methods, text
from bayesactor.report.tables import rounded

_LISTED_ROWS = 2000


class Section(NamedTuple):
    """Figures are made as the page is written, so that only one is in memory at a time."""

    title: str
    paragraphs: Iterable[str] = ()
    figures: Iterable[tuple[str, Figure]] = ()
    tables: Iterable[tuple[str, pd.DataFrame]] = ()  # one with a title is folded away
    code: str = ""


def of_fit(fit: Fit) -> list[Section]:
    fit.study.cost.require_actor()
    free, record = list(fit.study.design.blocks), fit.diagnostics
    verdicts = [
        text.what_was_fitted(fit),
        text.trust(fit),
        text.adequacy(fit),
        *text.learned(fit),
        *text.caveats(fit),
    ]
    coverage = (
        f"The 50% and 95% predictive intervals hold {record['coverage_50']:.0%} and"
        f" {record['coverage_95']:.0%}"
        " of the responses. If the model describes the data, the first figure is flat"
        " within its band,"
        " and the residuals' mean and sd stay near their grey lines."
    )
    parts = [
        Section("Findings", verdicts, tables=[("", text.main_estimates(fit))]),
        Section("Responses", [_RESPONSES, *fit.study.notices()], _subject_figures(fit)),
        Section("Checks", [coverage], _check_figures(fit), _odd_trials(fit)),
        Section("Beliefs, costs and bias", [_BELIEFS], _belief_figures(fit)),
        Section(
            "Priors and posteriors",
            [_PRIORS],
            ((name, plot.prior_posterior(fit, parameter=name)) for name in free),
            [("What the data determine", rounded(fit.identifiability()))],
        ),
        Section("Subjects", [_SUBJECTS], _subject_estimates(fit, free)),
        Section("Trade-offs and chains", [_CHAINS], _draw_figures(fit)),
        Section(
            "Methods",
            [methods.methods(fit), *methods.REFERENCES, "This command repeats the analysis:"],
            code=methods.command(fit),
        ),
    ]
    if fit.study.formulas:
        table = fit.contrast()
        figures = (
            (name, plot.contrasts(fit, parameter=name)) for name in table["parameter"].unique()
        )
        parts.insert(
            1, Section("Contrasts", [_CONTRASTS], figures, [("", text.contrast_table(table))])
        )
    return parts


def of_comparison(comparison: Comparison) -> list[Section]:
    said = [*comparison_text.findings(comparison), *comparison_text.limits(comparison)]
    leaders = comparison.by_subject.groupby("subject", sort=False).head(3)
    tables = [
        ("", comparison_text.ranking_table(comparison)),
        ("Each subject's three best models", rounded(leaders)),
        (
            "If each subject has its own cost: the population's shares",
            rounded(comparison.shares.population),
        ),
        ("Each subject's chance of having each cost", rounded(comparison.shares.subjects)),
        (
            "ELPD that each column would lose if the row were true",
            rounded(comparison.expected_losses.reset_index(names="true")),
        ),
    ]
    parts = [
        Section(
            "Ranking",
            said,
            [("The models by their leave-one-out score", plot.comparison(comparison))],
            tables,
        )
    ]
    if comparison.actors:
        first, *rest = of_fit(comparison.fits[comparison.actors[0]])
        parts += [first._replace(title=f"The best actor: {comparison.actors[0]}"), *rest]
    return parts


def of_recovery(recovery: Recovery) -> list[Section]:
    names = recovery.estimates["parameter"].unique()
    figures = ((name, plot.recovery(recovery, parameter=name)) for name in names)
    tables = [recovery.table, *([recovery.confusion] * (len(recovery.results) > 1))]
    guide = (
        "Left: each estimate against its truth. Right: the ranks' distribution less the uniform"
        " one, with a 99% band."
    )
    return [
        Section("Findings", recovery.findings, tables=[("", rounded(table)) for table in tables]),
        Section("Parameters", [guide], figures),
    ]


def of_fits(fits: Mapping[str, Fit]) -> list[Section]:
    names = dict.fromkeys(name for fit in fits.values() for name in fit.study.design.blocks)
    parts = [
        Section(
            "Parameters",
            ["The typical subject in each task."],
            ((n, plot.tasks(fits, parameter=n)) for n in names),
        )
    ]
    for name, fit in fits.items():
        said = [text.what_was_fitted(fit), text.trust(fit), text.adequacy(fit), *text.caveats(fit)]
        figures = _belief_figures(fit) if fit.study.cost.has_actor else ()
        parts.append(Section(name, said, figures, [("Estimates", text.main_estimates(fit))]))
    return parts


_RESPONSES = (
    "Dots are trials, and triangles are trials beyond the axis. The line is the"
    " predicted median, the"
    " band should hold 90% of the responses, and the dashed line is a perfect response."
)
_BELIEFS = (
    "Thick lines with 95% bands are the typical subject, thin lines each subject, and"
    " dashed black lines"
    " the truth of simulated data."
)
_PRIORS = (
    "Grey is the prior; lines are the typical subject's posterior. Where they match, the"
    " data are silent."
)
_SUBJECTS = "Medians and 95% intervals. Crosses are the truth of simulated data."
_CONTRASTS = (
    "Effects on the typical subject, with 95% intervals. The model decides which"
    " parameter carries an"
    ' effect: those under "could also be" would change the responses in much the same way.'
)
_CHAINS = (
    "A tilted cloud means that two parameters trade off. Level rank lines mean that the"
    " chains agree."
)


def _subject_figures(fit: Fit) -> Iterator[tuple[str, Figure]]:
    groups, misfits = fit.trials.used.groupby("subject"), fit.diagnostics["misfit_subjects"]
    # One figure with fixed margins: new axes and automatic layout would each double the time.
    figure, axes = canvas.panels(2, None, (2.3, 2.1), layout=None)
    figure.subplots_adjust(left=0.135, right=0.97, bottom=0.22, top=0.97, wspace=0.42)
    for panel in axes:
        panel.xaxis.set_label_coords(0.5, -0.17)
    for subject in fit.trials.subjects:
        rows = groups.get_group(subject)
        bands = predictive_bands(fit.posterior, rows, None)
        for panel, relative in zip(axes, (False, True), strict=True):
            for artist in (*panel.lines, *panel.collections):
                artist.remove()
            panel.relim()
            draw_responses(panel, fit.posterior, rows, bands, relative, None, not relative)
        reasons = "; ".join(misfits.get(str(subject), []))
        yield f"Subject {subject}" + f" (fitted badly: {reasons})" * bool(reasons), figure


def _check_figures(fit: Fit) -> Iterator[tuple[str, Figure]]:
    yield "Leave-one-out calibration (LOO-PIT)", plot.pit(fit)
    for against, title in (
        ("stimulus", "the stimulus"),
        ("previous", "the previous stimulus"),
        ("trial", "the trial number"),
    ):
        yield f"Residuals against {title}", plot.residuals(fit, against=against)
    yield "What the priors alone predict", plot.prior_predictive(fit)


def _belief_figures(fit: Fit) -> Iterator[tuple[str, Figure]]:
    yield "Prior beliefs; grey is the range of the stimuli", plot.prior_beliefs(fit)
    yield "The cost of each response to the typical stimulus", plot.cost_curves(fit)
    yield "Where the bias comes from", plot.bias_sources(fit)


def _subject_estimates(fit: Fit, free: list[str]) -> Iterator[tuple[str, Figure]]:
    yield "Reliance on the senses (right) or on the prior (left)", plot.reliance(fit)
    yield from ((name, plot.subjects(fit, parameter=name)) for name in free)


def _draw_figures(fit: Fit) -> Iterator[tuple[str, Figure]]:
    if not fit.study.cost.parts.empirical:
        yield "The prior's centre against the cost", plot.joint(fit)
    if noises := [
        name
        for name in (*fit.study.cost.parts.sigmas, "sigma_0", "sigma_r")
        if name in fit.study.design.blocks
    ]:
        yield "The noises against each other", plot.pairs(fit, parameter=noises)
    yield "Ranks in each chain", plot.ranks(fit)


def _odd_trials(fit: Fit) -> Iterator[tuple[str, pd.DataFrame]]:
    misfits = [
        (name, "; ".join(reasons)) for name, reasons in fit.diagnostics["misfit_subjects"].items()
    ]
    trials = fit.trials.used.assign(chance=lapse_chances(fit.posterior))
    lapses = trials.loc[
        trials["chance"] > 0.5,
        ["source_file", "source_row", "subject", "stimulus", "response", "chance"],
    ]
    for title, table in (
        ("Subjects fitted badly", pd.DataFrame(misfits, columns=["subject", "why"])),
        ("Likely lapses", lapses.rename(columns={"source_file": "file", "source_row": "row"})),
        ("Rows set aside", fit.trials.exclusions),
    ):
        if len(table):
            count = f"{len(table)}" + f", of which {_LISTED_ROWS} are shown" * (
                len(table) > _LISTED_ROWS
            )
            one_file = "file" in table and fit.trials.table["source_file"].nunique() == 1
            yield (
                f"{title} ({count})",
                rounded(table[:_LISTED_ROWS].drop(columns=["file"] * one_file)),
            )
