"""Plots and pages go by what a model declares, and not by its name."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hebbkit as hk
from hebbkit import plot
from hebbkit._core.traits import ModelTraits
from hebbkit.report import model_report, model_sections

X = np.random.default_rng(0).normal(size=(60, 2))
BITS = np.where(X > 0, 1, -1)
y = (X[:, 0] > 0) * 1


class Readout(hk.BackpropClassifier):
    """Its weights read 25 inner units, as those of a radial basis network do."""

    _traits = ModelTraits()
    weights_ = np.arange(50.0).reshape(2, 25)


class BitReader(hk.KNNClassifier):
    _traits = hk.KNNClassifier._traits._replace(takes_bits=True)
    alphabet_ = "bipolar"

    def predict(self, X):
        assert np.isin(X, (-1, 1)).all()
        return super().predict(X)


@pytest.mark.parametrize(
    ("parent", "rows", "targets"),
    [(hk.HebbClassifier, BITS, y), (hk.BAM, BITS, BITS[:, :1]), (hk.RBM, X, None), (hk.LVQ, X, y)],
)
def test_a_subclass_gets_its_parents_page(parent, rows, targets):
    def sections(kind):
        settings = {"random_state": 0} if "random_state" in kind().get_params() else {}
        model = kind(**settings).fit(rows, targets)
        return model_sections(model, rows, y)

    own, usual = sections(type("Mine", (parent,), {})), sections(parent)
    assert own["Pictures"].parts
    assert own["Pictures"] == usual["Pictures"]
    assert own["Scores"].parts[0] == usual["Scores"].parts[0]


def test_weights_need_not_be_as_wide_as_the_input():
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    model = hk.TableModel(Readout(n_epochs=2)).fit(table, "y")
    assert "The weights into each unit." in model_report(model, table).html
    ax = plot.weight_images(model, ax=Figure().subplots())
    np.testing.assert_array_equal(ax.images[0].get_array(), Readout.weights_)


def test_a_new_model_of_bits_is_asked_only_about_bits():
    ax = plot.decision_regions(BitReader(1).fit(BITS, y), BITS, y, ax=Figure().subplots())
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 2
