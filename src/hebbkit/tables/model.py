"""Any model, together with the preparation that lets it take a table as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from hebbkit._base import params
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables import columns
from hebbkit.tables.coding import MOST_CATEGORIES, Coding, as_numbers
from hebbkit.tables.wrapper import WORDS, Wrapper, counted, cuts_for_itself, offers, takes_bits

_NAMES = params.instance("a list of column names", list, tuple) | params.NONE
_MOST_COLUMNS_TO_NAME = 5
_SCALED = {
    "standard": "Scaled {} to mean 0 and deviation 1.",
    "shared": "Scaled {} together, from 0 to 1, as they share one range.",
    "unit": "Scaled {} from 0 to 1.",
    "raw": "Took {} unscaled.",
    "bits": "Cut {} into bits.",
}


class TableModel(Wrapper):
    """A model that takes raw rows: numbers of any scale, text and gaps, matched by column name.

    Numbers are standardised, or cut into bits at their quantiles for a two-valued model. Text
    becomes one bit a category. Gaps stay for a model that can use them, and are else filled with
    the median. Identifiers, dates and empty columns are left out. `hebbkit.save` keeps all of that.

    In ``fit``, y is the name of a column of X, a list of such names, or the targets themselves.
    Rows without a target are left out.

    Parameters
    ----------
    model : a hebbkit model
    columns : list of names, optional
        Use these and no others, whatever they look like.
    drop : list of names, optional
    scale : bool
        Whether to scale numbers.

    Attributes
    ----------
    model_ : the fitted model, which works on coded rows
    coding_ : turns rows into those (``encode``), and prototypes back (``decode``)
    column_names_ : the names of all of the table's columns, in its order
    target_names_ : the names of the targets; empty if there are none
    notes_ : sentences that say what ``fit`` did to the table

    Examples
    --------
    >>> from hebbkit import KNNClassifier
    >>> pets = pd.DataFrame({"kg": [4, 30, None], "says": ["miaow", "woof", "woof"]})
    >>> model = TableModel(KNNClassifier(1)).fit(pets, ["cat", "dog", "dog"])
    >>> model.predict(pd.DataFrame({"Says": ["miaow"], "kg": [5]})).tolist()
    ['cat']
    """

    _params = {"columns": _NAMES, "drop": _NAMES, "scale": params.FLAG}
    _state = {
        "inputs_": params.instance("a coding", dict),
        "targets_": params.instance("a coding", dict) | params.NONE,
        "column_names_": WORDS,
        "target_names_": WORDS,
    }

    targets_: dict[str, Any] | None

    def __init__(
        self,
        model: Any,
        *,
        columns: Sequence[str] | None = None,
        drop: Sequence[str] | None = None,
        scale: bool = True,
    ) -> None:
        self.model = model
        self.columns = columns
        self.drop = drop
        self.scale = scale

    @property
    def coding_(self) -> Coding:
        """The coding of the inputs."""
        self._require_prepared()
        return self._ready_inputs

    @property
    def input_names_(self) -> list[str]:
        """The columns that the model reads, in the table's order."""
        used = {*self.coding_.numbers, *self.coding_.texts}
        return [name for name in self.column_names_ if name in used]

    def prepare(self, X: Any, y: Any = None) -> tuple[Array, Any]:
        """Learn the preparation only, and return the rows and targets that ``model_`` is to fit."""
        self._check_params()
        self._reset()
        self.model._check_params()
        self.model_, self.notes_ = clone(self.model), []
        self.column_names_ = list((frame := columns.as_frame(X)).columns)
        frame, targets = _split(frame, y)
        if targets is not None:
            if not (is_known := has_target(targets)).any():
                raise ValueError("No row has a target.")
            if not is_known.all():
                self.notes_.append(f"Left out {counted((~is_known).sum(), 'row')} with no target.")
                frame, targets = frame[is_known], targets[is_known]
        frame, reasons = columns.choose(frame, self.columns, self.drop)
        self.notes_ += reasons
        coding = Coding.learn(frame, self._form())
        self.inputs_, self.n_features_in_ = coding.to_state(), frame.shape[1]
        self.target_names_ = [] if targets is None else list(targets.columns)
        self.targets_ = None if targets is None else self._learn_targets(targets)
        self._prepare()
        if coding.numbers and coding.form != "raw" and hasattr(self.model_, "alphabet"):
            # Scaled numbers that happen to be -1 and 1 are still numbers.
            self.model_.alphabet = "auto" if coding.form == "bits" else "real"
        keeps_gaps = get_tags(self.model_).input_tags.allow_nan
        self._describe(frame, coding, keeps_gaps)
        rows = self._with_past(coding.encode(frame, keep_gaps=keeps_gaps))
        return rows, None if targets is None else self._code_targets(targets)

    def names_by_position(self, width: int) -> list[str]:
        """Name the columns of a table without a header: all, all but targets, or those in use."""
        others = [name for name in self.column_names_ if name not in self.target_names_]
        layouts = {len(names): names for names in (self.input_names_, others, self.column_names_)}
        if width not in layouts:
            raise ValueError(
                f"The table has {counted(width, 'column')} and no header. The model takes "
                f"{' or '.join(map(str, layouts))} in the order of fitting, or any number by name."
            )
        return layouts[width]

    def _named(self, X: Any) -> Any:
        self._require_prepared()
        frame = columns.as_frame(X)
        names, known = list(frame.columns), self.column_names_
        # Names that a reader made up say where a column stands, not which it is.
        is_made_up = columns.are_made_up(names) and (
            len(names) < len(known) if columns.are_made_up(known) else not {*names} & {*known}
        )
        if is_made_up or not (hasattr(X, "columns") or isinstance(X, pd.Series)):
            return frame.set_axis(self.names_by_position(len(names)), axis=1)
        return frame

    def encode(self, X: Any) -> Array:
        """Return raw rows as ``model_`` takes them."""
        keeps_gaps = get_tags(self.model).input_tags.allow_nan
        return self._with_past(self.coding_.encode(self._named(X), keep_gaps=keeps_gaps))

    @property
    def n_past_rows_(self) -> int:
        """How many earlier rows an answer depends on: none, but for a filter with ``n_taps``."""
        return int(getattr(self.model_, "n_taps", None) or 1) - 1

    def _with_past(self, rows: Array) -> Array:
        """Take the columns as signals that follow silence, and return a filter's rows of taps."""
        if not (n_past := self.n_past_rows_):
            return rows
        require_memory(2.0 * rows.nbytes * (n_past + 1), "The filter's input")
        padded = np.pad(rows, ((n_past, 0), (0, 0)))
        return np.hstack([padded[start : start + len(rows)] for start in range(n_past, -1, -1)])

    @offers("recall", "complete")
    def recall(self, X: Any) -> Any:
        """Return a frame of the recalled rows, or a memory of pairs' targets. Gaps are unknown."""
        cues = self.coding_.encode(frame := self._named(X), keep_gaps=True)
        recalled = self._recall_rows(cues)
        if self.target_names_ and self._ready_targets is None:
            return recalled
        coding = self._ready_targets or self._ready_inputs
        answers = coding.decode(recalled.reshape(len(cues), -1)).set_axis(frame.index)
        return answers.iloc[:, 0].to_numpy() if len(self.target_names_) == 1 else answers

    @offers("score")
    def score(self, X: Any, y: Any = None) -> float:
        """Return the model's own score. The targets may be left in X, under their names."""
        self._require_fitted()
        if not self.target_names_:
            return float(self._call("score", X))
        frame, targets = _split(self._named(X), self.target_names_ if y is None else y)
        is_known = has_target(targets)
        return float(self._call("score", frame[is_known], self._code_targets(targets[is_known])))

    def _form(self) -> str:
        if cuts_for_itself(self.model):
            return "raw"
        if takes_bits(self.model):
            return "bits"
        if not self.scale or hasattr(self.model, "n_taps"):
            return "raw"
        return "unit" if get_tags(self.model).input_tags.positive_only else "standard"

    def _learn_targets(self, targets: Any) -> dict[str, Any] | None:
        """Return a coding for a model whose targets are patterns, and None for any other."""
        name, first = targets.columns[0], targets.iloc[:, 0]
        if (
            is_regressor(self.model_)
            or is_classifier(self.model_)
            or type(self.model_).__name__ == "CAM"
        ):
            return None
        if not columns.is_number(first) and first.nunique() > MOST_CATEGORIES:
            raise ValueError(f"{name!r} has more than {MOST_CATEGORIES} labels, too many to code.")
        return Coding.learn(targets, "bits" if self._form() == "bits" else "raw").to_state()

    def _code_targets(self, targets: Any) -> Array:
        if self._ready_targets is not None:
            return self._ready_targets.encode(targets, keep_gaps=False)
        parts = []
        for _, column in targets.items():
            if is_regressor(self.model_):
                parts.append(as_numbers(column.to_frame())[:, 0])
            elif columns.is_number(column):
                values = column.to_numpy(np.float64)
                is_whole = (values == np.rint(values)).all()
                if is_whole:
                    parts.append(column.to_numpy(np.int64))
                else:
                    # As classes, fractions are only names.
                    parts.append(values.astype(str) if is_classifier(self.model_) else values)
            else:
                codes, words = columns.as_words(column)
                parts.append(np.array(words)[codes])
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def _describe(self, frame: Any, coding: Coding, keeps_gaps: bool) -> None:
        if coding.numbers:
            self.notes_.append(
                _SCALED[coding.form].format(counted(len(coding.numbers), "number column"))
            )
        is_many = len(coding.texts) > _MOST_COLUMNS_TO_NAME
        if is_many:
            count = sum(map(len, coding.categories))
            self.notes_.append(f"Coded {len(coding.texts):,} text columns as {count:,} categories.")
        for name, words in zip(coding.texts, coding.categories, strict=True):
            if (which := "the commonest " * (len(words) == MOST_CATEGORIES)) or not is_many:
                self.notes_.append(f"Coded {name!r} as {which}{len(words)} categories.")
        if n_gaps := int(frame.isna().sum().sum()):
            treatment = (
                "Left {} for the model to pass over."
                if keeps_gaps
                else "Filled {}: a number with its column's median, a text with no category."
            )
            self.notes_.append(treatment.format(counted(n_gaps, "missing value")))

    def _prepare(self) -> None:
        self._ready_inputs = Coding.from_state(self.inputs_)
        self._ready_targets = None if self.targets_ is None else Coding.from_state(self.targets_)

    def _check_consistency(self) -> None:
        self.model_._require_fitted()
        width = len(Coding.from_state(self.inputs_).feature_names) * (self.n_past_rows_ + 1)
        if width != self.model_.n_features_in_:
            raise ValueError("The coded columns are not as many as the model's features.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _split(frame: Any, y: Any) -> tuple[Any, Any]:
    """Return the columns other than the targets, and a frame of those."""
    if y is None:
        return frame, None
    if isinstance(y, str) or _are_names(y, frame):
        places = columns.find([y] if isinstance(y, str) else y, list(frame.columns))
        others = np.delete(np.arange(frame.shape[1]), places)
        return frame.iloc[:, others], frame.iloc[:, places]
    if not hasattr(y, "columns") and np.ndim(y) == 1:
        name = getattr(y, "name", None) or "y"
        y = pd.DataFrame({name: y if isinstance(y, pd.Series | np.ndarray) else list(y)})
    if len(targets := columns.as_frame(y)) != len(frame):
        raise ValueError(f"X has {len(frame)} rows but y has {len(targets)}.")
    return frame, targets.set_axis(frame.index)


def _are_names(y: Any, frame: Any) -> bool:
    """Tell a list of column names from a list of labels, one for each row."""
    is_text = isinstance(y, list | tuple) and len(y) <= frame.shape[1] and {*map(type, y)} == {str}
    return is_text and (len(y) != len(frame) or set(y) <= set(frame.columns))


def has_target(targets: Any) -> Array:
    """Say for each row of a frame whether none of its cells is missing or blank."""
    present = [
        column.notna().to_numpy() if columns.is_number(column) else columns.as_words(column)[0] >= 0
        for _, column in targets.items()
    ]
    return np.logical_and.reduce(present)
