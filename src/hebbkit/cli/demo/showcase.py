"""What one family contributes to the demo."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from hebbkit.report import Section


class Showcase(NamedTuple):
    """A title, rows of (model, task, result), and a picture."""

    title: str
    rows: list[tuple[str, str, str]]
    figure: Figure
    #: What follows them in the report alone.
    extras: Sequence[Section] = ()
