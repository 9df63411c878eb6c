"""Format 1 to 2, for the models that learn. Each goes on by the rule that it started with."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.recfunctions import append_fields

Fields = dict[str, Any]


def _learner(params: Fields, state: Fields) -> None:
    # Without a fence, every row counts in full.
    state.update(warmup_settings_=None, fence_=None, fence_evidence_=0.0)


def _prototypes(params: Fields, state: Fields) -> None:
    state["row_length_"] = None


def _quantizer(params: Fields, state: Fields) -> None:
    state["won_at_"] = np.full(len(state["weights_"]), state["n_steps_"], np.int64)


def _lvq(params: Fields, state: Fields) -> None:
    points = state["weights_"].astype(np.float64)
    if state["projection_"] is not None:
        points = (points / state["scale_"]) @ state["projection_"].T
    # The rows are gone. They lie further apart than their prototypes, by a share that is unknown.
    state["spread_"] = 4 * float(points.var(axis=0).sum())
    state["confidence_"] = 1.0


def _perceptron(params: Fields, state: Fields) -> None:
    history = state["history_"]
    state["history_"] = append_fields(history, "corrections", history["mistakes"], usemask=False)
    state["kept_steps_"] = state["n_steps_"]


def _delta(params: Fields, state: Fields) -> None:
    state["auto_decay_"] = 0.0


def _in_turn(
    steps: tuple[Callable[[Fields, Fields], None], ...], params: Fields, state: Fields
) -> None:
    for step in steps:
        step(params, state)


_OTHER_LEARNERS = (
    "ART1",
    "AdaptiveFilter",
    "BackpropClassifier",
    "BackpropRegressor",
    "BoltzmannMachine",
    "CompetitiveNetwork",
    "FuzzyART",
    "FuzzyARTMAP",
    "HebbianLayer",
    "RBM",
)
_STEPS = {
    **dict.fromkeys(_OTHER_LEARNERS, ()),
    **dict.fromkeys(("SOM", "SOMClassifier", "SOMRegressor", "GrowingNeuralGas"), (_prototypes,)),
    **dict.fromkeys(("VectorQuantizer", "NeuralGas"), (_prototypes, _quantizer)),
    **dict.fromkeys(("DeltaClassifier", "DeltaRegressor"), (_delta,)),
    "LVQ": (_lvq,),
    "Perceptron": (_perceptron,),
}
MIGRATIONS: dict[str, Any] = {
    name: functools.partial(_in_turn, (_learner, *steps)) for name, steps in _STEPS.items()
}
