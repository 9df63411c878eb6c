"""How ``fit`` trains the model inside a wrapper: in memory, on blocks, or on a cluster."""

from pathlib import Path
from typing import Any

from hebbkit._base.learner import Learner
from hebbkit._data.spool import Spool
from hebbkit.io.checkpoints import fit_with_checkpoints


def check_suited(model: Any, *, in_blocks: bool, checkpoint: Path | None) -> None:
    """Refuse flags that a model cannot honour, in the words of the command line."""
    name = type(model).__name__
    if checkpoint and not isinstance(model, Learner):
        raise ValueError(f"{name} does not learn in epochs, so it takes no --checkpoint.")
    is_summary = getattr(model, "_is_linear", lambda: True)()
    keeps_rows = hasattr(model, "_wanted_rows") or not is_summary
    if in_blocks and keeps_rows:
        raise ValueError(
            f"This {name} keeps every row, so it takes no --chunk-rows or --scheduler."
        )


def train(client: Any, checkpoint: Path | None, model: Any, rows: Any, targets: Any) -> None:
    """Fit a bare model on coded rows."""
    if isinstance(rows, Spool) and client is not None:
        from hebbkit.cli._scattered import Scattered  # It needs Dask.

        rows = Scattered(client, rows)
    if checkpoint:
        fit_with_checkpoints(model, rows, targets, path=checkpoint)
    else:
        model.fit(rows, targets)
