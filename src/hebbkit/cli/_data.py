"""Reads what a command is to learn from."""

import dataclasses
import sys
from collections.abc import Generator, Sequence
from typing import Any

import pandas as pd

from hebbkit import io
from hebbkit._engine.arrays import Array
from hebbkit._large import Block
from hebbkit._large.spool import Spool
from hebbkit.cli._console import progress
from hebbkit.cli._options import LayoutFlags
from hebbkit.cli._saved import usual_chunk_rows
from hebbkit.tables import PictureModel, TableModel, columns
from hebbkit.tables.large import LargeTable
from hebbkit.tables.targets import has_target
from hebbkit.tables.wrapper import counted


@dataclasses.dataclass(frozen=True)
class Examples:
    """A table, with its targets still in it, or an array of pictures."""

    X: Any
    #: A frame with a column for each target, or None.
    targets: Any
    notes: list[str]
    #: The columns to learn from; None for pictures.
    inputs: list[str] | None = None
    #: All rows of a table that was read in chunks. X is then a sample of them.
    blocks: Any = None

    @property
    def n_rows(self) -> int:
        """The number of examples, sampled or not."""
        return len(self) if self.blocks is None else int(self.blocks.n_rows)

    def __len__(self) -> int:
        return len(self.X)

    @property
    def y(self) -> Any:
        """The targets, as the ``fit`` of `wrap` takes them."""
        if self.targets is None:
            return None
        return self.targets.iloc[:, 0].to_numpy() if self.inputs is None else list(self.targets)

    def take(self, rows: Array) -> "Examples":
        """Return some of the examples."""
        X = self.X[rows] if self.inputs is None else self.X.iloc[rows]
        targets = None if self.targets is None else self.targets.iloc[rows]
        return dataclasses.replace(self, X=X, targets=targets)

    def wrap(self, model: Any, *, scale: bool = True) -> Any:
        """Return a model that takes these examples, or any part of them, by the same columns."""
        if self.inputs is None:
            return PictureModel(model)
        return TableModel(model, columns=self.inputs, scale=scale)


def is_pictures(source: str) -> bool:
    """Say whether a command's data is a picture or a folder of them."""
    return source != "-" and bool(io.is_picture_source(source))


def read_pictures(source: str) -> tuple[Any, str]:
    """Return the pictures, and a sentence on them."""
    pictures = io.read_pictures(source)
    count, height, width, *channels = pictures.pixels.shape
    kind = "colour picture" if channels else "grey picture"
    return pictures, f"Read {counted(count, kind)} of {width} x {height} pixels."


def read_frame(table: Any, **kinds: Any) -> tuple[Any, list[str]]:
    """Return all of an open table, and sentences on it."""
    with progress("Reading"):
        frame = columns.as_frame(table.read(**kinds))
    # Messages name rows as people count them.
    return frame.set_axis(range(1, len(frame) + 1)), _on_reading(table, len(frame))


def _on_reading(table: Any, n_rows: int) -> list[str]:
    return [
        f"Read {counted(n_rows, 'row')} and {counted(len(table.names), 'column')}.",
        *table.notes,
    ]


def chunks(
    label: str, table: Any, n_rows: int, kinds: dict[str, list[str]], *, shown: bool = True
) -> Generator[Any, None, None]:
    """Yield a table's chunks, under a bar with an estimate on a terminal."""
    total = table.estimate_rows() if shown and sys.stderr.isatty() else None
    with progress(label, total, shown=shown) as advance:
        for chunk in table.chunks(n_rows, **kinds):
            yield chunk
            advance(len(chunk))


def refuse_pictures_in_chunks(*, is_asked: bool) -> None:
    """Refuse the flags that only tables take."""
    if is_asked:
        raise ValueError("Pictures are read whole, so they take no --chunk-rows or --scheduler.")


def read_examples(
    source: str,
    layout: LayoutFlags,
    target: Sequence[str] | None,
    wanted: Sequence[str] | None,
    unwanted: Sequence[str] | None,
    *,
    use_labels: bool = True,
    in_chunks: bool = False,
    chunk_rows: int | None = None,
) -> Examples:
    """Read a table or pictures. Rows without a target, and useless columns, are left out."""
    if is_pictures(source):
        refuse_pictures_in_chunks(is_asked=in_chunks)
        if target or wanted or unwanted:
            raise ValueError(
                "Pictures have no columns for --target, --columns or --drop. Their labels are "
                "the names of their subfolders."
            )
        pictures, note = read_pictures(source)
        has_labels = use_labels and pictures.labels is not None
        labels = pd.DataFrame({"label": pictures.labels}) if has_labels else None
        return Examples(pictures.pixels, labels, [note])
    table = io.open_table(source, io.Layout(**layout))
    target_names, wanted, unwanted = (
        columns.spelled(given, table.names) for given in (target, wanted, unwanted)
    )
    used = {*(wanted or table.names)} - {*unwanted} | {*target_names}
    kinds = {"spare_columns": [name for name in table.names if name not in used]}
    if in_chunks:
        parts = chunks("Reading", table, chunk_rows or usual_chunk_rows(len(table.names)), kinds)
        whole = LargeTable(Spool(Block(chunk.numbered) for chunk in parts), target_names)
        frame, notes = whole.sample(with_head=True)[0], _on_reading(table, whole.blocks.n_rows)
    else:
        frame, notes = read_frame(table, **kinds)
    # Columns are judged on the whole table: among some of its rows, a row number has gaps.
    chosen, reasons = columns.choose(frame, wanted or None, unwanted + target_names)
    notes += reasons
    if in_chunks:
        return _sampled(whole, target_names, notes, list(chosen))
    if not target_names:
        return Examples(frame, None, notes, list(chosen))
    if not (is_known := has_target(frame[target_names])).any():
        raise ValueError(f"No row has a value in {columns.listed(target_names)}.")
    if not is_known.all():
        notes.append(f"Left out {counted((~is_known).sum(), 'row')} with no target.")
        frame = frame[is_known]
    return Examples(frame, frame[target_names], notes, list(chosen))


def _sampled(
    whole: LargeTable, target_names: list[str], notes: list[str], inputs: list[str]
) -> Examples:
    table = whole.labelled() if target_names else whole
    if n_left_out := whole.blocks.n_rows - table.blocks.n_rows:
        notes.append(f"Left out {counted(n_left_out, 'row')} with no target.")
    frame, _ = table.sample()
    notes.append(
        f"Learned from {counted(len(table.blocks.sizes), 'chunk')}, kept in a temporary file."
    )
    if len(frame) < table.blocks.n_rows:
        notes.append(f"Scores and any report come from a sample of {len(frame):,} rows.")
    return Examples(
        frame, frame[target_names] if target_names else None, notes, inputs, table.blocks
    )
