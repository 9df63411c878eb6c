from .classifier import KNNClassifier as KNNClassifier
from .editing import hart_condense as hart_condense
from .editing import wilson_edit as wilson_edit
from .regressor import KNNRegressor as KNNRegressor
