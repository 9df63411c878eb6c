import csv
import datetime
import gzip
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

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


def test_cells_reach_parquet_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", 1)
    text = "version,mass,share\n1.2,3.0,5%\n1.10,NA,7%\n,2.5,9%\n"
    extend(tmp_path, text, "out.parquet", p=[1])
    assert pq.read_table(tmp_path / "out.parquet").drop("p").to_pydict() == {
        "version": ["1.2", "1.10", None],
        "mass": [3, None, 2.5],
        "share": ["5%", "7%", "9%"],
    }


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


def sheet_columns(path):
    columns = openpyxl.load_workbook(path).active.iter_cols(values_only=True)
    return {name: cells for name, *cells in columns}


AWKWARD = {
    "cut": (pd.cut([0.5, 1.5, 9], [0, 1, 2]), ["(0, 1]", "(1, 2]", None]),
    "interval": (pd.interval_range(0, 3), ["(0, 1]", "(1, 2]", "(2, 3]"]),
    "month": (pd.PeriodIndex(["2020-01", "1850-02", None], freq="M"), ["2020-01", "1850-02", None]),
    "category": (pd.Categorical(["a", None, "b"]), ["a", None, "b"]),
    "huge": ([10**30, 1, None], [str(10**30), "1", None]),
    "list": ([[1], [2, 3], None], ["[1]", "[2, 3]", None]),
    "bytes": ([b"\xff", b"a", None], [r"b'\xff'", "b'a'", None]),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_any_column_is_written_as_people_read_it(tmp_path, kind):
    frame, texts = pd.DataFrame({kind: AWKWARD[kind][0], "n": 1}), AWKWARD[kind][1]
    for suffix in ("csv", "xlsx", "parquet"):
        write_table(frame, tmp_path / f"out.{suffix}")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] or None for row in rows[1:]] == texts
    assert sheet_columns(tmp_path / "out.xlsx")[kind] == texts
    assert pd.read_parquet(tmp_path / "out.parquet")[kind].isna().tolist() == [not t for t in texts]


def test_periods_and_durations_pass_through_in_a_new_process(tmp_path):
    months, waits = pd.period_range("2020-01", periods=2, freq="M"), pd.to_timedelta([1, 25], "h")
    frame = pd.DataFrame({"month": months, "wait": waits, "band": pd.interval_range(0, 2)})
    frame.to_parquet(tmp_path / "in.parquet")
    program = (
        "from hebbkit import io\n"
        "(chunk,) = io.open_table('in.parquet').chunks(9, spare_columns=['band'])\n"
        "assert chunk.frame['month'].dtype == 'period[M]'\n"
        "for name in ('out.csv', 'out.parquet'):\n"
        "    with io.table_writer(name) as writer: writer.write(chunk.frame[[]], beside=chunk)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == '2020-02,1 days 01:00:00,"(1, 2]"'
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)


def test_what_a_sheet_has_no_value_for_is_text(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["1899-12-31", "1900-01-01"]),
            "wait": pd.to_timedelta([-1, 30], "h").as_unit("s"),
            "price": [Decimal("1.25"), Decimal("1234567890123456.75")],
            "single": np.float32([0.1, np.inf]),
            "text": ["a\ufffe\x07", "_x0041_"],
        }
    )
    write_table(frame, tmp_path / "out.xlsx")
    found = sheet_columns(tmp_path / "out.xlsx")
    assert list(map(unescape, found.pop("text"))) == frame["text"].tolist()
    assert found == {
        "day": ["1899-12-31", datetime.datetime(1900, 1, 1)],
        "wait": ["-1 day, 23:00:00", datetime.timedelta(hours=30)],
        "price": [1.25, "1234567890123456.75"],
        "single": [0.1, "inf"],
    }


def test_cells_reach_a_sheet_unchanged(tmp_path):
    (tmp_path / "in.csv").write_text(
        "land,version,mass,price,share\n"
        "NA,1.2,3.0,1.50,5%\n DE,1.10,NA,2.25,7%\nFR,,-2.5e-07,3.00,9%\n"
    )
    table = open_table(tmp_path / "in.csv")
    with table_writer(tmp_path / "out.xlsx", table, number_columns=["price"]) as writer:
        for chunk in table.chunks(1):
            writer.write(pd.DataFrame({"answer": [True]}), beside=chunk)
    assert sheet_columns(tmp_path / "out.xlsx") == {
        "land": ["NA", " DE", "FR"],
        "version": ["1.2", "1.10", None],
        "mass": [3, "NA", -2.5e-7],
        "price": [1.5, 2.25, 3],
        "share": ["5%", "7%", "9%"],
        "answer": [True] * 3,
    }
