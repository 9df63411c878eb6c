import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import hebbkit
from hebbkit._catalog import MODELS
from hebbkit.io import read_pictures

MEMORIES = [entry.short_name for entry in MODELS.values() if entry.family == "memory"]


def pixels(path):
    return read_pictures(path).pixels


@pytest.fixture
def letters(hebbkit_):
    hebbkit_("sample pictures -o pictures")
    hebbkit_("sample damaged -o damaged.png")
    return pixels("pictures")


@pytest.mark.parametrize("name", MEMORIES)
def test_every_memory_restores_a_picture(hebbkit_, letters, name):
    hebbkit_(f"fit {name} pictures/ -o m.hebb")
    hebbkit_("recall m.hebb damaged.png -o restored.png")
    assert_array_equal(pixels("restored.png")[0] > 127, letters[0] > 127)


@pytest.mark.parametrize(("name", "error"), [("hopfield", 14), ("modern-hopfield", 1)])
def test_dark_colour_pictures_with_a_transparent_half(hebbkit_, rng, tmp_path, name, error):
    (tmp_path / "dark").mkdir()
    for place, picture in enumerate(dark := rng.integers(80, size=(4, 12, 16, 3), dtype=np.uint8)):
        Image.fromarray(picture).save(f"dark/{place}.png")
    alpha = np.where(np.arange(16) < 8, 255, 0).astype(np.uint8) * np.ones((12, 1), np.uint8)
    Image.fromarray(np.dstack([dark[2], alpha])).save("half.png")
    hebbkit_(f"fit {name} dark -o m.hebb")
    result = hebbkit_("recall m.hebb half.png -o whole.png --json").json
    assert result["share of unknown pixels"] == 0.5
    assert np.abs(pixels("whole.png")[0] - dark[2].astype(int)).mean() < error
    hebbkit_("recall m.hebb half.png -o whole.png --gaps-only")
    assert_array_equal(pixels("whole.png")[0, :, :8], dark[2, :, :8])


def test_a_folder_is_recalled_into_another_and_never_into_itself(hebbkit_, letters):
    hebbkit_("fit hopfield pictures -o m.hebb")
    hebbkit_("recall m.hebb pictures -o restored")
    assert_array_equal(pixels("restored"), letters)
    assert "is an input" in hebbkit_("recall m.hebb pictures -o pictures", 2).err
    assert "is an input" in hebbkit_("fit hopfield pictures -o pictures/A.png", 2).err


@pytest.mark.parametrize("symbols", [(-1, 1), (0, 1), (0, 255)])
def test_a_memory_saved_without_a_wrapper(hebbkit_, letters, symbols):
    rows = np.where(letters.reshape(len(letters), -1), *symbols[::-1])
    memory = hebbkit.ModernHopfield() if 255 in symbols else hebbkit.Hopfield()
    hebbkit.save(memory.fit(rows), "m.hebb")
    hebbkit_("recall m.hebb damaged.png -o restored.png")
    assert_array_equal(pixels("restored.png")[0], letters[0])


@pytest.mark.parametrize("name", ["bam", "knn"])
def test_subfolders_are_labels(hebbkit_, letters, tmp_path, name):
    for file in list((tmp_path / "pictures").iterdir()):
        file.with_suffix("").mkdir()
        file.rename(file.with_suffix("") / "one.png")
    hebbkit_(f"fit {name} pictures -o m.hebb" + " -s n_neighbors=1" * (name == "knn"))
    command = "predict" if name == "knn" else "recall"
    assert hebbkit_(f"{command} m.hebb damaged.png").out == "picture,prediction\ndamaged.png,A\n"


@pytest.mark.parametrize("flag", ["", "--gaps-only"])
def test_rows_are_restored_in_place(hebbkit_, rng, flag):
    words, signs = rng.choice(["y", "n"], (4, 20)), rng.choice([-1, 1], (4, 20))
    votes = pd.DataFrame(words).add_prefix("a").join(pd.DataFrame(signs).add_prefix("b"))
    votes.to_csv("votes.csv", index=False)
    votes.mask(rng.random(votes.shape) < 0.2).assign(seat="007").to_csv("gaps.csv", index=False)
    hebbkit_("fit hopfield votes.csv -o m.hebb")
    outcome = hebbkit_(f"recall m.hebb gaps.csv {flag}")
    assert (outcome.table[list(votes)] == votes).all(axis=None)
    assert outcome.out.count(",007\n") == 4
    assert hebbkit_("recall m.hebb gaps.csv --json").json["columns"]["a3"] == list(votes["a3"])
