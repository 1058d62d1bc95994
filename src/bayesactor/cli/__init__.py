"""The `bayesactor` command. Heavy imports wait until a command needs them."""

import logging
import os
import sys

import typer

from bayesactor.cli import (
    check,
    compare,
    costs,
    demo,
    fit,
    plan,
    recover,
    report,
    simulate,
    solvability,
    train,
)
from bayesactor.errors import InputError
from bayesactor.jobs.progress import notices

_INTERRUPTED = 130

app = typer.Typer(
    help="Explain biased responses by perceptual noise, a prior belief, motor noise and a cost.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    fit.fit,
    compare.compare,
    report.report,
    check.check,
    simulate.simulate,
    recover.recover,
    plan.plan,
    costs.costs,
    train.train,
    solvability.solvability,
):
    app.command()(command)


def main() -> None:
    """Exit status: 0 done, 2 bad input, 3 written but not trustworthy."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    notices.addHandler(handler)
    try:
        app()
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:  # without waiting for threads that are compiling
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: Out of memory. Fit fewer subjects at a time, with --where.", file=sys.stderr)
        sys.exit(2)
