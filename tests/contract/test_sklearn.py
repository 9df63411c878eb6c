import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_set_output_transform_pandas,
    check_set_output_transform_polars,
    check_transformer_get_feature_names_out_pandas,
    parametrize_with_checks,
)

from hebbkit._catalog import MODELS
from tests.examples import modules

ESTIMATORS = [model for module in modules() for model in module.FOR_SKLEARN]
FAILURES = {
    name: checks
    for module in modules()
    for name, checks in getattr(module, "EXPECTED_FAILURES", {}).items()
}


def test_every_model_is_checked():
    assert {type(model).__name__ for model in ESTIMATORS} == set(MODELS)


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda model: FAILURES.get(type(model).__name__, {})
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_column_names_are_kept_and_checked(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "model",
    [model for model in ESTIMATORS if hasattr(model, "transform")],
    ids=lambda model: type(model).__name__,
)
def test_transformers_name_their_outputs(model):
    for check in (
        check_transformer_get_feature_names_out_pandas,
        check_set_output_transform_pandas,
        check_set_output_transform_polars,
    ):
        check(type(model).__name__, model)
