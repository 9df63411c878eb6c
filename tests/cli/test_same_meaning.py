"""Later tables are read as the first was, and what only passes through does not change."""

import codecs
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hebbkit.tables import large


def write(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


@pytest.mark.parametrize("flag", ["", "--chunk-rows 2"])
def test_the_flags_of_fit_are_not_needed_again(hebbkit_, flag):
    rows = ["1.011;NA;1", "2.500;EU;2", "-999;NA;3", "n.d.;EU;4", "4.000;NA;5"]
    write("t.csv", "2024;area;y", *rows)
    flags = "--decimal , --missing -999 --missing n.d. --text area --header"
    hebbkit_(f"fit delta t.csv -t y --task regression {flags} {flag} -o m.hebb")
    write("clean.csv", "2024,area", "1011,NA", "2500,EU", ",NA", ",EU", "4000,NA")
    found, clean = (hebbkit_(f"predict m.hebb {name} --json") for name in ("t.csv", "clean.csv"))
    assert found.json["columns"] == clean.json["columns"]
    assert "unknown" not in found.err
    assert hebbkit_("inspect m.hebb --json").json["gap markers"] == ["-999", "n.d."]


@pytest.mark.parametrize("flag", ["", "--chunk-rows 1"])
def test_a_changed_unit_is_refused_by_name(hebbkit_, flag):
    write("t.csv", "id,mass", "a,", "b,5 kg", "c,7 kg", "d,9 kg")
    hebbkit_(f"fit vq t.csv --columns mass -s n_units=2 {flag} -o m.hebb")
    write("new.csv", "mass", "11 lb")
    assert (
        "'mass' is in lb, but the model was fitted on kg"
        in hebbkit_("predict m.hebb new.csv", 2).err
    )


def test_cells_pass_through_unchanged(hebbkit_):
    write("t.csv", "\ufeffx,área,release", "1.50,NA,1.10", "2,EU,1.1", "9,NA,2.0")
    hebbkit_("fit vq t.csv --columns x -s n_units=2 -o m.hebb")
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        hebbkit_(f"predict m.hebb t.csv -o {name}")
    assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8 + "x,área,release,".encode())
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][:3] == (1.5, "NA", "1.10")
    assert pd.read_parquet("out.parquet").iloc[0].tolist()[:3] == [1.5, "NA", "1.10"]


def test_a_regressors_target_passes_through_as_numbers(hebbkit_):
    write("t.csv", "x,price", "1,1.50", "2,2.25", "9,7.00")
    hebbkit_("fit delta t.csv -t price -o m.hebb")
    hebbkit_("predict m.hebb t.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["price"].tolist() == [1.5, 2.25, 7]


def test_percentages_and_flags_pass_through_a_sheet(hebbkit_):
    table = pd.DataFrame({"share": [0.2, 0.845], "wet": [True, False], "late": [False, True]})
    table.to_excel("plain.xlsx", index=False)
    hebbkit_("fit knn plain.xlsx -t late -s n_neighbors=1 -o m.hebb")
    book = openpyxl.load_workbook("plain.xlsx")
    book.active["A2"].number_format = book.active["A3"].number_format = "0.0%"
    book.save("t.xlsx")
    hebbkit_("predict m.hebb t.xlsx -o out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert list(sheet.values)[1:] == [(0.2, True, False, False), (0.845, False, True, True)]
    assert sheet["A3"].number_format.endswith("%")
    assert hebbkit_("predict m.hebb t.xlsx").out.splitlines()[2] == "84.5%,False,True,True"


def test_types_pass_through_parquet(hebbkit_, birds):
    table = birds.assign(heavy=birds["mass"] > 4500, ringed=birds["number"] % 2 == 0)
    table.to_parquet("t.parquet")
    hebbkit_("fit knn t.parquet -t heavy --missing 3000 -o m.hebb")
    hebbkit_("predict m.hebb t.parquet -o out.parquet")
    answers = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(answers[list(table)], table)
    assert answers["prediction"].dtype == bool


def test_gaps_are_filled_as_the_other_cells_are_written(hebbkit_):
    write("t.csv", "price;share;mass", *(f"$1.0{n}0,50;{n}%;{n},5 kg" for n in range(1, 9)))
    write("cues.csv", "price;share;mass", "$1.020,50; ;2,5 kg", "?;7%;-")
    hebbkit_("fit modern-hopfield t.csv -o m.hebb")
    hebbkit_("recall m.hebb cues.csv --gaps-only -o out.csv")
    first, second = (line.split(";") for line in Path("out.csv").read_text().splitlines()[1:])
    assert (first[0], first[2], second[1]) == ("$1.020,50", "2,5 kg", "7%")
    assert (first[1][-1], second[0][0], second[2][-3:]) == ("%", "$", " kg")
    whole = hebbkit_("recall m.hebb out.csv --gaps-only --json").json["columns"]
    assert_allclose(list(whole.values()), [[1020.5, 1070.5], [2, 7], [2.5, 7.5]], atol=0.5)


@pytest.mark.parametrize(
    ("line", "holds_rows"),
    [
        ("knn -t species", True),
        ("hopfield", True),
        ("vq -s n_units=80", True),
        ("vq -s n_units=3", False),
        ("delta -t species", False),
    ],
)
def test_it_says_when_a_model_file_contains_rows(hebbkit_, birds, line, holds_rows):
    said = hebbkit_(f"fit {line} birds.csv -o m.hebb").err
    assert ("m.hebb contains rows of the data" in said) == holds_rows


@pytest.mark.parametrize("flag", ["", "--chunk-rows 20"])
def test_a_report_shows_only_what_is_used_or_asked_for(hebbkit_, birds, flag):
    birds.assign(owner=[f"o{n}@example.org" for n in np.arange(90)]).to_csv("t.csv", index=False)
    line = f"fit som t.csv --drop owner --report r.html {flag}"
    assert "r.html contains rows of the data" in hebbkit_(line).err
    assert "example.org" not in Path("r.html").read_text()
    hebbkit_(f"{line} --show owner")
    assert "o89@example.org" in Path("r.html").read_text()


def test_a_report_on_chunks_numbers_rows_as_the_file_does(hebbkit_, monkeypatch):
    monkeypatch.setattr(large, "_MOST_ROWS", 40)
    kind = np.where(np.arange(200) < 30, None, np.resize(["x", "y"], 200))
    pd.DataFrame({"a": np.arange(200) + 1001.25, "kind": kind}).to_csv("t.csv", index=False)
    hebbkit_("fit som t.csv -t kind --chunk-rows 50 --report r.html")
    listed = re.findall(r"(\d+)\D{1,40}1,?(\d{3})\.25", Path("r.html").read_text())
    assert len(listed) > 25
    assert all(int(row) == int(value) for row, value in listed)
