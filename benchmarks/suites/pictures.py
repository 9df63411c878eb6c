"""Plots, which have no peer."""

import io

import numpy as np
from matplotlib.figure import Figure

import hebbkit as hk
from benchmarks.harness import benchmark, figure, race, require
from benchmarks.matrix.data import Data


def _bowl(point):
    return float(point @ point)


def _arguments(n_rows):
    data = Data(n_rows, 16)
    X, y = data.X, data.labels
    som = hk.SOM((20, 20), grid="hexagonal", n_clusters=4, n_epochs=5).fit(X)
    memory = hk.Hopfield().fit(X[:3] > 0)
    return {
        **dict.fromkeys(
            (
                "u_matrix",
                "component_planes",
                "cluster_map",
                "learning_curve",
                "weight_images",
                "hinton",
            ),
            (som,),
        ),
        "hits": (som, X),
        "label_map": (som, X, y),
        "decision_regions": (hk.LVQ(n_epochs=1).fit(X, y), X, y),
        "gas_graph": (hk.GrowingNeuralGas(n_epochs=1).fit(X), X),
        "pattern_grid": ({"rows": X[:10]},),
        "energy_curve": (hk.trace_recall(memory, X[4] > 0),),
        "capacity_curve": (hk.memory.capacity_curve(hk.Hopfield(), 30),),
        "descent_path": (_bowl, hk.gradient_descent(_bowl, [1.0, 2.0])),
        "tour": (X[:2000, :2], np.arange(min(n_rows, 2000))),
        "confusion": (y, np.roll(y, 1)),
        "prediction_error": (data.numbers, X[:, 0]),
    }


@benchmark
def plots(data):
    """each plot drawn and encoded as a PNG, in seconds, for 500 and for 1,000,000 rows"""
    small, large = _arguments(500), _arguments(1_000_000)
    require(
        set(small)
        == {name for name in hk.plot.__all__ if callable(getattr(hk.plot, name))}
        - {"Animation", "animate"},
        "a plot is not timed",
    )

    def draw(name, arguments):
        ax = Figure(layout="constrained").subplots()
        getattr(hk.plot, name)(*arguments[name], ax=ax).figure.savefig(io.BytesIO())

    for name in small:
        few, many = race(
            lambda name=name: draw(name, small), lambda name=name: draw(name, large), rounds=2
        )
        yield figure(name, few.seconds, ".2f") + f" and {many.seconds:.2f}"
