"""One model from each family of learning rules (Haykin, 1999), and their cross-validation."""

import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hebbkit
from hebbkit._engine.arrays import Array
from hebbkit.cli import _scoring
from hebbkit.cli._choice import CLASSIFICATION, REGRESSION, configure
from hebbkit.cli._console import progress
from hebbkit.cli._data import Examples

_MOST_HEBBIAN_UNITS = 16


class Contender(NamedTuple):
    """A model. One that learns without targets gives its outputs to a linear ``readout``."""

    family: str
    model: str
    readout: str | None = None


CONTENDERS = {
    CLASSIFICATION: (
        Contender("error correction", "BackpropClassifier"),
        Contender("memory-based", "KNNClassifier"),
        Contender("Hebbian", "HebbClassifier"),
        Contender("competitive", "LVQ"),
        Contender("Boltzmann", "RBM", "DeltaClassifier"),
    ),
    REGRESSION: (
        Contender("error correction", "BackpropRegressor"),
        Contender("memory-based", "KNNRegressor"),
        Contender("Hebbian", "HebbianLayer", "DeltaRegressor"),
        Contender("competitive", "SOMRegressor"),
        Contender("Boltzmann", "RBM", "DeltaRegressor"),
    ),
}


def cross_validate(
    data: Examples, task: str, rows: Array, n_folds: int, seed: int, jobs: int | None
) -> list[dict[str, Any]]:
    """Return each contender's score and time, best first, and then the baseline's."""
    folds = [[data.take(part) for part in _scoring.fold(rows, k, n_folds)] for k in range(n_folds)]
    trivial = Contender("baseline", _scoring.BASELINES[task])
    results = []
    with progress("Comparing", (len(CONTENDERS[task]) + 1) * n_folds) as advance:
        for contender in (trivial, *CONTENDERS[task]):
            result: dict[str, Any] = {"family": contender.family}
            result["model"] = " + ".join(filter(None, contender[1:]))
            scores, times = [], []
            try:
                for seen, unseen in folds:
                    began = time.perf_counter()
                    if contender is trivial:
                        predicted = _scoring.baseline(task, seen.targets, len(unseen))
                    else:
                        predicted = _predict(contender, seen, unseen, seed, jobs)
                    times.append(time.perf_counter() - began)
                    scores.append(_scoring.score(task, unseen.targets, predicted))
                    advance(1)
            except ValueError as error:
                if contender is trivial:
                    raise
                result["error"] = str(error)
            else:
                # The median leaves out the first fold's compiling.
                result |= {"score": np.mean(scores), "deviation": np.std(scores)}
                result["seconds"] = np.median(times)
            results.append(result)
    if all("error" in result for result in results[1:]):
        raise ValueError(results[1]["error"])
    return [*sorted(results[1:], key=lambda result: -result.get("score", -np.inf)), results[0]]


def _predict(
    contender: Contender, seen: Examples, unseen: Examples, seed: int, jobs: int | None
) -> Any:
    """Learn the preparation and the model from ``seen`` alone, and answer ``unseen``."""

    def build(name: str, **defaults: Any) -> Any:
        return configure(getattr(hebbkit, name)(), {}, random_state=seed, n_jobs=jobs, **defaults)

    model = seen.wrap(build(contender.model, n_neighbors=min(5, len(seen))))
    if contender.readout is None:
        return model.fit(seen.X, seen.y).predict(unseen.X)
    rows, _ = model.prepare(seen.X)
    configure(model.model_, {}, n_units=min(rows.shape[1], _MOST_HEBBIAN_UNITS))
    outputs = pd.DataFrame(model.model_.fit(rows).transform(rows))
    readout = hebbkit.TableModel(build(contender.readout), columns=list(map(str, outputs)))
    readout.fit(outputs, seen.targets)
    return readout.predict(pd.DataFrame(model.model_.transform(model.encode(unseen.X))))
