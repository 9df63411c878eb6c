"""Lists a folder as its owner sees it."""

import re
from pathlib import Path


def _natural_order(path: Path) -> tuple[list[str], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [part.zfill(20) if part.isdigit() else part for part in parts], path.name


def visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Return the files at any depth, without hidden ones, and with 2 before 10."""
    files = []
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            files.append(path)
        elif path.resolve() not in above:
            files += visible_files(path, above)
    return files
