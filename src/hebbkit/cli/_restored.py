"""Puts recalled values into a table's own cells, written as its other cells are."""

import pandas as pd
import pyarrow as pa

from hebbkit._engine.arrays import Array
from hebbkit.io import Chunk, TableFile
from hebbkit.io._arrow_columns import as_text, from_pandas, is_number
from hebbkit.tables import numbers


class Restorer:
    """Remembers, from chunk to chunk, how each column writes its unit."""

    def __init__(self, table: TableFile, places: list[int]) -> None:
        self._table, self._places = table, places
        self._forms: dict[int, str] = {}

    def restore(self, chunk: Chunk, recalled: pd.DataFrame, is_new: Array) -> Chunk:
        """Return a chunk with the recalled values in those cells that ``is_new`` marks."""
        values, cells = chunk.values, chunk.cells
        for place, (_, column), mask in zip(self._places, recalled.items(), is_new.T, strict=True):
            if not mask.any():
                continue
            given = pd.Series(values[place].to_pylist(), dtype=object)
            new = from_pandas(given.mask(mask, column.to_numpy(object)))
            written = new
            if not self._table.is_typed:
                old = cells[place].to_pandas()
                written = pa.array(old.mask(mask, self._as_cells(place, new, old[given.notna()])))
            name = values.column_names[place]
            values = values.set_column(place, name, new)
            cells = cells.set_column(place, name, written.cast(_plain(written.type)))
        return Chunk(values, cells)

    def _as_cells(self, place: int, values: pa.Array, known: pd.Series) -> list[str]:
        texts = as_text(values).to_pylist()
        if not is_number(values.type):
            return [text or "" for text in texts]
        if len(known) and (unit := numbers.unit_of(cell := known.iloc[0].strip())):
            before, _, after = cell.rpartition(unit)
            space = " " if before.endswith(" ") else ""
            self._forms[place] = f"{unit}{{}}" if after.strip(")-") else f"{{}}{space}{unit}"
        form = self._forms.get(place, "{}")
        return [form.format(t.replace(".", self._table.decimal)) if t else "" for t in texts]


def _plain(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_large_string(kind) else kind
