"""Who meets whom, and how one table is scored."""

import warnings

import numpy as np
import pandas as pd
from sklearn import linear_model, metrics, neighbors, neural_network, svm
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

import hebbkit

#: How far behind a cell may be.
MARGINS = {"accuracy": 0.03, "R2": 0.05, "log loss": 0.05}

#: Each model with the scikit-learn estimator that does the same job in the same way.
PAIRS = {
    "classifier": [
        (hebbkit.BackpropClassifier(), neural_network.MLPClassifier()),
        (hebbkit.DeltaClassifier(), linear_model.LogisticRegression(max_iter=1000)),
        (hebbkit.KNNClassifier(), neighbors.KNeighborsClassifier()),
        (hebbkit.Perceptron(), linear_model.Perceptron()),
        (hebbkit.LVQ(), neighbors.NearestCentroid()),
    ],
    "regressor": [
        (hebbkit.BackpropRegressor(), neural_network.MLPRegressor()),
        (hebbkit.DeltaRegressor(), linear_model.RidgeCV()),
        (hebbkit.KNNRegressor(), neighbors.KNeighborsRegressor()),
    ],
}
#: scikit-learn has nothing like these, so they meet its nearest relative.
DISTANT_PAIRS = {
    "classifier": [
        (hebbkit.SOMClassifier(), neighbors.NearestCentroid()),
        (hebbkit.RBFClassifier(), svm.SVC()),
        (hebbkit.FuzzyARTMAP(), neighbors.NearestCentroid()),
        (hebbkit.HebbClassifier(threshold=0.0), neighbors.NearestCentroid()),
    ],
    "regressor": [
        (hebbkit.SOMRegressor(), neighbors.KNeighborsRegressor()),
        (hebbkit.RBFRegressor(), svm.SVR()),
        (hebbkit.AdaptiveFilter(), linear_model.RidgeCV(fit_intercept=False)),
    ],
}


def coded_folds(X, y, kind):
    """Return each fold's training and test rows and targets, scaled and coded from the first."""
    table = pd.DataFrame(X).rename(columns=str)
    coder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    if kind == "classifier":
        y, splitter = np.unique(y, return_inverse=True)[1], StratifiedKFold
    else:
        # MLPRegressor needs standardised targets to be at its best.
        y, splitter = (y - y.mean(axis=0)) / y.std(axis=0), KFold
    folds = splitter(5 if len(y) < 5000 else 3, shuffle=True, random_state=0).split(table, y)
    return [
        (coder.fit_transform(table.iloc[fit]), y[fit], coder.transform(table.iloc[test]), y[test])
        for fit, test in folds
    ]


def scores(model, folds, kind):
    """Return the model's measures over all held-out rows. Higher is better: the loss is negated."""
    model = clone(model)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if folds[0][1].ndim > 1 and not get_tags(model).target_tags.multi_output:
        model = MultiOutputRegressor(model)
    answers, chances = [], []
    with warnings.catch_warnings(action="ignore"):
        for X, y, unseen, _ in folds:
            answers.append(model.fit(X, y).predict(unseen))
            if hasattr(model, "predict_proba"):
                chances.append(model.predict_proba(unseen))
    truth, answers = np.concatenate([fold[3] for fold in folds]), np.concatenate(answers)
    if kind == "regressor":
        return {"R2": metrics.r2_score(truth, answers)}
    found = {"accuracy": metrics.accuracy_score(truth, answers)}
    if chances:
        found["log loss"] = -metrics.log_loss(truth, np.concatenate(chances))
    return found
