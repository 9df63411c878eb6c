"""Checks where results will go, before the work starts."""

import contextlib
import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from hebbkit.io.atomic import DENIED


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
        if path.is_file() and _identity(path) in read:
            raise ValueError(f"{path} is an input, and would be overwritten. Choose another name.")
        if not os.access(real.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: permission denied.")
        if not _can_replace(real):
            raise ValueError(f"Cannot write {path}: {DENIED}.")
        if real in taken:
            raise ValueError(f"{path} is named for two outputs. Give each its own name.")
        taken.add(real)


def _can_replace(file: Path) -> bool:
    try:
        # Only opening a file shows that another program has locked it.
        with contextlib.suppress(FileNotFoundError):
            file.open("r+b").close()
    except PermissionError:
        return False
    return True


def _identity(path: Path) -> Hashable:
    """Return what all names of a file share. Some network drives number every file 0."""
    status = path.stat()
    if status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _identities(inputs: Iterable[str | Path | None]) -> Iterator[Hashable]:
    for source in filter(None, inputs):
        # An input that is missing is reported when it is read.
        with contextlib.suppress(OSError):
            if source == "-":
                status = os.fstat(0)
                yield status.st_dev, status.st_ino
            else:
                yield _identity(Path(source))
        if Path(source).is_dir():
            inside = (*Path(source).rglob("*"), *Path(source).glob("*/*"))
            yield from (_identity(path) for path in inside if path.is_file())
