import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hebbkit
from hebbkit import Hopfield, KNNClassifier, ModernHopfield, PictureModel


def test_each_channel_is_cut_between_its_own_tones(rng, tmp_path):
    pictures = np.where(rng.random((3, 8, 9, 3)) < 0.3, [20, 250, 9], [5, 200, 9])
    hebbkit.save(PictureModel(Hopfield()).fit(pictures), tmp_path / "m.hebb")
    model = hebbkit.load(tmp_path / "m.hebb")
    assert_array_equal(model.decode(model.encode(pictures)), pictures)
    assert_array_equal(
        model.recall(np.where(rng.random((3, 8, 9, 1)) < 0.3, np.nan, pictures)), pictures
    )


def test_shades_survive_and_a_colour_cue_is_made_grey(rng):
    pictures = rng.integers(256, size=(5, 6, 7))
    model = PictureModel(ModernHopfield()).fit(pictures)
    assert_array_equal(model.recall(np.stack([pictures] * 3, axis=-1)), pictures)


def test_it_says_when_cutting_merges_pictures():
    pictures = np.array([[[0, 255]], [[9, 250]], [[255, 0]]])
    assert "1 picture the same" in PictureModel(Hopfield()).fit(pictures).notes_[-1]


def test_mistakes_name_their_cause(rng):
    pictures = rng.integers(256, size=(2, 6, 7))
    model = PictureModel(KNNClassifier(1)).fit(pictures, ["a", "b"])
    assert model.score(pictures, ["a", "b"]) == 1
    with pytest.raises(ValueError, match="7 wide and 6 high, not 6 wide and 7 high"):
        model.predict(pictures.transpose(0, 2, 1))
    with pytest.raises(ValueError, match="between 0 and 255"):
        model.predict(-pictures)
    with pytest.raises(ValueError, match="must have the shape"):
        model.predict(pictures[0])
