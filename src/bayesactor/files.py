"""Writing results so that an earlier one is replaced only by a complete new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from bayesactor.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden draft beside `path`, which takes its place if the block finishes."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def cache_folder() -> Path:
    return Path(os.environ.get("BAYESACTOR_CACHE") or platformdirs.user_cache_dir("bayesactor"))
