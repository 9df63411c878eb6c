"""Files that look like a plain table and are not: each is read right, or refused by name."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hebbkit.io import _text_cells, open_table, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        (tmp_path / "t.txt").write_text(content)
        frame = read_table(tmp_path / "t.txt", **flags)
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return read


@pytest.mark.parametrize(
    "text",
    [
        '"h" "w"\n"1" 1.5 20\n"4" 1.7 21\n',
        "h\tw\nMazda RX4\t1.5\t20\nFiat 128\t1.7\t21\n",
        "h,w\n1,1.5,20\n2,1.7,21\n",
        "# h w\n1.5 20\n1.7 21\n",
        "# made today\n# h w\n1.5 20\n1.7 21\n",
        "# h,w\n1.5,20\n1.7,21\n",
        "2\n#n h w\n1.5 20 oak\n1.7 21 elm\n",
        "h,w\nm,kg\n1.5,20\n1.7,21\n",
        "#,h,w\nA-1,1.5,20\nA-2,1.7,21\n",
        "kind,h,w\n,[fathoms],-\noak,1.5,20\nelm,1.7,21\n",
        "h,w\n1.5m,20 kg\n1.7m,21 kg\n",
    ],
)
def test_names_reach_their_columns(read, text):
    found = read(text)
    assert (found["h"], found["w"]) == ([1.5, 1.7], [20, 21])


def test_a_row_of_units_gives_the_units(tmp_path):
    (tmp_path / "t.csv").write_text("h,w\n(m),kg\n1.5,20\n1.7,21\n")
    assert open_table(tmp_path / "t.csv").reading.units == {"h": "m", "w": "kg"}


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("v,n\n12.50-,1\n3,2\n", {}, [-12.5, 3]),
        ("v;n\n1.234,5-;1\n3;2\n", {}, [-1234.5, 3]),
        ("v,n\n-999.0,1\n-999,2\n-9990,3\n", {"missing": -999}, [None, None, -9990]),
        ("v;n\n-99,90;1\n1,5;2\n", {"missing": "-99.9"}, [None, 1.5]),
        ("v,n\nNA,1\n,2\nEU,3\n", {"text": "v"}, ["NA", None, "EU"]),
        ("v,n\nmin,bar\n1,2\n", {"text": "v,n"}, ["min", "1"]),
        ("v\n11 lb\n", {}, [11]),
        ("v,n\n1 year,1\n2 years,2\n", {}, ["1 year", "2 years"]),
    ],
)
def test_cells(read, text, flags, expected):
    assert read(text, **flags)["v"] == expected


SALES = "area,units,sales\nnorth,12,100.5\nnorth,30,250.25\n{}south,7,80\nsouth,9,95\n{}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SALES.format("Subtotal,42,350.75\n", ""), "line 4 holds the sums"),
        (SALES.format("north Total,42,350.75\n", ""), "line 4 holds the sums"),
        (SALES.format(",42,350.8\n", ""), "line 4 holds the sums"),
        (SALES.format("", ",,525.75\n"), "line 6 holds the sums"),
        (SALES.format("", "").replace("s\n", "s\nAll,58,525.75\n", 1), "line 2 holds the sums"),
        ("k,a\nx,3\ny,4\nz,2\n,9\n", "line 5 holds the sums"),
        ("a,b\n11,2.5\n25,1.5\n13,3.5\n49,7.5\n8,1\n", "line 5 holds the sums"),
        (SALES.format("# checked by hand,,\n", ""), "line 4 looks like a comment"),
        ("# h w\n1.5 20 3\n1.7 21 4\n", "line 1 is a comment with 2 names for 3"),
        ("# by Oslo, Bergen\nsite,kind\na,x\nb,y\na,y\nb,x\n", "line 1 may be a comment.*--skip 1"),
        ("# by Oslo, Bergen\n# in May\nh,w\n1,2\n3,5\n", "line 1 may be a comment.*--skip 2"),
        ("year,n\n2020,5\n2020,7\n2020 Total,12\n2021,3\n", "line 4: .*delete the line"),
        ("a,b\nlow,high\n1,2\n3,5\n", "line 2.*second header.*--skip 1"),
        ("v,n\n5 kg,1\n7 lb,2\n6 kg,3\n8 lb,5\n9 lb,4\n2 kg,1\n", "line 3: '7 lb'.*one unit"),
        ("v,n\n5kg,1\n700g,2\n", "line 3: '700g'.*one unit"),
    ],
)
def test_rows_that_are_not_data_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_data_is_not_taken_for_totals(read, rng):
    for size in [4, 6, 10, 30, 3000] * 12:
        table = pd.DataFrame(rng.integers(-2, rng.choice([3, 10, 60]), (size, 3)), columns=[*"abc"])
        table.insert(0, "brand", rng.choice(["Shell", "", "BP"], size))
        assert len(read(table.to_csv(index=False), header=True)["a"]) == size
    assert len(read("brand,litres\nShell,40\nTotal,55\nBP,31\n")["brand"]) == 3


@pytest.mark.parametrize("label", ["north Total", "", "north", "Subtotal"])
def test_a_subtotal_is_found_at_any_depth(tmp_path, rng, monkeypatch, label):
    monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", 100_000)
    table = pd.DataFrame(rng.integers(1, 90, (60_000, 2)), columns=["units", "sales"])
    table.iloc[55_000] = table[:55_000].sum()
    table.insert(0, "area", np.where(table.index == 55_000, label, "north"))
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ValueError, match="line 55002 holds the sums"):
        read_table(tmp_path / "t.csv")
    with pytest.raises(ValueError, match="line 55002 holds the sums"):
        list(open_table(tmp_path / "t.csv").chunks(1000))


def test_words_for_totals_may_be_data(read):
    rows = ["Repair,3", "Total loss,5", "Total loss,-6", "Total loss,2", "the subtotal is wrong,7"]
    assert read("\n".join(["claim,change", *rows]))["change"] == [3, 5, -6, 2, 7]


def test_a_note_says_that_na_among_words_is_a_gap(tmp_path):
    (tmp_path / "t.csv").write_text("area,n\nEurope,1\nNA,2\nAsia,7\n")
    table = open_table(tmp_path / "t.csv")
    assert table.read()["area"].isna().tolist() == [False, True, False]
    assert "--text 'area'" in table.notes[-1]


def test_a_wide_table_is_within_the_limit(read, rng):
    names = [f"ENSG{n:011}" for n in range(8000)]
    assert (
        list(read(pd.DataFrame(rng.random((3, 8000)), columns=names).to_csv(index=False))) == names
    )


@pytest.fixture
def sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in (["kind", "size", "share"], ["a", 1, 0.07], [None, 2, 0.365], ["b", 4, 1]):
        book.active.append(row)
    return book.active


def read_sheet(sheet, folder, **edits):
    sheet.parent.save(folder / "plain.xlsx")
    with zipfile.ZipFile(folder / "plain.xlsx") as old, zipfile.ZipFile(folder / "t", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for pattern, replacement in edits.values():
                text = re.sub(pattern, replacement, text)
            new.writestr(name, text)
    return read_table(folder / "t")


def test_a_sheet_is_read_as_it_is_shown(sheet, tmp_path):
    sheet.insert_rows(1)
    sheet["A1"], sheet["A5"] = "Birds", "two_x000D_\nlines"
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["C3"].number_format = sheet["C4"].number_format = "0%"
    sheet["B3"].number_format = '#,##0.00 "€"'
    frame = read_sheet(sheet, tmp_path)
    assert frame["kind"].tolist() == ["a", "a", "two\nlines"]
    assert frame["share"].tolist() == [7, 36.5, 100]
    assert frame.attrs["hebbkit"]["units"] == {"size": "€", "share": "%"}


def test_a_sheet_gives_the_codes_units_and_flags_that_it_shows(sheet, tmp_path):
    for line, flag in enumerate(["ringed", True, False, True], 1):
        sheet.cell(line, 4, flag)
        sheet.cell(line, 2).number_format = "000"
        sheet.cell(line, 3).number_format = '0.0\\ "kg"'
    frame = read_sheet(sheet, tmp_path)
    assert frame["size"].tolist() == ["001", "002", "004"]
    assert frame["ringed"].tolist() == [True, False, True]
    assert frame.attrs["hebbkit"]["units"] == {"share": "kg"}


def test_a_merged_heading_among_the_rows_is_refused(sheet, tmp_path):
    sheet.insert_rows(4)
    sheet["A4"] = "South"
    sheet.merge_cells("A4:C4")
    with pytest.raises(ValueError, match="line 4 is one merged cell"):
        read_sheet(sheet, tmp_path)


def test_a_zero_in_place_of_a_result_is_no_result(sheet, tmp_path):
    sheet["C2"] = sheet["C3"] = "=B2-1"
    zeros = ("<v ?/>|<v></v>", "<v>0</v>")
    with pytest.raises(ValueError, match="line 2: the formula in C2 has no saved result"):
        read_sheet(sheet, tmp_path, zeros=zeros)
    calculated = read_sheet(sheet, tmp_path, zeros=zeros, flag=('fullCalcOnLoad="1"', ""))
    assert calculated["share"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_folder_with_a_log_of_its_files_is_refused(tmp_path, log):
    pd.DataFrame({"v": [1], "site": ["oslo"]}).to_parquet(tmp_path, partition_cols=["site"])
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    for folder in (tmp_path, tmp_path / "site=oslo"):
        with pytest.raises(ValueError, match=r"(Delta|Iceberg) table"):
            read_table(folder)


def test_what_writers_add_to_parquet_is_not_data(tmp_path):
    frame = pd.DataFrame({"v": np.float32([1, -99.9]), "site": ["oslo", None]})
    frame.rename_axis("__null_dask_index__").to_parquet(
        tmp_path, index=True, partition_cols=["site"]
    )
    found = read_table(tmp_path, missing=-99.9).sort_values("v")
    assert found.fillna({"v": 0, "site": "gap"}).to_dict("list") == {
        "v": [1, 0],
        "site": ["oslo", "gap"],
    }
