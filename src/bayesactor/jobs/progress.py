"""Progress bars and notices, both on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], None]  # the stage, and the share of it that is done
notices = logging.getLogger("bayesactor")


def silent(stage: str, share: float) -> None:
    pass


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Progress]:
    if quiet:
        yield silent
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    text = progress.TextColumn("{task.description}", markup=False)
    columns = (text, progress.BarColumn(), progress.TimeElapsedColumn())
    shown = console.is_terminal or console.is_jupyter
    with progress.Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("Starting", total=1.001)  # never quite finished, so the clock runs on
        yield lambda stage, share: bar.update(task, description=stage, completed=min(share, 1))
