"""``hebbkit demo``: each family of models at work on the data that scikit-learn bundles."""

import importlib
from pathlib import Path

from rich.console import Console
from rich.table import Table

from hebbkit.io.atomic import atomic_write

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


def run(folder: Path) -> None:
    """Print a table for each family, and write its picture into ``folder``."""
    folder.mkdir(parents=True, exist_ok=True)
    console = Console(markup=False, highlight=False)
    for name in _PARTS:
        with console.status(f"Running the {name} demo. The first run compiles."):
            showcase = importlib.import_module(f"{__name__}.{name}").show()
        table = Table("model", "task", "result", title=showcase.title, title_justify="left")
        for row in showcase.rows:
            table.add_row(*row)
        console.print(table)
        with atomic_write(path := folder / f"{name}.png") as stream:
            showcase.figure.savefig(stream, format="png", dpi=110)
        console.print(f"Picture: {path}\n", soft_wrap=True)
