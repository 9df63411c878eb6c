"""``hebbkit demo``: each family of models at work on the data that scikit-learn bundles."""

import importlib
from pathlib import Path

from rich.console import Console
from rich.table import Table

from hebbkit.cli._console import progress
from hebbkit.io.atomic import atomic_write
from hebbkit.report import Picture, Report, Section
from hebbkit.report import Table as ReportTable

_PARTS = (
    "memory",
    "neighbors",
    "maps",
    "prototypes",
    "art",
    "hebbian",
    "linear",
    "backprop",
    "filters",
    "boltzmann",
    "rbm",
    "optimize",
)
_HEADER = ("model", "task", "result")


def run(folder: Path) -> None:
    """Print a table for each family, and write its picture and a report on all into ``folder``."""
    folder.mkdir(parents=True, exist_ok=True)
    console, sections = Console(markup=False, highlight=False), []
    for name in _PARTS:
        with progress(f"Running the {name} demo. The first run compiles."):
            showcase = importlib.import_module(f"{__name__}.{name}").show()
            picture = Picture.of(showcase.figure, f"Also saved as {name}.png.")
        table = Table(*_HEADER, title=showcase.title, title_justify="left")
        for row in showcase.rows:
            table.add_row(*row)
        console.print(table)
        with atomic_write(folder / f"{name}.png") as stream:
            stream.write(picture.png)
        parts = [ReportTable(_HEADER, showcase.rows), picture]
        sections += [Section(showcase.title, parts), *showcase.extras]
    summary = "Each family of models at work, on bundled and made-up data."
    Report.of("A tour of the learning rules", summary, sections).save(
        path := folder / "report.html"
    )
    console.print(f"Pictures: {folder}\nReport: {path}", soft_wrap=True)
