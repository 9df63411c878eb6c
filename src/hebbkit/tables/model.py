"""Any model, together with the preparation that lets it take a table as it is."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from hebbkit._base import params
from hebbkit._base.large import Frozen
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables import columns
from hebbkit.tables.coding import MOST_CATEGORIES, Coding, as_numbers
from hebbkit.tables.large import Census, LargeTable, comes_in_blocks, lazily
from hebbkit.tables.targets import as_labels, has_target, split_targets, with_fractions
from hebbkit.tables.wrapper import WORDS, Wrapper, counted, cuts_for_itself, offers, takes_bits

_NAMES = params.instance("a list of column names", list, tuple) | params.NONE
_MOST_COLUMNS_TO_NAME = 5
# A mean of fewer deviations than this may be the chance of a short signal.
_LEAST_OFFSET = 0.25
_SCALED = {
    "standard": "Scaled {} to mean 0 and deviation 1.",
    "shared": "Scaled {} together, from 0 to 1, as they share one range.",
    "unit": "Scaled {} from 0 to 1.",
    "centred": "Took the mean off {} and the target, as a filter has no constant term.",
    "raw": "Took {} unscaled.",
    "bits": "Cut {} into bits.",
}


class TableModel(Wrapper):
    """A model that takes raw rows: numbers of any scale, text and gaps, matched by column name.

    Numbers are standardised, or cut into bits at their quantiles for a two-valued model. Text
    becomes one bit a category. Gaps stay for a model that can use them, and are else filled with
    the median. Identifiers, dates and empty columns are left out. `hebbkit.save` keeps all of that.

    In ``fit``, y is the name of a column of X, a list of such names, or the targets themselves.
    Rows without a target are left out. X may be a Dask dataframe, which is never loaded whole:
    scales come from a sample, categories from all rows, and answers are lazy.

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

    def prepare(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Learn the preparation only, and return the rows and targets that ``model_`` is to fit."""
        self._check_params()
        self._reset()
        self.model._check_params()
        self.model_, self.notes_ = clone(self.model), []
        if comes_in_blocks(X):
            return self._prepare_blocks(X, y), None
        frame, targets = self._choose(columns.as_frame(X), y)
        if targets is not None and not (is_known := has_target(targets)).all():
            if not is_known.any():
                raise ValueError("No row has a target.")
            self._note_unlabelled(int((~is_known).sum()))
            frame, targets = frame[is_known], targets[is_known]
            frame = self._keep_useful(frame, list(frame.columns))
        self._learn_coding(frame, targets)
        return self._code(None, frame, targets)

    def _prepare_blocks(self, X: Any, y: Any) -> Any:
        self._require_no_past()
        whole = LargeTable.of(X, y)
        chosen, _ = self._choose(*whole.sample(with_head=True))
        table = whole if y is None else whole.labelled()
        self._note_unlabelled(whole.blocks.n_rows - table.blocks.n_rows)
        frame, targets = split_targets(*table.sample())
        frame = self._keep_useful(frame, list(chosen.columns))
        if len(frame) < table.blocks.n_rows:
            self.notes_.append(f"Took scales and medians from {len(frame):,} sampled rows.")
        census = table.census(frame, targets)
        self._learn_coding(frame, targets, census)
        return table.coded(functools.partial(_call, self._coder(), "_code", census.fractional))

    def _choose(self, frame: Any, y: Any) -> tuple[Any, Any]:
        self.column_names_ = list(frame.columns)
        frame, targets = split_targets(frame, y)
        return self._keep_useful(frame, self.columns, self.drop), targets

    def _keep_useful(self, frame: Any, wanted: Any, unwanted: Any = None) -> Any:
        frame, reasons = columns.choose(frame, wanted, unwanted)
        self.notes_ += reasons
        return frame

    def _note_unlabelled(self, count: int) -> None:
        if count:
            self.notes_.insert(0, f"Left out {counted(count, 'row')} with no target.")

    def _learn_coding(self, frame: Any, targets: Any, census: Census | None = None) -> None:
        form = self._form(frame, targets)
        coding = Coding.learn(frame, form, census.words if census else None)
        self.inputs_, self.n_features_in_ = coding.to_state(), frame.shape[1]
        self.target_names_ = [] if targets is None else list(targets.columns)
        self.targets_ = None if targets is None else self._learn_targets(targets, form, census)
        self._prepare()
        if coding.numbers and coding.form != "raw" and hasattr(self.model_, "alphabet"):
            # Scaled numbers that happen to be -1 and 1 are still numbers.
            self.model_.alphabet = "auto" if coding.form == "bits" else "real"
        self._describe(coding, census.n_gaps if census else int(frame.isna().sum().sum()))
        self._note_look_alikes(coding, targets)

    def _note_look_alikes(self, coding: Coding, targets: Any) -> None:
        words = dict(zip(coding.texts, coding.categories, strict=True))
        for name, column in () if targets is None else targets.items():
            words[name] = [] if columns.is_number(column) else columns.as_words(column)[1]
        self.notes_ += [
            f"Column {name!r} has {columns.listed(alike)}, which count as different."
            for name in words
            if (alike := columns.look_alikes(words[name]))
        ]

    def _code(self, fractional: set[str] | None, frame: Any, targets: Any) -> tuple[Array, Any]:
        rows = self._with_past(self.coding_.encode(frame, keep_gaps=self._keeps_gaps))
        return rows, None if targets is None else self.encode_targets(targets, fractional)

    @property
    def _keeps_gaps(self) -> bool:
        return bool(get_tags(self.model).input_tags.allow_nan)

    def _coder(self) -> Frozen:
        """Return a copy for workers, which has the coding but not the model's weights."""
        copy = Frozen(self).thaw()
        copy.model_ = clone(self.model_)
        return Frozen(copy)

    def _require_no_past(self) -> None:
        if self.n_past_rows_:
            raise ValueError(
                "A filter with n_taps reads a table's rows as one signal, so it cannot take them "
                "in blocks. Stream a long signal through AdaptiveFilter.filter."
            )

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

    def name_columns(self, X: Any) -> Any:
        """Return a table as a frame. One without a header gets its names by position."""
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

    def encode(self, X: Any) -> Any:
        """Return raw rows as ``model_`` takes them."""
        return self._encode(self._keeps_gaps, X)

    def _encode(self, keep_gaps: bool, X: Any) -> Any:
        coding = self.coding_
        if not comes_in_blocks(X):
            return self._with_past(coding.encode(self.name_columns(X), keep_gaps=keep_gaps))
        self._require_no_past()
        encode = functools.partial(_call, self._coder(), "_encode", keep_gaps)
        return lazily(encode, X, np.zeros((1, len(coding.feature_names))))

    @property
    def target_offset_(self) -> float:
        """What is added to the outputs of ``model_``: the target's mean for a centred filter."""
        is_centred = self.coding_.form == "centred" and self._ready_targets is not None
        return float(self.targets_["centres"][0]) if is_centred and self.targets_ else 0.0

    def predict(self, X: Any) -> Any:
        """Return the model's answers: a memory's ``recall``, predictions, or else outputs."""
        answers = super().predict(X)
        return answers + self.target_offset_ if self.target_offset_ else answers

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
        recalled = self._recall_rows(self._encode(True, X))
        if self.target_names_ and self._ready_targets is None:
            return recalled
        if comes_in_blocks(X):
            decode = functools.partial(_call, self._coder(), "_decode")
            return lazily(decode, recalled, decode(np.ones((1, *recalled.shape[1:]))))
        answers = self._decode(recalled)
        return answers.set_axis(self.name_columns(X).index) if answers.ndim > 1 else answers

    def _decode(self, recalled: Array) -> Any:
        coding = self._ready_targets or self._ready_inputs
        answers = coding.decode(recalled.reshape(len(recalled), len(coding.feature_names)))
        return answers.iloc[:, 0].to_numpy() if len(self.target_names_) == 1 else answers

    @offers("score")
    def score(self, X: Any, y: Any = None) -> float:
        """Return the model's own score. The targets may be left in X, under their names."""
        self._require_fitted()
        if not self.target_names_:
            return float(self._call("score", self.name_columns(X)))
        frame, targets = split_targets(self.name_columns(X), self.target_names_ if y is None else y)
        is_known = has_target(targets)
        return float(self._call("score", frame[is_known], self.encode_targets(targets[is_known])))

    def _form(self, frame: Any, targets: Any) -> str:
        if cuts_for_itself(self.model):
            return "raw"
        if takes_bits(self.model):
            return "bits"
        if not self.scale:
            return "raw"
        if hasattr(self.model, "n_taps"):
            return "centred" if _has_offset(frame) or _has_offset(targets) else "raw"
        return "unit" if get_tags(self.model).input_tags.positive_only else "standard"

    def _learn_targets(
        self, targets: Any, form: str, census: Census | None
    ) -> dict[str, Any] | None:
        """Return a coding for targets that are patterns or are centred, and None for any other."""
        name, first = targets.columns[0], targets.iloc[:, 0]
        if form == "centred":
            return Coding.learn(
                pd.DataFrame(as_numbers(targets), columns=targets.columns), form
            ).to_state()
        if (
            is_regressor(self.model_)
            or is_classifier(self.model_)
            or type(self.model_).__name__ == "CAM"
        ):
            return None
        counts = census.target_words if census else {}
        if (
            not columns.is_number(first)
            and len(counts.get(name) or first.unique()) > MOST_CATEGORIES
        ):
            raise ValueError(f"{name!r} has more than {MOST_CATEGORIES} labels, too many to code.")
        return Coding.learn(targets, "bits" if form == "bits" else "raw", counts).to_state()

    def encode_targets(self, targets: Any, fractional: set[str] | None = None) -> Array:
        """Return a frame of targets as ``model_`` takes them.

        If it is a part of a table, ``fractional`` names the targets with fractions in any part.
        """
        if is_regressor(self.model_):
            parts = list(as_numbers(targets).T - self.target_offset_)
        elif self._ready_targets is not None:
            return self._ready_targets.encode(targets, keep_gaps=False)
        else:
            fractional = with_fractions(targets) if fractional is None else fractional
            are_classes = is_classifier(self.model_)
            parts = [
                as_labels(column, has_fractions=name in fractional, are_classes=are_classes)
                for name, column in targets.items()
            ]
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def _describe(self, coding: Coding, n_gaps: int) -> None:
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
        if n_gaps:
            treatment = (
                "Left {} for the model to pass over."
                if self._keeps_gaps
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


def _call(coder: Frozen, method: str, *arguments: Any) -> Any:
    return getattr(coder.ready, method)(*arguments)


def _has_offset(frame: Any) -> bool:
    """Say whether some column of numbers lies well to one side of zero."""
    return frame is not None and any(
        abs(values.mean()) > _LEAST_OFFSET * values.std() > 0
        for _, column in frame.items()
        if columns.is_number(column)
        for values in [column.astype(np.float64)]
    )
