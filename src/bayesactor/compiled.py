"""Compiled JAX programs, kept in memory and in the user's cache folder.

Whole executables are stored, so a later process skips tracing too, and none of JAX's global
settings change. Programs run in double precision unless their static argument has `double = False`.
Traced code must not keep NumPy arrays between calls: JAX remembers each in its first precision.
"""

import hashlib
import os
import pickle
import platform
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from bayesactor.errors import InputError
from bayesactor.files import cache_folder, replacing
from bayesactor.jobs.threads import in_parallel

_KEPT_PROGRAMS = 600  # about a megabyte each
# The arrays here are small: a core per chain beats XLA's own threads.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # higher ones compile longer, and run no faster
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": False,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    # The first would undo `fusion.kept`, and the second cannot compile it.
    "xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting",
    "xla_cpu_use_fusion_emitters": False,  # they compile twice as long, and slow `fusion.spread`
}

_TRACED = (
    "actor/*.py",
    "parts/*.py",
    "solvers/*.py",
    "inference/**/*.py",
    "parameters/*.py",
    "compiled.py",
    "fusion.py",
)

_programs: dict[Hashable, Any] = {}
_locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)


def run(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Any:
    """`function(static, *arguments)`, compiled, with NumPy results.

    `repr(static)` must tell apart any two values that give different programs.
    """
    with _precision(static):
        return jax.device_get(_program(function, static, arguments)(*arguments))


def on_device(static: Hashable, arrays: Any) -> Any:
    """Arguments that many calls share, converted once."""
    with _precision(static):
        return jax.device_put(arrays)


def _precision(static: Hashable) -> Any:
    return jax.enable_x64(getattr(static, "double", True))


def _program(function: Callable[..., Any], static: Hashable, arguments: Any) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple(
        (np.shape(leaf), jax.dtypes.canonicalize_dtype(getattr(leaf, "dtype", type(leaf))).char)
        for leaf in leaves
    )
    key = (f"{function.__module__}.{function.__qualname__}{static!r}", structure, shapes)
    with _locks[key]:
        if key not in _programs:
            digest = hashlib.sha256((_environment() + repr(key)).encode()).hexdigest()
            path = cache_folder() / "programs" / digest[:32]
            _programs[key] = _load(path) or _compile(partial(function, static), arguments, path)
        return _programs[key]


def run_in_batches(
    function: Callable[..., Any],
    static: Hashable,
    count: int,
    size: int,
    arguments: Callable[[np.ndarray], tuple[Any, ...]],
) -> Any:
    """One program of a fixed `size` over `count` items, which run along each result's last axis."""

    def batch(start: int) -> Any:
        index = np.arange(start, start + size).clip(max=count - 1)
        return run(function, static, *arguments(index))

    results = in_parallel(batch, range(0, count, size))
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *results)


def bucket(count: int) -> int:
    """The padded size for `count` items. Few sizes mean few programs."""
    step = max(4, 2 ** (count.bit_length() - 4), 8 * (count > 32))
    return count if count <= 2 else -(-count // step) * step


def _compile(function: Callable[..., Any], arguments: Any, path: Path) -> Any:
    with jax.default_matmul_precision("highest"):  # a GPU would keep three digits of a product
        lowered = jax.jit(function).lower(*arguments)
    compiled = lowered.compile(dict(filter(_understood, _CPU_OPTIONS.items())))
    with suppress(OSError, InputError):  # a cache that cannot be written only costs time
        payload = pickle.dumps(serialize_executable.serialize(compiled))
        with replacing(path) as draft:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        for stale in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_PROGRAMS]:
            stale.unlink()
    return compiled


@cache
def _understood(option: tuple[str, Any]) -> bool:
    """XLA's options come and go with its versions, and these are only for speed on a CPU."""
    try:
        jax.jit(abs).lower(0).compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"


def _load(path: Path) -> Any:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:32], stored[32:]
    if hashlib.sha256(payload).digest() != checksum:
        return None
    with suppress(OSError):
        os.utime(path)
    code, inputs, outputs = pickle.loads(payload)
    return serialize_executable.deserialize_and_load(
        code, inputs, outputs, execution_devices=jax.devices()[:1]
    )


@cache
def _environment() -> str:
    """Everything else that a program depends on: our source, the libraries and the machine."""
    sources = sorted(path for folder in _TRACED for path in Path(__file__).parent.glob(folder))
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    libraries = [version(name) for name in ("jax", "jaxlib", "blackjax", "numpy", "scipy")]
    machine = (platform.uname(), platform.python_version(), jax.devices()[0].device_kind)
    return repr((source, libraries, machine, os.environ.get("XLA_FLAGS")))
