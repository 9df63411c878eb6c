"""The parts that a report is made of, and the page that holds them."""

import base64
import functools
import html
import io
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import hebbkit
from hebbkit._engine.arrays import Array
from hebbkit.io.atomic import PathLike, atomic_write

_LONGEST_TEXT = 80
# A busier picture, such as the stars of a large map, takes far less room with a palette.
_MOST_BYTES_IN_FULL_COLOUR = 250_000
_DPI = 120


def as_text(value: object) -> str:
    """Return a number to four significant digits, or more before the point, and text cut short.

    >>> [as_text(value) for value in (0.123456, 42017.3, 2007, -0.0, float("nan"))]
    ['0.1235', '42017', '2007', '0', '']
    """
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value) + 0.0
        if number != number:
            return ""
        return f"{number:.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


class Notes(NamedTuple):
    """Sentences in a list."""

    lines: Sequence[str]


class Facts(NamedTuple):
    """Named values, set large, under a line that says what they were measured on."""

    values: dict[str, Any]
    caption: str = ""


class SettingsTable(NamedTuple):
    """Named values, set small. Those in ``chosen`` stand out."""

    values: dict[str, str]
    chosen: Sequence[str] = ()


class Table(NamedTuple):
    """Rows whose first cell names them."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    #: For each cell after the first, from -1 (blue) to 1 (orange). It marks a table of numbers.
    tints: Array | None = None
    #: For each cell after the first, whether it gets a frame.
    marks: Array | None = None


class Picture(NamedTuple):
    """A PNG image and what it shows."""

    png: bytes
    caption: str
    is_wide: bool = False
    #: Whether single rows of the data can be read from it.
    holds_rows: bool = False
    #: The same, laid out for a phone, where a wide picture's labels would be too small.
    narrow_png: bytes = b""

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        """Draw a Matplotlib figure.

        Returns
        -------
        Picture
            It is wide if the figure is more than 7 inches across.
        """
        figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
        if png.tell() > _MOST_BYTES_IN_FULL_COLOUR:
            few = Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            few.save(png := io.BytesIO(), "png")
        return cls(png.getvalue(), caption, figure.get_figwidth() > 7)


class Section(NamedTuple):
    """A heading, and parts such as `Notes`, `Facts`, `Table` and `Picture`. All text is escaped."""

    title: str
    parts: Sequence[Any]


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": as_text,
        "base64": lambda data: base64.b64encode(data).decode(),
        "kind": lambda part: type(part).__name__,
        "shade": lambda tint: int(np.rint(4 * np.clip(np.nan_to_num(tint), -1, 1))),
    }
    return environment.get_template("page.html")


@dataclass(frozen=True, repr=False)
class Report:
    """One HTML page that needs no other file and makes no request.

    ``holds_rows`` says whether single rows of the data can be read from it, in a list or a picture.

    >>> "1 &lt; 2" in Report.of("Sums", "", [Section("Findings", [Notes(["1 < 2"])])]).html
    True
    """

    html: str
    holds_rows: bool = False

    @classmethod
    def of(cls, title: str, summary: str, sections: Sequence[Section]) -> "Report":
        """Lay out sections under a title. Those with no parts are left out.

        Returns
        -------
        Report
            It holds rows if any of the parts does.
        """
        filled = [section for section in sections if section.parts]
        holds_rows = any(
            getattr(part, "holds_rows", False) for section in filled for part in section.parts
        )
        page = _template().render(
            title=title,
            summary=summary,
            sections=filled,
            holds_rows=holds_rows,
            version=hebbkit.__version__,
        )
        return cls(page, holds_rows)

    def save(self, path: PathLike) -> None:
        """Write the page, completely or not at all."""
        with atomic_write(path) as stream:
            stream.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return f"<Report of {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        return (
            '<iframe title="hebbkit report" sandbox="allow-scripts allow-downloads" width="100%" '
            f'height="760" style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )
