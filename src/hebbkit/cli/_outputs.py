"""Checks where results will go, before the work starts."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse a file that cannot be written, is named twice, or is an input by any name."""
    wanted = [path for path in outputs if path is not None]
    read = set(_identities(inputs)) if any(path.is_file() for path in wanted) else set()
    taken = set()
    for path in wanted:
        real = Path(os.path.realpath(path))
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not path.is_file():
            continue
        if not real.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {real.parent}.")
        if path.is_file() and _identity(path.stat()) in read:
            raise ValueError(f"{path} is an input, and would be overwritten. Choose another name.")
        if not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            raise ValueError(f"Cannot write {path}: permission denied.")
        if real in taken:
            raise ValueError(f"{path} is named for two outputs. Give each its own name.")
        taken.add(real)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _identities(inputs: Iterable[str | Path | None]) -> Iterator[tuple[int, int]]:
    for source in filter(None, inputs):
        # An input that is missing is reported when it is read.
        with contextlib.suppress(OSError):
            yield _identity(os.fstat(0) if source == "-" else Path(source).stat())
        if Path(source).is_dir():
            inside = (*Path(source).rglob("*"), *Path(source).glob("*/*"))
            yield from (_identity(path.stat()) for path in inside if path.is_file())
