"""Reads what a command is to learn from."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd

from hebbkit import io
from hebbkit._engine.arrays import Array
from hebbkit.cli._console import progress
from hebbkit.cli._options import LayoutFlags
from hebbkit.tables import PictureModel, TableModel, columns
from hebbkit.tables.model import has_target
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
    size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
    return frame, [f"Read {size}.", *table.notes]


def read_examples(
    source: str,
    layout: LayoutFlags,
    target: Sequence[str] | None,
    wanted: Sequence[str] | None,
    unwanted: Sequence[str] | None,
    *,
    use_labels: bool = True,
) -> Examples:
    """Read a table or pictures. Rows without a target, and useless columns, are left out."""
    if is_pictures(source):
        if target or wanted or unwanted:
            raise ValueError(
                "Pictures have no columns for --target, --columns or --drop. Their labels are "
                "the names of their subfolders."
            )
        pictures, note = read_pictures(source)
        has_labels = use_labels and pictures.labels is not None
        labels = pd.DataFrame({"label": pictures.labels}) if has_labels else None
        return Examples(pictures.pixels, labels, [note])
    frame, notes = read_frame(io.open_table(source, io.Layout(**layout)))
    target_names, wanted, unwanted = (_names(given, frame) for given in (target, wanted, unwanted))
    # Columns are judged on the whole table: among some of its rows, a row number has gaps.
    chosen, reasons = columns.choose(frame, wanted or None, unwanted + target_names)
    notes += reasons
    if not target_names:
        return Examples(frame, None, notes, list(chosen))
    if not (is_known := has_target(frame[target_names])).any():
        raise ValueError(f"No row has a value in {columns.listed(target_names)}.")
    if not is_known.all():
        notes.append(f"Left out {counted((~is_known).sum(), 'row')} with no target.")
        frame = frame[is_known]
    return Examples(frame, frame[target_names], notes, list(chosen))


def _names(given: Sequence[str] | None, frame: Any) -> list[str]:
    """Return columns as the table spells them. Commas part names, unless a name has one."""
    known = list(frame.columns)
    names = [
        name for text in given or () for name in ([text] if text in known else text.split(","))
    ]
    return [known[place] for place in dict.fromkeys(columns.find(names, known))]
