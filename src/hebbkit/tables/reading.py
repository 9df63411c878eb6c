"""How a table's cells were read, so that later tables mean the same."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pandas.api import types

from hebbkit._engine.arrays import Array
from hebbkit._schema import params
from hebbkit._schema.record import Record, Tensor
from hebbkit.tables import columns, numbers
from hebbkit.tables.coding import as_numbers
from hebbkit.tables.selection import is_named_as_identifier
from hebbkit.tables.words import as_words
from hebbkit.tables.wrapper import WORDS

_ATTRIBUTE = "hebbkit"
_MOST_STRAY_WORDS, _LEAST_NUMBERS_BESIDE_STRAYS = 3, 13
_OF_A_FILE = ("missing", "decimal", "sep", "text", "units")
_UNITS = params.Allowed(
    "a unit for each name",
    lambda units: isinstance(units, dict) and WORDS.accepts([*units, *units.values()]),
)


class Reading(Record):
    """What a table's cells mean. A frame from `hebbkit.io.read_table` carries its own.

    Attributes
    ----------
    missing : cells that stand for a gap, beside the usual ones
    decimal, sep : the decimal mark, and the separator of the file that had it; None if not known
    text : columns that are text, though they may look like numbers
    units : the unit of each column of numbers that had one, such as "kg" or "%"
    numbers : the columns of numbers that a model was fitted on
    spans : for each of those, the least and the greatest size of a value other than 0
    """

    missing: Annotated[list[str], WORDS] = field(default_factory=list)
    decimal: Annotated[str | None, params.one_of(".", ",", None)] = None
    sep: Annotated[str | None, params.instance("a character", str) | params.NONE] = None
    text: Annotated[list[str], WORDS] = field(default_factory=list)
    units: Annotated[dict[str, str], _UNITS] = field(default_factory=dict)
    numbers: Annotated[list[str], WORDS] = field(default_factory=list)
    spans: Annotated[Array, Tensor("float64", "numbers 2")] = field(
        default_factory=lambda: np.zeros((0, 2))
    )

    @classmethod
    def of(cls, frame: Any) -> "Reading":
        """Return what a frame says of how it was read."""
        return cls(**frame.attrs.get(_ATTRIBUTE, {}))

    def attach(self, frame: Any) -> Any:
        """Make a frame say how it was read, and return it."""
        facts = {name: getattr(self, name) for name in _OF_A_FILE if getattr(self, name)}
        others = {key: value for key, value in frame.attrs.items() if key != _ATTRIBUTE}
        frame.attrs = others | ({_ATTRIBUTE: facts} if facts else {})
        return frame

    @classmethod
    def renamed(cls, frame: Any, names: Sequence[str]) -> Any:
        """Return a frame under new names, with what it says of its columns moved along."""
        own, new = cls.of(frame), dict(zip(frame.columns, names, strict=True))
        units = {new[name]: unit for name, unit in own.units.items() if name in new}
        text = [new[name] for name in own.text if name in new]
        return replace(own, units=units, text=text).attach(frame.set_axis(names, axis=1))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Reading":
        """Rebuild a reading from `to_state`, trusting none of it."""
        reading = cls(**state)
        reading.check_fields({"numbers": len(reading.numbers)})
        return reading

    def to_state(self) -> dict[str, Any]:
        """Return the fields, as a model file can hold them."""
        return {name: getattr(self, name) for name in self.schema}

    @classmethod
    def learn(
        cls, frame: Any, missing: Sequence[str], labels: Sequence[str]
    ) -> tuple["Reading", Any]:
        """Return how to read tables like this one, and this one so read.

        The columns named in ``labels`` keep their values, however those look.
        """
        own = cls.of(frame)
        markers = list(dict.fromkeys([*own.missing, *missing]))
        frame, units = _without_markers(frame, frame.columns, markers), dict(own.units)
        for place, (name, column) in enumerate(frame.items()):
            if columns.is_number(column) or name in own.text or name in labels:
                continue
            if written := _as_quantity(column, own.decimal):
                frame.isetitem(place, written.values)
                units[name] = written.unit or units.get(name, "")
                own = replace(own, decimal=own.decimal or written.mark)
        names = [name for name, column in frame.items() if columns.is_number(column)]
        names = [name for name in names if name not in labels]
        sizes = np.abs(as_numbers(frame[names]))
        greatest = sizes.max(axis=0, where=sizes > 0, initial=0)
        least = np.minimum(sizes.min(axis=0, where=sizes > 0, initial=np.inf), greatest)
        units = {name: units[name] for name in names if units.get(name)}
        spans = np.column_stack([least, greatest])
        reading = replace(own, missing=markers, units=units, numbers=names, spans=spans)
        return reading, reading.attach(frame)

    def only(self, names: Iterable[str]) -> "Reading":
        """Return the reading of some of the columns."""
        kept = set(names)
        return replace(
            self,
            text=[name for name in self.text if name in kept],
            units={name: unit for name, unit in self.units.items() if name in kept},
            numbers=[name for name in self.numbers if name in kept],
            spans=self.spans[[name in kept for name in self.numbers]],
        )

    def apply(self, frame: Any, names: Sequence[str]) -> Any:
        """Return a frame whose named columns have the gaps, types and units of this reading."""
        own, given = Reading.of(frame), list(frame.columns)
        places = dict(zip(names, columns.find(names, given), strict=True))
        frame = _without_markers(frame, [given[at] for at in places.values()], self.missing)
        dtypes, units = list(frame.dtypes), dict(own.units)
        for name, span in zip(self.numbers, self.spans, strict=True):
            if (place := places.get(name)) is None:
                continue
            unit, fitted = units.pop(given[place], ""), self.units.get(name, "")
            if not types.is_numeric_dtype(dtypes[place]):
                written = _as_written(frame.iloc[:, place], own.decimal or self.decimal)
                written.require_numbers(frame.iloc[:, place])
                frame.isetitem(place, written.values)
                unit = written.unit or unit
            if unit and fitted and unit != fitted:
                raise ValueError(
                    f"Column {name!r} is in {unit}, but the model was fitted on {fitted}. "
                    "Convert the column."
                )
            if {unit, fitted} == {"%", ""}:
                values = as_numbers(frame.iloc[:, [place]])[:, 0]
                frame.isetitem(place, _in_fitted_percent(name, values, span, is_percent=bool(unit)))
            if fitted:
                units[given[place]] = fitted
        return replace(own, units=units).attach(frame)


def _without_markers(frame: Any, names: Iterable[str], markers: list[str]) -> Any:
    """Return a shallow copy of a frame, in whose named columns the markers are gaps."""
    frame = frame.copy(deep=False)
    if not markers:
        return frame
    for place in columns.find(names, list(frame.columns)):
        column = frame.iloc[:, place]
        if columns.is_number(column):
            values = numbers.marked_numbers(markers)
            is_gap = column.isin(np.array(values, column.dtype if column.dtype == "f4" else float))
        else:
            codes, words = as_words(column)
            is_marker = numbers.is_among(pa.array(words, pa.string()), markers)
            is_gap = np.append(is_marker.to_numpy(zero_copy_only=False), False)[codes]
        if is_gap.any():
            # Integers stay so, as they may be labels.
            kept = column.convert_dtypes() if column.dtype.kind in "iu" else column
            frame.isetitem(place, kept.mask(is_gap))
    return frame


class _Written(NamedTuple):
    """A column of text or objects, read as numbers."""

    values: Array
    unit: str
    #: The decimal mark, if the cells prove one.
    mark: str | None
    #: Whether each row holds something other than a number or a gap.
    is_stray: Array

    def require_numbers(self, column: Any, advice: str = "") -> None:
        if self.is_stray.any():
            row = self.is_stray.argmax()
            what = f"numbers in {self.unit}" if self.unit else "numbers"
            raise ValueError(
                f"Column {column.name!r} must hold {what}, but row {column.index[row]} has "
                f"{column.iloc[row]!r}.{advice}"
            )


def _as_written(column: Any, decimal: str | None) -> _Written:
    codes, words = as_words(column)
    cells = numbers.blank_out(pa.array([*words, ""], pa.string()), numbers.MISSING_NUMBER)
    unit = numbers.shared_unit(cells.drop_null()) if cells.null_count < len(cells) else ""
    bare = numbers.undress(numbers.flags_as_digits(cells), unit)
    proven = numbers.proven_mark(bare.drop_null()[:1000].to_pylist())
    # Python's own numbers are always written with a point.
    mark = proven or (decimal if types.infer_dtype(column) == "string" else None)
    doubtful = next((word for word in words if "," in word and numbers.is_measure(word)), None)
    if doubtful and mark is None and not numbers.is_currency(unit):
        raise ValueError(
            f"{doubtful!r} in column {column.name!r} may be a fraction or thousands. Convert the "
            "column to numbers, or read its file with read_table(decimal=...)."
        )
    fits = numbers.are_numbers(cells, bare, unit, mark or ".")
    is_number = fits.fill_null(False).to_numpy(zero_copy_only=False)
    values = np.full(len(cells), np.nan)
    values[is_number] = numbers.to_plain(bare.filter(is_number), mark or ".").cast(pa.float64())
    is_stray = ~fits.fill_null(True).to_numpy(zero_copy_only=False)
    return _Written(values[codes], unit, proven, is_stray[codes])


def _as_quantity(column: Any, decimal: str | None) -> _Written | None:
    """Return a column that is not typed as numbers, read as such, or None if it holds words."""
    kind = types.infer_dtype(column)
    if not kind.startswith(("string", "decimal", "integer", "floating", "mixed")):
        return None
    codes, words = as_words(column)
    present = [word for word in words if word not in numbers.MISSING_NUMBER]
    strays = []
    for word in present:
        if not (numbers.is_measure(word) or word.endswith(" " + numbers.unit_of(present[0]))):
            strays.append(word)
            if len(strays) > _MOST_STRAY_WORDS:
                return None
    # Digits that someone typed as text are codes, unless a word for a gap made them text.
    is_code = all(map(str.isdigit, words)) or any(map(numbers.is_padded, present))
    if not present or (kind == "string" and is_code):
        return None
    if strays:
        is_word = np.isin(codes, [words.index(word) for word in strays])
        is_dirty = len(present) - len(strays) >= _LEAST_NUMBERS_BESIDE_STRAYS
        is_dirty = is_dirty and types.infer_dtype(column[is_word]) == "string"
        if not is_dirty or is_named_as_identifier(column.name):
            return None
    written = _as_written(column, decimal)
    written.require_numbers(
        column,
        " Correct the cell, or list it in missing= if it is a gap. A column of codes needs the "
        "dtype 'category'.",
    )
    return written


def _in_fitted_percent(name: str, values: Array, span: Array, *, is_percent: bool) -> Array:
    """Match percentages to bare numbers, which may count hundredths (36) or wholes (0.36).

    The two are far apart, so that the sizes met in fitting nearly always rule one out.
    """
    if not (values[~np.isnan(values)]).any():
        return values
    other = values / 100 if is_percent else values * 100
    as_they_are, rescaled = (
        np.count_nonzero((np.abs(part) >= span[0] / 2) & (np.abs(part) <= span[1] * 2))
        for part in (values, other)
    )
    if as_they_are == rescaled:
        now, then = ("%", "bare numbers") if is_percent else ("bare numbers", "%")
        raise ValueError(
            f"Column {name!r} is in {now}, but the model was fitted on {then}, and these values "
            "do not show whether 36% is 36 or 0.36. Write the column as it was in fitting."
        )
    return values if as_they_are > rescaled else other
