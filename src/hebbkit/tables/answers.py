"""The half of a `TableModel` that answers, in the table's own labels, columns and units."""

import contextlib
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config

from hebbkit._schema import params
from hebbkit._engine.arrays import Array
from hebbkit.tables import columns
from hebbkit.tables.candidates import with_likeliest, with_oddest
from hebbkit.tables.coding import GAP, TextColumn
from hebbkit.tables.large import comes_in_blocks, lazily
from hebbkit.tables.notes import UnknownCategoryWarning, on_unknown_words
from hebbkit.tables.preparation import Preparation, labelled_rows
from hebbkit.tables.wrapper import has_method, offers

_CONTAINERS = params.one_of("default", "pandas", "polars", None)


class Answers(Preparation):
    """The methods of a fitted model, on raw rows."""

    @property
    def classes_(self) -> Array:
        """A classifier's labels, as they came."""
        return self._as_they_came(self.model_.classes_)[self._class_order]

    @property
    def _class_order(self) -> Array:
        """Where the model has each of the sorted labels. As words, 10.5 comes before 2.5."""
        labels = self._as_they_came(self.model_.classes_)
        with contextlib.suppress(TypeError):
            return np.argsort(labels, kind="stable")
        return np.arange(len(labels))

    @property
    def labels_(self) -> Array:
        """The cluster or unit of each row that the model was fitted on."""
        if not has_method(self.model, "fit_predict"):
            raise AttributeError(f"{type(self.model).__name__} has no labels_.")
        return self.model_.labels_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns other than the targets, if the table had names."""
        if columns.are_made_up(self.column_names_):
            raise AttributeError("The model was fitted on a table without names.")
        return np.array([n for n in self.column_names_ if n not in self.target_names_], object)

    def _question(self, X: Any, *, keep_gaps: bool) -> tuple[Any, list[TextColumn], Array]:
        """Return a table as it is read, its text columns, and its coded rows."""
        self._require_fitted()
        frame = self.read(X)
        texts = list(self.coding_.text_columns(frame))
        for text in texts:
            if text.unknown_words:
                note = on_unknown_words(text.name, text.unknown_words)
                warnings.warn(UnknownCategoryWarning(note), stacklevel=3)
        rows = self.coding_.encode(frame, keep_gaps=keep_gaps, texts=texts)
        return frame, texts, self._with_past(rows)

    def _call(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        if X is None or comes_in_blocks(X):
            self._require_fitted()
            rows = None if X is None else self.encode(X)
        else:
            rows = self._question(X, keep_gaps=self._keeps_gaps)[2]
        return getattr(self.model_, method)(rows, *arguments, **options)

    def _lazily(self, method: str, X: Any, options: dict[str, Any]) -> Any:
        """Answer each block of a Dask collection as a table of its own."""
        self._require_fitted()
        self._require_no_past()
        answer = self._on_workers("_answer_block", method, options, needs_weights=True)
        return lazily(answer, X, answer(self._example_row(X)))

    def _answer_block(self, method: str, options: dict[str, Any], block: Any) -> Any:
        return getattr(self, method)(block, **options)

    def _example_row(self, X: Any) -> Any:
        """Return a row that the model accepts, in the columns of a Dask collection."""
        names = X.columns if hasattr(X, "columns") else self.names_by_position(X.shape[1])
        row = X._meta.reindex([0]) if hasattr(X, "columns") else pd.DataFrame(np.nan, [0], names)
        places = columns.find(self.coding_.texts, list(map(str, names)))
        for place, spelling in zip(places, self.coding_.spellings, strict=True):
            row.isetitem(place, spelling.values[:1])
        return row

    def _as_they_came(self, labels: Any) -> Any:
        if self._ready_labels is None:
            return labels
        if comes_in_blocks(labels):
            meta = self._ready_labels.spelling.values[:0]
            return labels.map_blocks(self._ready_labels.decode, meta=meta)
        return self._ready_labels.decode(labels)

    def predict(self, X: Any) -> Any:
        """Return the model's answers: a memory's ``recall``, predictions, or else outputs."""
        answers = super().predict(X)
        if self.model._traits.answer == "recall":
            return answers
        return answers + self.target_offset_ if self.target_offset_ else self._as_they_came(answers)

    @offers("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, in the order of ``classes_``."""
        return self._call("predict_proba", X)[:, self._class_order]

    @offers("decision_function")
    def decision_function(self, X: Any) -> Array:
        """Return each class's score, or with two classes the second one's."""
        scores, order = self._call("decision_function", X), self._class_order
        if self._ready_labels is None:
            return scores
        if scores.ndim > 1:
            return scores[:, order]
        return -scores if order[0] else scores

    @offers("score_samples")
    def score_samples(self, X: Any) -> Array:
        """Return how ordinary each row is. An unknown category counts as the oddest known one."""
        if comes_in_blocks(X):
            return self._lazily("score_samples", X, {})
        _, texts, rows = self._question(X, keep_gaps=self._keeps_gaps)
        return self.model_.score_samples(with_oddest(self.model_, rows, texts))

    @offers("score")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the model's own score. The targets may be left in X, under their names."""
        frame, _, rows = self._question(X, keep_gaps=self._keeps_gaps)
        targets = self.read_targets(frame, y) if self.target_names_ else None
        rows, targets, weights = labelled_rows(rows, targets, sample_weight)
        options = {} if weights is None else {"sample_weight": weights}
        coded = None if targets is None else self.encode_targets(targets)
        return float(self.model_.score(rows, coded, **options))

    @offers("transform")
    def transform(self, X: Any) -> Any:
        """Return the model's outputs, in the container that `set_output` chose."""
        container = vars(self).get("_sklearn_output_config", {}).get("transform")
        container = container or get_config()["transform_output"]
        if comes_in_blocks(X):
            is_plain = container == "default"
            return self._call("transform", X) if is_plain else self._lazily("_as_pandas", X, {})
        if container == "default":
            return np.asarray(self._call("transform", X))
        if container == "pandas":
            return self._as_pandas(X)
        import polars

        return polars.from_pandas(self._as_pandas(X))

    def _as_pandas(self, X: Any) -> Any:
        outputs, names = np.asarray(self._call("transform", X)), self.get_feature_names_out()
        return pd.DataFrame(outputs, X.index if isinstance(X, pd.DataFrame) else None, names)

    @offers("transform")
    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` give a "pandas" or a "polars" frame, or by "default" an array."""
        _CONTAINERS.check("transform", transform)
        if transform is not None:
            # scikit-learn's `clone` copies the attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    @offers("get_feature_names_out")
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the outputs of `transform`."""
        self._require_fitted()
        if input_features is not None:
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
        return self.model_.get_feature_names_out()

    @offers("recall", "complete")
    def recall(self, X: Any, **options: Any) -> Any:
        """Return a frame of the recalled rows, or a memory of pairs' targets. Gaps are unknown."""
        if comes_in_blocks(X):
            return self._lazily("recall", X, options)
        frame, texts, cues = self._question(X, keep_gaps=True)
        recalled = self._recall_rows(cues, **options)
        if options.get("return_info"):
            return self._decode_recalled(recalled[0], frame, texts), recalled[1]
        return self._decode_recalled(recalled, frame, texts)

    def _decode_recalled(self, recalled: Array, frame: Any, texts: list[TextColumn]) -> Any:
        if not self.target_names_:
            # A real-valued memory gives no category only where it stored a gap.
            if self.model._traits.takes_bits or self.model._traits.answer != "recall":
                recalled = with_likeliest(self.model_, recalled, texts)
            return self.coding_.decode(recalled).set_axis(frame.index)
        if self._ready_targets is None:
            return self._as_they_came(recalled)
        answers = self._ready_targets.decode(recalled.reshape(len(recalled), -1))
        is_single = answers.shape[1] == 1
        return answers.iloc[:, 0].to_numpy() if is_single else answers.set_axis(frame.index)

    @offers("impute", "complete", "recall")
    def impute(self, X: Any, **options: Any) -> Any:
        """Return the table with the gaps in the model's columns filled. No other cell changes."""
        if comes_in_blocks(X):
            return self._lazily("impute", X, options)
        frame, texts, cues = self._question(X, keep_gaps=True)
        if self.model._traits.fills_gaps == "impute":
            rows = self.model_.impute(cues, **options)
        elif self.target_names_:
            raise ValueError("A memory of pairs answers with its targets, so it fills no gaps.")
        else:
            rows = self._recall_rows(cues, **options)
        guesses = self.coding_.decode(with_likeliest(self.model_, rows, texts))
        table, gaps = self.name_columns(X).copy(deep=False), self.gaps(frame)
        places = columns.find(guesses.columns, list(table.columns))
        for place, (name, guess) in zip(places, guesses.items(), strict=True):
            if (is_gap := gaps[name].to_numpy()).any():
                given, read = table.iloc[:, place], frame.iloc[:, place]
                if name in self.coding_.texts:
                    table.isetitem(place, _filled_words(given, is_gap, guess))
                else:
                    table.isetitem(place, _filled_numbers(given, read, guess))
        return table

    def gaps(self, X: Any) -> Any:
        """Return a frame that says which cells of the model's columns it takes for gaps."""
        frame, names = self.read(X), self.input_names_
        gaps = (
            frame.iloc[:, columns.find(names, list(frame.columns))].set_axis(names, axis=1).isna()
        )
        for text in self.coding_.text_columns(frame):
            gaps[text.name] = text.codes == GAP
        return gaps

    @offers("complete")
    def complete(self, X: Any, **options: Any) -> Any:
        """Do as `impute`, under the name that Boltzmann machines give it."""
        return self.impute(X, **options)

    @offers("quantize")
    def quantize(self, X: Any) -> Any:
        """Return a frame of each row's nearest prototype."""
        return self._in_own_columns("quantize", X)

    @offers("reconstruct")
    def reconstruct(self, X: Any) -> Any:
        """Return a frame of the rows as the hidden units give them back."""
        return self._in_own_columns("reconstruct", X)

    def _in_own_columns(self, method: str, X: Any) -> Any:
        if comes_in_blocks(X):
            return self._lazily(method, X, {})
        frame, _, rows = self._question(X, keep_gaps=self._keeps_gaps)
        return self.coding_.decode(getattr(self.model_, method)(rows)).set_axis(frame.index)

    @offers("inverse_transform")
    def inverse_transform(self, outputs: Any) -> Any:
        """Return a frame of the rows that outputs of `transform` stand for."""
        self._require_fitted()
        return self.coding_.decode(self.model_.inverse_transform(np.asarray(outputs)))

    @offers("sample")
    def sample(self, *arguments: Any, **options: Any) -> Any:
        """Return a frame of new rows, drawn by the model's ``sample``."""
        self._require_fitted()
        coding = self.coding_
        rows = self.model_.sample(*arguments, **options)[:, : len(coding.feature_names)]
        gaps = np.full(len(rows), GAP)
        pairs = zip(coding.texts, coding.text_bits, strict=True)
        texts = [TextColumn(name, bits, gaps, []) for name, bits in pairs]
        return coding.decode(with_likeliest(self.model_, rows, texts))


def _filled_words(given: Any, is_gap: Array, guesses: Any) -> Any:
    """Return a column with guesses in its gaps. Categories stay categories."""
    filled = given.astype(object).mask(is_gap, guesses.to_numpy(object)).infer_objects()
    if not isinstance(given.dtype, pd.CategoricalDtype):
        return filled
    known = given.cat.categories
    grown = known.append(pd.Index(filled.dropna().unique()).difference(known))
    return filled.astype(pd.CategoricalDtype(grown, given.cat.ordered))


def _filled_numbers(given: Any, read: Any, guesses: Any) -> Any:
    """Return a column with guesses in its gaps, in its own scale if percentages were rescaled."""
    values = read.to_numpy(np.float64, na_value=np.nan)
    filled = np.where(np.isnan(values), guesses, values)
    if not columns.is_number(given):
        return filled
    own = given.to_numpy(np.float64, na_value=np.nan)
    if (known := np.flatnonzero(np.abs(values) > 0)).size:
        filled = np.where(np.isnan(values), filled * (own[known[0]] / values[known[0]]), own)
    return pd.array(filled, given.dtype) if given.dtype.kind == "f" else filled
