from pathlib import Path

import pandas as pd
import pytest

import hebbkit
from hebbkit.cli.report import write_model_report


@pytest.fixture
def ringed(birds, tmp_path):
    frame = birds.assign(ring=[f"00{row}17" for row in range(len(birds))])
    frame.to_csv(tmp_path / "birds.csv", index=False)
    return frame


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_other_columns_appear_only_when_asked_for(hebbkit_, ringed, is_wrapped):
    som = hebbkit.SOM((4, 4))
    hebbkit.save((hebbkit.TableModel(som) if is_wrapped else som).fit(ringed[["bill"]]), "m.hebb")
    assert "m.html contains rows of the data" in hebbkit_("report m.hebb birds.csv").err
    assert not any(cell in Path("m.html").read_text() for cell in ('"00017"', '"gull"'))
    hebbkit_("report m.hebb birds.csv --show Ring,species")
    assert '["1", "00017", "auk", ' in Path("m.html").read_text()
    assert "contains rows" not in hebbkit_("report m.hebb").err
    assert "needs a table" in hebbkit_("report m.hebb --show ring", 2).err


def test_a_note_that_quotes_an_unused_column_stays_off_the_page(ringed, tmp_path):
    table = hebbkit.io.open_table(tmp_path / "birds.csv")
    frame = table.read().set_axis(pd.RangeIndex(1, 91))
    assert any("'00017'" in note for note in table.notes)
    model = hebbkit.TableModel(hebbkit.SOM((2, 2))).fit(frame)
    write_model_report(tmp_path / "m.html", model, frame, read=table.notes)
    assert "&#39;00017&#39;" not in (tmp_path / "m.html").read_text()
