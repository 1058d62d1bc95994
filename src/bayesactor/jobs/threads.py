"""Work spread over this machine's cores. Compiled programs release Python's lock while they run."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")
_worker = threading.local()


class cached_alone(cached_property[T]):
    """A `cached_property` that is slow. Python 3.11's makes all instances wait for each other."""

    lock = property(lambda _: nullcontext(), lambda *_: None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Like `map`. Inside another such call it runs serially, and ends when that one is stopped."""
    items, stopped = list(items), getattr(_worker, "stopped", None)
    if stopped and stopped.is_set():
        raise CancelledError
    if stopped or len(items) == 1:
        return [function(item) for item in items]
    stopped = threading.Event()
    pool = ThreadPoolExecutor(cores(), initializer=setattr, initargs=(_worker, "stopped", stopped))
    try:
        return list(pool.map(function, items))
    finally:
        stopped.set()
        # Compiling cannot be stopped, and Ctrl-C must not wait for it.
        pool.shutdown(not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)
