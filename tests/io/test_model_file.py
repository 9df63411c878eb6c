import json
import os

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from safetensors import safe_open
from sklearn.exceptions import NotFittedError

from hebbkit import CAM, Hopfield, load, save
from hebbkit.io import ModelFileError, model_file

X = np.random.default_rng(0).choice([-1, 1], (3, 20))


@pytest.fixture
def path(tmp_path):
    save(Hopfield(random_state=0).fit(X), tmp_path / "memory.hebb")
    return tmp_path / "memory.hebb"


def rewrite(path, change):
    """Alter a file and mend its checksum, so that only the checks of content can object."""
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["hebbkit"])
    tensors = safetensors.numpy.load_file(path)
    change(description, tensors)
    description["checksum"] = model_file._checksum(description["model"], tensors)
    safetensors.numpy.save_file(tensors, path, {"hebbkit": json.dumps(description)})


def test_every_truncation_and_flipped_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), load(path).weights_
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            load(path)
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            weights = load(path).weights_
        except ModelFileError:
            continue
        assert_array_equal(weights, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, t: t.update(bias_=t["bias_"][:5]), "bias_ has shape"),
        (lambda d, t: t.update(bias_=t["bias_"] + np.nan), "bias_ holds NaN"),
        (lambda d, t: t.update(factor_=t["factor_"].astype("i4")), "factor_ has dtype"),
        (lambda d, t: t.update(patterns_=t["patterns_"] * 3), "do not fit the alphabet"),
        (lambda d, t: t.pop("factor_"), "'factor_' is missing"),
        (lambda d, t: d["model"]["state"].pop("seed_"), "seed_ is missing"),
        (lambda d, t: d["model"]["state"].update(recall=1), "recall is not part"),
        (lambda d, t: d["model"]["state"].update(rule_="storkey"), "does not go with"),
        (lambda d, t: d["model"]["params"].update(max_steps=-1), "max_steps must be"),
        (lambda d, t: d["model"].update({"class": "os.system"}), "does not have"),
        (lambda d, t: d.update(format_version=3), "Upgrade hebbkit"),
    ],
)
def test_an_inconsistent_file_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        save(Hopfield(), path)
    with pytest.raises(ValueError, match="cannot carry"):
        save(CAM().fit(X, [print] * 3), path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(CAM().fit(X), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "values",
    [
        np.array(["é", "", "<b>"]),
        np.array([b"a", b"\xff", b""]),
        np.array(["2020-01-01", "NaT", "1969-05-05"], "M8[D]"),
        np.arange(6.0).reshape(2, 3).T,
        np.arange(3, dtype=">i4"),
        [None, {"a": (1, np.inf)}, 2**70],
    ],
)
def test_values_of_any_kind_survive(path, values):
    save(table := CAM().fit(X, values), path)
    np.testing.assert_equal(load(path).recall(X), table.recall(X))
    assert load(path).values_.dtype.kind == table.values_.dtype.kind


def test_a_generator_is_saved_as_the_seed_it_gave(path):
    save(memory := Hopfield(random_state=np.random.default_rng(1)).fit(X), path)
    assert load(path).fit(X).seed_ == memory.seed_
