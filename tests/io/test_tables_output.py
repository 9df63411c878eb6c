import csv
import gzip

import openpyxl
import pandas as pd
import pytest

from hebbkit.io import _text_cells, open_table, read_table, table_writer, write_table


def extend(tmp_path, text, name, **added):
    (tmp_path / "in.csv").write_text(text)
    table = open_table(tmp_path / "in.csv")
    with table_writer(name and tmp_path / name, like=table) as writer:
        for chunk in table.chunks(1):
            writer.write(pd.DataFrame(added), beside=chunk)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "xlsx", "XLSX.gz"])
def test_round_trip(tmp_path, suffix):
    frame = pd.DataFrame({"t": ['a,"b"\nc', "é", None], "x": [0.25, None, -1e-30], "n": [1, -2, 3]})
    write_table(frame, tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out.{suffix}"), frame)


def test_cells_are_passed_on_as_written(tmp_path, capfd):
    extend(tmp_path, "id;v\n007;1,50\n008;?\n", None, v=[-0.5])
    assert capfd.readouterr().out == "id;v;v_2\n007;1,50;-0,5\n008;?;-0,5\n"


def test_text_stays_text_in_spreadsheets(tmp_path):
    words = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-2.5", "-", "#REF!"]
    frame = pd.DataFrame({"=name": words, "v": -1.5})
    write_table(frame, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'" + word for word in ["=name", *words[:5]]] + words[5:]
    assert rows[1][1] == "-1.5"

    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(w, "s") for w in ["=name", *words]]
    assert sheet["B2"].value == -1.5


def test_a_later_chunk_may_widen_a_parquet_column(tmp_path, monkeypatch):
    monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", 1)
    extend(tmp_path, "a,b\n1,\n2.5,word\n", "out.parquet", p=[1])
    frame = read_table(tmp_path / "out.parquet").fillna("gap")
    assert frame.to_dict("list") == {"a": [1, 2.5], "b": ["gap", "word"], "p": [1, 1]}


def test_a_failure_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="2 rows cannot go beside"):
        extend(tmp_path, "a,b\n1,2\n", "out.csv", p=[1, 2])
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"use \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.json")
    with pytest.raises(ValueError, match="1,048,576 rows"):
        write_table(pd.DataFrame({"a": range(2**20)}), tmp_path / "out.xlsx")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "xlsx"])
def test_a_byte_order_mark_starts_text_only(tmp_path, suffix):
    frame, path = pd.DataFrame({"é": ["à", "ü"], "n": [1, 2]}), tmp_path / f"out.{suffix}"
    write_table(frame, path, byte_order_mark=True)
    data = gzip.decompress(path.read_bytes()) if "gz" in suffix else path.read_bytes()
    assert data.startswith("\ufeffé".encode()) == ("sv" in suffix)
    pd.testing.assert_frame_equal(read_table(path), frame)
