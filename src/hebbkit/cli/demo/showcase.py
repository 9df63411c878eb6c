"""What one family contributes to the demo."""

from typing import NamedTuple

from matplotlib.figure import Figure


class Showcase(NamedTuple):
    """A title, rows of (model, task, result), and a picture."""

    title: str
    rows: list[tuple[str, str, str]]
    figure: Figure
