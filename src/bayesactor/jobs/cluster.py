"""Independent tasks on this machine's cores or on a Dask cluster, with the same results."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from bayesactor.errors import InputError
from bayesactor.files import replacing
from bayesactor.jobs.progress import Progress
from bayesactor.jobs.threads import in_parallel

# (the function, its tasks, what to do here with each task's place and result as it finishes)
Spread = Callable[[Callable[[Any], Any], Sequence[Any], Callable[[int, Any], None]], None]


def on_threads(
    function: Callable[[Any], Any], tasks: Sequence[Any], done: Callable[[int, Any], None]
) -> None:
    in_parallel(lambda index: done(index, function(tasks[index])), range(len(tasks)))


@contextmanager
def workers(client: Any = None, scheduler: str | None = None) -> Iterator[Spread]:
    if client is None and scheduler is None:
        yield on_threads
        return
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A cluster needs Dask. Install it with: pip install 'bayesactor[cluster]'"
        ) from None
    try:
        connected = client or distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None

    def on_cluster(
        function: Callable[[Any], Any], tasks: Sequence[Any], done: Callable[[int, Any], None]
    ) -> None:
        # Each task travels inside a function, so that Dask does not look into it.
        places = {
            connected.submit(partial(function, task), pure=False): i for i, task in enumerate(tasks)
        }
        for future, result in distributed.as_completed(
            places, loop=connected.loop, with_results=True
        ):
            done(places.pop(future), result)

    try:
        yield on_cluster
    finally:
        if client is None:
            connected.close()


def resumable(
    function: Callable[[Any], Any],
    tasks: Sequence[tuple[str, Any]],
    spread: Spread,
    folder: Path | None,
    progress: Progress,
) -> list[Any]:
    """Results are plain JSON. Each task comes with a text that determines its result."""
    names = [hashlib.sha256(text.encode()).hexdigest()[:24] + ".json" for text, _ in tasks]
    results = {}
    for index, name in enumerate(names if folder else []):
        with suppress(OSError, ValueError):
            results[index] = json.loads((folder / name).read_text("utf-8"))  # type: ignore[operator]
    open_ = [index for index in range(len(tasks)) if index not in results]

    def keep(place: int, result: Any) -> None:
        results[open_[place]] = json.loads(text := json.dumps(result))
        if folder:
            with replacing(folder / names[open_[place]]) as draft:
                draft.write_text(text, encoding="utf-8")
        progress("Fitting", len(results) / len(tasks))

    spread(function, [tasks[index][1] for index in open_], keep)
    return [results[index] for index in range(len(tasks))]
