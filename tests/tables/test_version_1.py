"""Files that hebbkit 0.1 wrote for varied tables, beside the answers that it gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hebbkit
from hebbkit.io import read_table

FOLDER = Path(__file__).parent / "version_1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_as_it_did_also_when_saved_again(name, tmp_path):
    hebbkit.save(hebbkit.load(FOLDER / f"{name}.hebb"), tmp_path / "again.hebb")
    model, then = hebbkit.load(tmp_path / "again.hebb"), dict(ANSWERS[name])
    table = read_table(FOLDER / then.pop("table"))
    assert model.notes_ == then.pop("notes")
    for method, expected in then.items():
        found = pd.DataFrame(np.atleast_1d(getattr(model, method)(table))).infer_objects()
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected), check_dtype=False, atol=1e-5)
