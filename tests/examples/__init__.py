"""Small fits of every model, on which tests/contract checks what all models promise.

Each module here has a list ``EXAMPLES``, and a list ``FOR_SKLEARN`` of models for scikit-learn's
estimator checks. It may have ``EXPECTED_FAILURES``: class name -> check name -> reason.
"""

import importlib
import pkgutil
from typing import Any, NamedTuple

from sklearn.base import clone


class Example(NamedTuple):
    model: Any
    X: Any
    y: Any = None

    def fit(self, **params):
        return clone(self.model).set_params(**params).fit(self.X, self.y)

    def part(self, rows):
        return self.X[rows], None if self.y is None else self.y[rows]


def modules():
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [importlib.import_module(f"{__name__}.{name}") for name in names]
