"""A table means the same in every format, and the model keeps how its own was read."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk
from hebbkit.io import read_table

# For each kind of column: its values, how text writes one, and a sheet's format for it.
KINDS = {
    "count": (st.integers(-50, 5000), str, None),
    "size": (st.floats(-1e6, 1e6).map(lambda value: round(value, 4)), repr, None),
    "price": (st.integers(1, 10**7).map(lambda cents: cents / 100), "${:,.2f}".format, "$0.00"),
    "share": (st.integers(5, 99).map(lambda points: points / 100), "{:.0%}".format, "0%"),
    "flag": (st.booleans(), str, None),
    "word": (st.sampled_from(["oak", "é, à", "7 up"]), str, None),
    "day": (st.dates(pd.Timestamp(2000, 1, 1).date(), pd.Timestamp(2030, 1, 1).date()), str, None),
}


@st.composite
def tables(draw):
    n_rows = draw(st.integers(6, 12))
    table = {"place": [0.5 + 1.25 * row**2 for row in range(n_rows)]}
    for kind in draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, unique=True)):
        first, others = KINDS[kind][0], st.none() | KINDS[kind][0]
        table[kind] = [
            draw(first),
            *draw(st.lists(others, min_size=n_rows - 1, max_size=n_rows - 1)),
        ]
    return table


def in_every_form(table, folder):
    text, book = pd.DataFrame(table), openpyxl.Workbook()
    book.active.append(list(table))
    for place, (kind, values) in enumerate(table.items(), 1):
        _, write, shown = KINDS.get(kind, KINDS["size"])
        text[kind] = ["" if value is None else write(value) for value in values]
        for row, value in enumerate(values, 2):
            book.active.cell(row, place, value).number_format = shown or (
                "yyyy-mm-dd" if kind == "day" else "General"
            )
    text.to_csv(folder / "t.csv", index=False)
    book.save(folder / "t.xlsx")
    pd.DataFrame(table).to_parquet(folder / "t.parquet")
    return {
        **{name: read_table(folder / f"t.{name}") for name in ("csv", "xlsx", "parquet")},
        "pandas": pd.DataFrame(table),
        "polars": pl.DataFrame(table),
        "pandas' own reading": pd.read_csv(folder / "t.csv"),
    }


@given(table=tables())
def test_a_table_gives_the_same_answers_in_every_form(tmp_path_factory, table):
    forms = in_every_form(table, folder := tmp_path_factory.mktemp("forms"))
    y = np.arange(len(table["place"])) ** 2.0
    model = hk.TableModel(hk.KNNRegressor(len(y), weights="distance"))
    expected = model.fit(forms["pandas"], y).encode(forms["pandas"])
    for fitted in forms.values():
        model.fit(fitted, y)
        files = [read_table(folder / f"t.{name}", like=model) for name in ("csv", "xlsx")]
        for served in (*forms.values(), *files):
            assert_allclose(model.encode(served), expected, atol=1e-6)
            assert_allclose(model.predict(served), y, atol=1e-3)


def fitted_on(cells, **options):
    table = pd.DataFrame({"v": cells})
    return hk.TableModel(hk.KNNRegressor(1), scale=False, **options).fit(table, range(len(cells)))


def test_gap_markers_are_kept(tmp_path):
    (tmp_path / "t.csv").write_text("v,w,y\n1,a,1\n-999.0,n.d.,2\n3,a,-999\nn.d.,b,4\n5,b,5\n")
    table = read_table(tmp_path / "t.csv", missing=["-999", "n.d."])
    hk.save(hk.TableModel(hk.KNNRegressor(1)).fit(table, "y"), tmp_path / "m.hebb")
    model = hk.load(tmp_path / "m.hebb")
    for served in (pd.read_csv(tmp_path / "t.csv"), read_table(tmp_path / "t.csv", like=model)):
        assert_array_equal(model.encode(served), model.encode(table))
        assert model.score(served) == model.score(table)


@pytest.mark.parametrize(("then", "now"), [("{} kg", "{} lb"), ("${}", "{} €"), ("{}%", "{}kg")])
def test_a_changed_unit_is_refused_by_name(then, now):
    model = fitted_on([then.format(value) for value in (10, 20, 30)])
    assert model.predict({"v": then.format(29)}) == model.predict({"v": 29}) == 2
    with pytest.raises(ValueError, match=r"'v' is in .*, but the model was fitted on"):
        model.predict({"v": now.format(20)})


def test_bare_numbers_match_percentages_only_where_their_size_tells():
    model = fitted_on(["10%", "50%", "90%"])
    assert_allclose(model.encode({"v": [0.5, 0.9]}), model.encode({"v": [50, 90]}))
    filled = hk.TableModel(hk.VectorQuantizer(1)).fit({"v": ["10%", "50%"]})
    assert_allclose(filled.impute({"v": [0.2, None]})["v"], [0.2, 0.3], atol=0.01)
    with pytest.raises(ValueError, match=r"'v' is in bare numbers.*36 or 0\.36"):
        fitted_on(["0.1%", "90%"]).predict({"v": 0.5})


def test_what_a_frame_leaves_open_is_refused():
    with pytest.raises(ValueError, match=r"'v' must hold numbers in kg, but row 1 has '7 lb'"):
        fitted_on(["5 kg", "7 lb"])
    with pytest.raises(ValueError, match="'1,011' in column 'v' may be a fraction"):
        fitted_on(["1,011", "2,500"])
    dirty = [*map(str, range(30)), "n.d."]
    with pytest.raises(ValueError, match=r"row 30 has 'n\.d\.'.*missing="):
        fitted_on(dirty)
    assert fitted_on([f"{n}.5" for n in range(30)] + ["n.d."], missing="n.d.").coding_.numbers
