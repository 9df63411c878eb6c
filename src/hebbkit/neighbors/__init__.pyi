from .classifier import KNNClassifier as KNNClassifier
from .regressor import KNNRegressor as KNNRegressor
