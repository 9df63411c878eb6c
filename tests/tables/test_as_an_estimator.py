import pytest
from sklearn.utils import estimator_checks as checks

import hebbkit as hk

MODELS = [
    hk.KNNClassifier(),
    hk.Perceptron(),
    hk.HebbClassifier(),
    hk.DeltaRegressor(),
    hk.VectorQuantizer(3),
    hk.HebbianLayer(1),
    hk.Hopfield(),
]


@checks.parametrize_with_checks([hk.TableModel(model) for model in MODELS])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
    ],
)
def test_outputs_are_named(check):
    check("TableModel", hk.TableModel(hk.VectorQuantizer(3, random_state=0)))
