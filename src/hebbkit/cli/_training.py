"""How ``fit`` trains the model inside a wrapper: in memory, on blocks, or on a cluster."""

from pathlib import Path
from typing import Any

from hebbkit._core.model import Model
from hebbkit._data.spool import Spool
from hebbkit.io.checkpoints import fit_with_checkpoints


def check_suited(model: Model[Any], *, in_blocks: bool, checkpoint: Path | None) -> None:
    """Refuse flags that a model cannot honour, in the words of the command line."""
    name = type(model).__name__
    if checkpoint and not model._traits.learns_in_epochs:
        raise ValueError(f"{name} does not learn in epochs, so it takes no --checkpoint.")
    if in_blocks and model._traits.keeps_rows:
        raise ValueError(
            f"This {name} keeps every row, so it takes no --chunk-rows or --scheduler."
        )


def train(client: Any, checkpoint: Path | None, model: Model[Any], rows: Any, targets: Any) -> None:
    """Fit a bare model on coded rows."""
    if isinstance(rows, Spool) and client is not None:
        from hebbkit.cli._scattered import Scattered  # It needs Dask.

        rows = Scattered(client, rows)
    if checkpoint:
        fit_with_checkpoints(model, rows, targets, path=checkpoint)
    else:
        model.fit(rows, targets)
