"""The numbered lines of a problem file, and errors that point at them."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hebbkit.io.atomic import PathLike

_LONGEST_LINE = 10_000_000


class Line(NamedTuple):
    """One line that is not blank."""

    path: PathLike
    place: int
    text: str

    def error(self, problem: str) -> ValueError:
        """Return the error for something wrong on this line."""
        shown = self.text if len(self.text) <= 60 else self.text[:57] + "..."
        return ValueError(f"{self.path}, line {self.place}: {problem}: {shown!r}")

    def fields(self, layout: str) -> list[str]:
        """Return the fields, which must be as many as the words of ``layout``."""
        if len(fields := self.text.split()) != len(layout.split()):
            raise self.error(f"expected '{layout}'")
        return fields

    def number(self, field: str) -> float:
        """Return a field as a finite number."""
        try:
            value = float(field)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{field[:30]!r} is not a finite number")
        return value

    def whole(self, field: str, what: str, least: int, most: int) -> int:
        """Return a field as a whole number within limits."""
        value = self.number(field)
        if not (value.is_integer() and least <= value <= most):
            raise self.error(f"{what} must be a whole number from {least:,} to {most:,}")
        return int(value)


def read_lines(path: PathLike, comments: tuple[str, ...] = ()) -> Iterator[Line]:
    """Yield a file's lines, without blank ones and those that start with one of ``comments``."""
    for place, text in enumerate(_texts(path), 1):
        line = Line(path, place, text.strip())
        if "\0" in text:
            raise line.error("this is not UTF-8 text; save or unpack it as that")
        if len(text) > _LONGEST_LINE:
            raise line.error(f"a line may have at most {_LONGEST_LINE:,} characters")
        if line.text and not line.text.startswith(comments):
            yield line


def _texts(path: PathLike) -> Iterator[str]:
    with Path(path).open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
        # Only comments and names can hold other bytes, and a number that does is refused anyway.
        with io.TextIOWrapper(stream, "utf-8-sig", "replace") as file:
            try:
                yield from iter(lambda: file.readline(_LONGEST_LINE + 1), "")
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ValueError(f"{path} is a damaged gzip file: {error}") from None


def first_line(lines: Iterator[Line], path: PathLike) -> Line:
    """Return the next line, which must exist."""
    if (line := next(lines, None)) is None:
        raise ValueError(f"{path} is empty.")
    return line
