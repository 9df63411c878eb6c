import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hebbkit
from hebbkit.io import _text_cells, open_table, read_table


@pytest.fixture
def dirty(birds, tmp_path):
    birds = birds.assign(rings=[*map(str, range(200, 289)), "n.d."])
    birds.to_csv(tmp_path / "dirty.csv", index=False)
    return birds


def test_a_dirty_column_that_is_not_used_stops_nothing(hebbkit_, dirty, monkeypatch):
    monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", 500)
    for flags in ("--drop rings", "--columns mass,bill", "--drop rings --chunk-rows 9"):
        hebbkit_(f"fit hebb dirty.csv -t species {flags} -o m.hebb")
    hebbkit_("report m.hebb dirty.csv")
    hebbkit_("predict m.hebb dirty.csv -o out.parquet")
    answers = pd.read_parquet("out.parquet")
    assert answers["rings"].tolist() == dirty["rings"].tolist()
    assert answers["number"].tolist() == list(range(90))


def test_the_flags_that_a_refusal_names_settle_it(hebbkit_, dirty):
    line = "fit hebb dirty.csv -t species --columns rings -o m.hebb"
    said = hebbkit_(line, 2).err
    for flag, kind in (("--missing='n.d.'", "numbers"), ("--text 'rings'", "texts")):
        assert flag in said
        hebbkit_(f"{line} {flag}")
        assert getattr(hebbkit.load("m.hebb").coding_, kind) == ["rings"]
        assert hebbkit_(f"predict m.hebb dirty.csv {flag}").table["rings"].iloc[-1] == "n.d."


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_number_may_stand_for_a_gap(tmp_path, name):
    hebbkit.io.write_table(pd.DataFrame({"a": [1.5, -999, 2], "b": [1, 2, 7]}), tmp_path / name)
    assert_allclose(read_table(tmp_path / name, missing=-999)["a"], [1.5, np.nan, 2])


def test_an_unused_column_of_lists_stops_nothing(hebbkit_, birds):
    birds.assign(tags=[[1, 2]] * 90).to_parquet("t.parquet")
    hebbkit_("fit hebb t.parquet -t species --drop tags -o m.hebb")
    assert hebbkit_("predict m.hebb t.parquet").table["tags"][0] == "[1, 2]"


@pytest.mark.parametrize("taps", ["", "-s n_taps=4"])
def test_a_filter_copes_with_an_offset(hebbkit_, rng, taps):
    heard = rng.normal(size=4000)
    frame = pd.DataFrame({"heard": 1000 + heard, "wanted": 300 - 2 * heard})
    frame.to_csv("s.csv", index=False)
    result = hebbkit_(f"fit filter s.csv -t wanted {taps} -o m.hebb --report m.html --json").json
    assert result["scores"]["held-out R2"] > 0.99
    assert hebbkit.load("m.hebb").score(frame) > 0.99
    assert_allclose(hebbkit_("predict m.hebb s.csv").table["prediction"], frame["wanted"], atol=0.1)


@pytest.mark.parametrize(
    ("text", "has_header"), [("x1,x2\n1,2\n3,5\n", True), ("1,7\n3,5\n", False)]
)
def test_a_table_says_whether_it_has_a_header(tmp_path, text, has_header):
    (tmp_path / "t.csv").write_text(text)
    table = open_table(tmp_path / "t.csv")
    assert (table.names, table.has_header) == (["x1", "x2"], has_header)
    assert table.estimate_rows() == 2 + has_header


def test_a_terminal_is_sent_no_control_characters(hebbkit_, birds, monkeypatch):
    birds.assign(**{"a\x07": "\x1b[2J\x9bé"}).to_csv("t.csv", index=False)
    hebbkit_("fit hebb birds.csv -t species -o m.hebb")
    assert "\x1b[2J\x9bé" in hebbkit_("predict m.hebb t.csv").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = hebbkit_("predict m.hebb t.csv").out
    assert r"\x1b[2J\x9bé" in shown
    assert shown.replace("\n", "").isprintable()


def test_words_that_look_alike_are_merged_or_named(hebbkit_, birds):
    birds.loc[:1, "nest"] = "caf\u00e9", "cafe\u0301"
    birds.loc[89, ["species", "nest"]] = "Tern", "B."
    birds.to_csv("t.csv", index=False)
    said = hebbkit_("fit hebb t.csv -t species").err
    assert "Coded 'nest' as 5 categories" in said
    assert "'nest' has 'B', 'B.'" in said
    assert "'species' has 'tern', 'Tern'" in said


@pytest.mark.parametrize("flag", ["", "--chunk-rows 7"])
def test_a_bad_row_is_counted_from_the_top_of_the_table(hebbkit_, birds, flag):
    hebbkit_("fit hebb birds.csv -t species -o m.hebb")
    birds.loc[49, "bill"] = np.inf
    birds.to_csv("t.csv", index=False)
    for line in ("fit hebb t.csv -t species", "predict m.hebb t.csv"):
        assert "infinite in row 50." in hebbkit_(f"{line} {flag}", 2).err
