import datetime
import gzip
import struct

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hebbkit.io import _sheet_cells, open_table, read_table

ROWS = [["kind", "size"], ["a", 1.011], ["b", 2]]


def workbook(folder, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_sheet_with_a_title_a_margin_and_a_cover(tmp_path):
    rows = [["Birds"], [], *([None, *row] for row in ROWS)]
    table = open_table(workbook(tmp_path, Cover=[["Read me"]], Data=rows))
    assert table.read().to_dict("list") == {"kind": ["a", "b"], "size": [1.011, 2]}
    assert "Read the sheet 'Data'." in table.notes


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path, Old=ROWS, New=ROWS[:2])
    with pytest.raises(ValueError, match=r"'Old', 'New'.*--sheet"):
        read_table(path)
    assert [len(read_table(path, sheet=sheet)) for sheet in ("new", 1, "2")] == [1, 2, 1]
    with pytest.raises(ValueError, match="no sheet 'Other'"):
        read_table(path, sheet="Other")


def test_numbers_typed_as_text_beside_true_numbers_and_dates(tmp_path):
    day = datetime.datetime(2024, 2, 1)
    path = workbook(tmp_path, S=[list("abcd"), ["1,5", "3.950", 1.011, day], ["2", "7", 2, day]])
    with pytest.raises(ValueError, match=r"line 2: '3.950'.*--decimal"):
        read_table(path)
    assert read_table(path, decimal=",").iloc[0].tolist() == [1.5, 3950, 1.011, day]


def test_a_formula_without_a_result_is_no_gap(tmp_path):
    with pytest.raises(ValueError, match="line 4: the formula in B4"):
        read_table(workbook(tmp_path, S=[*ROWS, ["c", "=B2+B3"]]))


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_SHEET_CELLS"])
def test_sheet_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(_sheet_cells, limit, 4)
    with pytest.raises(ValueError, match="limit"):
        read_table(workbook(tmp_path, S=ROWS))


def test_npy_is_read_but_never_unpickled(tmp_path):
    path, array = tmp_path / "a.npy", np.arange(12, dtype=">f4").reshape(2, 2, 3)
    np.save(path, np.asfortranarray(array))
    np.testing.assert_array_equal(read_table(path), array.reshape(2, 6))
    np.save(path, np.array([{}]))
    with pytest.raises(ValueError, match="pickled"):
        read_table(path)


def test_idx(tmp_path):
    path, data = tmp_path / "images.gz", struct.pack(">4I", 0x803, 2, 2, 2) + bytes(range(8))
    path.write_bytes(gzip.compress(data))
    assert read_table(path).to_numpy().tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    path.write_bytes(data[:-1])
    with pytest.raises(ValueError, match="does not match the shape"):
        read_table(path)
    path.write_bytes(struct.pack(">3I", 0x802, 2**31, 1000))
    with pytest.raises(ValueError, match="limit"):
        read_table(path)


def test_a_folder_of_parquet_files(tmp_path):
    pd.DataFrame({"a": [1], "b": ["7"]}, index=["r"]).to_parquet(tmp_path / "part2.parquet")
    pd.DataFrame({"b": ["8"], "a": [2.5]}).to_parquet(tmp_path / "part10.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = open_table(tmp_path)
    assert table.read().to_dict("list") == {"a": [1, 2.5], "b": ["7", "8"]}
    assert [c.frame["b"][0] for c in table.chunks(5, number_columns=["B"])] == [7, 8]
    pd.DataFrame({"c": [1]}).to_parquet(tmp_path / "part11.parquet")
    with pytest.raises(ValueError, match=r"part11.parquet has other columns"):
        open_table(tmp_path)


def test_partition_folders_are_columns(tmp_path):
    frame = pd.DataFrame({"v": [1, 2], "site": ["new york", "oslo"]})
    frame.to_parquet(tmp_path / "set", partition_cols=["site"])
    assert read_table(tmp_path / "set").to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"PAR1\x15", b"\x93NUMPY", b"\xd0\xcf\x11\xe0"])
def test_a_damaged_file_is_named(tmp_path, start):
    (tmp_path / "broken").write_bytes(start + b"\1" * 40)
    with pytest.raises(ValueError, match="broken"):
        read_table(tmp_path / "broken")
