"""How a `TableModel` reads and codes tables: a value that holds no model, and goes to workers."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables import columns
from hebbkit.tables.coding import GAP, Coding, TextColumn, as_numbers
from hebbkit.tables.large import comes_in_blocks, lazily
from hebbkit.tables.notes import UnknownCategoryWarning, on_unknown_words
from hebbkit.tables.reading import Reading
from hebbkit.tables.targets import Labels, as_stored, split_targets
from hebbkit.tables.words import Spelling
from hebbkit.tables.wrapper import WORDS, counted


class Reader(NamedTuple):
    """A table's columns, and what the cells of its inputs and of its targets mean."""

    column_names: list[str]
    target_names: list[str]
    inputs: Reading
    targets: Reading

    def read_parts(self, names: list[str], frame: Any, targets: Any) -> tuple[Any, Any]:
        """Return the named inputs of a block and its targets, both read."""
        inputs = self.inputs.apply(frame[names], names)
        return inputs, self.read_targets(targets) if self.target_names else None

    def read_targets(self, targets: Any) -> Any:
        """Return a frame of targets under the known names, which it need not have had."""
        names = self.target_names
        if targets.shape[1] != len(names):
            raise ValueError(f"y has {counted(targets.shape[1], 'column')}, but had {len(names)}.")
        if columns.among_names(names, list(targets.columns)) == names:
            targets = targets.iloc[:, columns.find(names, list(targets.columns))]
        return self.targets.apply(Reading.renamed(targets, names), names)


class Needs(NamedTuple):
    """What a model asks of its rows and targets, beyond their coding."""

    keeps_gaps: bool
    is_regressor: bool
    #: How many earlier rows a filter takes with each.
    n_past_rows: int

    @classmethod
    def of(cls, model: Model[Any]) -> "Needs":
        """Read a model's tags and traits."""
        n_taps = model.get_params(deep=False).get("n_taps") if model._traits.takes_signal else 1
        return cls(get_tags(model).input_tags.allow_nan, is_regressor(model), int(n_taps or 1) - 1)

    def require_no_past(self) -> None:
        """Refuse to cut a signal into blocks."""
        if self.n_past_rows:
            raise ValueError(
                "A filter with n_taps reads a table's rows as one signal, so it cannot take them "
                "in blocks. Stream a long signal through AdaptiveFilter.filter."
            )


@dataclasses.dataclass(frozen=True, eq=False)
class Preparation:
    """All that stands between a raw table and a model's rows, and between its answers and users."""

    reader: Reader
    needs: Needs
    coding: Coding
    #: Set where the targets are patterns, or a centred signal.
    target_coding: Coding | None = None
    #: Set where the target is one column of labels.
    labels: Labels | None = None

    def to_state(self) -> dict[str, Any]:
        """Return what was learned, as a model file can hold it."""
        return {
            "column_names": self.reader.column_names,
            "target_names": self.reader.target_names,
            "reading": self.reader.inputs.to_state(),
            "target_reading": self.reader.targets.to_state(),
            "coding": self.coding.to_state(),
            "target_coding": self.target_coding and self.target_coding.to_state(),
            "labels": self.labels and self.labels.spelling.to_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], needs: Needs) -> "Preparation":
        """Rebuild a preparation from `to_state`, trusting none of it."""
        for name in ("column_names", "target_names"):
            WORDS.check(name, state[name])
        readings = map(Reading.from_state, (state["reading"], state["target_reading"]))
        targets, labels = state["target_coding"], state["labels"]
        return cls(
            Reader(state["column_names"], state["target_names"], *readings),
            needs,
            Coding.from_state(state["coding"]),
            None if targets is None else Coding.from_state(targets),
            None if labels is None else Labels(Spelling.from_state(labels)),
        )

    @property
    def input_names(self) -> list[str]:
        """The columns that the model reads, in the table's order."""
        used = set(self.coding.names)
        return [name for name in self.reader.column_names if name in used]

    @property
    def target_offset(self) -> float:
        """What is added to the model's outputs: the target's mean for a centred filter."""
        if self.coding.form != "centred" or self.target_coding is None:
            return 0.0
        return float(self.target_coding.centres[0])

    def names_by_position(self, width: int) -> list[str]:
        """Name the columns of a table without a header: all, all but targets, or those in use."""
        known = self.reader.column_names
        others = [name for name in known if name not in self.reader.target_names]
        layouts = {len(names): names for names in (self.input_names, others, known)}
        if width not in layouts:
            raise ValueError(
                f"The table has {counted(width, 'column')} and no header. X has {width} features, "
                f"but TableModel is expecting {' or '.join(map(str, layouts))} features as input, "
                "in the order of fitting, or any number by name."
            )
        return layouts[width]

    def name_columns(self, X: Any) -> Any:
        """Return a table as a frame. One without a header gets its names by position."""
        known = self.reader.column_names
        if isinstance(X, pd.Series) and set(self.input_names) <= set(map(str, X.index)):
            X = pd.DataFrame([X.to_dict()], [X.name])
        named = None if comes_in_blocks(X) else columns.with_own_names(X)
        frame = columns.as_frame(X if named is None else named)
        names = list(frame.columns)
        # Names that a reader made up say where a column stands, not which it is.
        is_made_up = columns.are_made_up(names) and (
            len(names) < len(known) if columns.are_made_up(known) else not {*names} & {*known}
        )
        has_other_names = columns.are_made_up(known) and not columns.among_names(known, names)
        if has_other_names:
            warnings.warn(
                "X has feature names, but TableModel was fitted without feature names. Its "
                "columns are matched by position.",
                stacklevel=2,
            )
        if named is None or is_made_up or has_other_names:
            return Reading.renamed(frame, self.names_by_position(len(names)))
        return frame

    def read(self, X: Any) -> Any:
        """Return a table as a frame, with the gaps, types and units of the first one."""
        return self.reader.inputs.apply(self.name_columns(X), self.coding.names)

    def read_targets(self, frame: Any, y: Any = None) -> Any:
        """Return a frame of a table's targets, or None. Unless given, they are found by name."""
        if not (names := self.reader.target_names):
            return None
        targets = self.reader.read_targets(split_targets(frame, names if y is None else y)[1])
        if self.labels is not None:
            targets.isetitem(0, self.labels.with_gaps(targets.iloc[:, 0]))
        return targets

    def gaps(self, X: Any) -> Any:
        """Return a frame that says which cells of the model's columns it takes for gaps."""
        frame, names = self.read(X), self.input_names
        gaps = (
            frame.iloc[:, columns.find(names, list(frame.columns))].set_axis(names, axis=1).isna()
        )
        for text in self.coding.text_columns(frame):
            gaps[text.name] = text.codes == GAP
        return gaps

    def encode(self, X: Any) -> Any:
        """Return raw rows as the model takes them; lazily for a Dask collection."""
        if not comes_in_blocks(X):
            return self.encode_parts(self.read(X), None)[0]
        self.needs.require_no_past()
        return lazily(self.encode, X, np.zeros((1, len(self.coding.feature_names))))

    def encode_parts(self, frame: Any, targets: Any) -> tuple[Array, Array | None]:
        """Return inputs and any targets, both already read, as the model takes them."""
        rows = self._with_past(self.coding.encode(frame, keep_gaps=self.needs.keeps_gaps))
        return rows, None if targets is None else self.encode_targets(targets)

    def question(self, X: Any, *, keep_gaps: bool = False) -> tuple[Any, list[TextColumn], Array]:
        """Return a table as it is read, its text columns and its coded rows; warn of new words.

        With ``keep_gaps``, a gap is NaN whatever the model needs in training.
        """
        frame = self.read(X)
        texts = list(self.coding.text_columns(frame))
        for text in texts:
            if text.unknown_words:
                note = on_unknown_words(text.name, text.unknown_words)
                warnings.warn(UnknownCategoryWarning(note), stacklevel=4)
        rows = self.coding.encode(frame, keep_gaps=keep_gaps or self.needs.keeps_gaps, texts=texts)
        return frame, texts, self._with_past(rows)

    def _with_past(self, rows: Array) -> Array:
        """Take the columns as signals that follow silence, and return a filter's rows of taps."""
        if not (n_past := self.needs.n_past_rows):
            return rows
        require_memory(2.0 * rows.nbytes * (n_past + 1), "The filter's input")
        padded = np.pad(rows, ((n_past, 0), (0, 0)))
        return np.hstack([padded[start : start + len(rows)] for start in range(n_past, -1, -1)])

    def encode_targets(self, targets: Any) -> Array:
        """Return a frame of targets, without gaps, as the model takes them."""
        if self.labels is not None:
            return self.labels.encode(targets.iloc[:, 0])
        if self.needs.is_regressor:
            parts = list(as_numbers(targets).T - self.target_offset)
        elif self.target_coding is not None:
            return self.target_coding.encode(targets, keep_gaps=False)
        else:
            parts = [as_stored(column) for _, column in targets.items()]
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def decode_targets(self, answers: Any) -> Any:
        """Return a model's predictions in the targets' own labels, or with their offset."""
        if self.labels is None:
            return answers + self.target_offset if self.target_offset else answers
        if comes_in_blocks(answers):
            return answers.map_blocks(self.labels.decode, meta=self.labels.spelling.values[:0])
        return self.labels.decode(answers)

    def class_order(self, classes: Array) -> Array:
        """Return where a model has each of the sorted labels. As words, 10.5 comes before 2.5."""
        try:
            return np.argsort(self.decode_targets(classes), kind="stable")
        except TypeError:
            return np.arange(len(classes))
