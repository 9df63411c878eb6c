"""The league's tables. Defaults are chosen on ``CHOOSING``, and ``REPORTED`` is only measured."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer


def bundled(load, **options):
    return lambda data: load(return_X_y=True, **options)


def csv(name, target, drop=(), **options):
    def load(data):
        table = pd.read_csv(data.path(f"tabular/{name}"), **options)
        table = table.drop(columns=list(drop))
        column = table.columns[target] if isinstance(target, int) else target
        table = table.dropna(subset=[column])
        return table.drop(columns=column), table[column].to_numpy()

    return load


def words(data):
    table = pd.read_csv(data.path("tabular/sms-spam.csv"), encoding_errors="replace")[:1500]
    counts = CountVectorizer(min_df=3).fit_transform(table["text"])
    return counts.toarray(), table["label"].to_numpy()


def few_digits(data):
    X, y = data.mnist()
    return X[:600], y[:600]


def laser(data):
    windows = sliding_window_view(np.load(data.path("signals/santafe_laser.npy")).ravel(), 9)
    return windows[:, :-1], windows[:, -1]


def friedman(data):
    return datasets.make_friedman1(400, 30, noise=1.0, random_state=0)


def wide_classes(data):
    return datasets.make_classification(
        150, 400, n_informative=10, n_redundant=60, flip_y=0.05, random_state=0
    )


_SPACES = {"sep": r"\s+", "header": None, "na_values": "?"}
_MOUSE = ["MouseID", "Genotype", "Treatment", "Behavior"]
_PASSENGER = ["PassengerId", "Name", "Ticket", "Cabin"]

# No file is in both halves.
CHOOSING = {
    "classifier": {
        "iris": bundled(datasets.load_iris),
        "breast cancer": bundled(datasets.load_breast_cancer),
        "digits": bundled(datasets.load_digits),
        "penguins": csv("penguins.csv", "sex"),
        "votes": csv("house-votes-84.data", "Class"),
        "bank": csv("bank.csv.gz", "deposit"),
        "satellite": csv("satellite.csv", -1),
        "sonar": csv("sonar.csv", -1, header=None),
        "wholesale": csv("wholesale.csv", "Channel"),
        "wide, generated": wide_classes,
    },
    "regressor": {
        "diabetes": bundled(datasets.load_diabetes),
        "ames": csv("ames.csv", "SalePrice", ["Id"]),
        "automobile": csv("automobile.csv", "price"),
        "concrete": csv("concrete.csv", -1),
        "wholesale milk": csv("wholesale.csv", "Milk"),
        "friedman, generated": friedman,
    },
}
REPORTED = {
    "classifier": {
        "wine": bundled(datasets.load_wine),
        "seeds": csv("seeds_dataset.txt", -1, **_SPACES),
        "titanic": csv("titanic.csv", "Survived", _PASSENGER),
        "mice": csv("mice.csv", "class", _MOUSE),
        "mammography": csv("mammography.csv", -1, header=None),
        "letter": csv("letter-recognition.data", "Letter"),
        "spam words": words,
        "600 MNIST digits": few_digits,
    },
    "regressor": {
        "auto-mpg": csv("auto-mpg.data", 0, [8], **_SPACES),
        "wine quality": csv("winequality-white.csv", "quality", sep=";"),
        "titanic fare": csv("titanic.csv", "Fare", _PASSENGER),
        "mice protein": csv("mice.csv", "SOD1_N", [*_MOUSE, "class"]),
        "laser": laser,
        "linnerud": bundled(datasets.load_linnerud),
    },
}
