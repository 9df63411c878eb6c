"""Turns a table's columns into the numbers or the bits that a model takes, and back."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from hebbkit._base import params
from hebbkit._base.state import Field, Tensor, check_state
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables import columns
from hebbkit.tables.wrapper import WORDS

MOST_CATEGORIES = 50
_MOST_CUTS = 7
# This many columns with one range are taken for one quantity, such as the pixels of a picture.
_LEAST_COLUMNS_OF_ONE_UNIT = 32
_SAMPLE_ROWS = 100_000

_SCHEMA: dict[str, Field] = {
    "form": params.one_of("standard", "shared", "unit", "centred", "raw", "bits"),
    "numbers": WORDS,
    "fills": Tensor("float64", "numbers"),
    "centres": Tensor("float64", "numbers"),
    "scales": Tensor("float64", "numbers"),
    "levels": Tensor("float64", "numbers levels", allows_nan=True),
    "cuts": Tensor("float64", "numbers cuts", allows_nan=True),
    "texts": WORDS,
    "categories": params.Allowed(
        "lists of text", lambda lists: isinstance(lists, list) and all(map(WORDS.accepts, lists))
    ),
}


@dataclasses.dataclass(frozen=True)
class Coding:
    """What was learned of some columns. The numbers come first in a coded row, then the texts.

    A number x becomes ``(x - centre) / scale``, or in the form "bits" one bit for each of its
    ``cuts`` that it exceeds, which stands for one of its ``levels``. A text becomes one bit for
    each of its categories, all off for a rare or a new one.
    """

    form: str
    numbers: list[str]
    fills: Array
    centres: Array
    scales: Array
    levels: Array
    cuts: Array
    texts: list[str]
    categories: list[list[str]]

    @classmethod
    def learn(cls, frame: Any, form: str, counts: Mapping[str, Any] | None = None) -> "Coding":
        """Fit the coding of all of a frame's columns. "standard" may turn into "shared".

        If the frame is a sample, ``counts`` says how often each text column's words come in all.
        """
        is_number = [columns.is_number(column) for _, column in frame.items()]
        numbers, texts = frame.loc[:, is_number], frame.loc[:, np.logical_not(is_number)]
        values, width = as_numbers(numbers), numbers.shape[1]
        fills, centres, scales = np.zeros(width), np.zeros(width), np.ones(width)
        levels, cuts = np.zeros((width, 1)), np.zeros((width, 0))
        if width:
            sample = values[:: -(-len(values) // _SAMPLE_ROWS)]
            fills = (
                SimpleImputer(strategy="median", keep_empty_features=True).fit(sample).statistics_
            )
            if form == "bits":
                levels, cuts = _quantile_cuts(sample, fills)
            elif form != "raw":
                form, centres, scales = _scaling(values, form)
        categories = [
            _commonest(counts[name] if counts else columns.count_words(column))
            for name, column in texts.items()
        ]
        return cls(
            form, list(numbers), fills, centres, scales, levels, cuts, list(texts), categories
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Coding":
        """Rebuild a coding from `to_state`, trusting none of it."""
        check_state(_SCHEMA, state, {"numbers": len(state.get("numbers", ()))})
        coding = cls(**state)
        fits = len(coding.texts) == len(coding.categories) and all(coding.categories)
        if not (
            fits and coding.scales.all() and coding.levels.shape[1] == coding.cuts.shape[1] + 1
        ):
            raise ValueError("The coding of the columns is inconsistent.")
        return coding

    def to_state(self) -> dict[str, Any]:
        """Return the fields, as a model file can hold them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _cut_places(self) -> tuple[Array, ...]:
        return np.nonzero(~np.isnan(self.cuts))

    @functools.cached_property
    def feature_names(self) -> list[str]:
        """The name of each coded column."""
        names = self.numbers
        if self.form == "bits":
            is_single = (~np.isnan(self.cuts)).sum(axis=1) == 1
            names = [
                self.numbers[i] + f" > {self.cuts[i, j]:.4g}" * (not is_single[i])
                for i, j in zip(*self._cut_places, strict=True)
            ]
        pairs = zip(self.texts, self.categories, strict=True)
        return names + [f"{name} = {word}" for name, words in pairs for word in words]

    def encode(self, frame: Any, *, keep_gaps: bool) -> Array:
        """Return coded rows. A gap stays NaN, or else is a number's median and no category."""
        require_memory(16.0 * len(frame) * len(self.feature_names), "The coded table")
        places = columns.find(self.numbers + self.texts, list(frame.columns))
        values = as_numbers(frame.iloc[:, places[: len(self.numbers)]])
        if not keep_gaps:
            np.copyto(values, self.fills, where=np.isnan(values))
        if self.form == "bits":
            values = values[:, self._cut_places[0]]
            values = np.where(np.isnan(values), np.nan, values > self.cuts[self._cut_places])
        elif self.form != "raw":
            values -= self.centres
            values /= self.scales
            if self.form == "unit":
                np.maximum(values, 0, out=values)
        parts = [values]
        for place, encoder in zip(places[len(self.numbers) :], self._encoders, strict=True):
            codes, words = columns.as_words(frame.iloc[:, place])
            # Each distinct word is coded once. The last row is for the gaps.
            table = encoder.transform(np.array([*words, ""], object)[:, None])
            table[-1] = np.nan if keep_gaps else 0
            parts.append(table[codes])
        return np.hstack(parts) if len(parts) > 1 else values

    @functools.cached_property
    def _encoders(self) -> list[Any]:
        return [
            OneHotEncoder(categories=[words], handle_unknown="ignore", sparse_output=False)
            .set_output(transform="default")
            .fit(np.array(words, object)[:, None])
            for words in self.categories
        ]

    def unknown_words(self, frame: Any) -> dict[str, list[str]]:
        """Return for each text column the words in ``frame`` that have no bit of their own."""
        places = columns.find(self.texts, list(frame.columns))
        found = {
            name: sorted(set(columns.as_words(frame.iloc[:, place])[1]) - set(known))
            for name, place, known in zip(self.texts, places, self.categories, strict=True)
        }
        return {name: words for name, words in found.items() if words}

    def decode(self, rows: Array, *, keep_shares: bool = False) -> Any:
        """Return coded rows, such as prototypes, as a frame in the table's own units.

        A text is its strongest category, or with ``keep_shares`` stays one column for each.
        """
        start = len(self.feature_names) - sum(map(len, self.categories))
        values = np.asarray(rows[:, :start], np.float64)
        if self.form == "bits":
            counts = np.zeros((len(rows), len(self.numbers)), np.int64)
            np.add.at(counts.T, self._cut_places[0], (values > 0.5).T)
            values = self.levels[np.arange(len(self.numbers)), counts]
        else:
            values = values * self.scales + self.centres
        parts = [pd.DataFrame(values, columns=self.numbers)]
        for name, words in zip(self.texts, self.categories, strict=True):
            shares, stop = rows[:, start : start + len(words)], start + len(words)
            if keep_shares:
                parts.append(pd.DataFrame(shares, columns=self.feature_names[start:stop]))
            else:
                chosen = np.array(words, object)[shares.argmax(axis=1)]
                parts.append(pd.DataFrame({name: np.where(shares.max(axis=1) > 0, chosen, None)}))
            start = stop
        return pd.concat(parts, axis=1)


def as_numbers(frame: Any) -> Array:
    """Return a fresh float64 matrix, or name the first cell that is not a finite number."""
    try:
        values = np.array(frame.to_numpy(np.float64, na_value=np.nan), order="C")
    except (TypeError, ValueError):
        values = np.column_stack([_column_as_numbers(column) for _, column in frame.items()])
    if (is_infinite := np.isinf(values)).any():
        row, place = np.argwhere(is_infinite)[0]
        raise ValueError(f"Column {frame.columns[place]!r} is infinite in row {frame.index[row]}.")
    return values


def _column_as_numbers(column: Any) -> Array:
    values = pd.to_numeric(column, errors="coerce")
    if (is_word := values.isna() & column.notna() & (column.astype(str).str.strip() != "")).any():
        row = is_word.to_numpy().argmax()
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but row {column.index[row]} has "
            f"{column.iloc[row]!r}."
        )
    return values.to_numpy(np.float64, na_value=np.nan)


def _scaling(values: Array, form: str) -> tuple[str, Array, Array]:
    if form == "centred":
        return form, np.nanmean(values, axis=0), np.ones(values.shape[1])
    if form == "standard" and values.shape[1] < _LEAST_COLUMNS_OF_ONE_UNIT:
        scaler = StandardScaler().fit(values)
        return form, scaler.mean_, scaler.scale_
    ranges = MinMaxScaler().fit(values)
    if form == "unit":
        return form, ranges.data_min_, 1 / ranges.scale_
    low, high = ranges.data_min_.min(), ranges.data_max_.max()
    is_full = (ranges.data_min_ == low) & (ranges.data_range_ > 0.9 * (high - low))
    if is_full.mean() > 0.5:
        # Scaled alone, a pixel that is hardly ever lit would outweigh all the others.
        return "shared", np.full(len(is_full), low), np.full(len(is_full), high - low)
    scaler = StandardScaler().fit(values)
    return form, scaler.mean_, scaler.scale_


def _quantile_cuts(sample: Array, fills: Array) -> tuple[Array, Array]:
    """Cut each column between its distinct values if those are few, and else at quantiles."""
    levels, cuts = (np.full((len(fills), count), np.nan) for count in (_MOST_CUTS + 1, _MOST_CUTS))
    for place, column in enumerate(sample.T):
        ordered = np.sort(np.where(np.isnan(column), fills[place], column))
        tops = distinct = np.unique(ordered)
        if len(distinct) > _MOST_CUTS + 1:
            tops = np.unique(
                ordered[np.arange(1, _MOST_CUTS + 2) * len(ordered) // (_MOST_CUTS + 1) - 1]
            )
            tops = tops if len(tops) > 1 else distinct[-2:]
        if len(tops) == 1:
            # A constant keeps its one bit, so that patterns keep their shape.
            levels[place, :2], cuts[place, 0] = tops[0], 0.5
            continue
        cuts[place, : len(tops) - 1] = (
            tops[:-1] + distinct[np.searchsorted(distinct, tops[:-1]) + 1]
        ) / 2
        groups = np.split(ordered, np.searchsorted(ordered, tops[:-1], side="right"))
        levels[place, : len(tops)] = [group[len(group) // 2] for group in groups]
    return levels, cuts


def _commonest(counts: Mapping[str, int]) -> list[str]:
    return sorted(sorted(counts, key=lambda word: (-counts[word], word))[:MOST_CATEGORIES])
