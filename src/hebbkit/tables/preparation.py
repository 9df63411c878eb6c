"""The half of a `TableModel` that learns how to read and code a table."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import column_or_1d

from hebbkit import memory
from hebbkit._schema import params
from hebbkit._base.large import Frozen
from hebbkit._base.targets import check_sample_weight
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables import columns, forms, selection
from hebbkit.tables.coding import MOST_CATEGORIES, Coding, as_numbers
from hebbkit.tables.large import Census, LargeTable, comes_in_blocks, lazily
from hebbkit.tables.notes import Note
from hebbkit.tables.reading import Reading
from hebbkit.tables.targets import (
    Labels,
    are_names,
    as_stored,
    as_targets,
    has_target,
    split_targets,
)
from hebbkit.tables.words import Spelling, count_words
from hebbkit.tables.wrapper import WORDS, Wrapper, counted, takes_targets

_NAMES = params.instance("a list of column names", list, tuple) | params.NONE
_MARKERS = params.instance("a cell or a list of cells", str, int, float, list, tuple) | params.NONE
_FIELDS = params.instance("a dict", dict)


class Preparation(Wrapper):
    """Chooses a table's columns, reads their cells, and codes them for ``model_``."""

    _params = {"columns": _NAMES, "drop": _NAMES, "missing": _MARKERS, "scale": params.FLAG}
    _state = {
        "column_names_": WORDS,
        "target_names_": WORDS,
        "input_reading_": _FIELDS,
        "target_reading_": _FIELDS,
        "inputs_": _FIELDS,
        "targets_": _FIELDS | params.NONE,
        "target_labels_": params.instance("words and their values", tuple) | params.NONE,
    }

    columns: Sequence[str] | None
    drop: Sequence[str] | None
    missing: Any
    scale: bool
    random_state: Any
    targets_: dict[str, Any] | None
    target_labels_: tuple[list[str], Array] | None

    @property
    def coding_(self) -> Coding:
        """The coding of the inputs."""
        self._require_prepared()
        return self._ready_inputs

    @property
    def reading_(self) -> Reading:
        """How the cells of the inputs are read."""
        self._require_prepared()
        return self._ready_reading

    @property
    def input_names_(self) -> list[str]:
        """The columns that the model reads, in the table's order."""
        used = set(self.coding_.names)
        return [name for name in self.column_names_ if name in used]

    @property
    def n_past_rows_(self) -> int:
        """How many earlier rows an answer depends on: none, but for a filter with ``n_taps``."""
        if not self.model_._traits.takes_signal:
            return 0
        return int(self.model_.get_params(deep=False).get("n_taps") or 1) - 1

    @property
    def target_offset_(self) -> float:
        """What is added to the outputs of ``model_``: the target's mean for a centred filter."""
        is_centred = self.coding_.form == "centred" and self._ready_targets is not None
        return float(self.targets_["centres"][0]) if is_centred and self.targets_ else 0.0

    def prepare(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Learn the preparation only, and return the rows and targets that ``model_`` is to fit."""
        return self._prepare_fit(X, y, {})[:2]

    def choose_columns(self, X: Any, y: Any = None) -> tuple[list[str], list[Note]]:
        """Return the columns that ``fit`` would learn from, and notes on what it leaves out."""
        copy = clone(self)
        copy.notes_ = []
        frame, targets = copy._learn_reading(columns.as_frame(X), y)
        known = labelled_rows(frame, targets, None)[0]
        return list(copy._without_unlabelled(known, len(frame) - len(known))), copy.notes_

    def _prepare_fit(
        self, X: Any, y: Any, fit_params: dict[str, Any]
    ) -> tuple[Any, Any, dict[str, Any]]:
        self._check_params()
        self._reset()
        self.model._check_params()
        self.model_, self.notes_ = clone(self.model), []
        if self.random_state is not None and "random_state" in self.model_.get_params():
            self.model_.random_state = self.random_state
        options = dict(fit_params)
        weights, classes = options.pop("sample_weight", None), options.pop("classes", None)
        if comes_in_blocks(X):
            rows, targets = self._prepare_blocks(LargeTable.of(X, y, weights), classes), None
        else:
            frame, targets = self._learn_reading(columns.as_frame(X), y)
            n_rows = len(frame)
            frame, targets, weights = labelled_rows(frame, targets, weights)
            frame = self._without_unlabelled(frame, n_rows - len(frame))
            # A row of no weight must leave no trace, not even in a scale.
            shown = frame if weights is None else frame[weights > 0]
            if weights is not None and targets is not None:
                frame, targets, weights = shown, targets[weights > 0], weights[weights > 0]
            census = Census.of(self._counted_targets(targets), shown, targets)
            self._learn_coding(shown, targets, census, classes)
            rows, targets = self._code(frame, targets)
            options |= {} if weights is None else {"sample_weight": weights}
        if classes is not None:
            options["classes"] = self.encode_targets(as_targets(classes))
        return rows, targets, options

    def _prepare_blocks(self, whole: LargeTable, classes: Any) -> Any:
        self._require_no_past()
        chosen, _ = self._learn_reading(*whole.sample(with_head=True))
        read = self._block_reader(list(chosen.columns))
        table = whole.labelled(read) if self.target_names_ else whole
        frame, targets = read(*split_targets(*table.sample()))
        frame = self._without_unlabelled(frame, whole.blocks.n_rows - table.blocks.n_rows)
        if len(frame) < table.blocks.n_rows:
            text = f"Took scales and medians from {len(frame):,} sampled rows."
            self.notes_.append(Note(text, "sample", value=len(frame)))
        read = self._block_reader(list(frame.columns))
        census = table.census(read, functools.partial(Census.of, self._counted_targets(targets)))
        self._learn_coding(frame, targets, census, classes)
        return table.coded(read, self._on_workers("_code"))

    def _learn_reading(self, frame: Any, y: Any) -> tuple[Any, Any]:
        """Return the inputs that are worth learning from and the targets, both read."""
        self.column_names_ = list(frame.columns)
        is_named = are_names(y, self.column_names_, len(frame))
        frame, targets = split_targets(frame, y if is_named or takes_targets(self.model) else None)
        self.n_features_in_ = frame.shape[1]
        given: Any = [] if self.missing is None else np.ravel(np.array(self.missing, object))
        markers = list(map(str, given))
        target_tags = get_tags(self.model).target_tags
        if targets is None or not takes_targets(self.model):
            if target_tags.required:
                raise ValueError(
                    f"{type(self.model).__name__} requires y to be passed, but the target y is "
                    "None. Give the name of a column, or the targets themselves."
                )
            target_reading, targets, self.target_names_ = Reading(), None, []
        else:
            if isinstance(y, np.ndarray) and not target_tags.multi_output and y.shape[1:] == (1,):
                column_or_1d(y, warn=True)
            self.target_names_ = list(targets.columns)
            labels = self.target_names_ if is_classifier(self.model) else []
            target_reading, targets = Reading.learn(targets, markers, labels)
        places = selection.candidates(list(frame.columns), self.columns, self.drop)
        reading, frame = Reading.learn(frame.iloc[:, places], markers, [])
        frame = self._keep_useful(frame, are_wanted=self.columns is not None)
        self.input_reading_ = reading.only([*frame, *self.target_names_]).to_state()
        self.target_reading_ = target_reading.to_state()
        return frame, targets

    def _keep_useful(self, frame: Any, *, are_wanted: bool) -> Any:
        frame, notes = selection.choose(frame, are_wanted=are_wanted)
        self.notes_ += notes
        return frame

    def _without_unlabelled(self, frame: Any, n_left_out: int) -> Any:
        """Note the rows that had no target, and leave out the columns that only they filled."""
        if n_left_out:
            text = f"Left out {counted(n_left_out, 'row')} with no target."
            self.notes_.insert(0, Note(text, "no target", self.target_names_, n_left_out))
        return self._keep_useful(frame, are_wanted=True) if n_left_out else frame

    def _block_reader(self, names: list[str]) -> Any:
        inputs, targets = map(Reading.from_state, (self.input_reading_, self.target_reading_))
        return functools.partial(_read_parts, inputs, targets, names, self.target_names_)

    def _counted_targets(self, targets: Any) -> list[str]:
        """Return the targets whose values are classes or categories, and not quantities."""
        if targets is None or is_regressor(self.model):
            return []
        if is_classifier(self.model):
            return self.target_names_
        return [name for name, column in targets.items() if not columns.is_number(column)]

    def _learn_coding(self, frame: Any, targets: Any, census: Census, classes: Any) -> None:
        form = forms.form_for(self.model, frame, targets, scale=self.scale)
        coding = Coding.learn(frame, form, census.values)
        self.inputs_, self.targets_, self.target_labels_ = coding.to_state(), None, None
        if targets is not None:
            self._learn_targets(targets, form, census, classes)
        self._prepare()
        settings = self.model_.get_params(deep=False)
        if coding.numbers and coding.form != "raw" and "alphabet" in settings:
            # Scaled numbers that happen to be -1 and 1 are still numbers.
            self.model_.alphabet = "auto" if coding.form == "bits" else "real"
        if isinstance(weights := settings.get("class_weight"), Mapping):
            labels = self.encode_targets(as_targets(list(weights))).tolist()
            self.model_.class_weight = dict(zip(labels, weights.values(), strict=True))
        words = dict(zip(coding.texts, coding.categories, strict=True))
        words |= {name: list(count_words(found)) for name, found in census.target_values.items()}
        self.notes_ += forms.notes_on_coding(coding, census.n_gaps, keeps_gaps=self._keeps_gaps)
        self.notes_ += forms.notes_on_look_alikes(words)

    def _learn_targets(self, targets: Any, form: str, census: Census, classes: Any) -> None:
        """Learn the labels of a classifier, or the coding of patterns and of a centred signal."""
        name, counts = self.target_names_[0], census.target_values
        if form == "centred":
            values = pd.DataFrame(as_numbers(targets), columns=targets.columns)
            self.targets_ = Coding.learn(values, form).to_state()
        elif is_classifier(self.model) or isinstance(self.model, memory.CAM):
            if list(counts) == [name] == self.target_names_:
                labels = Labels.learn(name, counts[name], targets[name].dtype)
                if classes is not None:
                    labels = labels.including(as_targets(classes).iloc[:, 0])
                self.target_labels_ = labels.spelling
        elif not is_regressor(self.model):
            for name, found in counts.items():
                if len(count_words(found)) > MOST_CATEGORIES:
                    raise ValueError(
                        f"{name!r} has more than {MOST_CATEGORIES} labels, too many to code."
                    )
            coding = Coding.learn(targets, "bits" if form == "bits" else "raw", counts)
            self.targets_ = coding.to_state()

    def names_by_position(self, width: int) -> list[str]:
        """Name the columns of a table without a header: all, all but targets, or those in use."""
        others = [name for name in self.column_names_ if name not in self.target_names_]
        layouts = {len(names): names for names in (self.input_names_, others, self.column_names_)}
        if width not in layouts:
            raise ValueError(
                f"The table has {counted(width, 'column')} and no header. X has {width} features, "
                f"but TableModel is expecting {' or '.join(map(str, layouts))} features as input, "
                "in the order of fitting, or any number by name."
            )
        return layouts[width]

    def name_columns(self, X: Any) -> Any:
        """Return a table as a frame. One without a header gets its names by position."""
        self._require_prepared()
        known = self.column_names_
        if isinstance(X, pd.Series) and set(self.input_names_) <= set(map(str, X.index)):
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
        """Return a table as a frame, with the gaps, types and units that ``fit`` gave its own."""
        return self.reading_.apply(self.name_columns(X), self.coding_.names)

    def read_targets(self, frame: Any, y: Any = None) -> Any:
        """Return a frame of the targets of a table. Unless given, they are found by name."""
        targets = split_targets(frame, self.target_names_ if y is None else y)[1]
        reading = Reading.from_state(self.target_reading_)
        targets = _read_targets(reading, self.target_names_, targets)
        if self._ready_labels is not None:
            targets.isetitem(0, self._ready_labels.with_gaps(targets.iloc[:, 0]))
        return targets

    def encode(self, X: Any) -> Any:
        """Return raw rows as ``model_`` takes them."""
        return self._encode(self._keeps_gaps, X)

    def _encode(self, keep_gaps: bool, X: Any) -> Any:
        coding = self.coding_
        if not comes_in_blocks(X):
            return self._with_past(coding.encode(self.read(X), keep_gaps=keep_gaps))
        self._require_no_past()
        example = np.zeros((1, len(coding.feature_names)))
        return lazily(self._on_workers("_encode", keep_gaps), X, example)

    def encode_targets(self, targets: Any) -> Array:
        """Return a frame of targets, without gaps, as ``model_`` takes them."""
        if self._ready_labels is not None:
            return self._ready_labels.encode(targets.iloc[:, 0])
        if is_regressor(self.model_):
            parts = list(as_numbers(targets).T - self.target_offset_)
        elif self._ready_targets is not None:
            return self._ready_targets.encode(targets, keep_gaps=False)
        else:
            parts = [as_stored(column) for _, column in targets.items()]
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def _code(self, frame: Any, targets: Any) -> tuple[Array, Any]:
        rows = self._with_past(self.coding_.encode(frame, keep_gaps=self._keeps_gaps))
        return rows, None if targets is None else self.encode_targets(targets)

    @property
    def _keeps_gaps(self) -> bool:
        return bool(get_tags(self.model).input_tags.allow_nan)

    def _with_past(self, rows: Array) -> Array:
        """Take the columns as signals that follow silence, and return a filter's rows of taps."""
        if not (n_past := self.n_past_rows_):
            return rows
        require_memory(2.0 * rows.nbytes * (n_past + 1), "The filter's input")
        padded = np.pad(rows, ((n_past, 0), (0, 0)))
        return np.hstack([padded[start : start + len(rows)] for start in range(n_past, -1, -1)])

    def _require_no_past(self) -> None:
        if self.n_past_rows_:
            raise ValueError(
                "A filter with n_taps reads a table's rows as one signal, so it cannot take them "
                "in blocks. Stream a long signal through AdaptiveFilter.filter."
            )

    def _on_workers(self, method: str, *arguments: Any, needs_weights: bool = False) -> Any:
        """Return a method as a function that can be sent to workers."""
        copy = Frozen(self).thaw()
        if not needs_weights:
            copy.model_ = clone(self.model_)
        return functools.partial(_call, Frozen(copy), method, *arguments)

    def _prepare(self) -> None:
        self._ready_reading = Reading.from_state(self.input_reading_)
        self._ready_inputs = Coding.from_state(self.inputs_)
        self._ready_targets = None if self.targets_ is None else Coding.from_state(self.targets_)
        self._ready_labels = None
        if self.target_labels_ is not None:
            self._ready_labels = Labels(Spelling.from_state(self.target_labels_))

    def _check_consistency(self) -> None:
        self.model_._require_fitted()
        Reading.from_state(self.target_reading_)
        width = len(Coding.from_state(self.inputs_).feature_names) * (self.n_past_rows_ + 1)
        if width != self.model_.n_features_in_:
            raise ValueError("The coded columns are not as many as the model's features.")


def labelled_rows(frame: Any, targets: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Return those rows of the inputs, the targets and the weights that have a target."""
    weights = check_sample_weight(frame, weights)
    if targets is None or (is_known := has_target(targets)).all():
        return frame, targets, weights
    if not is_known.any():
        raise ValueError("No row has a target.")
    return frame[is_known], targets[is_known], None if weights is None else weights[is_known]


def _read_parts(
    reading: Reading,
    target_reading: Reading,
    names: list[str],
    target_names: list[str],
    frame: Any,
    targets: Any,
) -> tuple[Any, Any]:
    inputs = reading.apply(frame[names], names)
    return inputs, _read_targets(target_reading, target_names, targets) if target_names else None


def _read_targets(reading: Reading, names: list[str], targets: Any) -> Any:
    if targets.shape[1] != len(names):
        raise ValueError(f"y has {counted(targets.shape[1], 'column')}, but had {len(names)}.")
    if columns.among_names(names, list(targets.columns)) == names:
        targets = targets.iloc[:, columns.find(names, list(targets.columns))]
    return reading.apply(Reading.renamed(targets, names), names)


def _call(coder: Frozen, method: str, *arguments: Any) -> Any:
    return getattr(coder.ready, method)(*arguments)
