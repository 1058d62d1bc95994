"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesactor.errors import InputError
from bayesactor.inference.settings import assignments


def option(kind: Any, text: str, metavar: str | None = None) -> Any:
    return Annotated[kind, typer.Option(help=text, metavar=metavar, show_default=False)]


Files = Annotated[
    list[Path], typer.Argument(metavar="TRIALS...", help="CSV, TSV, Excel or Parquet files.")
]
Folder = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
File = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]
CostName = Annotated[str, typer.Option(help="One of `bayesactor costs`, or FILE.py:NAME.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress bar.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Skip the HTML page.")]
Text, Texts = str | None, list[str] | None

READING = {
    "subject": option(
        Text, "The column of subjects. Without one, each file is a subject.", "COLUMN"
    ),
    "stimulus": option(Text, "The column of stimuli.", "COLUMN"),
    "response": option(Text, "The column of responses, in the stimuli's unit.", "COLUMN"),
    "condition": option(Text, "The column of conditions.", "COLUMN"),
    "trial": option(Text, "The column of trial numbers.", "COLUMN"),
    "where": option(Texts, "Keep only such rows; also !=, <, >. Repeatable.", "COLUMN=VALUE"),
    "decimal": option(Text, "The decimal mark, where a file leaves doubt.", ".|,"),
    "zeros": option(Text, "What a response of 0 means.", "set-aside|gave-up"),
    "resolution": option(Text, "The step to which responses are rounded.", "exact|STEP"),
}
PRIORS = {
    "fix": option(Texts, "Hold a parameter, as in alpha=2. Repeatable.", "NAME=VALUE"),
    "prior": option(Texts, "As in 'sigma=HalfNormal(0.1)'. Repeatable.", "NAME=PRIOR"),
    "priors": option(Text, "A preset. thesis also sets scale=1 and lapse=0.", "default|thesis"),
}
SCALE = {
    "scale": option(float | None, "What the cost counts as 1. Default: the typical stimulus.", "X")
}
SEED = {"seed": option(int | None, "The same seed gives the same result. Default: 0.", "N")}
PARTS = {
    "learning": Annotated[
        bool | None, typer.Option("--learning", help="A prior that follows the stimuli.")
    ],
    "restart": option(Text, "Learning restarts where this changes. Default: block.", "COLUMN|none"),
    "belief": option(Text, "Another prior belief, or FILE.py:NAME.", "mixture|empirical"),
    "encoding": option(Text, "Another sensory encoding, or FILE.py:NAME.", "power"),
    "motor": option(Text, "Another motor noise, or FILE.py:NAME.", "gamma|mixed|heavy|flexible"),
    "cues": option(Text, "The columns of several cues; empty where one is absent.", "A,B"),
}
FITTING = {
    "pooling": option(Text, "Hierarchical (the default), or each subject alone.", "partial|none"),
    "vary": option(
        Texts, "sigma, mu_0:COLUMN, 'sigma ~ group + age', or none. Repeatable.", "WHAT"
    ),
    "spread_by": option(Text, "Groups of subjects that may differ in spread.", "COLUMN"),
    **PARTS,
    **PRIORS,
    **SCALE,
    **SEED,
    "solver": option(Text, "How the best action is found.", "auto|exact|neural"),
    "sampler": option(Text, "How the posterior is sampled.", "auto|nuts"),
    "ess": option(int | None, "Effective draws to reach. Default and least: 400.", "N"),
    "max_draws": option(int | None, "The budget for each chain. Default: 12000.", "N"),
}
CLUSTER = {"scheduler": option(Text, "A Dask scheduler to run the fits on.", "ADDRESS")}
DESIGN = {
    "stimuli": option(Text, "The stimuli, as in 1,2,3.", "LIST"),
    "repeats": option(int | None, "Trials for each stimulus and level.", "N"),
    "subjects": option(int | None, "Default: 1.", "J"),
    "within": option(Texts, "A factor that every subject sees. Repeatable.", "COLUMN=A,B"),
    "between": option(Texts, "A factor or covariate of subjects. Repeatable.", "COLUMN=A,B"),
    "conflict": option(
        float | None, "With --cues, their sd around the stimulus, as a share.", "SD"
    ),
    "set": option(
        Texts, "A true value: beta=0.8, or 'sigma[group=a]=0.2'. Repeatable.", "NAME=VALUE"
    ),
    "spread": option(Texts, "The sd between subjects, on the scale of t. Repeatable.", "NAME=SD"),
}


def with_options(*groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds these options to a command, whose `**options` then holds those that were given."""
    added = {name: kind for group in groups for name, kind in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(**{name: v for name, v in given.items() if name not in added or v is not None})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        keyword = inspect.Parameter.KEYWORD_ONLY
        more = [inspect.Parameter(n, keyword, default=None, annotation=k) for n, k in added.items()]
        run.__signature__ = inspect.Signature(own + more)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + more}
        return run

    return decorate


def design_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The DESIGN options as the Python functions take them."""
    keywords = {"values" if name == "set" else name: value for name, value in options.items()}
    if "like" not in keywords and not {"stimuli", "repeats"} <= keywords.keys():
        raise InputError("State the design, as in --stimuli 1,2,3 --repeats 20.")
    if "stimuli" in keywords:
        keywords["stimuli"] = keywords["stimuli"].split(",")
    for name in keywords.keys() & {"within", "between"}:
        keywords[name] = {
            column: text.split(",") for column, text in assignments(name, keywords[name]).items()
        }
    return keywords
